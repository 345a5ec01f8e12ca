"""The entry point. A command is a module with `add_arguments(parser)` and `run(arguments)`."""

import argparse
import contextlib
import errno
import importlib
import logging
import os
import re
import sys
from collections.abc import Sequence
from importlib import metadata

from gccg_ros import files
from gccg_ros.ahead import give_opencv_one_thread
from gccg_ros.claim import claimed
from gccg_ros.errors import GccgError

_OWN_COMMANDS = {
    name: f"gccg_ros.cli.{name}"
    for name in ("run", "doctor", "convert", "simulate", "mosaic", "calibrate", "imagine")
}


def build_parser() -> argparse.ArgumentParser:
    plugged_in = metadata.entry_points(group="gccg_ros.commands")
    modules = _OWN_COMMANDS | {entry.name: entry.module for entry in plugged_in}
    parser = argparse.ArgumentParser(
        prog="gccg", description="Overhead images and poses from a vehicle's camera and LiDAR."
    )
    parser.add_argument("--version", action="version", version=metadata.version("gccg_ros"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module_name in modules.items():
        module = importlib.import_module(module_name)  # Commands import heavy things in `run`.
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(_with_negatives(sys.argv[1:] if argv is None else argv))
    logging.basicConfig(format="%(message)s")
    for package in ("gccg_ros", "gccg_ros_tools"):
        logging.getLogger(package).setLevel(logging.INFO)
    files.on_stop_signals()
    give_opencv_one_thread()
    try:
        with contextlib.ExitStack() as stack:
            for name in ("out", "record"):  # Of training's processes, only the first writes.
                if (out := getattr(arguments, name, None)) and os.getenv("RANK", "0") == "0":
                    stack.enter_context(claimed(out))
            arguments.run(arguments)
    except (GccgError, OSError) as error:
        full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = ". Free some space and run it again; finished work is kept." * full
        print(f"gccg {arguments.command}: {error}{remedy}", file=sys.stderr)
        return 1
    except ModuleNotFoundError as error:
        print(
            f"gccg {arguments.command}: {sys.executable} lacks '{error.name}'. In the checkout, "
            f"run: {sys.executable} -m pip install '.[train]'",
            file=sys.stderr,
        )
        return 1
    except KeyboardInterrupt:
        print(f"gccg {arguments.command}: interrupted.", file=sys.stderr)
        return 130
    return 0


def _with_negatives(words: Sequence[str]) -> list[str]:
    """argparse would take a value such as -33.9,151.2 for an option."""
    joined: list[str] = []
    for word in words:
        if joined and re.fullmatch(r"--[\w-]+", joined[-1]) and re.match(r"-[\d. ]+,", word):
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined

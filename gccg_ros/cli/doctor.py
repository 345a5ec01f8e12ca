"""Check the installation and, if given, a recording and its map. Each fault has its remedy."""

import argparse
from pathlib import Path

from gccg_ros.cli.options import SOURCE_HELP, add_source_options, settings_from
from gccg_ros.cli.run import add_map_options
from gccg_ros.errors import GccgError
from gccg_ros.settings import parse_frames


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, nargs="?", help=SOURCE_HELP)
    parser.add_argument("--model", metavar="DIR", help="a model folder (default: the shipped one)")
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE.png",
        help="a new file for the picture of the points on the image (default: a temporary one)",
    )
    add_map_options(parser)
    add_source_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from gccg_ros.cli.checks import imagery, installation, recording
    from gccg_ros.cli.checks.finding import FAULT
    from gccg_ros.cli.playback import RunSettings

    settings, frames = settings_from(arguments, RunSettings()), parse_frames(arguments.frames)
    if arguments.out and (arguments.out.exists() or arguments.out.suffix != ".png"):
        raise GccgError(f"{arguments.out} exists already or is not a .png. Choose another --out.")
    sections = {"Installation": installation.check(settings)}
    if arguments.source:
        sections["Recording"] = recording.check(arguments.source, settings, frames, arguments.out)
    if settings.map:
        if not arguments.source:
            raise GccgError("A map is checked against a drive. Give one too.")
        sections["Map"] = imagery.check(arguments)
    faults = 0
    for title, findings in sections.items():
        print(title)
        for finding in findings:
            print(finding, flush=True)
            faults += finding.level == FAULT
    if faults:
        raise GccgError(f"faults found: {faults}.")

"""Options that several commands share."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from gccg_ros.errors import GccgError
from gccg_ros.settings import S


def add_settings_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help="a YAML file of settings")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="one setting, which overrides the file; may be repeated",
    )


def settings_from(arguments: argparse.Namespace, defaults: S) -> S:
    """The defaults, then `--config`, then `--set`, then the options named like a setting."""
    settings = defaults.updated_from_file(arguments.config) if arguments.config else defaults
    changes: dict[str, Any] = {}
    for assignment in arguments.set:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise GccgError(f"--set {assignment}: write it as NAME=VALUE.")
        *groups, name = name.strip().split(".")
        group = changes
        for group_name in groups:
            group = group.setdefault(group_name, {})
        try:
            group[name] = yaml.safe_load(text)
        except yaml.YAMLError:
            raise GccgError(f"--set {assignment}: the value is not valid YAML.") from None
    given = {name: getattr(arguments, name, None) for name in type(defaults).model_fields}
    changes |= {name: value for name, value in given.items() if value is not None}
    return settings.updated(changes, "the command line")


def add_workers_option(parser: argparse.ArgumentParser) -> None:
    default = min(os.cpu_count() or 1, 8)
    parser.add_argument("--workers", type=at_least(1), default=default, help="processes")


def at_least(minimum: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if int(text) < minimum:
            raise argparse.ArgumentTypeError(f"must be {minimum} or more")
        return int(text)

    return whole_number


def add_source_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--frames", default=":", metavar="A:B", help="from A up to before B")
    group = parser.add_argument_group("bags and Ford logs")
    for option, text in (
        ("image", "a camera to use, instead of all; repeat it for more"),
        ("cloud", "the LiDAR, where there are several; repeat it to merge them"),
        ("truth", "the true poses, which are then no sensor"),
    ):
        name = f"{option}_topics"
        group.add_argument(
            f"--{option}-topic", dest=name, action="append", metavar="TOPIC", help=text
        )
    for option, text in (("odometry", "wheel odometry"), ("imu", "gyro"), ("gnss", "GNSS fixes")):
        group.add_argument(f"--{option}-topic", metavar="TOPIC", help=f"the {text}, or 'none'")
    group.add_argument("--base-frame", metavar="FRAME", help="the vehicle's frame, with z up")
    group.add_argument("--calibration", metavar="PATH", help="a YAML file, or Ford's folder")
    group.add_argument("--image-folder", metavar="DIR", help="Ford's front left images")
    add_settings_options(parser)


SOURCE_HELP = "a KITTI drive, a Ford log, or a ROS 1 or ROS 2 bag"

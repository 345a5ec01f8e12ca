"""Write a KITTI drive or a Ford log as a ROS 2 bag that Humble and later play."""

import argparse
from pathlib import Path

from gccg_ros.cli.options import SOURCE_HELP, add_source_options, settings_from
from gccg_ros.recordings.settings import SourceSettings
from gccg_ros.settings import parse_frames


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, help=SOURCE_HELP)
    parser.add_argument("--out", type=Path, required=True, help="the new bag's folder")
    add_source_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from gccg_ros.recordings.bag_writer import write_bag
    from gccg_ros.recordings.open_source import open_source

    frames = parse_frames(arguments.frames)
    source = open_source(arguments.source, settings_from(arguments, SourceSettings()))
    written, skipped = write_bag(source, frames, arguments.out)
    print(f"{written} frames, {skipped} skipped. Bag: {arguments.out}")

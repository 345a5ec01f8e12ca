"""Fuse one or more drives into one north-up GeoTIFF, which is itself a map to localize in."""

import argparse
from pathlib import Path

from gccg_ros.cli.options import SOURCE_HELP, add_source_options
from gccg_ros.cli.run import add_map_options, add_model_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", type=Path, nargs="+", metavar="source", help=SOURCE_HELP)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.tif", help="a new file")
    add_model_options(parser)
    add_map_options(parser)
    add_source_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from gccg_ros.cli.mosaic_drive import mosaic_drives

    mosaic_drives(arguments)

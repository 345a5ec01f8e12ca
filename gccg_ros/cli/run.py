"""Generate the overhead images of a recorded drive and, with a map, its poses."""

import argparse
from pathlib import Path

from gccg_ros.cli.options import SOURCE_HELP, add_source_options, at_least
from gccg_ros.runtime.settings import BACKEND_NAMES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, help=SOURCE_HELP)
    parser.add_argument("--out", type=Path, required=True, help="the folder for the results")
    parser.add_argument(
        "--record", type=Path, metavar="FILE.mcap", help="also write the results as ROS 2 messages"
    )
    add_model_options(parser)
    add_map_options(parser)
    add_source_options(parser)


def add_map_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--map", metavar="PATH", help="aerial imagery to localize in")
    start = parser.add_mutually_exclusive_group()
    start.add_argument(
        "--prior-offset",
        metavar="EAST_M,NORTH_M,YAW_DEG",
        help="start from the source's first true pose plus this error (without GNSS: 10,-10,5)",
    )
    start.add_argument("--start", metavar="LAT,LON[,YAW_DEG]", help="the first frame's rough pose")


def add_model_options(parser: argparse.ArgumentParser, scans: bool = True) -> None:
    parser.add_argument("--model", help="a model folder, or a shipped name (default: compact)")
    parser.add_argument("--backend", choices=BACKEND_NAMES)
    parser.add_argument("--steps", type=at_least(1), help="DDIM steps (default: the model's)")
    parser.add_argument("--seed", type=int)
    parser.add_argument("--prompt", help="the look of your map, for a model trained with captions")
    if scans:
        parser.add_argument(
            "--view",
            choices=["forward", "surround"],
            help="40 m ahead of the camera (default), or 80 m by 80 m about the vehicle",
        )
        parser.add_argument("--scans", type=at_least(1), help="scans in CP-RSI; 1 as in the paper")


def run(arguments: argparse.Namespace) -> None:
    from gccg_ros.cli.playback import Playback
    from gccg_ros.cli.results import Results

    playback = Playback(arguments)
    results = Results(arguments.out, playback, arguments.record)
    try:
        for entry, frame, result in playback.play(results.skip):
            results.add(entry.number, frame, result)
        results.complete = True
    finally:
        results.close()
    print(results.closing_line())

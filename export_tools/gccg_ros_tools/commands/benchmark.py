"""Time every stage on a recording's frames, against other ways to run the same model."""

import argparse
from pathlib import Path

from gccg_ros.cli.options import SOURCE_HELP, add_source_options, at_least
from gccg_ros.cli.run import add_map_options, add_model_options

BASELINES = ("diffusers", "compiled", "torch", "onnxruntime")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, help=SOURCE_HELP)
    parser.add_argument(
        "--out", type=Path, default=Path("benchmark.json"), metavar="FILE.json", help="a new file"
    )
    parser.add_argument(
        "--preset",
        choices=["compact", "paper"],
        default="compact",
        help="paper: random weights of its true size, made once in the cache",
    )
    parser.add_argument(
        "--baselines", nargs="*", choices=BASELINES, default=BASELINES, help="default: all"
    )
    parser.add_argument("--rounds", type=at_least(1), default=3, help="timed passes (default: 3)")
    parser.add_argument("--limit", type=at_least(1), default=80, help="frames, held in memory")
    parser.add_argument(
        "--peak-tflops", type=float, help="the device's limit (a GPU's is measured)"
    )
    add_model_options(parser)
    add_map_options(parser)
    add_source_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from gccg_ros_tools.speed.benchmark import benchmark

    benchmark(arguments)

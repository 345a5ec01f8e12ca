"""Write a short simulated drive in KITTI's layout, with its aerial map."""

import argparse
from pathlib import Path

from gccg_ros.cli.options import at_least


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, help="the new drive's folder")
    parser.add_argument("--count", type=at_least(1), default=80, help="frames (default: 80)")
    parser.add_argument("--seed", type=at_least(0), default=2, help="decides sun, walls, traffic")
    parser.add_argument("--reverse", action="store_true", help="drive the road the other way")


def run(arguments: argparse.Namespace) -> None:
    from gccg_ros.simulation.demo_drive import write_demo_drive

    write_demo_drive(arguments.out, arguments.count, arguments.seed, arguments.reverse)
    print(f"Drive: {arguments.out}")

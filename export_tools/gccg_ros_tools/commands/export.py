"""Copy a model with ONNX graphs, so that it runs without torch or diffusers."""

import argparse
from pathlib import Path

from gccg_ros.runtime.manifest import model_folder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=model_folder, help="a model folder, or a shipped name")
    parser.add_argument("--out", type=Path, required=True, help="the new model folder")


def run(arguments: argparse.Namespace) -> None:
    from gccg_ros_tools.export import export

    export(arguments.model, arguments.out)
    print(f"Model: {arguments.out}")

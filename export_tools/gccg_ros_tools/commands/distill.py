"""Teach a model to sample in one to four steps. Run it again to resume."""

import argparse
from pathlib import Path

from gccg_ros.cli.options import add_settings_options, settings_from
from gccg_ros.runtime.manifest import model_folder, read_manifest
from gccg_ros_tools.training.presets import PRESETS
from gccg_ros_tools.training.settings import DistillSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", type=model_folder, help="the teacher's model folder, or a shipped name"
    )
    parser.add_argument("pairs", type=Path, help="a folder from 'gccg prepare'")
    parser.add_argument("--out", type=Path, required=True, help="the run's folder")
    parser.add_argument("--sampling-steps", type=int, help="the student's DDIM steps (default: 1)")
    parser.add_argument("--steps", type=int, help="optimiser steps")
    parser.add_argument("--seed", type=int)
    add_settings_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from gccg_ros_tools.training import checkpoint
    from gccg_ros_tools.training.generating import distill

    defaults, recipe = DistillSettings(), PRESETS[read_manifest(arguments.model).preset].training
    if recipe.base:
        defaults = defaults.updated(recipe.model_dump(include={"optimizer", "learning_rate"}))
    settings = settings_from(arguments, checkpoint.settings_of(arguments.out, defaults))
    distill(arguments.model, arguments.pairs, arguments.out, settings)
    print(f"Model: {arguments.out / 'model'}")

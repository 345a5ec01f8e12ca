"""Train a model on prepared pairs or scenes. Run it again to resume."""

import argparse
from pathlib import Path
from typing import Any

from gccg_ros.cli.options import add_settings_options, settings_from
from gccg_ros.errors import GccgError
from gccg_ros.runtime.manifest import model_folder
from gccg_ros_tools.training.presets import IMAGINE_PRESETS, PRESETS
from gccg_ros_tools.training.settings import ClipSettings, MatcherSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, help="a folder from 'gccg prepare'")
    parser.add_argument("--out", type=Path, required=True, help="the run's folder")
    origin = parser.add_mutually_exclusive_group()
    presets = [*PRESETS, "matcher", *IMAGINE_PRESETS, "clip"]
    origin.add_argument("--preset", choices=presets, default="compact")
    origin.add_argument("--model", type=model_folder, help="a folder or shipped name to go on from")
    parser.add_argument("--base", help="Stable Diffusion's or CLIP's hub name or folder")
    parser.add_argument("--stage", type=int, choices=[1, 2], help="of an imagine model")
    parser.add_argument("--steps", type=int, help="optimiser steps")
    parser.add_argument("--seed", type=int)
    add_settings_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from gccg_ros_tools.any_model import read_any_manifest
    from gccg_ros_tools.training import checkpoint

    start, data, out = arguments.model, arguments.data, arguments.out
    manifest = read_any_manifest(start) if start else None
    preset = manifest.preset if manifest else arguments.preset
    if preset == "matcher" and arguments.base:
        raise GccgError("--base is for the paper presets. A matcher does not use it.")
    if arguments.stage and preset not in IMAGINE_PRESETS:
        raise GccgError(f"--stage is for the imagine presets. {preset} has only one.")

    def chosen(defaults: Any) -> Any:
        if start:
            defaults = defaults.updated({"learning_rate": min(defaults.learning_rate, 4e-4)})
        return settings_from(arguments, checkpoint.settings_of(out, defaults))

    if preset == "matcher":
        from gccg_ros_tools.training.matching import train_matcher

        train_matcher(data, out, chosen(MatcherSettings()), start)
    elif preset == "clip":
        from gccg_ros_tools.training.clip import train_clip

        train_clip(data, out, chosen(ClipSettings()))
    elif preset in IMAGINE_PRESETS:
        from gccg_ros_tools.training.imagining import train_imagine

        has_controls = bool(getattr(manifest, "extractors", None))
        stage = arguments.stage or (2 if has_controls else 1)
        defaults = checkpoint.settings_of(out, IMAGINE_PRESETS[preset].stages[stage - 1])
        settings = settings_from(arguments, defaults)
        train_imagine(data, out, preset, settings, start)
    else:
        from gccg_ros_tools.training.generating import train

        train(data, out, preset, chosen(PRESETS[preset].training), start)
    print(f"Model: {out / 'model'}")

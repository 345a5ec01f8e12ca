"""The kinds of `gccg evaluate` that score CRS-Diff."""

import argparse
from pathlib import Path
from typing import Any

from gccg_ros.cli import options
from gccg_ros.errors import GccgError
from gccg_ros_tools.evaluation.table import markdown

KINDS = {
    "conditions": ("how well 'gccg imagine' follows each condition", 48),
    "captions": ("its Inception Score, FID, CLIP score and accuracy", 400),
    "roads": ("a road segmenter trained on real, generated and mixed images", 300),
}


def add_kinds(kinds: Any) -> list[argparse.ArgumentParser]:
    parsers = {name: kinds.add_parser(name, help=text) for name, (text, _) in KINDS.items()}
    for name, parser in parsers.items():
        parser.add_argument("scenes", type=Path, help="a folder of scenes from 'gccg prepare'")
        parser.add_argument("--model", metavar="DIR", help="(default: the shipped one)")
        parser.add_argument(
            "--limit", type=options.at_least(2), default=KINDS[name][1], help="scenes"
        )
        parser.add_argument(
            "--probe-steps",
            type=options.at_least(int(name != "captions")),
            default=400,
            help="to train each judge",
        )
        options.add_settings_options(parser)
    parsers["conditions"].add_argument(
        "--grid", type=Path, metavar="FILE.jpg", help="a new picture"
    )
    parsers["captions"].add_argument("--clip", default="openai/clip-vit-base-patch32")
    parsers["captions"].add_argument("--beside", metavar="DIR", help="a second model")
    return list(parsers.values())


def evaluate(arguments: argparse.Namespace) -> dict[str, Any]:
    from gccg_ros.imagine.imaginer import Imaginer, ImaginerSettings
    from gccg_ros_tools.evaluation import caption_scores, condition_scores, road_experiment

    grid = getattr(arguments, "grid", None)
    if grid and (grid.exists() or grid.suffix not in (".jpg", ".png")):
        raise GccgError(f"{grid} exists, or is no .jpg or .png. Choose another --grid.")
    settings = options.settings_from(arguments, ImaginerSettings())
    imaginer = Imaginer(settings)
    common = (arguments.scenes, arguments.limit, arguments.probe_steps)
    rows: dict[str, Any]
    if arguments.kind == "conditions":
        rows = condition_scores.evaluate_conditions(imaginer, *common, grid)
        print(markdown("Condition", rows, condition_scores.COLUMNS))
    elif arguments.kind == "captions":
        imaginers = {"Generated": imaginer}
        if arguments.beside:
            imaginers["Beside it"] = Imaginer(settings.updated({"model": arguments.beside}))
        rows = caption_scores.evaluate_captions(imaginers, *common, arguments.clip)
    else:
        rows = road_experiment.evaluate_roads(imaginer, *common)
        print(markdown("Images", rows, road_experiment.COLUMNS))
    return {"model": imaginer.manifest.name, "rows": rows}

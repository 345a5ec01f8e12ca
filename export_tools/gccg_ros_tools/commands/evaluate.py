"""Score generated images, the localizer's poses, or a model of 'gccg imagine'."""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from gccg_ros import files
from gccg_ros.cli import options
from gccg_ros.cli.run import add_model_options
from gccg_ros.errors import GccgError
from gccg_ros.runtime.manifest import read_manifest
from gccg_ros.settings import parse_frames
from gccg_ros_tools.commands import evaluate_imagined

_QUERIES = ("both", "generated", "projections")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    kinds = parser.add_subparsers(dest="kind", required=True)
    images = kinds.add_parser("images", help="generated images against prepared pairs")
    images.add_argument("pairs", type=Path, help="a folder from 'gccg prepare'")
    images.add_argument("--split", choices=["train", "validation", "test"])
    images.add_argument("--limit", type=options.at_least(1), default=10**9, help="pairs to score")
    images.add_argument("--keep-overlap", action="store_true", help="as in a same-area split")
    images.add_argument(
        "--safa",
        type=Path,
        metavar="FILE.onnx",
        help="SAFA, from RGB of 0 to 1 to a descriptor, for Sim_s",
    )
    images.add_argument(
        "--beside", action="append", default=[], metavar="MODEL", help="another model to score"
    )
    options.add_settings_options(images)

    poses = kinds.add_parser("poses", help="poses of a recording against its true track")
    poses.add_argument("source", type=Path, help=f"{options.SOURCE_HELP}; KITTI's root with --list")
    poses.add_argument("--map", required=True, help="the recording's aerial imagery")
    poses.add_argument("--starts", type=options.at_least(1), default=20, help="random starts")
    poses.add_argument("--away", type=float, default=0, metavar="M", help="start this far off")
    poses.add_argument(
        "--single-frame",
        action="store_true",
        help="the benchmark's protocol: one scan and no gates; with the paper's Table 5",
    )
    poses.add_argument("--list", type=Path, help="its split list, with --single-frame")
    options.add_source_options(poses)

    simulation = kinds.add_parser("simulation", help="poses on simulated drives in held-out areas")
    simulation.add_argument("orthophotos", type=Path)
    simulation.add_argument("--drives", type=options.at_least(1), default=100)
    simulation.add_argument(
        "--length", type=options.at_least(0), default=0, metavar="M", help="of each drive, at least"
    )
    options.add_workers_option(simulation)
    options.add_settings_options(simulation)

    for command in (poses, simulation):
        command.add_argument(
            "--queries", nargs="+", choices=_QUERIES, default=_QUERIES, help="default: all three"
        )
    for command in (images, poses, simulation):
        add_model_options(command, scans=command is not images)
    for command in (images, poses, simulation, *evaluate_imagined.add_kinds(kinds)):
        command.add_argument(
            "--out", type=Path, metavar="FILE.json", help="a new file for the figures"
        )


def run(arguments: argparse.Namespace) -> None:
    if arguments.out and arguments.out.exists():
        raise GccgError(f"{arguments.out} exists already. Choose another --out.")
    own = {"images": _images, "poses": _poses, "simulation": _simulation}
    results = own.get(arguments.kind, evaluate_imagined.evaluate)(arguments)
    if arguments.out:
        files.write_text(arguments.out, json.dumps(results, indent=2) + "\n")


def _images(arguments: argparse.Namespace) -> dict[str, Any]:
    from gccg_ros.generation.generator import Generator
    from gccg_ros.generation.settings import GenerationSettings
    from gccg_ros_tools.evaluation.images import evaluate_images, held_out

    pairs, indices = held_out(
        arguments.pairs, arguments.split, arguments.limit, arguments.keep_overlap
    )
    settings = options.settings_from(arguments, GenerationSettings())
    choices = {"Generated": settings}
    choices |= {name: settings.updated({"model": name, "steps": 0}) for name in arguments.beside}
    generators = {
        title: Generator(each.updated({"view": pairs.view_of(read_manifest(each.model_folder))}))
        for title, each in choices.items()
    }
    return evaluate_images(generators, pairs, indices, arguments.safa)


def _poses(arguments: argparse.Namespace) -> dict[str, Any]:
    from gccg_ros.cli.playback import RunSettings
    from gccg_ros.maps.open_map import open_map
    from gccg_ros.pipeline import Pipeline
    from gccg_ros.recordings.open_source import open_source
    from gccg_ros_tools.evaluation import pose_scores as scores
    from gccg_ros_tools.evaluation import poses
    from gccg_ros_tools.pairs.benchmark import by_source, read_split_list

    if arguments.list and not arguments.single_frame:
        raise GccgError("A split list names single frames. Add --single-frame.")
    settings = options.settings_from(arguments, RunSettings())
    frames = parse_frames(arguments.frames)
    pipeline = Pipeline(settings)
    matchers = poses.matchers_for(pipeline, arguments.queries)

    def setup(path: Path) -> poses.Setup:
        source = open_source(path, settings)
        imagery = open_map(settings.map, source.tile_centres)
        return poses.Setup(pipeline, matchers, source, frames, imagery)

    columns = scores.ERROR_COLUMNS | scores.BIAS_COLUMNS
    if not arguments.single_frame:
        results = poses.evaluate_tracking(setup(arguments.source), arguments.starts, arguments.away)
        print(f"Frames left out for want of a true pose: {results['frames_without_truth']}.\n")
        scores.print_tables(results["rows"], columns, scores.RECALL_COLUMNS, scores.TRUST_COLUMNS)
        return results
    drives: dict[Path, Any] = {arguments.source: None}
    if arguments.list:
        drives = by_source(arguments.source, read_split_list(arguments.list))
    errors = defaultdict(list)
    for path, listed in drives.items():
        for name, error in poses.single_frame_errors(setup(path), listed):
            errors[name].append(error)
    if not errors:
        raise GccgError("No selected frame has a true pose to be scored against.")
    rows = {name: scores.summarise(each) for name, each in errors.items()}
    scores.print_tables(rows, columns, scores.RECALL_COLUMNS)
    return {"rows": rows}


def _simulation(arguments: argparse.Namespace) -> dict[str, Any]:
    from gccg_ros.pipeline import PipelineSettings
    from gccg_ros_tools.evaluation import pose_scores as scores
    from gccg_ros_tools.evaluation.simulated_drives import evaluate_simulation

    settings = options.settings_from(arguments, PipelineSettings(map_error_m=0, threads=1))
    setup = tuple(arguments.queries), arguments.orthophotos, arguments.drives, arguments.workers
    results = evaluate_simulation(settings, *setup, arguments.length)
    print(f"{arguments.drives} simulated drives.\n")
    columns = scores.ERROR_COLUMNS | scores.TRUST_COLUMNS
    scores.print_tables(results["rows"], columns, scores.RECALL_COLUMNS)
    return results

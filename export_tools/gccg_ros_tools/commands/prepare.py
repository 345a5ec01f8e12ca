"""Make training pairs, or captioned scenes for 'gccg imagine'. Run it again to resume."""

import argparse
from pathlib import Path

from gccg_ros.cli.options import SOURCE_HELP, add_source_options, add_workers_option, at_least
from gccg_ros.errors import GccgError
from gccg_ros_tools.scenes.settings import SCENE_PRESETS
from gccg_ros_tools.training.presets import PRESETS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        type=Path,
        help=f"{SOURCE_HELP}; KITTI's root with --list; the orthophotos; or captioned images",
    )
    parser.add_argument("--out", type=Path, required=True, help="the folder of pairs or scenes")
    parser.add_argument("--preset", choices=[*PRESETS, *SCENE_PRESETS], default="compact")
    parser.add_argument("--split", choices=["train", "validation", "test"], default="train")
    parser.add_argument("--seed", type=at_least(0), default=0, help="for the orthophotos")
    add_workers_option(parser)

    pairs = parser.add_argument_group("pairs")
    kind = pairs.add_mutually_exclusive_group()
    kind.add_argument("--map", help="the recording's aerial imagery")
    kind.add_argument(
        "--simulate", type=at_least(0), metavar="DRIVES", help="training drives of about 10 pairs"
    )
    pairs.add_argument("--validation-drives", type=at_least(0), default=40, metavar="DRIVES")
    pairs.add_argument(
        "--view",
        choices=["forward", "surround"],
        default="forward",
        help="surround pairs hold only the survey, and training cuts windows from them",
    )
    pairs.add_argument("--list", type=Path, help="a split list of the cross-view benchmark")
    pairs.add_argument("--every", type=at_least(1), default=1, metavar="N", help="every N-th frame")
    pairs.add_argument("--caption", default="", help="the look of this map, for prompts")

    scenes = parser.add_argument_group("scenes from the orthophotos")
    scenes.add_argument("--scenes", type=at_least(0), default=10000, metavar="N")
    scenes.add_argument("--validation-scenes", type=at_least(0), default=400, metavar="N")
    add_source_options(parser)


def run(arguments: argparse.Namespace) -> None:
    for_pairs = arguments.map is not None or arguments.simulate is not None
    if for_pairs == (arguments.preset in SCENE_PRESETS):
        raise GccgError("Pairs need --map or --simulate, and the imagine presets take neither.")
    if for_pairs:
        from gccg_ros_tools.pairs.prepare import prepare

        prepare(arguments)
    else:
        from gccg_ros_tools.scenes.prepare import prepare_scenes

        prepare_scenes(arguments)

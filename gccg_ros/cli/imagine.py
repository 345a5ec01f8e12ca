"""Generate an aerial image from text, maps and metadata."""

import argparse
import math
import re
from pathlib import Path
from typing import Any

from gccg_ros.cli.options import add_settings_options, at_least, settings_from
from gccg_ros.errors import GccgError
from gccg_ros.runtime.settings import BACKEND_NAMES
from gccg_ros.settings import parse_numbers

_LOCAL = {
    "roads": "a road map, white on black, or GeoJSON",
    "segmentation": "classes by number or colour, or GeoJSON",
    "depth": "heights, with white for 32 m, or GeoJSON buildings",
    "edges": "soft edges, white on black",
    "lines": "straight lines, white on black",
    "sketch": "a sketch, white on black",
}
_MAX_COUNT, _MAX_ON_SHEET = 100_000, 64
_MAX_TILE_PX = 512


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prompt", help="what the image shows; may be empty")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="a .png or .tif")
    parser.add_argument("--seed", type=at_least(0), default=0)
    parser.add_argument(
        "--count",
        type=at_least(1),
        default=1,
        help="images of consecutive seeds, as NAME-SEED.png; FILE becomes their contact sheet",
    )
    parser.add_argument(
        "--size",
        metavar="N|WxH|extent",
        help="in pixels; 'extent' is all that the conditions cover (default: the model's own)",
    )
    group = parser.add_argument_group("editing")
    group.add_argument("--image", type=Path, metavar="FILE", help="a photo to redraw")
    group.add_argument("--mask", type=Path, metavar="FILE", help="white is redrawn, the rest kept")
    group.add_argument(
        "--amount", type=float, metavar="0..1", help="how far (default: 0.6, or 1 with a mask)"
    )
    group = parser.add_argument_group("conditions")
    for name, text in _LOCAL.items():
        group.add_argument(f"--{name}", type=Path, metavar="FILE", help=text)
    group.add_argument("--content", type=Path, metavar="FILE", help="an image to resemble")
    group.add_argument("--date", metavar="YYYY-MM-DD")
    group.add_argument("--gsd", type=float, metavar="M", help="a pixel's side on the ground")
    group.add_argument("--position", metavar="LAT,LON")
    group.add_argument("--cloud", type=float, metavar="PERCENT")
    group.add_argument(
        "--strength", action="append", default=[], metavar="NAME=0..2", help="of one condition"
    )
    parser.add_argument("--model", metavar="DIR", help="a model folder (default: the shipped one)")
    parser.add_argument("--backend", choices=BACKEND_NAMES)
    parser.add_argument("--steps", type=at_least(1), help="DDPM steps (default: the model's)")
    parser.add_argument("--guidance", type=float, help="(default: the model's)")
    add_settings_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from tqdm import tqdm

    from gccg_ros.imagine.conditions import Metadata
    from gccg_ros.imagine.edit import read_edit
    from gccg_ros.imagine.imagined import Imagined, require_replaceable
    from gccg_ros.imagine.imaginer import Imaginer, ImaginerSettings
    from gccg_ros.imagine.sheet import sheet, thumbnail

    out, seeds = arguments.out, range(arguments.seed, arguments.seed + arguments.count)
    if len(seeds) > _MAX_COUNT:
        raise GccgError(f"--count is over the limit of {_MAX_COUNT:,}. Ask for fewer at a time.")
    values = {"date": arguments.date, "gsd_m": arguments.gsd, "cloud_percent": arguments.cloud}
    if arguments.position:
        position = parse_numbers(arguments.position, "--position", "LAT,LON")
        values["lat_deg"], values["lon_deg"] = position
    metadata = Metadata.parse(values, "The metadata")
    paths = {seed: out.with_stem(f"{out.stem}-{seed}") if len(seeds) > 1 else out for seed in seeds}
    for path in {out, *paths.values()}:
        require_replaceable(path)

    size = _size(arguments.size) if arguments.size else None
    edit = read_edit(arguments.image, arguments.mask, arguments.amount)
    imaginer = Imaginer(settings_from(arguments, ImaginerSettings()))
    given = {name: path for name in _LOCAL if (path := getattr(arguments, name))}
    strengths = dict(map(_strength, arguments.strength))
    request = imaginer.request(
        arguments.prompt, given, arguments.content, metadata, strengths, size, edit
    )
    shown: list[Any] = []
    for seed, path in tqdm(paths.items(), unit="image", disable=None if len(paths) > 1 else True):
        imagined = imaginer.draw(request, seed)
        written = imagined.save(path)
        if len(shown) < _MAX_ON_SHEET:
            shown.append(thumbnail(imagined.image, _MAX_TILE_PX))
    if len(paths) > 1:
        record = imagined.record | {"seed": f"{seeds[0]} to {seeds[len(shown) - 1]}"}
        Imagined(sheet(shown, math.ceil(math.sqrt(len(shown)))), None, record).save(out)
        print(f"Wrote {len(paths)} images, and their contact sheet {out}")
    else:
        print("Wrote", " and ".join(map(str, written)))


def _size(text: str) -> Any:
    if (text := text.strip().lower()) == "extent":
        return text
    if found := re.fullmatch(r"(\d{1,9})(?:\s*[x\u00d7*,]\s*(\d{1,9}))?\s*(?:px)?", text):
        return int(found[1]), int(found[2] or found[1])
    raise GccgError(f"--size is '{text}'. Write it like 1024, 1024x512 or extent.")


def _strength(text: str) -> tuple[str, float]:
    name, _, number = text.partition("=")
    return name.strip().lower(), parse_numbers(number, f"The strength of {name}", "NUMBER")[0]

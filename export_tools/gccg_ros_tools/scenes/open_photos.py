"""Scenes cut from the open orthophotos, north up and at random scales."""

import functools
import json
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from gccg_ros.files import read_text
from gccg_ros.imagine.conditions import CLASSES, Scene
from gccg_ros.imagine.vectors import DRAWN, Feature, draw, resized
from gccg_ros.simulation.rasters import blur, grown, opened
from gccg_ros_tools.orthophotos import pardubice, tartu
from gccg_ros_tools.scenes import captions
from gccg_ros_tools.scenes.crowns import find_crowns
from gccg_ros_tools.scenes.store import Example

EXTRACTORS = dict.fromkeys(DRAWN, "OpenStreetMap vectors")
EXTRACTORS["segmentation"] += "; forest and field by colour and texture"
_SIDE_M = (64.0, 128.0)
_WANTED = {"houses": 0.27, "forest": 0.13, "fields": 0.1, "fields with a road": 0.08}
_WANTED |= {"buildings": 0.12, "water": 0.05, "railway": 0.04, "parking": 0.04, "any road": 0.09}
_TARTU_SHARE = 0.08
_TARTU = {"lat_deg": 58.38, "lon_deg": 26.72}
_SPRING = ("a town in early spring", "houses and bare trees in early spring", "bare trees")
_NO_ROADS = ("footway", "path", "cycleway", "steps", "track", "pedestrian")
_NUMBER = {name: number for number, name in enumerate(CLASSES)}


@dataclass(frozen=True)
class _Town:
    photo: np.ndarray
    rasters: dict[str, np.ndarray]
    corner_m: np.ndarray
    labels: dict


def holds_orthophotos(folder: Path) -> bool:
    return (folder / "pardubice/labels/pardubice.json").is_file()


def credits(folder: Path) -> tuple[str, ...]:
    return (pardubice.CREDIT, *[tartu.CREDIT] * (folder / "tartu").is_dir())


def cut_scenes(
    folder: Path, split: str, size_px: int, seed: tuple[int, ...], count: int
) -> list[Example]:
    rng, examples = np.random.default_rng(seed), []
    for _ in range(count):
        spring = (folder / "tartu").is_dir() and rng.random() < _TARTU_SHARE
        cut = _from_tartu if spring else _from_pardubice
        examples.append(cut(rng, folder, split, size_px))
    return examples


def _window(rng: np.random.Generator, photo: np.ndarray, pixel_m: float) -> tuple[int, int, int]:
    side_px = round(np.exp(rng.uniform(*np.log(_SIDE_M))) / pixel_m)
    top, left = rng.integers(np.array(photo.shape[:2]) - side_px).tolist()
    return top, left, side_px


def _from_tartu(rng: np.random.Generator, folder: Path, split: str, size_px: int) -> Example:
    photo = _tartu_photo(folder, split)
    while True:
        top, left, side_px = _window(rng, photo, tartu.PIXEL_M)
        if (crop := photo[top : top + side_px, left : left + side_px])[::16, ::16].all():
            break
    scene = Scene(metadata=_TARTU | {"gsd_m": side_px * tartu.PIXEL_M / size_px})
    return Example(f"tartu_{top}_{left}", resized("image", crop, size_px), _SPRING, "spring", scene)


def _from_pardubice(rng: np.random.Generator, folder: Path, split: str, size_px: int) -> Example:
    """Rare kinds of scene are sought out, or nearly all would be houses and gardens."""
    town, pixel_m = _pardubice(folder, split), pardubice.PIXEL_M
    shares = np.array(list(_WANTED.values()))
    wanted = rng.choice(list(_WANTED), p=shares / shares.sum())
    for tries in range(10_000):
        top, left, side_px = _window(rng, town.photo, pixel_m)
        window = np.s_[top : top + side_px, left : left + side_px]
        rough = town.rasters["segmentation"][window][::3, ::3]
        if "road" in wanted and (rough == _NUMBER["road"]).mean() < 0.04:
            continue
        things = captions.things_in(rough, 3 * pixel_m)
        if things and (tries > 2000 or wanted.split()[0] in ("any", things[0])):
            break
    image = resized("image", town.photo[window], size_px)
    rasters = {
        name: resized(name, raster[window], size_px) for name, raster in town.rasters.items()
    }
    east_m, south_m = town.corner_m + (np.array([left, top]) + side_px / 2) * pixel_m
    metadata = {
        "gsd_m": side_px * pixel_m / size_px,
        "lat_deg": town.labels["origin"]["lat"] - south_m / town.labels["mPerLat"],
        "lon_deg": town.labels["origin"]["lon"] + east_m / town.labels["mPerLon"],
    }
    texts = captions.compose(rng, image, rasters["segmentation"], things)
    return Example(
        f"pardubice_{top}_{left}", image, texts, things[0], Scene(rasters, metadata=metadata)
    )


@functools.lru_cache(1)
def _tartu_photo(folder: Path, split: str) -> np.ndarray:
    return tartu.read(folder / "tartu", split)


@functools.lru_cache(1)
def _pardubice(folder: Path, split: str) -> _Town:
    photo, corner_m = pardubice.read(folder / "pardubice", split)
    labels = json.loads(read_text(folder / "pardubice/labels/pardubice.json"))

    def pixels(*outlines_m: list[list[float]]) -> list[np.ndarray]:
        return [(np.array(outline_m) - corner_m) / pardubice.PIXEL_M for outline_m in outlines_m]

    features = [
        Feature("building", pixels(b["o"]), True, height_m=b["h"]) for b in labels["buildings"]
    ]
    features += [
        Feature("road", pixels(r["p"]), False, r["w"])
        for r in labels["roads"]
        if r["t"] not in _NO_ROADS
    ]
    features += [Feature("railway", pixels(rail["p"]), False, 4.5) for rail in labels["rails"]]
    for kind in ("water", "paved"):
        features += [Feature(kind, pixels(a["o"], *a.get("i", ())), True) for a in labels[kind]]
    rasters = draw(features, photo.shape[:2], pardubice.PIXEL_M)
    for top in range(0, len(photo), 1024):
        _add_vegetation(photo[top : top + 1024], rasters["segmentation"][top : top + 1024])
    return _Town(photo, rasters, corner_m, labels)


def _add_vegetation(photo: np.ndarray, segmentation: np.ndarray) -> None:
    """The vectors lack most woods and all farmland. Fields are wide, smooth and not grey."""
    free = segmentation == 0
    built, roads = segmentation == _NUMBER["building"], segmentation == _NUMBER["road"]
    trees = find_crowns(photo.astype(np.float32), built, roads)
    red, green, blue = cv2.split(photo.astype(np.float32))
    roughness = blur(np.abs(green - blur(green, 3)) / (green + 30), 3)
    coloured = blur(np.maximum(red, green) - blue, 2) > 9
    fields = grown(opened((roughness < 0.035) & coloured & free, 25), 7)
    woods = blur(trees & free & ~fields, 5) > 0.4
    segmentation[free & woods] = _NUMBER["forest"]
    segmentation[free & fields] = _NUMBER["field"]

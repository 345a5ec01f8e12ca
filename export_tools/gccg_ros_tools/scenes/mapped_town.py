"""Scenes of Pardubice, the one set whose vectors give roads, heights and classes."""

import functools
import json
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from gccg_ros.files import read_text
from gccg_ros.imagine.conditions import CLASSES, Scene
from gccg_ros.imagine.vectors import DRAWN, Feature, draw
from gccg_ros.simulation.rasters import blur, grown, opened
from gccg_ros_tools.orthophotos import pardubice
from gccg_ros_tools.scenes import captions
from gccg_ros_tools.scenes.crops import random_crop
from gccg_ros_tools.scenes.crowns import find_crowns
from gccg_ros_tools.scenes.store import Example

EXTRACTORS = dict.fromkeys(DRAWN, "OpenStreetMap vectors")
EXTRACTORS["segmentation"] += "; forest and field by colour and texture"
_SIDE_M = (60.0, 200.0)
_WANTED = {"houses": 0.27, "forest": 0.13, "fields": 0.1, "fields with a road": 0.08}
_WANTED |= {"buildings": 0.12, "water": 0.05, "railway": 0.04, "parking": 0.04, "any road": 0.09}
_NO_ROADS = ("footway", "path", "cycleway", "steps", "track", "pedestrian")
_NUMBER = {name: number for number, name in enumerate(CLASSES)}


@dataclass(frozen=True)
class _Town:
    photo: np.ndarray
    rasters: dict[str, np.ndarray]
    corner_m: np.ndarray
    labels: dict


def cut_scene(rng: np.random.Generator, folder: Path, split: str, size_px: int) -> Example:
    """Rare kinds of scene are sought out, or nearly all would be houses and gardens."""
    town, pixel_m = _pardubice(folder, split), pardubice.PIXEL_M
    shares = np.array(list(_WANTED.values()))
    wanted = rng.choice(list(_WANTED), p=shares / shares.sum())
    for tries in range(10_000):
        crop = random_crop(rng, town.photo.shape, pixel_m, _SIDE_M, size_px)
        rough = town.rasters["segmentation"][crop.window][::3, ::3]
        if "road" in wanted and (rough == _NUMBER["road"]).mean() < 0.04:
            continue
        things = captions.things_in(rough, 3 * pixel_m)
        if things and (tries > 2000 or wanted.split()[0] in ("any", things[0])):
            break
    image = crop.of(town.photo)
    rasters = {name: crop.of(raster, name) for name, raster in town.rasters.items()}
    east_m, south_m = town.corner_m + (np.array([crop.left, crop.top]) + crop.side_px / 2) * pixel_m
    metadata = {
        "gsd_m": crop.gsd_m,
        "lat_deg": town.labels["origin"]["lat"] - south_m / town.labels["mPerLat"],
        "lon_deg": town.labels["origin"]["lon"] + east_m / town.labels["mPerLon"],
    }
    texts = captions.compose(rng, image, rasters["segmentation"], things)
    scene = Scene(rasters, metadata=metadata)
    return Example(crop.name("pardubice"), image, texts, things[0], scene)


@functools.lru_cache(1)
def _pardubice(folder: Path, split: str) -> _Town:
    photo, corner_m = pardubice.read(folder, split)
    labels = json.loads(read_text(folder / "labels/pardubice.json"))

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

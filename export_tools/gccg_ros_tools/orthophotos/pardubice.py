"""Pardubice in adjoining tiles of 480 m, with OpenStreetMap's buildings and roads."""

import functools
import json
from pathlib import Path

import cv2
import numpy as np

from gccg_ros.files import read_rgb, read_text
from gccg_ros.simulation.place import Place, Site
from gccg_ros.simulation.route import Route

CREDIT = (
    "Pardubice orthophotos: Ortofoto CR, CUZK (CC BY 4.0); "
    "vectors from OpenStreetMap contributors (ODbL)"
)
_TILE_M, _TILE_PX = 480, 1024
PIXEL_M = _TILE_M / _TILE_PX
_TILE_COLUMNS = range(-5, 5)
_TILE_ROWS = {"validation": range(-5, -3), "train": range(-2, 5)}
"""The northern kilometre is held out, with one row of tiles between it and the training area."""
_VISITS = {"primary": 4, "secondary": 4, "tertiary": 3, "residential": 1, "unclassified": 1}
_VISITS |= {"primary_link": 2, "living_street": 1}
"""How many times each kind of road is listed: main roads are few, but most driving is on them."""
_TOWN_CELL_PX, _TOWN_SHARE, _TOWN_VISITS = 96, 0.2, 4
"""Training lists a street so many times more where buildings cover this share of the land."""


def read(folder: Path, split: str) -> tuple[np.ndarray, np.ndarray]:
    """The split's photo, and its top left corner in the labels' metres east and south."""
    tiles = [[folder / f"images/{x}_{z}.jpg" for x in _TILE_COLUMNS] for z in _TILE_ROWS[split]]
    photo = np.vstack([np.hstack([read_rgb(path) for path in row]) for row in tiles])
    return photo, np.array([_TILE_COLUMNS[0], _TILE_ROWS[split][0]]) * _TILE_M


def sites(folder: Path, split: str) -> list[Site]:
    return [functools.cache(functools.partial(_place, folder, split))]


def _place(folder: Path, split: str) -> Place:
    photo, corner_m = read(folder, split)
    labels = json.loads(read_text(folder / "labels/pardubice.json"))

    def pixels(outline_m: list[list[float]]) -> list[np.ndarray]:
        return [np.rint((np.array(outline_m) - corner_m) / PIXEL_M - 0.5).astype(np.int32)]

    heights_m = np.zeros(photo.shape[:2], np.uint8)
    for building in labels["buildings"]:
        cv2.fillPoly(heights_m, pixels(building["o"]), int(np.clip(building["h"], 3, 40)))
    place = Place(f"pardubice/{split}", photo, PIXEL_M, building_height_m=heights_m)
    built = cv2.blur((heights_m > 0) * np.uint8(255), (_TOWN_CELL_PX,) * 2)
    for road in labels["roads"]:
        if road["t"] in _VISITS:
            route_m = Route((np.array(road["p"]) - corner_m) * [1, -1]).points_m
            route_m = route_m[_longest_run(place.holds(route_m, margin_m=30))]
            if len(route_m) > 1 and not road.get("br"):
                columns, rows = (route_m * [1, -1] / PIXEL_M).astype(int).T
                in_town = split == "train" and built[rows, columns].mean() > 255 * _TOWN_SHARE
                visits = _VISITS[road["t"]] * (_TOWN_VISITS if in_town else 1)
                place.routes_m.extend([route_m] * visits)
    return place


def _longest_run(mask: np.ndarray) -> slice:
    starts, stops = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).T
    if not len(starts):
        return slice(0)
    longest = (stops - starts).argmax()
    return slice(starts[longest], stops[longest])

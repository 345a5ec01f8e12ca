"""NAIP tiles of 154 m from eight Californian cities, most of them in two or three years."""

import functools
from collections import defaultdict
from pathlib import Path

import numpy as np
import rasterio

from gccg_ros.simulation.place import Place, Site
from gccg_ros_tools.orthophotos.labelled import with_roads

CREDIT = (
    "NAIP imagery: USDA, public domain; crops and tree points by Ventura et al. 2024, "
    "jonathanventura/urban-tree-detection-data (CC BY 4.0)"
)
PIXEL_M = 0.6
_HELD_OUT = "claremont"


@functools.cache
def tiles(folder: Path, split: str) -> list[Path]:
    """Each is named CITY_YEAR_NUMBER."""
    paths = sorted(folder.glob("images/*.tif"))
    return [path for path in paths if path.stem.startswith(_HELD_OUT) == (split == "validation")]


def sites(folder: Path, split: str) -> list[Site]:
    """The world is of a tile's last year and the map of its first."""
    years = defaultdict(list)
    for path in tiles(folder, split):
        city, _, number = path.stem.rsplit("_", 2)
        years[city, number].append(path)
    return [functools.partial(_place, own[-1], own[0]) for own in years.values() if len(own) > 1]


def _place(world: Path, mapped: Path) -> Place:
    photo, earlier = (np.ascontiguousarray(read(path)[..., :3]) for path in (world, mapped))
    return with_roads(Place(f"naip/{world.stem}", photo, PIXEL_M, map_photo=earlier))


def read(path: Path) -> np.ndarray:
    """Red, green, blue and infrared."""
    with rasterio.open(path) as dataset:
        return np.ascontiguousarray(dataset.read().transpose(1, 2, 0))


def trees_px(path: Path) -> np.ndarray:
    """Column and row of each tree in that image."""
    points = path.parents[1] / "csv" / f"{path.stem}.csv"
    lines = points.read_text().split()[1:] if points.exists() else []
    return np.array([line.split(",") for line in lines], float).reshape(-1, 2).clip(0, 255)

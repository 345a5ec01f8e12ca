"""A strip of Tartu in adjoining tiles of 500 pixels."""

import functools
from pathlib import Path

import numpy as np

from gccg_ros.files import read_rgb
from gccg_ros.simulation.place import Place, Site
from gccg_ros_tools.orthophotos.labelled import with_roads

CREDIT = "Tartu orthophotos: Estonian Land Board open data"
PIXEL_M, _TILE_PX, _ROWS_PX, _SITE_PX = 0.16, 500, 2000, 1750
_COLUMNS_PX = {"validation": (3500, 7000), "train": (8000, 25000)}
"""The west is held out, with 160 m between it and the training area."""


def read(folder: Path, split: str) -> np.ndarray:
    """The split's photo, black where a tile is missing."""
    first, last = _COLUMNS_PX[split]
    photo = np.zeros((_ROWS_PX, last - first, 3), np.uint8)
    for path in folder.glob("images/*.jpg"):
        row, column = map(int, path.stem.split("_")[-2:])
        if row < _ROWS_PX and first <= column < last:
            photo[row : row + _TILE_PX, column - first :][:, :_TILE_PX] = read_rgb(path)
    return photo


def sites(folder: Path, split: str) -> list[Site]:
    photo = read(folder, split)
    return [
        functools.partial(_place, f"tartu/{split}/{left}", photo[:, left : left + _SITE_PX])
        for left in range(0, photo.shape[1] - _SITE_PX + 1, _SITE_PX)
    ]


def _place(name: str, photo: np.ndarray) -> Place:
    return with_roads(Place(name, np.ascontiguousarray(photo), PIXEL_M, leaf_on=False))

"""UC Merced's tiles of 77 m at 0.3 m, of which some show junctions and motorways."""

import functools
from pathlib import Path

import numpy as np

from gccg_ros.files import read_rgb
from gccg_ros.simulation.place import Place, Site
from gccg_ros_tools.orthophotos.labelled import with_roads

CREDIT = "UC Merced Land Use (Yang and Newsam 2010): USGS imagery, public domain"
PIXEL_M = 0.3
_WITH_ROADS = ("freeway", "intersection")
_MIRRORED_PX = 64
_FIRST_HELD_OUT = 85
"""Of the hundred tiles in a class. Tiles with near numbers tend to show one place."""


@functools.cache
def tiles(folder: Path, split: str) -> list[Path]:
    """For scenes. Each lies in the folder of its class."""
    paths = sorted(folder.glob("Images/*/*.tif"))
    return [p for p in paths if (int(p.stem[-2:]) >= _FIRST_HELD_OUT) == (split == "validation")]


def sites(folder: Path, split: str) -> list[Site]:
    """For drives, all tiles train: their positions are unknown, so none can be held out safely."""
    paths = [path for kind in _WITH_ROADS for path in sorted(folder.glob(f"Images/{kind}/*.tif"))]
    return [functools.partial(_place, path) for path in paths if split == "train"]


def _place(path: Path) -> Place:
    photo = np.pad(read_rgb(path), [(_MIRRORED_PX,), (_MIRRORED_PX,), (0,)], "symmetric")
    return with_roads(Place(f"uc_merced/{path.stem}", photo, PIXEL_M))

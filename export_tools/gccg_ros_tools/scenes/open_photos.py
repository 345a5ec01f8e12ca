"""Scenes cut from the open orthophotos, at random scales."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gccg_ros.files import read_rgb
from gccg_ros.imagine.conditions import Scene
from gccg_ros.imagine.rasters import read_raster
from gccg_ros_tools.orthophotos import naip, pardubice, tartu, uc_merced
from gccg_ros_tools.scenes import captions, clouds, mapped_town
from gccg_ros_tools.scenes.crops import random_crop
from gccg_ros_tools.scenes.store import Example

_TARTU = {"lat_deg": 58.38, "lon_deg": 26.72}


def _from_uc_merced(rng: np.random.Generator, folder: Path, split: str, size_px: int) -> Example:
    """Turned and mirrored, because its tiles are few."""
    paths = uc_merced.tiles(folder, split)
    path = paths[rng.integers(len(paths))]
    photo = np.rot90(read_rgb(path), int(rng.integers(4)))[:: rng.choice([1, -1])]
    crop = random_crop(rng, photo.shape, uc_merced.PIXEL_M, (45, 90), size_px)
    label = path.parent.name
    texts, scene = captions.of_land_use(rng, label), Scene(metadata={"gsd_m": crop.gsd_m})
    return Example(crop.name(f"uc_merced_{path.stem}"), crop.of(photo), texts, label, scene)


def _from_naip(rng: np.random.Generator, folder: Path, split: str, size_px: int) -> Example:
    """Its files tell the year, but neither the month nor the day."""
    paths = naip.tiles(folder, split)
    path = paths[rng.integers(len(paths))]
    city, year, _ = path.stem.rsplit("_", 2)
    raster = read_raster(path)
    photo, place = raster.rgb(), raster.footprint.metadata(raster.shape) if raster.footprint else {}
    crop = random_crop(rng, photo.shape, naip.PIXEL_M, (70, 160), size_px)
    metadata = place | {"year": int(year), "gsd_m": crop.gsd_m}
    texts = captions.of_californian_town(rng, city.replace("_", " ").title())
    name = crop.name(f"naip_{path.stem}")
    return Example(name, crop.of(photo), texts, "california", Scene(metadata=metadata))


def _from_tartu(rng: np.random.Generator, folder: Path, split: str, size_px: int) -> Example:
    photo = _tartu_photo(folder, split)
    while True:
        crop = random_crop(rng, photo.shape, tartu.PIXEL_M, (32, 200), size_px)
        if photo[crop.window][::16, ::16].all():
            break
    scene = Scene(metadata=_TARTU | {"gsd_m": crop.gsd_m})
    return Example(crop.name("tartu"), crop.of(photo), captions.SPRING, "spring", scene)


class _Set(NamedTuple):
    cut: Callable[[np.random.Generator, Path, str, int], Example]
    share: float
    """Of all scenes."""
    credit: str
    files: str
    """A pattern by which its folder is known."""


_SETS = {
    "pardubice": _Set(mapped_town.cut_scene, 0.34, pardubice.CREDIT, "labels/pardubice.json"),
    "uc_merced": _Set(_from_uc_merced, 0.47, uc_merced.CREDIT, "Images/*/*.tif"),
    "naip": _Set(_from_naip, 0.15, naip.CREDIT, "csv/*.csv"),
    "tartu": _Set(_from_tartu, 0.04, tartu.CREDIT, "images/train_tile_*.jpg"),
}
"""By their folders' names."""


def sets_in(folder: Path) -> list[str]:
    return [name for name, each in _SETS.items() if any((folder / name).glob(each.files))]


def credits(folder: Path) -> tuple[str, ...]:
    return (*(_SETS[name].credit for name in sets_in(folder)), clouds.CREDIT)


def extractors(folder: Path) -> dict[str, str]:
    return mapped_town.EXTRACTORS if "pardubice" in sets_in(folder) else {}


def cut_scenes(
    folder: Path, split: str, size_px: int, seed: tuple[int, ...], count: int
) -> list[Example]:
    rng, names = np.random.default_rng(seed), sets_in(folder)
    shares = np.array([_SETS[name].share for name in names])
    chosen = rng.choice(names, count, p=shares / shares.sum())
    return [_SETS[name].cut(rng, folder / name, split, size_px) for name in chosen]


_tartu_photo = functools.lru_cache(1)(tartu.read)

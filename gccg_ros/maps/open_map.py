"""Tell what kind of map a path holds."""

import functools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from gccg_ros.errors import GccgError
from gccg_ros.geometry.geodesy import GeoPose, LocalFrame
from gccg_ros.maps.aerial_map import MIN_PIXEL_M, NEAR_M, AerialMap, Sheet, require_fine_enough
from gccg_ros.maps.gdal import DRIVERS, WORLD_FILES, is_url
from gccg_ros.maps.raster import RasterSheet
from gccg_ros.maps.tiles import CentredSheet, XyzSheet

KITTI_TILE_PIXEL_M, FORD_TILE_PIXEL_M = 0.19583, 0.22
_FORD_TILE = re.compile(r"(-?\d+\.\d+)_(-?\d+\.\d+)")
_NEAREST_TILES, _FINE_ENOUGH_M, _DEGREE_M, _TILE_REACH_M = 3, 0.1, 111_200, 130


def open_map(name: str, tile_centres: Callable[[], Mapping[str, GeoPose]] = dict) -> AerialMap:
    """A raster file, a URL of one, a folder of them, XYZ tiles, or the benchmark's tiles.

    The KITTI benchmark's tiles do not say where they lie. `tile_centres` does, by each tile's
    path below `satmap`.
    """
    if is_url(name):
        return _rasters([name])
    path = Path(name).expanduser().absolute()
    if path.is_file():
        return _rasters([str(path)])
    if not path.is_dir():
        raise GccgError(f"The map {path} does not exist. Give a GeoTIFF or a folder of imagery.")
    entries = sorted(entry for entry in path.iterdir() if not entry.name.startswith("."))
    if levels := [e for e in entries if e.is_dir() and e.name.isdecimal() and int(e.name) < 26]:
        return _tiled(sorted(levels, key=lambda level: -int(level.name)))
    named = {e: _FORD_TILE.fullmatch(e.stem) for e in entries if e.suffix.lower() == ".png"}
    if centres := {e: GeoPose(*map(float, m.groups())) for e, m in named.items() if m}:
        return _centred(centres, FORD_TILE_PIXEL_M)
    if any(path.glob("????_??_??/*_sync")):
        centres = {path / tile: centre for tile, centre in tile_centres().items()}
        if centres := {tile: centre for tile, centre in centres.items() if tile.is_file()}:
            return _centred(centres, KITTI_TILE_PIXEL_M)
        raise GccgError(f"{path} has no benchmark tiles of this drive. Give their KITTI drive.")
    # A picture without a side file for its position is a preview, not a sheet.
    placed = {e.stem for e in entries if e.suffix.lower() in WORLD_FILES}
    rasters = [
        entry
        for entry in entries
        if entry.suffix.lower() in DRIVERS
        if DRIVERS[entry.suffix.lower()] not in ("PNG", "JPEG")
        or entry.stem in placed
        or Path(f"{entry}.aux.xml").exists()
    ]
    if not rasters:
        raise GccgError(f"{path} holds no GeoTIFF, VRT, MBTiles or z/x/y tiles. Correct the path.")
    return _rasters([str(raster) for raster in rasters])


def _tiled(levels: Sequence[Path]) -> AerialMap:
    """The finest level, unless a coarser one shows all that can be used."""
    sheet = XyzSheet(levels[0])
    for level in levels[1:]:
        if sheet.pixel_m * 2 ** (int(Path(sheet.name).name) - int(level.name)) < _FINE_ENOUGH_M:
            sheet = XyzSheet(level)
    _require_readable(sheet.name, sheet.pixel_m, "Add coarser levels.")
    is_near = functools.partial(sheet.has_tile_within, NEAR_M)
    return AerialMap(lambda *_: [sheet], sheet.somewhere, is_near)


def _require_readable(name: str, pixel_m: float, remedy: str) -> None:
    if pixel_m < MIN_PIXEL_M:
        raise GccgError(
            f"The map {name} has no pixels coarser than {pixel_m * 1000:.2g} mm, and the limit is "
            f"{MIN_PIXEL_M * 1000:g}. Check its coordinate system's unit. {remedy}"
        )


def _rasters(names: Sequence[str]) -> AerialMap:
    sheets = [RasterSheet(name) for name in names]
    corners_deg = np.array([sheet.bounds_deg for sheet in sheets]).reshape(-1, 2, 2)
    low_deg, high_deg = corners_deg.min(axis=1), corners_deg.max(axis=1)
    for sheet, (lon_deg, lat_deg) in zip(sheets, corners_deg.mean(axis=1), strict=True):
        if not (abs(lat_deg) <= 90 and abs(lon_deg) <= 360):
            raise GccgError(
                f"The map {sheet.name} lies off the Earth. Check its coordinate system."
            )
        metre = LocalFrame(GeoPose(lat_deg, lon_deg)).lon_lat([0, 1, 0], [0, 0, 1])
        origin, *steps = sheet.pixels(*metre)
        pixel_m = 1 / np.linalg.norm(steps - origin, axis=0).min()
        require_fine_enough(sheet.name, pixel_m)
        _require_readable(sheet.name, pixel_m * sheet.coarsest_step, "Or run gdaladdo on it.")

    def sheets_under(lon_deg: np.ndarray, lat_deg: np.ndarray) -> list[Sheet]:
        corners = np.column_stack([lon_deg, lat_deg])
        touching = (low_deg <= corners.max(axis=0)) & (high_deg >= corners.min(axis=0))
        return [sheets[i] for i in np.flatnonzero(touching.all(axis=1))]

    def is_near(place: GeoPose) -> bool:
        return _any_near(place, np.clip([place.lon_deg, place.lat_deg], low_deg, high_deg), 0)

    lon_deg, lat_deg = (low_deg.min(axis=0) + high_deg.max(axis=0)) / 2
    return AerialMap(sheets_under, GeoPose(lat_deg, lon_deg), is_near)


def _any_near(place: GeoPose, lon_lat_deg: np.ndarray, margin_m: float) -> bool:
    east_deg, north_deg = (lon_lat_deg - [place.lon_deg, place.lat_deg]).T
    apart_deg = np.hypot(east_deg * math.cos(math.radians(place.lat_deg)), north_deg)
    return bool(apart_deg.min() * _DEGREE_M <= NEAR_M + margin_m)


def _centred(centres: Mapping[Path, GeoPose], pixel_m: float) -> AerialMap:
    sheets = [CentredSheet(path, centre, pixel_m) for path, centre in centres.items()]
    centres_deg = np.array([(centre.lon_deg, centre.lat_deg) for centre in centres.values()])

    def sheets_under(lon_deg: np.ndarray, lat_deg: np.ndarray) -> list[Sheet]:
        apart_deg = centres_deg - [lon_deg.mean(), lat_deg.mean()]
        apart_deg[:, 0] *= np.cos(np.radians(lat_deg.mean()))
        return [sheets[i] for i in np.argsort(np.hypot(*apart_deg.T))[:_NEAREST_TILES]]

    is_near = functools.partial(_any_near, lon_lat_deg=centres_deg, margin_m=_TILE_REACH_M)
    return AerialMap(sheets_under, GeoPose(*np.median(centres_deg, axis=0)[::-1]), is_near)

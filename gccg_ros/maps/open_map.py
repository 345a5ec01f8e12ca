"""Tell what kind of map a path holds."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from gccg_ros.errors import GccgError
from gccg_ros.geometry.geodesy import GeoPose, LocalFrame
from gccg_ros.maps.aerial_map import AerialMap, require_fine_enough
from gccg_ros.maps.raster import DRIVERS, RasterSheet
from gccg_ros.maps.sheet import Sheet
from gccg_ros.maps.tiles import CentredSheet, XyzSheet

KITTI_TILE_PIXEL_M, FORD_TILE_PIXEL_M = 0.19583, 0.22
_FORD_TILE = re.compile(r"(-?\d+\.\d+)_(-?\d+\.\d+)")
_NEAREST_TILES = 3


def open_map(name: str, tile_centres: Callable[[], Mapping[str, GeoPose]] = dict) -> AerialMap:
    """A raster file, a URL of one, a folder of them, XYZ tiles, or the benchmark's tiles.

    The KITTI benchmark's tiles do not say where they lie. `tile_centres` does, by each tile's
    path below `satmap`.
    """
    if name.startswith(("http://", "https://")):
        return _rasters([name])
    path = Path(name).expanduser().absolute()
    if path.is_file():
        return _rasters([str(path)])
    if not path.is_dir():
        raise GccgError(f"The map {path} does not exist. Give a GeoTIFF or a folder of imagery.")
    entries = sorted(entry for entry in path.iterdir() if not entry.name.startswith("."))
    if levels := [e for e in entries if e.is_dir() and e.name.isdecimal() and int(e.name) < 26]:
        sheet = XyzSheet(max(levels, key=lambda level: int(level.name)))
        return AerialMap(lambda *_: [sheet], sheet.somewhere)
    named = {e: _FORD_TILE.fullmatch(e.stem) for e in entries if e.suffix.lower() == ".png"}
    if centres := {e: GeoPose(*map(float, m.groups())) for e, m in named.items() if m}:
        return _centred(centres, FORD_TILE_PIXEL_M)
    if any(path.glob("????_??_??/*_sync")):
        centres = {path / tile: centre for tile, centre in tile_centres().items()}
        if centres := {tile: centre for tile, centre in centres.items() if tile.is_file()}:
            return _centred(centres, KITTI_TILE_PIXEL_M)
        raise GccgError(f"{path} has no benchmark tiles of this drive. Give their KITTI drive.")
    # A picture without a side file for its position is a preview, not a sheet.
    rasters = [
        entry
        for entry in entries
        if DRIVERS.get(entry.suffix.lower(), "PNG") not in ("PNG", "JPEG")
        or (entry.suffix.lower() in DRIVERS and Path(f"{entry}.aux.xml").exists())
    ]
    if not rasters:
        raise GccgError(f"{path} holds no GeoTIFF, VRT, MBTiles or z/x/y tiles. Correct the path.")
    return _rasters([str(raster) for raster in rasters])


def _rasters(names: Sequence[str]) -> AerialMap:
    sheets = [RasterSheet(name) for name in names]
    corners_deg = np.array([sheet.bounds_deg for sheet in sheets]).reshape(-1, 2, 2)
    low_deg, high_deg = corners_deg.min(axis=1), corners_deg.max(axis=1)
    for sheet, (lon_deg, lat_deg) in zip(sheets, corners_deg.mean(axis=1), strict=True):
        metre = LocalFrame(GeoPose(lat_deg, lon_deg)).lon_lat([0, 1, 0], [0, 0, 1])
        origin, *steps = sheet.pixels(*metre)
        require_fine_enough(sheet.name, 1 / np.linalg.norm(steps - origin, axis=0).min())

    def sheets_under(lon_deg: np.ndarray, lat_deg: np.ndarray) -> list[Sheet]:
        corners = np.column_stack([lon_deg, lat_deg])
        touching = (low_deg <= corners.max(axis=0)) & (high_deg >= corners.min(axis=0))
        return [sheets[i] for i in np.flatnonzero(touching.all(axis=1))]

    lon_deg, lat_deg = (low_deg.min(axis=0) + high_deg.max(axis=0)) / 2
    return AerialMap(sheets_under, GeoPose(lat_deg, lon_deg))


def _centred(centres: Mapping[Path, GeoPose], pixel_m: float) -> AerialMap:
    sheets = [CentredSheet(path, centre, pixel_m) for path, centre in centres.items()]
    centres_deg = np.array([(centre.lon_deg, centre.lat_deg) for centre in centres.values()])

    def sheets_under(lon_deg: np.ndarray, lat_deg: np.ndarray) -> list[Sheet]:
        apart_deg = centres_deg - [lon_deg.mean(), lat_deg.mean()]
        apart_deg[:, 0] *= np.cos(np.radians(lat_deg.mean()))
        return [sheets[i] for i in np.argsort(np.hypot(*apart_deg.T))[:_NEAREST_TILES]]

    return AerialMap(sheets_under, GeoPose(*np.median(centres_deg, axis=0)[::-1]))

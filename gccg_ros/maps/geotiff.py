"""RGBA tiles as a north-up Cloud-Optimised GeoTIFF, drawn and written one by one."""

import zlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
from rasterio._err import CPLE_BaseError
from rasterio.crs import CRS
from rasterio.windows import Window
from tqdm import tqdm

from gccg_ros import files
from gccg_ros.errors import GccgError
from gccg_ros.geometry.geodesy import LocalFrame
from gccg_ros.maps.gdal import gdal, open_raster

MAX_SIDE_M = 10_000
MOSAIC_MARK = {"TIFFTAG_SOFTWARE": "gccg mosaic"}
"""Only a raster with this tag means "generated" by a translucent pixel."""

_LOCAL = 'LOCAL_CS["Metres from the start of the drive",UNIT["metre",1]]'


def write_tiles(
    out: Path,
    tiles: Sequence[tuple[int, int]],
    draw: Callable[[tuple[int, int]], np.ndarray],
    tile_px: int,
    pixel_m: float,
    frame: LocalFrame | None,
) -> tuple[float, float]:
    """Tiles count east and south from the frame's origin. Returns the size in metres."""
    first, last = np.min(tiles, axis=0), np.max(tiles, axis=0)
    width, height = ((last - first + 1) * tile_px).tolist()
    require_within_limit(max(width, height) * pixel_m)
    corner_m = first * tile_px * pixel_m
    place = {
        "crs": CRS.from_wkt(_LOCAL) if frame is None else frame.proj_string(),
        "transform": rasterio.Affine(pixel_m, 0, corner_m[0], 0, -pixel_m, -corner_m[1]),
    }
    layout: dict[str, object] = {
        "tiled": True,
        "blockxsize": tile_px,
        "blockysize": tile_px,
        "sparse_ok": True,
    }
    layout |= {
        "photometric": "rgb",
        "alpha": "non-premultiplied",
        "bigtiff": "yes",
        "dtype": "uint8",
    }
    windows = {tile: Window(*(tile - first) * tile_px, tile_px, tile_px) for tile in sorted(tiles)}
    # Nearest, or an overview would blend invented pixels into seen ones.
    options = {"compress": "deflate", "predictor": "yes", "resampling": "nearest"}
    with files.scratch(out) as scratch, gdal():
        scratch.mkdir()
        plain, cog, checksum = scratch / "plain.tif", scratch / "cog.tif", 0
        try:
            with rasterio.open(plain, "w", "GTiff", width, height, 4, **place, **layout) as file:
                for tile, window in tqdm(windows.items(), unit="tile", disable=None):
                    file.write(bands := draw(tile).transpose(2, 0, 1).copy(), window=window)
                    checksum = zlib.crc32(bands.data, checksum)
                file.update_tags(**MOSAIC_MARK)
                file.set_band_description(4, "255 seen, 128 generated, 0 no data")
            rasterio.shutil.copy(plain, cog, "COG", bigtiff="if_safer", sparse_ok=True, **options)
            whole = _checksum(cog, windows.values()) == checksum
        except (rasterio.errors.RasterioError, CPLE_BaseError):
            whole = False
        if not whole:
            raise GccgError(f"{out} could not be written whole. Free some space on its disk.")
        cog.replace(out)
    return width * pixel_m, height * pixel_m


def _checksum(path: Path, windows: Iterable[Window]) -> int:
    """GDAL does not tell when a disk has refused its last writes, so the file is read back."""
    checksum = 0
    with open_raster(str(path)) as file:
        for window in windows:
            checksum = zlib.crc32(file.read(window=window).data, checksum)
    return checksum


def require_within_limit(side_m: float) -> None:
    if side_m > MAX_SIDE_M:
        raise GccgError(
            f"The drive spans {side_m / 1e3:.1f} km, and the limit is {MAX_SIDE_M / 1e3:g} km. "
            "Make several with --frames, in one folder: that is a map too."
        )


def require_new(out: Path) -> None:
    if out.suffix.lower() not in (".tif", ".tiff"):
        raise GccgError(f"Cannot write {out}. End its name in .tif.")
    if out.exists():
        raise GccgError(f"{out} exists, and a map is never overwritten. Choose another --out.")

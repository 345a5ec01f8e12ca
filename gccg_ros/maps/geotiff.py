"""RGBA tiles as a north-up Cloud-Optimised GeoTIFF, drawn and written one by one."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.crs import CRS
from rasterio.windows import Window
from tqdm import tqdm

from gccg_ros import files
from gccg_ros.errors import GccgError
from gccg_ros.geometry.geodesy import LocalFrame
from gccg_ros.maps.raster import gdal

MAX_SIDE_M = 10_000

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
    with (
        files.atomic(out) as draft,
        tempfile.TemporaryDirectory(dir=draft.parent, prefix=".mosaic") as scratch,
        gdal(),
    ):
        with rasterio.open(
            plain := Path(scratch, "plain.tif"), "w", "GTiff", width, height, 4, **place, **layout
        ) as file:
            for tile in tqdm(sorted(tiles), unit="tile", disable=None):
                window = Window(*(tile - first) * tile_px, tile_px, tile_px)
                file.write(draw(tile).transpose(2, 0, 1), window=window)
            file.update_tags(TIFFTAG_SOFTWARE="gccg mosaic")
            file.set_band_description(4, "255 seen, 128 generated, 0 no data")
        # Nearest, or an overview would blend invented pixels into seen ones.
        options = {
            "compress": "deflate",
            "predictor": "yes",
            "resampling": "nearest",
            "sparse_ok": True,
        }
        rasterio.shutil.copy(
            plain, cog := Path(scratch, "cog.tif"), "COG", bigtiff="if_safer", **options
        )
        cog.replace(draft)
    return width * pixel_m, height * pixel_m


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

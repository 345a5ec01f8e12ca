"""A raster file that GDAL reads: GeoTIFF, COG, VRT, MBTiles, or an image with a world file."""

import functools
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pyproj
import rasterio
from rasterio.crs import CRS
from rasterio.enums import ColorInterp, Resampling
from rasterio.windows import Window

from gccg_ros.errors import FrameError, GccgError
from gccg_ros.files import read_text
from gccg_ros.geometry.patch import GENERATED, SEEN
from gccg_ros.maps.gdal import gdal, is_url, open_raster, parts_of
from gccg_ros.maps.geotiff import MOSAIC_MARK


class RasterSheet:
    def __init__(self, name: str) -> None:
        self.name = name
        try:
            with gdal(name):
                dataset = _kept_open(self)
                marks = [MOSAIC_MARK.items() <= part.tags().items() for part in parts_of(dataset)]
                self._is_mosaic = any(marks) and ColorInterp.alpha in dataset.colorinterp
                crs, transform = _placement(dataset)
                self.size_px = width, height = dataset.width, dataset.height
                self.coarsest_step = max(dataset.overviews(1), default=1)
        except rasterio.errors.RasterioError as error:
            raise GccgError(f"Cannot read the map {name}: {error} Give a GeoTIFF.") from None
        if crs is None or transform.is_identity or not (crs.is_geographic or crs.is_projected):
            raise GccgError(
                f"The map {name} has no coordinate system or no position, so it cannot be placed. "
                "Give it a world file and a .prj, or use gdal_translate -a_srs ... -a_ullr ..., "
                "or make a mosaic with --start."
            )
        self._from_lon_lat = _transformer(crs.to_wkt())
        self._pixel_from_crs = np.reshape(~transform, (3, 3))[:2]
        corners = np.array([transform @ (x, y) for x in (0, width) for y in (0, height)])
        left, bottom = corners.min(axis=0)
        right, top = corners.max(axis=0)
        self.bounds_deg = self._from_lon_lat.transform_bounds(
            left, bottom, right, top, direction="INVERSE"
        )
        """West, south, east and north, in either order."""

    def pixels(self, lon_deg: np.ndarray, lat_deg: np.ndarray) -> np.ndarray:
        x, y = self._from_lon_lat.transform(lon_deg, lat_deg)
        return np.column_stack([x, y, np.ones(len(x))]) @ self._pixel_from_crs.T

    def read(self, left: int, top: int, right: int, bottom: int, step: int) -> np.ndarray:
        window = Window(left, top, right - left, bottom - top)
        size = (-(-window.width // step), -(-window.height // step))
        try:
            with gdal(self.name):
                dataset = _kept_open(self)
                if not self._is_mosaic:
                    return _rgba(dataset, window, size)
                # Reduced here, because GDAL would blend invented pixels into seen ones.
                finer = max(step // 2, 1)
                finer_size = -(-window.width // finer), -(-window.height // finer)
                rgba = _rgba(dataset, window, finer_size, is_mosaic=True)
        except rasterio.errors.RasterioError as error:
            _kept_open.cache_clear()
            raise FrameError(
                f"The map {self.name} is damaged here ({error}). Restore it."
            ) from None
        return _reduced(rgba, size)


def _placement(dataset: Any) -> tuple[CRS | None, rasterio.Affine]:
    """GDAL reads a world file by itself, but not the .prj that goes with it."""
    points, points_crs = dataset.gcps
    crs = dataset.crs
    transform = dataset.transform
    if transform.is_identity and len(points) >= 3:
        crs, transform = points_crs, rasterio.transform.from_gcps(points)
    beside = (Path(dataset.name).with_suffix(suffix) for suffix in (".prj", ".PRJ"))
    if (
        crs is None
        and not is_url(dataset.name)
        and (prj := next(filter(Path.is_file, beside), None))
    ):
        try:
            crs = CRS.from_wkt(pyproj.CRS.from_user_input(read_text(prj).strip()).to_wkt())
        except pyproj.exceptions.CRSError:
            raise GccgError(f"{prj} is no coordinate system. Put its WKT there.") from None
    return crs, transform


def _rgba(
    dataset: Any, window: Window, size: tuple[int, int], is_mosaic: bool = False
) -> np.ndarray:
    """Another file's fourth band may be infrared, whatever its tag. Only its zeros count."""
    palette = dataset.colormap(1) if dataset.colorinterp[0] == ColorInterp.palette else None
    resampling = Resampling.nearest if palette else Resampling.average
    options = {"window": window, "out_shape": size[::-1], "resampling": resampling}
    values = dataset.read(_colour_bands(dataset), masked=True, **options)
    pixels = values.data.transpose(1, 2, 0)
    valid = ~np.ma.getmaskarray(values).all(axis=0) & np.isfinite(values.data).all(axis=0)
    if palette:
        pixels = np.array([palette[i][:3] for i in range(len(palette))], np.uint8)[pixels[..., 0]]
    elif pixels.dtype != np.uint8:
        low, high = np.percentile(pixels[valid], [0.5, 99.5]) if valid.any() else (0, 1)
        share = (np.nan_to_num(pixels) - low) / max(high - low, 1e-9)
        pixels = (20 + 215 * share.clip(0, 1)).astype(np.uint8)
    alpha = valid * np.uint8(SEEN)
    if is_mosaic:
        own = dataset.read(dataset.colorinterp.index(ColorInterp.alpha) + 1, **options)
        alpha[valid & (own < 192)] = GENERATED
    return np.dstack([np.broadcast_to(pixels, (*size[::-1], 3)), alpha])


def _reduced(rgba: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Only solid pixels give their colour."""
    solid = rgba[..., 3:] == SEEN
    weighted = cv2.resize(np.float32(rgba * solid), size, interpolation=cv2.INTER_AREA)
    share = weighted[..., 3] / SEEN
    covered = cv2.resize(rgba[..., 3], size, interpolation=cv2.INTER_NEAREST_EXACT) > 0
    alpha = np.select([share > 0.5, covered], [SEEN, GENERATED])
    rgb = weighted[..., :3] / np.maximum(share, 1e-3)[..., None] + 0.5
    return np.dstack([rgb, alpha]).astype(np.uint8)


def _colour_bands(dataset: Any) -> list[int]:
    wanted = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
    if all(colour in dataset.colorinterp for colour in wanted):
        return [dataset.colorinterp.index(colour) + 1 for colour in wanted]
    return [1, 2, 3] if dataset.count >= 3 else [1]


@functools.lru_cache(maxsize=8)
def _kept_open(sheet: RasterSheet) -> Any:
    """GDAL keeps a file's decoded blocks only while it is open."""
    return open_raster(sheet.name)


@functools.lru_cache(maxsize=8)
def _transformer(crs_wkt: str) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs("EPSG:4326", crs_wkt, always_xy=True)

"""A raster file that GDAL reads: GeoTIFF, COG, VRT, MBTiles, or an image with a world file."""

import functools
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import cv2
import numpy as np
import pyproj
import rasterio
from rasterio.enums import ColorInterp, Resampling
from rasterio.windows import Window

from gccg_ros.errors import FrameError, GccgError
from gccg_ros.geometry.patch import GENERATED, SEEN

DRIVERS = {".tif": "GTiff", ".tiff": "GTiff", ".vrt": "VRT", ".mbtiles": "MBTiles"}
DRIVERS |= {".jp2": "JP2OpenJPEG", ".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".gpkg": "GPKG"}
"""By suffix. Naming the driver keeps a file from turning out to describe a web service."""
_CACHE_BYTES = 64 << 20


class RasterSheet:
    def __init__(self, name: str) -> None:
        self.name = name
        if name.lower().endswith(".vrt") and "://" not in name:
            _refuse_remote_sources(Path(name), depth=0)
        try:
            with gdal():
                dataset = _kept_open(self)
                crs, transform, bounds = dataset.crs, dataset.transform, dataset.bounds
                self.size_px = (dataset.width, dataset.height)
        except rasterio.errors.RasterioError as error:
            raise GccgError(f"Cannot read the map {name}: {error} Give a GeoTIFF.") from None
        if crs is None or transform.is_identity or not (crs.is_geographic or crs.is_projected):
            raise GccgError(
                f"The map {name} has no coordinate system or no position, so it cannot be placed. "
                "Assign them, for example with gdal_translate -a_srs EPSG:... -a_ullr ..., or "
                "make a mosaic with --start."
            )
        self._from_lon_lat = _transformer(crs.to_wkt())
        self._pixel_from_crs = np.reshape(~transform, (3, 3))[:2]
        self.bounds_deg = self._from_lon_lat.transform_bounds(
            bounds.left, bounds.bottom, bounds.right, bounds.top, direction="INVERSE"
        )
        """West, south, east and north, in either order."""

    def pixels(self, lon_deg: np.ndarray, lat_deg: np.ndarray) -> np.ndarray:
        x, y = self._from_lon_lat.transform(lon_deg, lat_deg)
        return np.column_stack([x, y, np.ones(len(x))]) @ self._pixel_from_crs.T

    def read(self, left: int, top: int, right: int, bottom: int, step: int) -> np.ndarray:
        window = Window(left, top, right - left, bottom - top)
        size = (-(-window.width // step), -(-window.height // step))
        try:
            with gdal():
                dataset = _kept_open(self)
                if ColorInterp.alpha not in dataset.colorinterp:
                    return _rgba(dataset, window, size)
                # Reduced here, because GDAL would blend invented pixels into seen ones.
                finer = max(step // 2, 1)
                rgba = _rgba(
                    dataset, window, (-(-window.width // finer), -(-window.height // finer))
                )
        except rasterio.errors.RasterioError as error:
            _kept_open.cache_clear()
            raise FrameError(
                f"The map {self.name} is damaged here ({error}). Restore it."
            ) from None
        return _reduced(rgba, size)


def _rgba(dataset: Any, window: Window, size: tuple[int, int]) -> np.ndarray:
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
    if ColorInterp.alpha in dataset.colorinterp:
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


@contextmanager
def gdal() -> Iterator[None]:
    """GDAL with a bounded cache, and strict: by default it reads a cut-off picture as black."""
    strict = {"GDAL_PNG_WHOLE_IMAGE_OPTIM": False, "GDAL_ERROR_ON_LIBJPEG_WARNING": True}
    with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES, **strict), warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        yield


@functools.lru_cache(maxsize=8)
def _kept_open(sheet: RasterSheet) -> Any:
    """GDAL keeps a file's decoded blocks only while it is open."""
    return rasterio.open(sheet.name, driver=DRIVERS.get(Path(sheet.name).suffix.lower(), "GTiff"))


@functools.lru_cache(maxsize=8)
def _transformer(crs_wkt: str) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs("EPSG:4326", crs_wkt, always_xy=True)


def _refuse_remote_sources(path: Path, depth: int) -> None:
    try:
        elements = list(ElementTree.parse(path).iter())
    except ElementTree.ParseError as error:
        raise GccgError(f"The map {path} is not a valid VRT ({error}). Build it again.") from None
    for element in elements:
        if element.tag.lower() in ("sourcefilename", "sourcedataset"):
            text = (element.text or "").strip()
            source = path.parent / text if element.get("relativeToVRT") == "1" else Path(text)
            if not source.is_file() or source.suffix.lower() not in DRIVERS or depth > 8:
                raise GccgError(
                    f"The map {path} refers to '{text}', which is not a local raster file. "
                    "Download or restore it, or give its URL as the map."
                )
            if source.suffix.lower() == ".vrt":
                _refuse_remote_sources(source, depth + 1)

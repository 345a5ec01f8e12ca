"""A user's image file as a local condition."""

from pathlib import Path

import cv2
import numpy as np
import rasterio
from rasterio.enums import ColorInterp
from rasterio.io import DatasetReader

from gccg_ros.errors import GccgError
from gccg_ros.imagine.conditions import CLASSES, FULL_HEIGHT_M
from gccg_ros.imagine.footprint import Footprint
from gccg_ros.imagine.vectors import resized
from gccg_ros.maps.gdal import gdal

MAX_PIXELS = 64_000_000
_STROKES = ("roads", "lines", "sketch")
_MOST_WHITE_SHARE = 0.7


def read_bands(path: Path) -> tuple[np.ndarray, Footprint | None]:
    """(1 or 3, rows, columns), with a palette applied and zeros where the image is transparent."""
    if not path.is_file():
        raise GccgError(f"{path} is missing. Restore it, or correct the path.")
    try:
        with gdal(), DatasetReader(path.absolute(), driver=["GTiff", "PNG", "JPEG"]) as file:
            if file.width * file.height > MAX_PIXELS:
                raise GccgError(
                    f"{path} has {file.width} x {file.height} pixels, over the limit of "
                    f"{MAX_PIXELS // 10**6} million. Cut out the part that one image covers."
                )
            bands = file.read([1, 2, 3] if file.count >= 3 else [1])
            if file.colorinterp[0] == ColorInterp.palette:
                table = np.array([*file.colormap(1).values()], np.uint8)
                bands = table[bands[0], :3].transpose(2, 0, 1)
            least = 0 if file.driver == "GTiff" else 127  # A GeoTIFF's alpha may be infrared.
            bands = np.nan_to_num(bands) * (file.dataset_mask() > least)
            whole = file.transform @ rasterio.Affine.scale(file.width, file.height)
            return bands, Footprint(file.crs, whole) if file.crs else None
    except (rasterio.errors.RasterioError, IndexError):
        raise GccgError(f"{path} is corrupt or not an image. Save it as PNG or GeoTIFF.") from None


def read_condition(name: str, path: Path, size_px: int) -> tuple[np.ndarray, Footprint | None]:
    """`name` is one of LOCAL. The whole file is fitted to the image."""
    bands, footprint = read_bands(path)
    return as_condition(name, bands, size_px, path), footprint


def as_condition(name: str, bands: np.ndarray, size_px: int, origin: object) -> np.ndarray:
    if name == "segmentation":
        return resized(name, _classes(bands, origin), size_px)
    grey = bands.max(axis=0).astype(np.float32)
    if name == "depth" and bands.dtype.kind == "f":
        level = grey / FULL_HEIGHT_M
        if np.percentile(level, 10) > 1:
            raise GccgError(f"{origin} seems to hold heights above the sea. Subtract the ground's.")
    elif name != "depth" and grey.max() <= 1:
        level = grey
    else:
        level = grey / (65535 if grey.max() > 255 else 255)
    if name != "depth" and (level > 0.5).mean() > _MOST_WHITE_SHARE:
        raise GccgError(f"{origin} is mostly white, but {name} are white on black. Invert it.")
    small = resized(name, np.clip(level, 0, 1), size_px)
    if name in _STROKES:  # A thin stroke in a large drawing must not fade away.
        small = small / np.maximum(cv2.dilate(small, np.ones((5, 5))), 0.04) * (small > 0.02)
    return np.rint(small * 255).astype(np.uint8)


def _classes(bands: np.ndarray, origin: object) -> np.ndarray:
    """From class numbers, or from the classes' colours."""
    numbered = bands.max() < len(CLASSES) or (
        len(bands) == 1 and not np.isin(bands, (0, 128, 255)).all()
    )
    classes = np.full(bands.shape[1:], len(CLASSES), np.uint8)
    for number, colour in enumerate(CLASSES.values()):
        wanted = number if numbered else np.array(colour)[:, None, None]
        classes[(bands == wanted).all(axis=0)] = number
    if (unknown := classes == len(CLASSES)).any():
        row, column = np.unravel_index(unknown.argmax(), unknown.shape)
        legend = ", ".join(f"{n} {name} {rgb}" for n, (name, rgb) in enumerate(CLASSES.items()))
        raise GccgError(
            f"{origin} has the unknown class {bands[:, row, column].squeeze().tolist()} at row "
            f"{row}, column {column}. Save it without smoothing, with these values: {legend}."
        )
    return classes


def picture_of(name: str, raster: np.ndarray) -> np.ndarray:
    """A local condition in RGB."""
    if name == "segmentation":
        return np.array(list(CLASSES.values()), np.uint8)[raster]
    return cv2.cvtColor(raster, cv2.COLOR_GRAY2RGB)

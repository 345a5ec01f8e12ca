"""A user's image, as a photo or as a local condition."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import rasterio
from rasterio.enums import ColorInterp
from rasterio.io import DatasetReader

from gccg_ros.errors import GccgError
from gccg_ros.imagine.conditions import CLASSES, FULL_HEIGHT_M, Shape
from gccg_ros.imagine.footprint import Footprint
from gccg_ros.imagine.vectors import resized
from gccg_ros.limits import MAX_IMAGE_PIXELS
from gccg_ros.maps.gdal import gdal

Given = str | Path | np.ndarray
_STROKES = ("roads", "lines", "sketch")
_MOST_WHITE_SHARE = 0.7


@dataclass(frozen=True)
class Raster:
    origin: object
    """What messages call it."""
    bands: np.ndarray
    """(1 or 3, rows, columns), with a palette applied."""
    alpha: np.ndarray | None = None
    """uint8; None where all is opaque."""
    footprint: Footprint | None = None

    @property
    def shape(self) -> Shape:
        return self.bands.shape[1], self.bands.shape[2]

    def on_black(self) -> "Raster":
        """With zeros where it is transparent."""
        if self.alpha is None:
            return self
        return replace(self, bands=self.bands * (self.alpha > 127), alpha=None)

    def grey(self) -> np.ndarray:
        return self.on_black().bands.max(axis=0).astype(np.float32)

    def rgb(self) -> np.ndarray:
        if self.bands.dtype != np.uint8:
            raise GccgError(f"{self.origin} holds {self.bands.dtype}. Convert it to 8-bit RGB.")
        return np.dstack([*self.bands] * (3 // len(self.bands)))

    def require_on(self, footprint: Footprint | None) -> None:
        if self.footprint and footprint and not footprint.agrees_with(self.footprint):
            raise GccgError(f"{self.origin} covers other ground than the rest. Cut all alike.")

    def whiteness(self) -> np.ndarray:
        """From 0 to 1, whether white was saved as 1, 255 or 65,535."""
        grey = self.grey()
        return grey / next((white for white in (1, 255) if grey.max() <= white), 65535)


def read_raster(given: Given, name: str = "the image") -> Raster:
    if isinstance(given, np.ndarray):
        origin, bands = f"The array for {name}", np.atleast_3d(given)
        if bands.ndim != 3 or not bands.size or bands.shape[2] not in (1, 3, 4):
            raise GccgError(f"{origin} has the shape {given.shape}. Give grey, RGB or RGBA pixels.")
        opacity = bands[..., 3] if bands.shape[2] == 4 and bands.dtype == np.uint8 else None
        return Raster(origin, bands.transpose(2, 0, 1)[:3], opacity)
    if not (path := Path(given)).is_file():
        raise GccgError(f"{path} is missing. Restore it, or correct the path.")
    try:
        with gdal(), DatasetReader(path.absolute(), driver=["GTiff", "PNG", "JPEG"]) as file:
            require_drawable(file.shape, path, "Cut out a part of it.")
            bands, alpha = file.read([1, 2, 3] if file.count >= 3 else [1]), file.dataset_mask()
            if file.colorinterp[0] == ColorInterp.palette:
                table = np.array([*file.colormap(1).values()], np.uint8)
                bands = table[bands[0], :3].transpose(2, 0, 1)
            if file.driver == "GTiff":  # Its alpha may be infrared.
                alpha = (alpha > 0) * np.uint8(255)
            whole = file.transform @ rasterio.Affine.scale(file.width, file.height)
            footprint = Footprint(file.crs, whole) if file.crs else None
    except (rasterio.errors.RasterioError, IndexError):
        raise GccgError(f"{path} is corrupt or not an image. Save it as PNG or GeoTIFF.") from None
    return Raster(path, np.nan_to_num(bands), None if alpha.min() == 255 else alpha, footprint)


def require_drawable(shape: Shape, what: object, remedy: str) -> None:
    if min(shape) < 1 or shape[0] * shape[1] > MAX_IMAGE_PIXELS:
        raise GccgError(
            f"{what} has {shape[1]} x {shape[0]} pixels, and the limits are 1 and "
            f"{MAX_IMAGE_PIXELS // 10**6} million. {remedy}"
        )


def as_condition(name: str, raster: Raster, shape: Shape) -> np.ndarray:
    """`name` is one of LOCAL. The whole raster is fitted to the image."""
    if name == "segmentation":
        return resized(name, _classes(raster.on_black().bands, raster.origin), shape)
    if name == "depth":
        level = _height_shares(raster)
    elif ((level := raster.whiteness()) > 0.5).mean() > _MOST_WHITE_SHARE:
        raise GccgError(
            f"{raster.origin} is mostly white, but {name} are white on black. Invert it."
        )
    small = resized(name, np.clip(level, 0, 1), shape)
    if name in _STROKES:  # A thin stroke in a large drawing must not fade away.
        small = small / np.maximum(cv2.dilate(small, np.ones((5, 5))), 0.04) * (small > 0.02)
    return np.rint(small * 255).astype(np.uint8)


def _height_shares(raster: Raster) -> np.ndarray:
    """Of FULL_HEIGHT_M. Floats are metres."""
    grey = raster.grey()
    if raster.bands.dtype.kind != "f":
        return grey / (65535 if grey.max() > 255 else 255)
    if np.percentile(grey, 10) > FULL_HEIGHT_M:
        raise GccgError(
            f"{raster.origin} seems to hold heights above the sea. Subtract the ground's."
        )
    return grey / FULL_HEIGHT_M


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

"""Sheets of aerial imagery, resampled onto any grid in true metres."""

import math
import threading
from collections.abc import Callable, Iterable
from typing import Protocol

import cv2
import numpy as np

from gccg_ros.errors import GccgError
from gccg_ros.geometry import rigid
from gccg_ros.geometry.geodesy import GeoPose, LocalFrame
from gccg_ros.geometry.grid import Grid
from gccg_ros.geometry.patch import SEEN

MAX_PIXEL_M = 1.0
"""Coarser imagery no longer shows lanes."""
MIN_PIXEL_M = 0.008
"""Finer imagery needs overviews: one window of it would have too many pixels to read."""
NEAR_M = 1000.0
"""A drive may begin this far off the map."""
_WHITE, _COLLAR_M = 250, 8.0


class Sheet(Protocol):
    """One georeferenced picture of a map."""

    name: str

    @property
    def size_px(self) -> tuple[int, int]:
        """Width and height."""

    def pixels(self, lon_deg: np.ndarray, lat_deg: np.ndarray) -> np.ndarray:
        """(N, 2) columns and rows, with (0, 0) at the top left corner of the first pixel."""

    def read(self, left: int, top: int, right: int, bottom: int, step: int) -> np.ndarray:
        """A window as RGBA, reduced about `step` times. Alpha is 0 where there is no data."""


class Imagery(Protocol):
    def crop(self, frame: LocalFrame, local_from_grid: np.ndarray, grid: Grid) -> np.ndarray:
        """RGBA on the grid. Alpha is 0 off the map. Only SEEN cells have a colour."""


class AerialMap:
    """Only the window under the grid is ever read, so a map's size costs no memory."""

    def __init__(
        self,
        sheets_under: Callable[[np.ndarray, np.ndarray], Iterable[Sheet]],
        centre: GeoPose,
        is_near: Callable[[GeoPose], bool],
    ) -> None:
        """`sheets_under` is given longitudes and latitudes; the first sheet over a cell wins.
        `is_near` says whether any lies within NEAR_M."""
        self._sheets_under, self.centre, self.is_near = sheets_under, centre, is_near
        self._reading = threading.Lock()

    def why_far(self, place: GeoPose, what: str) -> str:
        lat_deg, lon_deg, centre = place.lat_deg, place.lon_deg, self.centre
        remedy = "Give a map of that place, and check its coordinate system."
        if abs(lon_deg) <= 90 and self.is_near(GeoPose(lon_deg, lat_deg)):
            remedy = "Latitude and longitude seem swapped: give the latitude first."
        elif self.is_near(GeoPose(-lat_deg, lon_deg)):
            remedy = (
                "Check the latitude's sign. If the map is tiles that count from the south (TMS), "
                "put an empty file named tilemapresource.xml in their folder."
            )
        apart_km = math.dist(place.ecef_m(), centre.ecef_m()) / 1000
        return (
            f"No imagery lies within {NEAR_M / 1000:g} km of {what} at {lat_deg:.5f},"
            f"{lon_deg:.5f}. The map lies about {centre.lat_deg:.5f},{centre.lon_deg:.5f}, "
            f"{apart_km:,.0f} km from there. {remedy}"
        )

    def crop(self, frame: LocalFrame, local_from_grid: np.ndarray, grid: Grid) -> np.ndarray:
        with self._reading:  # GDAL's open files are for one thread at a time.
            return self._crop(frame, local_from_grid, grid)

    def _crop(self, frame: LocalFrame, local_from_grid: np.ndarray, grid: Grid) -> np.ndarray:
        size = grid.size_px
        corners = np.array([[0, 0, 1], [size, 0, 1], [0, size, 1], [size, size, 1]]) - [0.5, 0.5, 0]
        x_m, y_m = rigid.affine(local_from_grid)[:2] @ grid.metres_from_pixel() @ corners.T
        lon_deg, lat_deg = frame.lon_lat(x_m, y_m)
        rgba, white = np.zeros((size, size, 4), np.uint8), np.zeros((size, size), np.uint8)
        for sheet in self._sheets_under(lon_deg, lat_deg):
            part = _resample(sheet, sheet.pixels(lon_deg, lat_deg), corners, grid)
            if part is not None:
                # White may be a sheet's collar. If it is not, the next sheet shows the same.
                its_white = cv2.blur(cv2.inRange(part, (_WHITE,) * 4, (255,) * 4), (7, 7))
                less_white = (its_white < white) & (part[..., 3] == SEEN)
                better = ((rgba[..., 3] < part[..., 3]) | less_white).view(np.uint8)
                cv2.copyTo(part, better, rgba)
                cv2.copyTo(its_white, better, white)
            if (rgba[..., 3] == SEEN).all() and not white.any():
                break
        if white.max() == 255:
            rgba[_collar(white > 0, round(_COLLAR_M / grid.cell_m))] = 0
        return rgba


def _collar(white: np.ndarray, side_px: int) -> np.ndarray:
    """The white regions that are wider than paint, or than the glint on a roof."""
    cores = cv2.erode(white.view(np.uint8), np.ones((side_px + 6,) * 2, np.uint8))
    labels = cv2.connectedComponents(white.view(np.uint8))[1]
    return np.isin(labels, np.unique(labels[cores > 0]))


def require_fine_enough(name: str, pixel_m: float) -> None:
    if pixel_m > MAX_PIXEL_M:
        raise GccgError(
            f"The map {name} has pixels of {pixel_m:.1f} m, too coarse to show lanes. "
            f"Use imagery of {MAX_PIXEL_M:g} m or finer."
        )


def _resample(
    sheet: Sheet, corners_px: np.ndarray, corners: np.ndarray, grid: Grid
) -> np.ndarray | None:
    """Over a few hundred metres any map projection is affine, to millimetres."""
    if not np.isfinite(corners_px).all():
        return None
    sheet_from_cell = np.linalg.lstsq(corners, corners_px, None)[0].T
    pixels_per_cell = np.linalg.norm(sheet_from_cell[:, :2], axis=1).min()
    require_fine_enough(sheet.name, grid.cell_m / pixels_per_cell)
    step = max(round(pixels_per_cell), 1)
    # A whole number of steps from the sheet's corner, so that overlapping windows agree.
    low = np.clip((corners_px.min(axis=0) // step - 2) * step, 0, sheet.size_px).astype(int)
    high = np.clip((corners_px.max(axis=0) // step + 3) * step, 0, sheet.size_px).astype(int)
    if (high <= low).any():
        return None
    left, top = low.tolist()
    right, bottom = high.tolist()
    window = sheet.read(left, top, right, bottom, step)
    scale = np.array(window.shape[1::-1]) / (high - low)
    window_from_cell = (sheet_from_cell - np.outer(low, [0, 0, 1])) * scale[:, None] - [0, 0, 0.5]

    def warp(pixels: np.ndarray, interpolation: int, border: int) -> np.ndarray:
        flags, size = interpolation | cv2.WARP_INVERSE_MAP, (grid.size_px,) * 2
        return cv2.warpAffine(pixels, window_from_cell, size, flags=flags, borderMode=border)

    # Pure black is how most imagery without a nodata value ends.
    red, green, blue, alpha = cv2.split(window)
    alpha = alpha * ((alpha > 127) & ((alpha < SEEN) | (red | green | blue > 0)))
    if not (seen := alpha == SEEN).all():  # Only what was seen may blend into a cell's colour.
        window = cv2.copyTo(window, seen.view(np.uint8), np.zeros(window.shape, np.uint8))
    alpha = warp(alpha, cv2.INTER_NEAREST, cv2.BORDER_CONSTANT)
    rgba = warp(window, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)
    rgba = cv2.copyTo(rgba, (alpha == SEEN).view(np.uint8), np.zeros_like(rgba))
    rim = np.nonzero((alpha == SEEN) & (rgba[..., 3] < SEEN))
    rgba[rim] = np.minimum(rgba[rim] * (SEEN / rgba[rim][:, 3:].clip(1)), 255)
    rgba[..., 3] = alpha
    return rgba

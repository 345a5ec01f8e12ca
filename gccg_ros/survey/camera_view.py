"""One camera image, looked up by points of the grid frame, with what hides them from it."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from gccg_ros.compiled import kernel
from gccg_ros.geometry import rigid
from gccg_ros.geometry.camera import Camera, Pixels

BIN_DEG, COLUMNS, ROWS, HORIZON_ROW = 0.25, 1440, 360, 240
"""Directions from the camera: all round, and from 60 degrees below the horizon to 30 above."""
_BINS_BELOW = 9
"""A return hides the 2.25 degrees below it: the gap to the next beam of a 16-beam LiDAR."""


@dataclass(frozen=True)
class CameraView:
    image: np.ndarray
    camera: Camera
    camera_from_grid: np.ndarray
    body_mask: np.ndarray | None = None
    """True for the pixels that show the vehicle itself."""

    def project(self, points_grid_m: np.ndarray) -> Pixels:
        """Column, row, and whether that pixel exists and looks past the vehicle's body."""
        u_px, v_px, usable = self.camera.project(rigid.apply(self.camera_from_grid, points_grid_m))
        if self.body_mask is not None:
            row, column = ((px[usable] + 0.5).astype(np.intp) for px in (v_px, u_px))
            usable[usable] = ~self.body_mask[row, column]
        return u_px, v_px, usable

    def resample(self, u_px: np.ndarray, v_px: np.ndarray) -> np.ndarray:
        return cv2.remap(self.image, u_px, v_px, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    def colours(self, u_px: np.ndarray, v_px: np.ndarray) -> np.ndarray:
        """(N, 3) of the nearest pixels, which must exist."""
        return _nearest_pixels(np.ascontiguousarray(self.image), np.float32(u_px), np.float32(v_px))

    def directions(self, points_grid_m: np.ndarray) -> "Directions":
        """About the ground's normal, so that the camera's mounting and lens do not matter."""
        camera_m = np.float32(rigid.inverse(self.camera_from_grid)[:3, 3:])
        x_m, y_m, z_m = points_grid_m - camera_m
        range_m = np.sqrt(x_m * x_m + y_m * y_m)
        column = (np.arctan2(y_m, x_m) + np.pi) * (180 / np.pi / BIN_DEG)
        row = np.arctan2(z_m, range_m) * (180 / np.pi / BIN_DEG) + HORIZON_ROW
        column, row = np.minimum(column, COLUMNS - 1), np.clip(row, 0, ROWS - 1)
        return Directions(column.astype(np.int32), row.astype(np.int32), range_m)


class Directions(NamedTuple):
    column: np.ndarray
    row: np.ndarray
    range_m: np.ndarray
    """Along the ground."""

    def take(self, indices: np.ndarray) -> "Directions":
        return Directions(*(values.take(indices) for values in self))


class Occlusion:
    """The range of the nearest obstacle in each direction from a camera.

    The ground is no obstacle: at a grazing angle it would hide itself.
    """

    def __init__(self, obstacles: Directions) -> None:
        self._nearest_m = _nearest_ranges(*obstacles)

    def hides(self, points: Directions) -> np.ndarray:
        # The margin keeps a wall that is seen at a slant from hiding itself.
        return points.range_m > self._nearest_m.take(points.column * ROWS + points.row) * 1.08 + 0.5


@kernel
def _nearest_ranges(column: np.ndarray, row: np.ndarray, range_m: np.ndarray) -> np.ndarray:
    nearest_m = np.full(COLUMNS * ROWS, 1e6, np.float32)
    for i in range(len(row)):
        for beside in range(max(column[i] - 1, 0), min(column[i] + 2, COLUMNS)):
            for cell in range(
                beside * ROWS + max(row[i] - _BINS_BELOW, 0),
                beside * ROWS + row[i] + 1,
            ):
                nearest_m[np.uint32(cell)] = min(nearest_m[np.uint32(cell)], range_m[i])
    return nearest_m


@kernel
def _nearest_pixels(image: np.ndarray, u_px: np.ndarray, v_px: np.ndarray) -> np.ndarray:
    rgb, values = np.empty((len(u_px), 3), np.uint8), image.reshape(-1)
    firsts = (
        (v_px + np.float32(0.5)).astype(np.uint32) * np.uint32(image.shape[1])
        + (u_px + np.float32(0.5)).astype(np.uint32)
    ) * np.uint32(3)
    for i, first in enumerate(firsts):
        rgb[i, 0] = values[first]
        rgb[i, 1] = values[first + np.uint32(1)]
        rgb[i, 2] = values[first + np.uint32(2)]
    return rgb

"""What the cameras see high over each place, where a car's LiDAR has no beam.

No depth is known there. Each image gives the colour in the direction of a point over the cell, so
views from many places agree only where something tall stands, or where the sky is open.
"""

import cv2
import numpy as np

from gccg_ros.compiled import kernel
from gccg_ros.geometry import rigid
from gccg_ros.geometry.grid import Grid
from gccg_ros.geometry.patch import resample
from gccg_ros.survey import ground
from gccg_ros.survey.camera_view import CameraView
from gccg_ros.survey.cells import add_weighted

_HEIGHT_M, _MAX_RANGE_M, _UNIT_RANGE_M = 5.0, 50.0, 15.0
_CELL_M, _SIZE = 2 * ground.CELL_M, ground.SIZE // 2
_GRID = Grid(size_px=_SIZE, extent_m=_SIZE * _CELL_M, anchor="robot")
_BRIGHT_SKY, _BLUE_SKY, _SKY_BLUENESS, _SKY_WEIGHT = 220, 140, 1.15, 0.02
_CENTRES_M = np.asarray((np.mgrid[:_SIZE, :_SIZE].reshape(2, -1) + 0.5) * _CELL_M, np.float32)
_RANGE_M = np.hypot(*_CENTRES_M - _SIZE * _CELL_M / 2)
_IN_RANGE = np.flatnonzero(_RANGE_M < _MAX_RANGE_M)
_WEIGHTS = np.square(_UNIT_RANGE_M / np.maximum(_RANGE_M[_IN_RANGE], _UNIT_RANGE_M))


class Aloft:
    """Its cells are fixed in `odom`, about the vehicle, and indexed [x, y]."""

    def __init__(self) -> None:
        self._corner = np.zeros(2, np.int64)
        self._sums = np.zeros((_SIZE, _SIZE, 5), np.float32)
        """Of the colours that are not sky, of their weights, and of all weights."""

    def forget(self) -> None:
        self._sums[:] = 0

    def follow(self, odom_from_grid: np.ndarray, ground_z_m: np.ndarray) -> None:
        """Call it once a frame, before the rest."""
        corner = np.floor(odom_from_grid[:2, 3] / _CELL_M).astype(np.int64) - _SIZE // 2
        self._sums, self._corner = ground.shifted(self._sums, *corner - self._corner), corner
        self._window_from_grid = rigid.from_planar(*-corner * _CELL_M) @ odom_from_grid
        points_m = np.vstack([_CENTRES_M, ground_z_m[::2, ::2].ravel() + np.float32(_HEIGHT_M)])
        grid_from_window = rigid.inverse(self._window_from_grid)
        self._points_grid_m = rigid.apply(grid_from_window, points_m.take(_IN_RANGE, axis=1))

    def paint(self, view: CameraView, gain: np.ndarray, moved_m: float) -> None:
        u_px, v_px, usable = view.project(self._points_grid_m)
        seen = np.flatnonzero(usable)
        values = _unless_sky(view.colours(u_px.take(seen), v_px.take(seen)), gain)
        sums = self._sums.reshape(_SIZE * _SIZE, -1)
        add_weighted(sums, _IN_RANGE.take(seen), values, _WEIGHTS.take(seen), moved_m)

    def layers(self, exposure: float, grid: Grid) -> np.ndarray:
        """ALOFT_LAYERS on a model's grid."""
        centre_from_grid = rigid.from_planar(*[-_GRID.extent_m / 2] * 2) @ self._window_from_grid
        own = _layers(self._sums, np.float32(exposure))
        return resample(own, _GRID, centre_from_grid, grid, cv2.INTER_NEAREST)


@kernel
def _unless_sky(rgb: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """Each colour times its weight, and that weight."""
    values = np.empty((len(rgb), 4), np.float32)
    for i in range(len(rgb)):
        red, blue = rgb[i, 0], rgb[i, 2]
        sky = blue > _BRIGHT_SKY or blue > max(_BLUE_SKY, _SKY_BLUENESS * red)
        values[i, 3] = _SKY_WEIGHT if sky else 1.0
        for channel in range(3):
            values[i, channel] = values[i, 3] * rgb[i, channel] * gain[channel]
    return values


@kernel
def _layers(sums: np.ndarray, exposure: float) -> np.ndarray:
    layers = np.zeros((_SIZE, _SIZE, 4), np.uint8)
    for row in range(_SIZE):
        for column in range(_SIZE):
            own = sums[_SIZE - 1 - row, _SIZE - 1 - column]
            if own[4] > 0:
                for channel in range(3):
                    layers[row, column, channel] = min(own[channel] * exposure / own[3] + 0.5, 255)
                layers[row, column, 3] = min(255 * own[3] / own[4] + 0.5, 255)
    return layers

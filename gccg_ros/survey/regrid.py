"""The survey's layers on a model's grid, which turns with the vehicle."""

import numpy as np

from gccg_ros.compiled import inlined, kernel
from gccg_ros.geometry.grid import Grid
from gccg_ros.geometry.patch import pixel_map
from gccg_ros.survey import cells
from gccg_ros.survey.layers import GROUND_VIEW, REFLECTANCE, SURVEYED_LAYERS

_COUNT = len(SURVEYED_LAYERS)


def regrid(
    source: cells.Cells, exposure: float, own_grid: Grid, own_from_grid: np.ndarray, grid: Grid
) -> np.ndarray:
    """SURVEYED_LAYERS, of the cells whose place is sure. `own_grid` is that of all the cells."""
    matrix = pixel_map(own_grid, own_from_grid, grid)
    side = grid.size_px
    corners = matrix @ [[0, 0, side, side], [0, side, 0, side], [1, 1, 1, 1]]
    (left, top), (right, bottom) = (
        np.clip(px, 0, cells.SIZE).astype(int)
        for px in (corners.min(axis=1) - 1, corners.max(axis=1) + 2)
    )
    matrix[:, 2] -= left, top
    window = source.layers(exposure, range(top, bottom), range(left, right))
    return _resampled(window, np.float32(matrix), grid.size_px)


@kernel
def _resampled(window: np.ndarray, matrix: np.ndarray, size_px: int) -> np.ndarray:
    """Each pixel is its nearest cell, but for the ground's colour and reflectance."""
    layers = np.zeros((size_px, size_px, _COUNT), np.uint8)
    for row in range(size_px):
        for column in range(size_px):
            u = matrix[0, 0] * column + matrix[0, 1] * row + matrix[0, 2]
            v = matrix[1, 0] * column + matrix[1, 1] * row + matrix[1, 2]
            if not (0 <= u < window.shape[1] - 1 and 0 <= v < window.shape[0] - 1):
                continue
            near_v, near_u = np.uint32(v + 0.5), np.uint32(u + 0.5)
            if not window[near_v, near_u, _COUNT]:
                continue
            for layer in range(_COUNT):
                layers[row, column, layer] = window[near_v, near_u, layer]
            if layers[row, column, GROUND_VIEW]:
                for layer in range(3):
                    layers[row, column, layer] = _between(window, u, v, layer, GROUND_VIEW)
            if layers[row, column, REFLECTANCE]:
                layers[row, column, REFLECTANCE] = _between(window, u, v, REFLECTANCE, REFLECTANCE)
    return layers


@inlined
def _between(window: np.ndarray, u: float, v: float, layer: int, known: int) -> float:
    """Bilinear, among the four cells in which the layer `known` is not 0."""
    top, left = np.uint64(v), np.uint64(u)
    total, weights = np.float32(0), np.float32(0)
    for row in (top, top + np.uint64(1)):
        for column in (left, left + np.uint64(1)):
            weight = np.float32((1 - abs(v - row)) * (1 - abs(u - column)))
            weight *= window[row, column, known] > 0
            total, weights = total + weight * window[row, column, layer], weights + weight
    return float(total / weights + 0.5)

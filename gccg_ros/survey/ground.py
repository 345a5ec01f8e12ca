"""The ground's surface round the vehicle, which may camber, bank and climb."""

import functools

import cv2
import numpy as np

from gccg_ros.compiled import kernel

CELL_M, SIZE = 0.4, 256
"""The vehicle is always in the middle cell. Arrays are indexed [x, y]."""
_ROUGH_M, _HEADROOM_M = 0.28, 2.0
"""A cell with returns this far above its lowest, and no further, holds something upright."""
_STEP_M, _BANK_SLOPE, _BANK_M, _HIDDEN_SLOPE = 0.12, 0.55, 0.6, 0.05
"""From the last ground on a line of sight, it may rise or fall by a kerb, by a bank's slope for
the first stretch, and by a gentle slope over what is hidden after that."""
_MEMORY = 2.0
"""The surface outweighs a new scan at most this many times, so it follows the odometry's drift."""
_LOW_BEAM_SHARE = 0.75
"""Beyond this share of its way to the ground, a beam is lower than any vehicle."""
_BLIND_SHARE, _MAX_BLIND_M = 1.3, 10.0
_NEVER_M = 1e3


class GroundSurface:
    def __init__(self) -> None:
        self._measured = np.zeros((SIZE, SIZE, 2), np.float32)
        """Each cell's height and its weight."""
        self.z_m = np.zeros((SIZE, SIZE), np.float32)
        """The height everywhere, with the holes filled."""
        self.in_sight = np.zeros((SIZE, SIZE), bool)
        """Where the height is known, and the newest scan's lines of sight reach the ground."""
        self.clear = np.zeros((SIZE, SIZE), bool)
        """Where that scan found flat ground, or its beams passed low and met nothing."""

    def shift(self, x_cells: int, y_cells: int) -> None:
        self._measured = shifted(self._measured, x_cells, y_cells)

    def forget(self) -> None:
        self._measured[:] = 0

    def update(self, points_m: np.ndarray, window_from_plane: np.ndarray) -> None:
        """Points are in metres from the window's corner. The plane is that under the vehicle."""
        normal, origin_m = window_from_plane[:3, 2], window_from_plane[:3, 3]
        x_m = (np.arange(SIZE) + 0.5) * CELL_M
        rises_m = [-(x_m - origin_m[i]) * normal[i] / normal[2] for i in (0, 1)]
        plane_m = np.add.outer(np.float32(rises_m[0] + origin_m[2]), np.float32(rises_m[1]))
        reached, self.clear = _follow_outward(
            _flat_cells(points_m), plane_m, *_lines_of_sight(), self._measured
        )
        known = (self._measured[..., 1] > 0).astype(np.float32)
        self.z_m = plane_m + _filled((self._measured[..., 0] - plane_m) * known, known)
        self.in_sight = reached & (self.clear | (cv2.dilate(known, np.ones((5, 5), np.uint8)) > 0))


def shifted(values: np.ndarray, x_cells: int, y_cells: int) -> np.ndarray:
    """A square window's values after it has moved; 0 in the new cells."""
    size, after = len(values), np.zeros_like(values)
    kept = tuple(slice(max(cells, 0), max(size + cells, 0)) for cells in (x_cells, y_cells))
    moved = tuple(slice(max(-cells, 0), max(size - cells, 0)) for cells in (x_cells, y_cells))
    after[moved] = values[kept]
    return after


@functools.cache
def _lines_of_sight() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """All cells from the middle outward; each one's neighbour toward the middle; its range."""
    offsets = np.mgrid[:SIZE, :SIZE].reshape(2, -1) - SIZE // 2
    ring = np.abs(offsets).max(axis=0)
    dither = ring * 0.618 % 1  # Plain rounding would bend every line toward an axis.
    inward = np.sign(offsets) * np.floor(np.abs(offsets) * (ring - 1) / ring.clip(1) + dither)
    before = np.ravel_multi_index(inward.astype(int) + SIZE // 2, (SIZE, SIZE))
    range_m = np.asarray(np.hypot(*offsets) * CELL_M, np.float32)
    # A neighbour is never farther out along either axis, so this order suits the cache too.
    outward = np.argsort(np.abs(np.arange(SIZE) - SIZE // 2), kind="stable")
    return (
        np.asarray(np.add.outer(outward * SIZE, outward).ravel(), np.uint32),
        np.asarray(before, np.uint32),
        range_m,
    )


@kernel
def _flat_cells(points_m: np.ndarray) -> np.ndarray:
    """The mean of each cell's lowest returns; NaN if it has none, infinite if it is rough."""
    cells = np.empty(points_m.shape[1], np.uint32)
    lowest_m = np.full(SIZE * SIZE + 1, np.inf, np.float32)
    for i in range(len(cells)):
        x, y = points_m[0, i] / np.float32(CELL_M), points_m[1, i] / np.float32(CELL_M)
        inside = (x >= 0) & (x < SIZE) & (y >= 0) & (y < SIZE)
        cells[i] = np.int32(x) * SIZE + np.int32(y) if inside else SIZE * SIZE
    for i in range(len(cells)):
        lowest_m[cells[i]] = min(lowest_m[cells[i]], points_m[2, i])
    sums = np.zeros((SIZE * SIZE + 1, 2), np.float32)
    for i in range(len(cells)):
        above_m = points_m[2, i] - lowest_m[cells[i]]
        if above_m < _HEADROOM_M:
            sums[cells[i], 0] += above_m if above_m < _ROUGH_M else np.float32(np.inf)
            sums[cells[i], 1] += 1
    return lowest_m + sums[:, 0] / sums[:, 1]


@kernel
def _follow_outward(
    flat_m: np.ndarray,
    plane_m: np.ndarray,
    order: np.ndarray,
    before: np.ndarray,
    range_m: np.ndarray,
    measured: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Takes flat cells that continue the ground into `measured`.

    Returns the cells that a camera may paint, and the clear cells. The former are not far behind
    flat ground, and well beyond the first of it: what hides the near ground from the LiDAR, such
    as the bonnet, hides still more from a camera, which is lower.
    """
    plane_m, measured = plane_m.reshape(-1), measured.reshape(-1, 2)
    last_above_m = np.zeros(SIZE * SIZE, np.float32)
    last_range_m = np.full(SIZE * SIZE, -_NEVER_M, np.float32)
    first_range_m = np.full(SIZE * SIZE, _NEVER_M, np.float32)
    reached = np.zeros(SIZE * SIZE, np.bool_)
    blocked = np.zeros(SIZE * SIZE, np.bool_)  # By any other return since the last ground.
    for cell in order:
        above_m, from_m = last_above_m[before[cell]], last_range_m[before[cell]]
        if np.isfinite(flat_m[cell]):
            gap_m = range_m[cell] - max(from_m, 0.0)
            allowed_m = _STEP_M + _BANK_SLOPE * min(gap_m, _BANK_M) + _HIDDEN_SLOPE * gap_m
            if abs(flat_m[cell] - plane_m[cell] - above_m) < allowed_m:
                above_m, from_m = flat_m[cell] - plane_m[cell], range_m[cell]
                new = 1 / (1 + range_m[cell]) ** 2
                total = min(measured[cell, 1], _MEMORY * new) + new
                measured[cell, 0] += (flat_m[cell] - measured[cell, 0]) * new / total
                measured[cell, 1] = total
        last_above_m[cell], last_range_m[cell] = above_m, from_m
        blocked[cell] = from_m != range_m[cell] and (
            blocked[before[cell]] or not np.isnan(flat_m[cell])
        )
        first_range_m[cell] = min(first_range_m[before[cell]], abs(from_m))
        past_the_body = range_m[cell] > min(_BLIND_SHARE * first_range_m[cell], _MAX_BLIND_M)
        reached[cell] = (
            past_the_body and not blocked[cell] and range_m[cell] - from_m < 1 + 0.3 * range_m[cell]
        )
    clear_from_m = np.full(SIZE * SIZE, _NEVER_M, np.float32)
    clear = np.zeros(SIZE * SIZE, np.bool_)
    for cell in order[::-1]:
        if last_range_m[cell] == range_m[cell]:
            clear_from_m[cell] = _LOW_BEAM_SHARE * range_m[cell]
        elif blocked[cell] or last_range_m[cell] < 0:
            continue
        clear[cell] = range_m[cell] >= clear_from_m[cell]
        clear_from_m[before[cell]] = min(clear_from_m[before[cell]], clear_from_m[cell])
    return reached.reshape(SIZE, SIZE), clear.reshape(SIZE, SIZE)


def _filled(weighted: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Holes take the mean of their surroundings, at the finest scale that has any."""
    if len(weight) <= 4:
        return weighted / np.maximum(weight, 1e-6)
    coarse = cv2.pyrUp(_filled(cv2.pyrDown(weighted), cv2.pyrDown(weight)))
    hole = np.maximum(0.2 - weight, 0)
    return (weighted + coarse * hole) / (weight + hole)

"""The survey's cells: weighted sums in a ring buffer that rolls with the vehicle."""

import numpy as np

from gccg_ros.compiled import inlined, kernel
from gccg_ros.survey import ground
from gccg_ros.survey.layers import (
    BARE,
    OVERHUNG,
    REFLECTANCE_CODE,
    STANDING,
    SURVEY_LAYERS,
    encode_height,
)

CELL_M, SIZE = ground.CELL_M / 2, ground.SIZE * 2
ON_THE_GROUND_M, OBSTACLE_M, _HEADROOM_M = 0.2, 0.3, 2.5
_MIN_STANDING_SHARE = 0.35
"""Where fewer of the scans found something standing, it was passing by."""
_DENSE_RANGE_M = 12.0
"""Beyond it the beams more and more often miss a thing, so their passing says less."""
_STANDSTILL_WEIGHT = 0.2
"""At a standstill a cell is filled up to this share of one view, and no further."""
_FADED = 1e-12
"""Scales the weights of cells whose place is in doubt. Any new view then replaces them."""
_SURE = 1e-9
_WEIGHT = 3
"""Of a colour, after its three weighted sums."""
_REFLECTANCE, _REFLECTANCE_WEIGHT, _STANDING, _BARE, _OVERHUNG, _TOP, _VOTED_SCAN = range(7)
_TOP_STEP_M = 0.05
_TOP_CODES = encode_height(np.arange(400) * _TOP_STEP_M)


class Cells:
    """Points are in metres from the window's corner. A view counts by `moved_m`, the way since
    the one before it, so that neither speed nor frame rate changes its weight."""

    def __init__(self) -> None:
        self.corner = np.zeros(2, np.int64)
        """In cells from the origin of `odom`."""
        self.far, self.near, self.upright = np.zeros((3, SIZE * SIZE, 4), np.float32)
        """Colours. The ground's from afar is kept apart, because it cannot be of the own body."""
        self._returns = np.zeros((SIZE * SIZE, 8), np.float32)
        self._scan = 0

    def roll_to(self, corner: np.ndarray) -> None:
        for axis in (0, 1):
            low, high = sorted((self.corner[axis], corner[axis]))
            left_behind = np.arange(low, min(high, low + SIZE)) % SIZE
            for sums in (self.far, self.near, self.upright, self._returns):
                sums.reshape(SIZE, SIZE, -1).swapaxes(0, axis)[left_behind] = 0
        self.corner = corner

    def fade(self) -> None:
        """The vehicle no longer knows where they lie. They stay until they are seen again."""
        for sums in (self.far, self.near, self.upright, self._returns[:, : _OVERHUNG + 1]):
            np.multiply(sums, _FADED, out=sums, where=sums > _SURE)

    def locate(self, points_m: np.ndarray, ground_z_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point's cell, or -1 outside the window; and its height above the ground."""
        return _locate(points_m, ground_z_m, *self.corner)

    def reflectance(self, cells: np.ndarray) -> np.ndarray:
        """NaN where it is unknown."""
        return _means(self._returns, cells, 1)[:, 0]

    def colour_from_afar(self, cells: np.ndarray) -> np.ndarray:
        """NaN where it is unknown."""
        return _means(self.far, cells, 3)

    def add_returns(
        self, cells: np.ndarray, height_m: np.ndarray, clear: np.ndarray, moved_m: float
    ) -> None:
        """`clear` is on the ground's grid."""
        self._scan = self._scan % 2**20 + 1
        _add_returns(self._returns, cells, height_m, moved_m, self._scan)
        _add_clear(self._returns, clear, moved_m, self._scan, *self.corner)

    def add_reflectance(
        self, cells: np.ndarray, values: np.ndarray, weights: np.ndarray, moved_m: float
    ) -> None:
        add_weighted(self._returns, cells, values[:, None], weights, moved_m)

    def bare_samples(
        self, ground_cells: np.ndarray, fine: np.ndarray, ground_z_m: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Cells and points on the surface, within cells of the ground's grid, where nothing stands.

        A cell gets four points where `fine`, so that no lane marking falls between two.
        """
        return _bare_samples(self._returns, ground_cells, fine, ground_z_m, *self.corner)

    def layers(
        self, exposure: float, rows: range = range(SIZE), columns: range = range(SIZE)
    ) -> np.ndarray:
        """SURVEY_LAYERS, with row 0 at the largest x and column 0 at the largest y.

        Colours are multiplied by `exposure`.
        """
        sums = self.far, self.near, self.upright, self._returns
        first = self.corner + SIZE - 1 - [rows.start, columns.start]
        return _layers(*sums, *first, len(rows), len(columns), np.float32(exposure), _TOP_CODES)


@kernel
def add_weighted(
    sums: np.ndarray, cells: np.ndarray, values: np.ndarray, weights: np.ndarray, moved_m: float
) -> None:
    count, share = values.shape[1], np.float32(moved_m or _STANDSTILL_WEIGHT)
    for i in range(len(cells)):
        cell, weight = np.uint32(cells[i]), weights[i] * share
        if cells[i] >= 0 and weight > 0 and (moved_m > 0 or sums[cell, count] < weight / 2):
            for channel in range(count):
                sums[cell, channel] += weight * values[i, channel]
            sums[cell, count] += weight


@kernel
def _means(sums: np.ndarray, cells: np.ndarray, count: int) -> np.ndarray:
    means = np.empty((len(cells), count), np.float32)
    for i in range(len(cells)):
        weight = sums[cells[i], count]
        for channel in range(count):
            means[i, channel] = sums[cells[i], channel] / weight if weight > _SURE else np.nan
    return means


@inlined
def _index(x: int, y: int, corner_x: int, corner_y: int) -> int:
    return ((x + corner_x) & (SIZE - 1)) * SIZE + ((y + corner_y) & (SIZE - 1))


@inlined
def _stands(returns: np.ndarray, cell: int) -> bool:
    standing = returns[cell, _STANDING]
    return standing > _MIN_STANDING_SHARE * (standing + returns[cell, _BARE])


@kernel
def _locate(
    points_m: np.ndarray, ground_z_m: np.ndarray, corner_x: int, corner_y: int
) -> tuple[np.ndarray, np.ndarray]:
    cells, height_m = np.empty(points_m.shape[1], np.int32), np.empty(points_m.shape[1], np.float32)
    for i in range(len(cells)):
        x, y = points_m[0, i] / np.float32(CELL_M), points_m[1, i] / np.float32(CELL_M)
        row, column = np.uint32(min(max(x, 0), SIZE - 1)), np.uint32(min(max(y, 0), SIZE - 1))
        inside = (x >= 0) & (x < SIZE) & (y >= 0) & (y < SIZE)
        cells[i] = _index(row, column, corner_x, corner_y) if inside else -1
        height_m[i] = points_m[2, i] - ground_z_m[row >> 1, column >> 1]
    return cells, height_m


@kernel
def _add_returns(
    returns: np.ndarray, cells: np.ndarray, height_m: np.ndarray, moved_m: float, scan: int
) -> None:
    """A scan votes once in each cell: for something standing there, or else for bare ground."""
    standing, bare, standing_count, bare_count = np.empty_like(cells), np.empty_like(cells), 0, 0
    for i in range(len(cells)):  # Without branches, which the points' order would defeat.
        standing[standing_count] = bare[bare_count] = i
        standing_count += (cells[i] >= 0) & (height_m[i] > OBSTACLE_M)
        again = (i > 0) & (cells[i] == cells[i - 1])
        bare_count += (cells[i] >= 0) & (abs(height_m[i]) <= OBSTACLE_M) & ~again
    for i in standing[:standing_count]:
        cell, above_m = np.uint32(cells[i]), height_m[i]
        occupied = returns[cell, _STANDING] + returns[cell, _OVERHUNG] > _SURE
        returns[cell, _TOP] = max(returns[cell, _TOP] * occupied, above_m)
        if above_m > _HEADROOM_M:
            returns[cell, _OVERHUNG] = 1
        else:
            _vote(returns, cell, _STANDING, _BARE, moved_m, scan)
    for i in bare[:bare_count]:
        _vote(returns, np.uint32(cells[i]), _BARE, _STANDING, moved_m, scan)


@kernel
def _add_clear(
    returns: np.ndarray, clear: np.ndarray, moved_m: float, scan: int, corner_x: int, corner_y: int
) -> None:
    for x in range(ground.SIZE):
        for y in range(ground.SIZE):
            if clear[x, y]:
                first = _index(2 * x, 2 * y, corner_x, corner_y)  # The corner is even.
                range_m2 = (
                    (x - ground.SIZE // 2) ** 2 + (y - ground.SIZE // 2) ** 2
                ) * ground.CELL_M**2
                weight_m = moved_m * min(_DENSE_RANGE_M**2 / range_m2, 1) ** 2
                for cell in (first, first + 1, first + SIZE, first + SIZE + 1):
                    _vote(returns, np.uint32(cell), _BARE, _STANDING, weight_m, scan)


@inlined
def _vote(
    returns: np.ndarray, cell: int, chosen: int, other: int, moved_m: float, scan: int
) -> None:
    """At a standstill votes change sides and none is added, so traffic still drops out."""
    if returns[cell, _VOTED_SCAN] == scan:
        return
    returns[cell, _VOTED_SCAN] = scan
    if moved_m > 0 or returns[cell, chosen] + returns[cell, other] < _SURE:
        returns[cell, chosen] += moved_m or _STANDSTILL_WEIGHT
    else:
        won = returns[cell, other] * (_STANDSTILL_WEIGHT if chosen == _BARE else 0.01)
        returns[cell, chosen] += won
        returns[cell, other] -= won


@kernel
def _bare_samples(
    returns: np.ndarray,
    ground_cells: np.ndarray,
    fine: np.ndarray,
    z_m: np.ndarray,
    corner_x: int,
    corner_y: int,
) -> tuple[np.ndarray, np.ndarray]:
    most = 4 * len(fine) + 12 * np.count_nonzero(fine)
    cells, points_m, count = np.empty(most, np.int32), np.empty((3, most), np.float32), 0
    for i in range(len(ground_cells)):
        row, column = divmod(ground_cells[i], ground.SIZE)
        above, below = min(row + 1, ground.SIZE - 1), max(row - 1, 0)
        left, right = min(column + 1, ground.SIZE - 1), max(column - 1, 0)
        rise_x_m = (z_m[above, column] - z_m[below, column]) / 4
        rise_y_m = (z_m[row, left] - z_m[row, right]) / 4
        for x in (2 * row, 2 * row + 1):
            for y in (2 * column, 2 * column + 1):
                cell = _index(x, y, corner_x, corner_y)
                if _stands(returns, cell):
                    continue
                for k in range(4 if fine[i] else 1):
                    at_x = x + ((k + 0.5) / 4 if fine[i] else 0.5)
                    at_y = y + ((0.375, 0.875, 0.125, 0.625)[k] if fine[i] else 0.5)
                    rise_m = rise_x_m * (at_x - 2 * row - 1) + rise_y_m * (at_y - 2 * column - 1)
                    points_m[0, count], points_m[1, count] = at_x * CELL_M, at_y * CELL_M
                    points_m[2, count], cells[count] = z_m[row, column] + rise_m, cell
                    count += 1
    return cells[:count], points_m[:, :count]


@kernel
def _layers(
    far: np.ndarray,
    near: np.ndarray,
    upright: np.ndarray,
    returns: np.ndarray,
    first_x: int,
    first_y: int,
    rows: int,
    columns: int,
    exposure: float,
    top_codes: np.ndarray,
) -> np.ndarray:
    layers = np.zeros((rows, columns, len(SURVEY_LAYERS)), np.uint8)
    for row in range(rows):
        for column in range(columns):
            cell = _index(-row, -column, first_x, first_y)
            standing, bare = returns[cell, _STANDING], returns[cell, _BARE]
            weight = far[cell, _WEIGHT] + near[cell, _WEIGHT]
            sure = standing + bare + returns[cell, _OVERHUNG] + weight > _SURE
            if standing + bare + returns[cell, _OVERHUNG] + weight == 0:
                continue
            min_weight, layers[row, column, 10] = _SURE * sure, 255 * sure
            stands = standing > min_weight and _stands(returns, cell)
            overhung = returns[cell, _OVERHUNG] > min_weight and standing <= min_weight
            if not stands and weight > min_weight:
                for channel in range(3):
                    value = (far[cell, channel] + near[cell, channel]) * exposure / weight
                    layers[row, column, channel] = min(value + 0.5, 255)
                layers[row, column, 3] = min(max(255 * np.sqrt(np.sqrt(weight / 16)), 1), 255)
            if not stands and returns[cell, _REFLECTANCE_WEIGHT] > min_weight:
                reflectance = returns[cell, _REFLECTANCE] / returns[cell, _REFLECTANCE_WEIGHT]
                layers[row, column, 4] = min(max(reflectance * REFLECTANCE_CODE + 0.5, 1), 255)
            if stands or overhung:
                layers[row, column, 5] = STANDING if stands else OVERHUNG
                step = min(int(returns[cell, _TOP] / _TOP_STEP_M + 0.5), len(top_codes) - 1)
                layers[row, column, 6] = top_codes[step]
                weight = upright[cell, _WEIGHT]
                if weight > min_weight:
                    for channel in range(3):
                        value = upright[cell, channel] * exposure / weight
                        layers[row, column, 7 + channel] = min(max(value + 0.5, 1), 255)
            elif bare > min_weight:
                layers[row, column, 5], layers[row, column, 6] = BARE, top_codes[0]
    return layers

"""Garden walls, clipped hedges and guard rails: straight like a house front, with no house."""

import cv2
import numpy as np

from gccg_ros.simulation.rasters import CELL_M, COARSE_M
from gccg_ros.simulation.relief import BUILDING, FENCE, HEDGE, Relief
from gccg_ros.simulation.route import Route

_LEFTS_M = np.arange(3.0, 18, 0.25)


def add_boundaries(
    rng: np.random.Generator, relief: Relief, paved: np.ndarray, route: Route
) -> None:
    """To half of all scenes, along the edge of the paving. `paved` is in coarse cells."""
    if rng.random() < 0.5:
        return
    for side in (-1, 1):
        start_m = -30.0
        while start_m < route.length_m + 30:
            along_m = np.arange(start_m, start_m := start_m + rng.uniform(15, 70), 1.0)
            cells = route.poses(along_m[:, None], side * _LEFTS_M)[..., 1::-1] / COARSE_M
            rows, columns = np.moveaxis(cells.astype(int), -1, 0)
            open_land = ~paved.take(np.ravel_multi_index((rows, columns), paved.shape, "clip"))
            edge = int(np.argmax(open_land.mean(axis=0) > 0.55))
            if open_land[:, edge].mean() > 0.55 and rng.random() < 0.8:
                left_m = side * (_LEFTS_M[edge] + rng.exponential(0.6))
                _add_one(rng, relief, route.poses(along_m[:, None], [0, left_m])[..., :2] / CELL_M)


def _add_one(rng: np.random.Generator, relief: Relief, lines: np.ndarray) -> None:
    """`lines` is (N, 2, 2) in cells: for each metre, a point of the route and of the boundary."""
    corner = np.maximum(lines.min(axis=(0, 1)).astype(int) - 16, 0)
    left, top = corner
    right, bottom = lines.max(axis=(0, 1)).astype(int) + 16
    window = np.s_[top:bottom, left:right]
    solid_m, kind, low_m, high_m = (
        each[window]
        for each in (relief.solid_m, relief.kind, relief.crown_low_m, relief.crown_high_m)
    )
    route, boundary = (lines - corner).astype(np.int32).swapaxes(0, 1).copy()

    def strip(width_m: float) -> np.ndarray:
        drawn = np.zeros(kind.shape, np.uint8)
        cv2.polylines(drawn, [boundary], False, 1, round(width_m / CELL_M))
        return (drawn > 0) & (kind != BUILDING)

    hedge, height_m = rng.random() < 0.4, rng.choice([0.7, rng.uniform(1.2, 2.9)], p=[0.15, 0.85])
    before = cv2.fillPoly(np.zeros(kind.shape, np.uint8), [np.vstack([route, boundary[::-1]])], 1)
    low_m[before > 0] = np.maximum(low_m[before > 0], rng.uniform(2, 4))
    body = strip(0.6 if hedge else 0.25)
    solid_m[body], kind[body] = height_m, HEDGE if hedge else FENCE
    if hedge or rng.random() < 0.5:  # Loose shoots, or ivy.
        leaves = strip(rng.uniform(0.7, 1.5))
        low_m[leaves] = 0 if hedge else height_m * rng.uniform(0.3, 0.9)
        high_m[leaves] = np.maximum(high_m[leaves], height_m + rng.uniform(0.1, 1.2))

"""Fit the ground plane to a scan, and lay the grid on it."""

import numpy as np

from gccg_ros.compiled import kernel
from gccg_ros.errors import FrameError
from gccg_ros.geometry import rigid
from gccg_ros.geometry.grid import Grid

_BEHIND_M, _AHEAD_M, _HALF_WIDTH_M = 6, 30, 5
_MAX_SLOPE = np.tan(np.radians(15))
_TOLERANCE_M = 0.08
_MIN_CELLS = 12
_TRIPLES = np.random.default_rng(0).random((96, 3))
"""The same RANSAC draws for every scan, so that one scan has one answer."""


def place_grid(grid: Grid, points_base_m: np.ndarray, base_from_camera: np.ndarray) -> np.ndarray:
    """`base_from_grid` for a grid that lies on the ground of this scan."""
    if grid.anchor == "camera":
        origin_m, forward = base_from_camera[:3, 3], base_from_camera[:3, 2]
        if np.hypot(*forward[:2]) < 0.1:  # Looking straight down: the image's top is forward.
            forward = -base_from_camera[:3, 1]
    else:
        origin_m, forward = np.array([0, 0, base_from_camera[2, 3]]), np.array([1.0, 0, 0])
    base_from_level = rigid.from_euler(origin_m, np.arctan2(forward[1], forward[0]))
    slope_x, slope_y, height_m = _fit(
        _lowest_returns(rigid.apply(rigid.inverse(base_from_level), points_base_m))
    )
    up = np.array([-slope_x, -slope_y, 1]) / np.sqrt(slope_x**2 + slope_y**2 + 1)
    left = np.cross(up, forward @ base_from_level[:3, :3])
    left /= np.linalg.norm(left)
    axes = np.column_stack([np.cross(left, up), left, up])
    return base_from_level @ rigid.rigid(axes, up * up[2] * height_m)


@kernel
def _lowest_returns(points_m: np.ndarray) -> np.ndarray:
    """The sums of x, y and z of the lowest returns in each square metre, and their number.

    Each counts once, so that dense near rings do not outvote the far road, and walls do not vote.
    """
    columns = 2 * _HALF_WIDTH_M
    lowest_m = np.full((_BEHIND_M + _AHEAD_M) * columns, np.inf)
    sums = np.zeros((len(lowest_m), 4))
    for summing in (False, True):
        for i in range(points_m.shape[1]):
            x_m, y_m, z_m = points_m[0, i], points_m[1, i], points_m[2, i]
            if -_BEHIND_M < x_m < _AHEAD_M and abs(y_m) < _HALF_WIDTH_M:
                cell = int(x_m + _BEHIND_M) * columns + int(y_m + _HALF_WIDTH_M)
                if not summing:
                    lowest_m[cell] = min(lowest_m[cell], z_m)
                elif z_m < lowest_m[cell] + _TOLERANCE_M:
                    sums[cell, 0] += x_m
                    sums[cell, 1] += y_m
                    sums[cell, 2] += z_m
                    sums[cell, 3] += 1
    return sums


def _fit(sums: np.ndarray) -> np.ndarray:
    """(a, b, c) of the plane z = a x + b y + c under the lane ahead, with the camera at z = 0."""
    sums = sums[sums[:, 3] > 0]
    if len(sums) < _MIN_CELLS:
        raise _no_ground()
    x_m, y_m, z_m = sums[:, :3].T / sums[:, 3]
    design = np.column_stack([x_m, y_m, np.ones_like(x_m)])
    weight = 1 / (1 + (y_m / 3) ** 2)  # The road under the vehicle, before its verges.

    triples = (_TRIPLES * len(z_m)).astype(np.intp)
    triples = triples[np.abs(np.linalg.det(design[triples])) > 1]
    planes = np.linalg.solve(design[triples], z_m[triples, None])[..., 0]
    planes = planes[(np.hypot(planes[:, 0], planes[:, 1]) < _MAX_SLOPE) & (planes[:, 2] < 0)]
    if not len(planes):
        raise _no_ground()
    residual_m = z_m - np.einsum("pk,nk->pn", planes, design)
    # Ground has things above it, and hardly any below.
    votes = (np.abs(residual_m) < _TOLERANCE_M) * weight - 0.5 * (residual_m < -0.5) * weight
    plane = planes[votes.sum(axis=1).argmax()]
    for _ in range(3):
        inliers = np.abs(z_m - design @ plane) < _TOLERANCE_M
        if inliers.sum() < _MIN_CELLS:
            raise _no_ground()
        scale = np.sqrt(weight[inliers])
        plane = np.linalg.lstsq(design[inliers] * scale[:, None], z_m[inliers] * scale, None)[0]
    return plane


def _no_ground() -> FrameError:
    return FrameError(
        "The scan shows no ground below the camera. Check that the LiDAR is not covered, that its "
        "transform is right, and that the base frame's z axis points up."
    )

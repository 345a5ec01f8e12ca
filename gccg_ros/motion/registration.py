"""One scan laid on another. GICP proposes the pose, and the upright things say what it is worth.

GICP alone cannot be trusted for that: the beams draw the same pattern on ground and walls
wherever the vehicle is, so two scans always fit well at standstill.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import small_gicp

from gccg_ros.compiled import kernel
from gccg_ros.geometry import rigid

_VOXEL_M, _MAX_RANGE_M, _MIN_POINTS = 0.8, 60.0, 100
_PER_VOXEL = np.float32(1 / _VOXEL_M)
_COLUMN_M, _COLUMNS, _COLUMN_HEIGHT_M, _ABOVE_LIDAR_M = 0.5, 200, 0.3, 1.5
"""A column is upright if its returns, below any ceiling, span that height."""
_MIN_WIDTH_RAD = 1e-3
"""A column that one direction of the beams met may be a wall at a grazing angle, and move along."""
_PLAN_M, _PLAN_CELLS, _NEAR_CELLS = 0.125, 800, 3
_PROBE_M = 1.0
_MIN_COLUMNS, _MIN_FIT_SHARE, _MIN_INLIER_SHARE = 10, 0.4, 0.6
_USUAL_COLUMNS = 600
"""A few things hold little, however well they fit: they may all be traffic."""
_MAX_RESTARTS = 3


@dataclass(frozen=True)
class Cloud:
    """In a frame at the LiDAR, with z normal to the ground."""

    points: small_gicp.PointCloud
    tree: small_gicp.KdTree
    columns_m: np.ndarray
    wide: np.ndarray

    @functools.cached_property
    def plan(self) -> np.ndarray:
        """Non-zero near an upright column."""
        plan = np.zeros((_PLAN_CELLS, _PLAN_CELLS), np.uint8)
        plan[_plan_cells(self.columns_m)] = 1
        return cv2.dilate(
            plan, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * _NEAR_CELLS + 1,) * 2)
        )


@dataclass(frozen=True)
class Registration:
    target_from_source: np.ndarray
    inlier_share: float
    fit: float
    """The share of upright things that the target has too; 1 where there are hardly any."""
    directions: np.ndarray
    """Two along the ground, as columns, in the source's frame."""
    hold: np.ndarray
    """For each, the share of upright things that no longer fit after a metre's shift along it."""


def thinned(points_m: np.ndarray) -> Cloud | None:
    """None if too few points are left to register."""
    means_m = _voxel_means(points_m)
    if len(means_m) < _MIN_POINTS:
        return None
    points = small_gicp.PointCloud(means_m)
    tree = small_gicp.KdTree(points)
    small_gicp.estimate_covariances(points, tree, num_neighbors=10)
    return Cloud(points, tree, *_upright_columns(points_m))


def register(target: Cloud, source: Cloud, guesses: Sequence[np.ndarray]) -> Registration | None:
    """The best fit from any of the guesses of `target_from_source`, or None if none fits."""
    align = functools.partial(
        small_gicp.align, target.points, source.points, target.tree, translation_epsilon=5e-3
    )
    columns_m = source.columns_m[:, source.wide]

    def fitting(pose: np.ndarray) -> int:
        return int(np.count_nonzero(target.plan[_plan_cells(rigid.apply(pose, columns_m))]))

    result = max(map(align, guesses), key=lambda r: (fitting(r.T_target_source), r.num_inliers))
    for restarts in range(_MAX_RESTARTS + 1):
        pose, directions = np.array(result.T_target_source), np.linalg.eigh(result.H[3:5, 3:5])[1]
        beside = [
            pose @ rigid.from_planar(*way * d)
            for d in directions.T
            for way in (_PROBE_M, -_PROBE_M)
        ]
        own, others = fitting(pose), np.array([fitting(each) for each in beside])
        if others.max() < own + _MIN_COLUMNS or restarts == _MAX_RESTARTS:
            break
        result = align(beside[others.argmax()])
    count, inlier_share = columns_m.shape[1], result.num_inliers / source.points.size()
    fit = min((own + _MIN_COLUMNS) / max(count, 1), 1.0)
    if inlier_share < _MIN_INLIER_SHARE or fit < _MIN_FIT_SHARE:
        return None
    lost = own - others.reshape(2, 2).max(axis=1)
    return Registration(pose, inlier_share, fit, directions, lost / max(count, _USUAL_COLUMNS))


def _plan_cells(points_m: np.ndarray) -> tuple[np.ndarray, ...]:
    return tuple(
        np.clip(points_m[:2] / _PLAN_M + _PLAN_CELLS / 2, 0, _PLAN_CELLS - 1).astype(np.intp)
    )


@kernel
def _voxel_means(points_m: np.ndarray) -> np.ndarray:
    """(N, 3), in the order in which the scan first meets each voxel."""
    count, side = points_m.shape[1], 2 * int(_MAX_RANGE_M / _VOXEL_M + 1)
    voxels = np.empty(count, np.int32)
    for i in range(count):
        x_m, y_m, z_m = points_m[0, i], points_m[1, i], points_m[2, i]
        x = np.int32(x_m * _PER_VOXEL + np.float32(side // 2))
        y = np.int32(y_m * _PER_VOXEL + np.float32(side // 2))
        z = np.int32(z_m * _PER_VOXEL + np.float32(side // 2))
        near = x_m * x_m + y_m * y_m + z_m * z_m < np.float32(_MAX_RANGE_M**2)
        voxels[i] = (x * side + y) * side + z if near else -1
    # Each column of voxels has a chain of those in it that hold returns.
    first, following = np.full(side * side, -1, np.int32), np.empty(count, np.int32)
    own, sums, used, slot = np.empty(count, np.int32), np.zeros((count, 4)), 0, -1
    for i in range(count):
        voxel = voxels[i]
        if voxel < 0:
            continue
        if slot < 0 or own[slot] != voxel:
            slot = first[voxel // side]
            while slot >= 0 and own[slot] != voxel:
                slot = following[slot]
        if slot < 0:
            own[used], following[used] = voxel, first[voxel // side]
            first[voxel // side] = slot = used
            used += 1
        for axis in range(3):
            sums[slot, axis] += points_m[axis, i]
        sums[slot, 3] += 1
    return sums[:used, :3] / sums[:used, 3:]


@kernel
def _upright_columns(points_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The highest return of each, as (3, N); and whether it is wide."""
    extremes = np.full((_COLUMNS * _COLUMNS, 4), -np.inf, np.float32)
    tops = np.zeros(_COLUMNS * _COLUMNS, np.int32)
    for i in range(points_m.shape[1]):
        x_m, y_m, z_m = points_m[0, i], points_m[1, i], points_m[2, i]
        row, column = x_m / _COLUMN_M + _COLUMNS / 2, y_m / _COLUMN_M + _COLUMNS / 2
        if 0 <= row < _COLUMNS and 0 <= column < _COLUMNS and z_m < _ABOVE_LIDAR_M:
            cell = np.uint32(int(row) * _COLUMNS + int(column))
            # How far round from the column's centre it lies, as the tangent of that angle.
            centre_x, centre_y = int(row) + 0.5 - _COLUMNS / 2, int(column) + 0.5 - _COLUMNS / 2
            turn = (centre_x * y_m - centre_y * x_m) / (centre_x * x_m + centre_y * y_m)
            tops[cell] = i if z_m > extremes[cell, 0] else tops[cell]
            extremes[cell, 0] = max(extremes[cell, 0], z_m)
            extremes[cell, 1] = max(extremes[cell, 1], -z_m)
            extremes[cell, 2] = max(extremes[cell, 2], turn)
            extremes[cell, 3] = max(extremes[cell, 3], -turn)
    upright = np.flatnonzero(extremes[:, 0] + extremes[:, 1] > _COLUMN_HEIGHT_M)
    wide = extremes[upright, 2] + extremes[upright, 3] > _MIN_WIDTH_RAD
    return points_m[:, tops[upright]], wide

"""One scan laid on another by GICP, on one thread, so that the result is always the same."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import small_gicp

from gccg_ros.geometry import rigid

_VOXEL_M = 0.8
_MAX_RANGE_M = 60.0
_MIN_POINTS = 100
_MIN_INLIER_SHARE = 0.6
STIFF = 10.0
"""Information per point that plainly fixes a direction. A surface that faces it gives 500, one
along it 0.5."""
_STANDING_M = 0.1


@dataclass(frozen=True)
class Cloud:
    points: small_gicp.PointCloud
    tree: small_gicp.KdTree


@dataclass(frozen=True)
class Registration:
    target_from_source: np.ndarray
    inlier_share: float
    stiffness: np.ndarray
    """Information per point about the translation along each of `directions`, weakest first."""
    directions: np.ndarray
    """As columns, in the source's frame."""


def thinned(points_m: np.ndarray) -> Cloud | None:
    """None if too few points are left to register."""
    near = np.einsum("in,in->n", points_m, points_m) < _MAX_RANGE_M**2
    if np.count_nonzero(near) < _MIN_POINTS:
        return None
    points = small_gicp.voxelgrid_sampling(points_m.compress(near, axis=1).T, _VOXEL_M)
    if points.size() < _MIN_POINTS:
        return None
    tree = small_gicp.KdTree(points)
    small_gicp.estimate_covariances(points, tree, num_neighbors=10)
    return Cloud(points, tree)


def register(target: Cloud, source: Cloud, guesses: Sequence[np.ndarray]) -> Registration | None:
    """The best fit from any of the guesses of `target_from_source`, or None if none fits."""
    align = functools.partial(small_gicp.align, target.points, source.points, target.tree)
    results = [align(guess, translation_epsilon=5e-3) for guess in guesses]
    result = min(results, key=lambda r: r.error / max(r.num_inliers, 1) ** 2 or np.inf)
    if (inlier_share := result.num_inliers / source.points.size()) < _MIN_INLIER_SHARE:
        return None
    pose = np.array(result.T_target_source)
    stiffness, directions = _stiffness(result)
    if stiffness[0] < STIFF and np.linalg.norm(pose[:3, 3]) < _STANDING_M:
        # The beams' own pattern locks two like scans at standstill, so look from beside it.
        aside = pose @ rigid.from_euler(directions[:, 0] * 3 * _VOXEL_M)
        stiffness, directions = _stiffness(align(aside, max_iterations=1))
    return Registration(pose, inlier_share, stiffness, directions)


def _stiffness(result: small_gicp.RegistrationResult) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = np.linalg.eigh(result.H[3:, 3:])
    return values / max(result.num_inliers, 1), vectors

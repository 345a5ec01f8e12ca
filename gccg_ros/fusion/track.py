"""A Kalman filter on the pose in the imagery, and on the errors of odometry, map and GNSS."""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from gccg_ros.geometry import rigid

_POSE, _ODOMETRY, _OFFSET, _DRIFT = slice(0, 3), slice(3, 6), slice(6, 8), slice(8, 10)
_STATES = 10
_ODOMETRY_SIGMA = np.array([0.005, 0.025, math.radians(0.06)])
"""Of the scale where scans plainly fix the motion; of the scale elsewhere, which is mostly the
wheels'; and of the yaw's bias in a second."""
_ODOMETRY_MEMORY_M, _OFFSET_MEMORY_M, _DRIFT_MEMORY_S = 1000.0, 1000.0, 60.0
"""Over this way or time, those errors may change by as much as they are."""
_CRAWL_M_S = 1.0
"""Slower than this the bias acts less, and at a standstill not at all."""


@dataclass(frozen=True)
class Position:
    """A GNSS fix. It errs by its covariance twice: by noise, and by a drift that lasts."""

    east_north_m: np.ndarray
    covariance_m2: np.ndarray
    antenna_m: np.ndarray
    """Where the antenna was then, in the base frame of now."""
    share: float
    """Of an independent measurement."""


@dataclass(frozen=True)
class Track:
    map_from_base: np.ndarray
    """Where the imagery has the vehicle."""
    errors: np.ndarray
    """Three zeros for the pose. Then what is to be added to the odometry's two scales and to its
    yaw in a second; by how much east and north the imagery is misplaced; and the drift of GNSS, in
    its own standard deviations."""
    state_covariance: np.ndarray
    """Of those, with `rigid.planar_log` of the pose's error about the base frame for the zeros."""
    map_error_m: float

    @staticmethod
    def in_imagery(
        map_from_base: np.ndarray, covariance: np.ndarray, map_error_m: float
    ) -> "Track":
        state_covariance = np.diag([0, 0, 0, *_ODOMETRY_SIGMA**2, *[map_error_m**2] * 2, 1, 1])
        state_covariance[_POSE, _POSE] = covariance
        return Track(map_from_base, np.zeros(_STATES), state_covariance, map_error_m)

    @staticmethod
    def on_earth(map_from_base: np.ndarray, covariance: np.ndarray, map_error_m: float) -> "Track":
        """From a true pose, which the imagery has elsewhere by its own error."""
        track, shift = Track.in_imagery(map_from_base, covariance, map_error_m), np.eye(_STATES)
        shift[:2, _OFFSET] = map_from_base[:2, :2].T
        return dataclasses.replace(track, state_covariance=shift @ track.state_covariance @ shift.T)

    @property
    def covariance(self) -> np.ndarray:
        return self.state_covariance[_POSE, _POSE]

    @property
    def map_offset_m(self) -> np.ndarray:
        return self.errors[_OFFSET]

    def imagery_pose(self) -> tuple[np.ndarray, np.ndarray]:
        return self.map_from_base, self.covariance

    def true_pose(self) -> tuple[np.ndarray, np.ndarray]:
        """Without the imagery's offset; and its covariance about the base frame."""
        jacobian = np.eye(3, _STATES)
        jacobian[:2, _OFFSET] = -self.map_from_base[:2, :2].T
        pose = rigid.from_planar(*-self.map_offset_m) @ self.map_from_base
        return pose, jacobian @ self.state_covariance @ jacobian.T

    def moved(
        self, motion: np.ndarray, covariance: np.ndarray, duration_s: float, loose_share: float
    ) -> "Track":
        """By `before_from_after`, whose covariance is about the latter."""
        step = rigid.planar_log(motion)
        way_m = float(np.hypot(*step[:2]))
        per_error = np.outer([*step[:2], 0], [1 - loose_share, loose_share, 0])
        per_error[2, 2] = min(duration_s, way_m / _CRAWL_M_S)
        motion = rigid.planar_exp(step + per_error @ self.errors[_ODOMETRY])
        offset, drift = math.exp(-way_m / _OFFSET_MEMORY_M), math.exp(-duration_s / _DRIFT_MEMORY_S)
        kept = np.array([1.0] * 6 + [offset] * 2 + [drift] * 2)
        jacobian = np.diag(kept)
        jacobian[_POSE, _POSE] = rigid.adjoint(rigid.inverse(motion))
        jacobian[_POSE, _ODOMETRY] = rigid.adjoint(rigid.planar_exp(-step / 2)) @ per_error
        noise = np.diag((1 - kept**2) * ([0.0] * 6 + [self.map_error_m**2] * 2 + [1.0] * 2))
        noise[_POSE, _POSE] = covariance
        noise[_ODOMETRY, _ODOMETRY] = np.diag(_ODOMETRY_SIGMA**2 * way_m / _ODOMETRY_MEMORY_M)
        return Track(
            rigid.planar(self.map_from_base @ motion),
            self.errors * kept,
            jacobian @ self.state_covariance @ jacobian.T + noise,
            self.map_error_m,
        )

    def innovation(self, map_from_base: np.ndarray) -> np.ndarray:
        return rigid.planar_log(rigid.inverse(self.map_from_base) @ map_from_base)

    def sigmas(self, innovation: np.ndarray, covariance: np.ndarray) -> float:
        """The Mahalanobis distance of a match."""
        return _mahalanobis(innovation, self.covariance + covariance)

    def updated(self, innovation: np.ndarray, covariance: np.ndarray) -> "Track":
        """By a match."""
        return self._corrected(innovation, np.eye(3, _STATES), covariance)

    def surprise(self, position: Position) -> tuple[float, float]:
        """How far the fix is from where it was expected: in metres, and in standard deviations."""
        innovation, jacobian = self._observed(position)
        spread = jacobian @ self.state_covariance @ jacobian.T + position.covariance_m2
        return float(np.linalg.norm(innovation)), _mahalanobis(innovation, spread)

    def placed(self, position: Position) -> "Track":
        return self._corrected(*self._observed(position), position.covariance_m2 / position.share)

    def reconciled(self, position: Position) -> "Track":
        """With room for imagery or GNSS to be off by all that parts them, for one of them is."""
        innovation, jacobian = self._observed(position)
        widened = self.state_covariance.copy()
        for part in (_OFFSET, _DRIFT):
            change = np.linalg.solve(jacobian[:, part], innovation)
            widened[part, part] += np.outer(change, change)
        return dataclasses.replace(self, state_covariance=widened)

    def _observed(self, position: Position) -> tuple[np.ndarray, np.ndarray]:
        """The innovation of a fix, and how it depends on the states."""
        x_m, y_m = position.antenna_m
        jacobian = np.zeros((2, _STATES))
        jacobian[:, _POSE] = self.map_from_base[:2, :2] @ [[1, 0, -y_m], [0, 1, x_m]]
        jacobian[:, _OFFSET] = -np.eye(2)
        jacobian[:, _DRIFT] = np.linalg.cholesky(position.covariance_m2)
        expected_m = self.map_from_base[:2] @ [x_m, y_m, 0, 1] + jacobian @ self.errors
        return position.east_north_m - expected_m, jacobian

    def _corrected(
        self, innovation: np.ndarray, jacobian: np.ndarray, noise: np.ndarray
    ) -> "Track":
        shared = self.state_covariance @ jacobian.T
        gain = shared @ np.linalg.inv(jacobian @ shared + noise)
        change, kept = gain @ innovation, np.eye(_STATES) - gain @ jacobian
        pose, change[_POSE] = self.map_from_base @ rigid.planar_exp(change[_POSE]), 0
        state_covariance = kept @ self.state_covariance @ kept.T + gain @ noise @ gain.T
        return Track(pose, self.errors + change, state_covariance, self.map_error_m)


def _mahalanobis(innovation: np.ndarray, covariance: np.ndarray) -> float:
    return math.sqrt(innovation @ np.linalg.solve(covariance, innovation))

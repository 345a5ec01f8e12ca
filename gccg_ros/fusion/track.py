"""A Kalman filter on the planar pose, and on the odometry's scale and yaw-rate bias."""

import math
from dataclasses import dataclass

import numpy as np

from gccg_ros.geometry import rigid

_ODOMETRY_SIGMA = np.array([0.005, 0.025, math.radians(0.06)])
"""Of the scale where scans plainly fix the motion; of the scale elsewhere, which is mostly the
wheels'; and of the yaw's bias in a second."""
_STATES = 6
_ODOMETRY_MEMORY_M = 1000.0
"""Over this way, they may change by as much."""
_CRAWL_M_S = 1.0
"""Slower than this the bias acts less, and at a standstill not at all."""


@dataclass(frozen=True)
class Track:
    map_from_base: np.ndarray
    state_covariance: np.ndarray
    """Of `rigid.planar_log` of the pose's error about the base frame, then of `odometry_error`."""
    odometry_error: np.ndarray
    """What is to be added to the two scales, and to the yaw in a second."""

    @staticmethod
    def starting(map_from_base: np.ndarray, covariance: np.ndarray) -> "Track":
        state_covariance = np.diag([0, 0, 0, *_ODOMETRY_SIGMA**2])
        state_covariance[:3, :3] = covariance
        return Track(map_from_base, state_covariance, np.zeros(3))

    @property
    def covariance(self) -> np.ndarray:
        return self.state_covariance[:3, :3]

    def moved(
        self, motion: np.ndarray, covariance: np.ndarray, duration_s: float, loose_share: float
    ) -> "Track":
        """By `before_from_after`, whose covariance is about the latter."""
        step = rigid.planar_log(motion)
        way_m = float(np.hypot(*step[:2]))
        per_error = np.outer([*step[:2], 0], [1 - loose_share, loose_share, 0])
        per_error[2, 2] = min(duration_s, way_m / _CRAWL_M_S)
        motion = rigid.planar_exp(step + per_error @ self.odometry_error)
        jacobian = np.eye(_STATES)
        jacobian[:3, :3] = rigid.adjoint(rigid.inverse(motion))
        jacobian[:3, 3:] = rigid.adjoint(rigid.planar_exp(-step / 2)) @ per_error
        noise = np.diag([0, 0, 0, *_ODOMETRY_SIGMA**2 * way_m / _ODOMETRY_MEMORY_M])
        noise[:3, :3] = covariance
        state_covariance = jacobian @ self.state_covariance @ jacobian.T + noise
        return Track(
            rigid.planar(self.map_from_base @ motion), state_covariance, self.odometry_error
        )

    def innovation(self, map_from_base: np.ndarray) -> np.ndarray:
        return rigid.planar_log(rigid.inverse(self.map_from_base) @ map_from_base)

    def sigmas(self, innovation: np.ndarray, covariance: np.ndarray) -> float:
        """The Mahalanobis distance of a measurement."""
        return math.sqrt(innovation @ np.linalg.solve(self.covariance + covariance, innovation))

    def updated(self, innovation: np.ndarray, covariance: np.ndarray) -> "Track":
        gain = self.state_covariance[:, :3] @ np.linalg.inv(self.covariance + covariance)
        change, kept = gain @ innovation, np.eye(_STATES) - gain @ np.eye(3, _STATES)
        return Track(
            self.map_from_base @ rigid.planar_exp(change[:3]),
            kept @ self.state_covariance @ kept.T + gain @ covariance @ gain.T,
            self.odometry_error + change[3:],
        )

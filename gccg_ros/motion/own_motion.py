"""What the wheels and the gyro say of a step. The scans check them, and teach their errors."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gccg_ros.geometry import rigid
from gccg_ros.sensors.frame import Frame

_WHEEL_DRIFT = np.array([0.05, 0.03, math.radians(0.15)])
"""Standard deviations of x, y and yaw after one metre, unless they are stated."""
_GYRO_SIGMA_RAD_S, _STATED_SAMPLE_S, _LEAST_DRIFT_SHARE = math.radians(0.3), 0.1, 0.3
_MAX_SPEED_SIGMA_M_S = 3.0
_MAX_SPEED_M_S, _MAX_BRAKING_M_S2, _SPEED_SLACK_M_S = 90.0, 12.0, 2.0
_STILL_M, _MAX_DISAGREEMENT = 1e-3, 0.2
_SCAN_STEP_SIGMA = 0.03, math.radians(0.08)
_BIAS_ACTS_S = 4.0
"""An unlearned bias is taken to add up for about this long before scans or the map catch it."""
_STRAIGHT_RAD_PER_M, _CRAB_MEMORY_M = 0.01, 200.0


class Guess(NamedTuple):
    step: np.ndarray | None
    """`before_from_now` by the wheels, with `turn_rad` in it. None if they cannot be believed."""
    turn_rad: float | None
    variance: np.ndarray
    """Of x, y and yaw."""


@dataclass
class _Error:
    """One slowly changing number, in a Kalman filter."""

    variance: float
    drift_variance_per_s: float
    value: float = 0.0
    scatter: float = 0.0
    """The mean square of what it has lately failed to explain."""

    def learn(self, measured: float, sigma: float, duration_s: float) -> None:
        surprise = measured - self.value
        self.variance += self.drift_variance_per_s * duration_s
        gain = self.variance / (self.variance + max(sigma**2, self.scatter, surprise**2 / 9))
        self.value, self.variance = self.value + gain * surprise, (1 - gain) * self.variance
        self.scatter += 0.05 * (max(surprise**2 - 4 * sigma**2, 0) - self.scatter)

    def turn_variance(self, duration_s: float) -> float:
        """What an error of a yaw rate adds to a step's."""
        return (self.variance + self.scatter) * duration_s * max(duration_s, _BIAS_ACTS_S)


def stops_dead(speed_m_s: float, duration_s: float) -> bool:
    """Whether no vehicle could come to rest from that speed in that time."""
    return speed_m_s > _SPEED_SLACK_M_S + _MAX_BRAKING_M_S2 * duration_s


class OwnMotion:
    """Call `guess` for every frame, and `learn` after it if the scans measured that step."""

    def __init__(self) -> None:
        self._last_pose: np.ndarray | None = None
        self._raw: tuple[np.ndarray | None, float | None, float] = None, None, 0.0
        self._scale = _Error(0.03**2, 0.001**2)
        self._wheel_bias, self._gyro_bias = (
            _Error(math.radians(0.5) ** 2, math.radians(0.01) ** 2) for _ in range(2)
        )
        self._stuck = self._contradicted = False
        self._crab_m = np.array([1.0, 0.0])

    @property
    def crab_rad(self) -> float:
        """How far the scans' direction of travel is turned from the wheels' or, without those,
        from the nearest axis of the base frame. Sensors that are turned on their base show so."""
        return math.atan2(self._crab_m[1], self._crab_m[0])

    def guess(self, frame: Frame, duration_s: float, speed_m_s: float, sigma_m_s: float) -> Guess:
        """The speed is that of the last step, and the sigma how uncertain that has become."""
        last, self._last_pose = self._last_pose, frame.odom_from_base
        step = None
        if last is not None and frame.odom_from_base is not None:
            step = rigid.inverse(last) @ frame.odom_from_base
        gyro = frame.gyro
        if gyro is not None and (gyro.span_s or duration_s) < duration_s - 0.35:
            gyro = None
        self._raw = step, gyro.yaw_rate_rad_s if gyro else None, duration_s

        turns, variance = [], np.zeros(3)
        if step is not None and self._believable(step, frame, speed_m_s, sigma_m_s):
            way_m = math.hypot(*step[:2, 3])
            variance = _WHEEL_DRIFT**2 * way_m
            if frame.odometry_sigma is not None:
                stated = frame.odometry_sigma**2 * duration_s * _STATED_SAMPLE_S
                stated[1] = min(stated[1], max(variance[1], stated[0]))  # Wheels hardly slide.
                variance = np.where(stated > 0, stated + variance * _LEAST_DRIFT_SHARE**2, variance)
            rolling_s = min(duration_s, way_m)  # At rest, wheels do not drift.
            turn_rad = rigid.yaw_of(step) - self._wheel_bias.value * rolling_s
            turns.append(
                (turn_rad, variance[2] + self._wheel_bias.turn_variance(rolling_s) + 1e-14)
            )
            step = step.copy()
            turned = rigid.from_planar(0, 0, self.crab_rad)[:3, :3] @ step[:3, 3]
            step[:3, 3] = turned * (1 + self._scale.value)
        else:
            step = None
        if gyro is not None:
            noise = (gyro.sigma_rad_s or _GYRO_SIGMA_RAD_S) ** 2 * duration_s * _STATED_SAMPLE_S
            turn_rad = (gyro.yaw_rate_rad_s - self._gyro_bias.value) * duration_s
            turns.append((turn_rad, noise + self._gyro_bias.turn_variance(duration_s)))
        if not turns:
            return Guess(None, None, variance)
        turns_rad, variances = np.transpose(turns)
        variance[2] = 1 / (1 / variances).sum()
        turn_rad = float(variance[2] * (turns_rad / variances).sum())
        return Guess(step if step is None else with_turn(step, turn_rad), turn_rad, variance)

    def learn(self, scanned: np.ndarray, way_too: bool) -> None:
        """`scanned` is the step. Its turn is right; and with `way_too`, so is its way."""
        step, yaw_rate_rad_s, duration_s = self._raw
        turn_rad, way_m = rigid.yaw_of(scanned), math.hypot(*scanned[:2, 3])
        way_sigma_m, rate_sigma = _SCAN_STEP_SIGMA[0], _SCAN_STEP_SIGMA[1] / duration_s
        if yaw_rate_rad_s is not None:
            self._gyro_bias.learn(yaw_rate_rad_s - turn_rad / duration_s, rate_sigma, duration_s)
        heading_rad = math.atan2(scanned[1, 3], scanned[0, 3])
        crab_rad = math.remainder(heading_rad - turn_rad / 2, math.pi / 2)
        if step is not None:
            rolled_m = math.hypot(*step[:2, 3])
            agrees = abs(rolled_m - way_m) < _MAX_DISAGREEMENT * way_m + 3 * way_sigma_m
            if way_too:
                self._contradicted, self._stuck = not agrees, self._stuck and not agrees
            if agrees and rolled_m > duration_s:
                self._wheel_bias.learn(
                    (rigid.yaw_of(step) - turn_rad) / duration_s, rate_sigma, duration_s
                )
                crab_rad = math.remainder(
                    heading_rad - math.atan2(step[1, 3], step[0, 3]), math.pi / 2
                )
                if way_too:
                    self._scale.learn(way_m / rolled_m - 1, way_sigma_m / rolled_m, duration_s)
        if way_m > duration_s and abs(turn_rad) < _STRAIGHT_RAD_PER_M * way_m:
            self._crab_m *= math.exp(-way_m / _CRAB_MEMORY_M)
            self._crab_m += way_m * np.array([math.cos(crab_rad), math.sin(crab_rad)])

    def _believable(
        self, step: np.ndarray, frame: Frame, speed_m_s: float, sigma_m_s: float
    ) -> bool:
        """Wheels that have stopped dead are stuck until they move, or the scans stop too."""
        duration_s, way_m = self._raw[2], float(np.linalg.norm(step[:3, 3]))
        self._stuck = way_m < _STILL_M and (self._stuck or stops_dead(speed_m_s, duration_s))
        leaps = stops_dead(abs(way_m / duration_s - speed_m_s) - 3 * sigma_m_s, duration_s)
        vague = frame.odometry_sigma is not None and frame.odometry_sigma[0] > _MAX_SPEED_SIGMA_M_S
        reset = way_m > _MAX_SPEED_M_S * duration_s
        if way_m >= _STILL_M and not leaps and self._contradicted and sigma_m_s > 1:
            self._contradicted = False  # They agree with the last speed, and nothing else is left.
        return not (self._stuck or self._contradicted or leaps or vague or reset)


def with_turn(step: np.ndarray, turn_rad: float) -> np.ndarray:
    """The same way, along an arc that turns by so much."""
    half = rigid.from_planar(0, 0, (turn_rad - rigid.yaw_of(step)) / 2)
    return half @ step @ half

"""Lays a stretch of odometry on its GNSS fixes, which gives a pose with a heading."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from gccg_ros.geometry import rigid

UNKNOWN_YAW_SIGMA_RAD = math.pi / 2
_MAX_YAW_SIGMA_RAD = 0.6
_INDEPENDENT_S, _MAX_AGE_S = 0.5, 20.0
_GATE_SIGMAS, _GATE_SLACK_M = 4.5, 0.5
_ENOUGH_TO_JUDGE, _LEAST_SCATTER_M = 5, 0.3


@dataclass(frozen=True)
class PlacedFix:
    """A GNSS fix in the map's metres, and where the odometry had the antenna then."""

    stamp_ns: int
    position_m: np.ndarray
    covariance_m2: np.ndarray
    antenna_odom_m: np.ndarray
    share: float
    """Of an independent measurement: fixes in quick succession repeat each other's noise."""

    @property
    def variance_m2(self) -> float:
        return float(np.trace(self.covariance_m2) / 2)


def independent_share(interval_s: float) -> float:
    return min(max(abs(interval_s), 0.005) / _INDEPENDENT_S, 1.0)


def fit(placed_fixes: list[PlacedFix]) -> tuple[np.ndarray, float]:
    """`map_from_odom`, and the standard deviation of its yaw."""
    weights = np.array([each.share / each.variance_m2 for each in placed_fixes])
    odom, earth = (
        np.array(points_m) @ [1, 1j]
        for points_m in zip(*((s.antenna_odom_m, s.position_m) for s in placed_fixes), strict=True)
    )
    odom_mean, earth_mean = (np.average(each, weights=weights) for each in (odom, earth))
    yaw_rad = float(np.angle(weights @ ((earth - earth_mean) * (odom - odom_mean).conj())))
    origin = earth_mean - odom_mean * np.exp(1j * yaw_rad)
    sigma_rad = 1 / math.sqrt(weights @ np.abs(odom - odom_mean) ** 2 + 1e-9)
    sigma_rad = sigma_rad if sigma_rad < _MAX_YAW_SIGMA_RAD else UNKNOWN_YAW_SIGMA_RAD
    return rigid.from_planar(origin.real, origin.imag, yaw_rad), sigma_rad


def robust_fit(placed_fixes: list[PlacedFix]) -> tuple[np.ndarray, float]:
    """The worst tenth is dropped for as long as any strays, but never more than half of all."""
    least, found = len(placed_fixes) / 2, fit(placed_fixes)
    while (misses := np.array([_miss(each, found[0]) for each in placed_fixes])).max() > 1:
        placed_fixes = [placed_fixes[n] for n in np.argsort(misses)[: len(misses) * 9 // 10]]
        if len(placed_fixes) < max(least, 1):
            return found[0], UNKNOWN_YAW_SIGMA_RAD
        found = fit(placed_fixes)
    return found


def scatter_share(placed_fixes: list[PlacedFix], map_from_odom: np.ndarray) -> float:
    """How far the fixes scatter about the odometry, over what they state: at most 1."""
    if len(placed_fixes) < _ENOUGH_TO_JUDGE:
        return 1.0
    squares = [
        max(_apart_m(each, map_from_odom), _LEAST_SCATTER_M) ** 2 / each.variance_m2
        for each in placed_fixes
    ]
    return min(math.sqrt(np.mean(squares)), 1.0)


def _miss(placed: PlacedFix, map_from_odom: np.ndarray) -> float:
    """Over 1 for a stray."""
    limit_m = _GATE_SIGMAS * math.sqrt(placed.variance_m2) + _GATE_SLACK_M
    return _apart_m(placed, map_from_odom) / limit_m


def _apart_m(placed: PlacedFix, map_from_odom: np.ndarray) -> float:
    placed_m = rigid.affine(map_from_odom)[:2] @ [*placed.antenna_odom_m, 1]
    return math.dist(placed_m, placed.position_m)


class Course:
    """The newest fixes, as far back as they agree with the odometry."""

    def __init__(self) -> None:
        self._placed_fixes: deque[PlacedFix] = deque(maxlen=200)

    @property
    def way_m(self) -> float:
        first, last = self._placed_fixes[0], self._placed_fixes[-1]
        return math.dist(first.antenna_odom_m, last.antenna_odom_m)

    def add(self, placed: PlacedFix) -> tuple[np.ndarray, float]:
        """Returns the `fit`."""
        placed_fixes = self._placed_fixes
        placed_fixes.append(placed)
        while abs(placed.stamp_ns - placed_fixes[0].stamp_ns) > _MAX_AGE_S * 1e9:
            placed_fixes.popleft()
        if _miss(placed, (found := fit(list(placed_fixes)))[0]) > 1:
            self._placed_fixes = deque([placed], placed_fixes.maxlen)
            return fit([placed])
        return found

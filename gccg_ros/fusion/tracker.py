"""Dead reckoning from the last trusted pose, and the matches that confirm or replace it."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gccg_ros.fusion.distinctness import CHANCE, distinctness, gathered
from gccg_ros.fusion.fix import MAX_ALONG_SIGMA_M, MIN_HEIGHT, MIN_MAP_SHARE, Findings
from gccg_ros.fusion.track import Track
from gccg_ros.geometry import rigid
from gccg_ros.matching.search import Match, Mode, Search
from gccg_ros.motion.trajectory import MAX_SLIP_M, Odometry

_FIRST_WIN_M, _OVERRULING_WIN_M = 7.0, 20.0
"""The way over which a peak must stay the best; and if it contradicts the track or the start."""
_GATE_SIGMAS = 3.5
_MAX_TRAILING = 1.0
"""How far the track's own peak may lie below the best and still support it."""
_ODDS_PER_HEIGHT = 2.0
_NEIGHBOURHOOD = np.diag([5.0, 5.0, math.radians(3)]) ** 2
"""Rival peaks this near the track make a match less certain in their direction."""
_MATCH_FLOOR = np.diag([0.1, 0.1, math.radians(0.25)]) ** 2
_FAITHFUL_HEIGHT = 14.5
"""Of a peak where the map shows just what the survey does."""
_INDEPENDENT_M = 30.0
"""Successive surveys overlap, so a match counts by the way since the last, over this."""
_HELD_SIDEWAYS_M, _HELD_ALONG_M, _HELD_YAW_RAD = 1.5, 10.0, math.radians(2)
"""A confirmed track that has grown less certain than this must be found anew."""
_DOUBT = np.diag([0.5, 0.5, math.radians(0.2)]) ** 2
"""Widens the search for each metre over which the map has not supported the track."""
_MAX_DOUBT_M = 1000.0
_MAX_SEARCH_SPACING_M, _COST_PER_M = 40.0, 25.0


@dataclass
class _Candidate:
    """The pose that has won every search since `first_m`."""

    track: Track
    first_m: float
    agrees: bool
    """With the trusted track."""
    distinct: bool
    """Whether the last search showed it above chance."""
    evidence: float


class Tracker:
    """Call `predict` for every frame, and `update` with the result of each `search`."""

    def __init__(
        self, map_from_base: np.ndarray, covariance: np.ndarray, odometry: Odometry
    ) -> None:
        """The start, its covariance about the base frame, and the odometry of its moment."""
        self._track, self.odometry = Track.starting(map_from_base, covariance), odometry
        self._candidate: _Candidate | None = None
        self._held = False
        """Whether the map has confirmed the track, and nothing has broken it since."""
        self._way_m = self._doubt_m = self._slip_m = 0.0
        self._searched_m = self._supported_m = self._confirmed_m = -math.inf
        self.match: Match | None = None

    def predict(self, odometry: Odometry) -> None:
        before, self.odometry = self.odometry, odometry
        way_m, duration_s = (
            odometry.distance_m - before.distance_m,
            (odometry.stamp_ns - before.stamp_ns) * 1e-9,
        )
        step = (
            *odometry.since(before),
            duration_s,
            (odometry.loose_m - before.loose_m) / max(way_m, 1e-9),
        )
        self._way_m += way_m
        self._move(lambda track: track.moved(*step), odometry.slip_m - before.slip_m)

    def bridge(self, covariance: np.ndarray, odometry: Odometry) -> None:
        """Go on in another odometry. The motion between the two has that covariance."""
        self.odometry = odometry
        self._move(lambda track: track.moved(np.eye(4), covariance, 0.0, 0.0), math.inf)

    def search(self) -> Search | None:
        """None if the uncertainty is too wide to search, or a wide search was made just now."""
        covariance = self._track.covariance + _DOUBT * min(self._doubt_m, _MAX_DOUBT_M)
        search = Search.covering(self._track.map_from_base, covariance + _MATCH_FLOOR)
        if not search.feasible:
            self.match = self._candidate = None
            return None
        spacing_m = min(search.cost / _COST_PER_M, _MAX_SEARCH_SPACING_M)
        return search if self._way_m - self._searched_m >= spacing_m else None

    def update(self, match: Match) -> None:
        new_m, self._searched_m, self.match = self._way_m - self._searched_m, self._way_m, match
        weight = min(new_m / _INDEPENDENT_M, 1.0)
        if (self._held and self._supports(match, weight)) or not match.modes:
            self._candidate = None
        else:
            if match.modes[0].map_share >= MIN_MAP_SHARE and math.isfinite(new_m):
                self._doubt_m += new_m
            self._challenge(match, new_m)

    def estimate(self) -> tuple[np.ndarray, np.ndarray]:
        """The best `map_from_base`, and its covariance about the base frame.

        Until a candidate is believed, the covariance allows for both it and the track.
        """
        track, candidate = self._track, self._candidate
        covariance = _with_curvature(track.covariance)
        if candidate is None:
            return track.map_from_base, covariance
        vague = np.linalg.eigvalsh(covariance[:2, :2])[1] > MAX_ALONG_SIGMA_M**2
        if not (vague and not self._held if candidate.agrees else candidate.distinct):
            return track.map_from_base, covariance
        best, other = (candidate.track, track) if candidate.agrees else (track, candidate.track)
        best_from_other = rigid.inverse(best.map_from_base) @ other.map_from_base
        apart = rigid.to_planar(best_from_other)
        turn = rigid.from_planar(0, 0, apart[2] * candidate.agrees)[:3, :3]
        return best.map_from_base, turn @ covariance @ turn.T + np.outer(apart, apart)

    def findings(
        self, covariance: np.ndarray, calibration_bad: bool, lit: bool, on_the_map: bool
    ) -> Findings:
        """`on_the_map` is of the estimate, and counts while no search says more."""
        sideways_m, along_m = np.sqrt(np.linalg.eigvalsh(covariance[:2, :2]).clip(0)).tolist()
        match, candidate = self.match, self._candidate
        best = match.modes[0] if match and match.modes else None
        return Findings(
            calibration_bad=calibration_bad,
            lit=lit,
            motion_known=self.odometry.measured,
            contradicted=candidate is not None and candidate.distinct and not candidate.agrees,
            map_share=best.map_share if best else float(match is None and on_the_map),
            height=best.height if best else math.nan,
            lead=match.lead if match else math.nan,
            evidence=candidate.evidence if candidate else math.nan,
            since_confirmed_m=self._way_m - self._confirmed_m,
            since_supported_m=self._way_m - self._supported_m,
            along_sigma_m=along_m,
            sideways_sigma_m=sideways_m,
            yaw_sigma_deg=math.degrees(math.sqrt(covariance[2, 2])),
        )

    def _move(self, moved: Callable[[Track], Track], slip_m: float) -> None:
        self._track, self._slip_m = moved(self._track), self._slip_m + slip_m
        if self._candidate is not None:
            self._candidate.track = moved(self._candidate.track)
        if self._slip_m > MAX_SLIP_M:
            self._slip_m, self._candidate = 0.0, None
            self._supported_m = self._confirmed_m = -math.inf
        own = self._track.covariance
        limits = np.array([_HELD_SIDEWAYS_M, _HELD_ALONG_M, _HELD_YAW_RAD])
        self._held &= bool(([*np.linalg.eigvalsh(own[:2, :2]), own[2, 2]] < limits**2).all())

    def _supports(self, match: Match, weight: float) -> bool:
        """Take the peaks about a confirmed track as one measurement, if they are high enough."""
        if not (modes := match.modes):
            return False
        track = self._track
        innovations = np.array([track.innovation(mode.map_from_base) for mode in modes])
        sigmas = np.array([track.sigmas(innovation, _NEIGHBOURHOOD) for innovation in innovations])
        log_odds = _ODDS_PER_HEIGHT * np.array([mode.height for mode in modes]) - sigmas**2 / 2
        own = modes[log_odds.argmax()]
        high = own.height >= max(MIN_HEIGHT, modes[0].height - _MAX_TRAILING)
        if not high or own.map_share < MIN_MAP_SHARE:
            return False
        shares = np.exp(log_odds - np.logaddexp.reduce(log_odds))
        apart = innovations - (innovation := innovations[log_odds.argmax()])
        covariance = _covariance(own) + (apart.T * shares) @ apart
        if track.sigmas(innovation, covariance) > _GATE_SIGMAS:
            return False
        if weight > 0:
            self._track = track.updated(innovation, covariance / weight)
        self._supported_m, self._doubt_m, self._slip_m = self._way_m, 0.0, 0.0
        if np.linalg.eigvalsh(covariance[:2, :2])[1] <= MAX_ALONG_SIGMA_M**2:
            self._confirmed_m = self._way_m
        return True

    def _challenge(self, match: Match, new_m: float) -> None:
        """Follow the best peak, and believe it once it has been distinct for long enough."""

        def sigmas(track: Track, mode: Mode) -> float:
            return track.sigmas(track.innovation(mode.map_from_base), _covariance(mode))

        best, candidate = match.modes[0], self._candidate
        if match.lead < _MAX_TRAILING:  # Then the prior has a say in which is the best guess.
            excess = [max(sigmas(self._track, mode) ** 2 - 6, 0) / 2 for mode in match.modes]
            odds = [_ODDS_PER_HEIGHT * mode.height for mode in match.modes]
            best = match.modes[np.subtract(odds, excess).argmax()]
        same = candidate is not None and sigmas(candidate.track, best) <= _GATE_SIGMAS
        agrees = sigmas(self._track, best) <= _GATE_SIGMAS
        leading = best is match.modes[0] and best.map_share >= MIN_MAP_SHARE
        first_m, distinct, evidence = self._way_m, 0.0, 0.0
        if leading and (same or not agrees):
            distinct = distinctness(match)
        if leading and same and candidate is not None:
            first_m, evidence = candidate.first_m, gathered(candidate.evidence, distinct, new_m)
        # The survey still holds what the last match saw, so this one replaces it.
        won_m = self._way_m - first_m
        weight = np.clip(won_m, _FIRST_WIN_M, _INDEPENDENT_M) / _INDEPENDENT_M
        pose, covariance = best.map_from_base, _covariance(best)
        track = Track.starting(pose, covariance / weight)
        if agrees:
            # It moves the pose in full, but leaves room for later matches of the same ground.
            innovation = self._track.innovation(pose)
            track = dataclasses.replace(
                self._track.updated(innovation, covariance / weight),
                map_from_base=self._track.updated(innovation, covariance).map_from_base,
            )
        self._candidate = _Candidate(track, first_m, agrees, distinct > CHANCE, evidence)
        if evidence >= 1 and won_m >= (_FIRST_WIN_M if agrees else _OVERRULING_WIN_M):
            self._track, self._candidate, self._held = track, None, True
            self._supported_m = self._confirmed_m = self._way_m
            self._doubt_m = self._slip_m = 0.0


def _covariance(mode: Mode) -> np.ndarray:
    """The peak's shape allows for noise. The lower it is, the more has leaned, grown or changed."""
    return (mode.covariance + _MATCH_FLOOR) * (_FAITHFUL_HEIGHT / max(mode.height, MIN_HEIGHT)) ** 2


def _with_curvature(covariance: np.ndarray) -> np.ndarray:
    """An error of heading moves the vehicle along an arc, which leaves its tangent."""
    if not covariance[2, 2] > 0:
        return covariance
    inward = np.array([-covariance[1, 2], covariance[0, 2], 0])
    return covariance + np.outer(inward, inward)

"""Dead reckoning from the last trusted pose, and the matches that confirm or replace it."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gccg_ros.fusion.distinctness import CHANCE, distinctness, gathered
from gccg_ros.fusion.fix import MAX_ALONG_SIGMA_M, MIN_HEIGHT, MIN_MAP_SHARE, Findings
from gccg_ros.fusion.track import Position, Track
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
_HEADING_DOUBT_RAD2, _MAX_HEADING_DOUBT_M = math.radians(1) ** 2, 100.0
"""Widens its heading likewise, until the map has confirmed the track."""
_MAX_SEARCH_SPACING_M, _COST_PER_M = 40.0, 25.0
_GNSS_GATE_SIGMAS = 4.0
_PROVEN_S = 1.0
"""Once GNSS has agreed with a track for this long, a disagreement is taken as a jump of GNSS."""
_REFUSED_S, _JUMP_LASTS_S = 1.0, 30.0
"""How long fixes that disagree are refused: by a track that GNSS has never agreed with, and by one
that it has. A track that the map holds as well refuses them for good."""
_RECONCILED_M = 10.0
"""Up to this distance, a constant offset between map and GNSS is taken as the error of one."""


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

    def __init__(self, track: Track, odometry: Odometry) -> None:
        """The start, and the odometry of its moment."""
        self._track, self.odometry = track, odometry
        self._agreed_ns: tuple[int, int] | None = None
        """From when to when GNSS has agreed with the track, since nothing last broke that."""
        self._refused_since_ns: int | None = None
        self._candidate: _Candidate | None = None
        self.held = False
        """Whether the map has confirmed the track, and nothing has broken it since."""
        self.way_m = self._doubt_m = self._slip_m = 0.0
        self._searched_m = self._supported_m = self._confirmed_m = -math.inf
        self.match: Match | None = None

    @property
    def yaw_sigma_rad(self) -> float:
        return math.sqrt(self._track.covariance[2, 2])

    @property
    def map_offset_m(self) -> np.ndarray:
        return self._track.map_offset_m

    def predict(self, odometry: Odometry) -> None:
        before, self.odometry = self.odometry, odometry
        way_m = odometry.distance_m - before.distance_m
        duration_s = max(odometry.stamp_ns - before.stamp_ns, 0) * 1e-9
        step = (
            *odometry.since(before),
            duration_s,
            (odometry.loose_m - before.loose_m) / max(way_m, 1e-9),
        )
        self.way_m += way_m
        self._move(lambda track: track.moved(*step), odometry.slip_m - before.slip_m)

    def bridge(self, covariance: np.ndarray, odometry: Odometry) -> None:
        """Go on in another odometry. The motion between the two has that covariance."""
        self.odometry = odometry
        self._move(lambda track: track.moved(np.eye(4), covariance, 0.0, 0.0), math.inf)

    def place(self, position: Position, stamp_ns: int) -> bool:
        """Take a GNSS fix, or refuse it. False if GNSS has outlasted the track."""
        apart_m, sigmas = self._track.surprise(position)
        if sigmas > _GNSS_GATE_SIGMAS:
            if self._proven or not self.held or apart_m > _RECONCILED_M:
                since_ns = self._refused_since_ns = min(
                    self._refused_since_ns or stamp_ns, stamp_ns
                )
                patience_s = _JUMP_LASTS_S if self._proven else _REFUSED_S
                return (self._proven and self.held) or stamp_ns - since_ns < patience_s * 1e9
            self._track = self._track.reconciled(position)
        self._track, self._refused_since_ns = self._track.placed(position), None
        self._agreed_ns = (self._agreed_ns or [stamp_ns])[0], stamp_ns
        if self._candidate is not None and self._candidate.agrees:
            self._candidate.track = self._candidate.track.placed(position)
        return True

    def search(self) -> Search | None:
        """None if the uncertainty is too wide to search, or a wide search was made just now."""
        covariance = self._track.covariance + _DOUBT * min(self._doubt_m, _MAX_DOUBT_M)
        if not self.held:
            covariance[2, 2] += _HEADING_DOUBT_RAD2 * min(self._doubt_m, _MAX_HEADING_DOUBT_M)
        search = Search.covering(self._track.map_from_base, covariance + _MATCH_FLOOR)
        if not search.feasible:
            self.match = self._candidate = None
            return None
        spacing_m = min(search.cost / _COST_PER_M, _MAX_SEARCH_SPACING_M)
        return search if self.way_m - self._searched_m >= spacing_m else None

    def update(self, match: Match) -> None:
        new_m, self._searched_m, self.match = self.way_m - self._searched_m, self.way_m, match
        weight = min(new_m / _INDEPENDENT_M, 1.0)
        if self.held and self._supports(match, weight):
            self._candidate = None
            return
        if _map_share(match) >= MIN_MAP_SHARE and math.isfinite(new_m):
            self._doubt_m += new_m
        if match.modes:
            self._challenge(match, new_m)
        else:
            self._candidate = None

    def estimate(
        self, pose_of: Callable[[Track], tuple[np.ndarray, np.ndarray]] = Track.imagery_pose
    ) -> tuple[np.ndarray, np.ndarray]:
        """The best `map_from_base`, and its covariance about the base frame.

        Until a candidate is believed, the covariance allows for both it and the track.
        """
        pose, covariance = pose_of(self._track)
        candidate = self._candidate
        covariance = _with_curvature(covariance)
        if candidate is None:
            return pose, covariance
        vague = np.linalg.eigvalsh(covariance[:2, :2])[1] > MAX_ALONG_SIGMA_M**2
        if not (vague and not self.held if candidate.agrees else candidate.distinct):
            return pose, covariance
        rival = pose_of(candidate.track)[0]
        best, other = (rival, pose) if candidate.agrees else (pose, rival)
        apart = rigid.to_planar(rigid.inverse(best) @ other)
        turn = rigid.from_planar(0, 0, apart[2] * candidate.agrees)[:3, :3]
        return best, turn @ covariance @ turn.T + np.outer(apart, apart)

    def findings(
        self, covariance: np.ndarray, calibration_bad: bool, lit: bool, on_the_map: bool
    ) -> Findings:
        """`on_the_map` is of the estimate, and counts while no search says more."""
        sideways_m, along_m = np.sqrt(np.linalg.eigvalsh(covariance[:2, :2]).clip(0)).tolist()
        match, candidate = self.match, self._candidate
        best = match.modes[0] if match and match.modes else None
        outvoted = candidate is not None and candidate.distinct and not candidate.agrees
        return Findings(
            calibration_bad=calibration_bad,
            lit=lit,
            motion_known=self.odometry.measured,
            contradicted=outvoted or (self._refused_since_ns is not None and not self._proven),
            map_share=float(on_the_map) if match is None else _map_share(match),
            height=best.height if best else math.nan,
            lead=match.lead if match else math.nan,
            evidence=candidate.evidence if candidate else math.nan,
            since_confirmed_m=self.way_m - self._confirmed_m,
            since_supported_m=self.way_m - self._supported_m,
            along_sigma_m=along_m,
            sideways_sigma_m=sideways_m,
            yaw_sigma_deg=math.degrees(math.sqrt(covariance[2, 2])),
        )

    @property
    def _proven(self) -> bool:
        return self._agreed_ns is not None and abs(np.ptp(self._agreed_ns)) >= _PROVEN_S * 1e9

    def _move(self, moved: Callable[[Track], Track], slip_m: float) -> None:
        self._track, self._slip_m = moved(self._track), self._slip_m + slip_m
        if self._candidate is not None:
            self._candidate.track = moved(self._candidate.track)
        if self._slip_m > MAX_SLIP_M:
            self._slip_m, self._candidate, self._agreed_ns = 0.0, None, None
            self._supported_m = self._confirmed_m = -math.inf
        own = self._track.covariance
        limits = np.array([_HELD_SIDEWAYS_M, _HELD_ALONG_M, _HELD_YAW_RAD])
        self.held &= bool(([*np.linalg.eigvalsh(own[:2, :2]), own[2, 2]] < limits**2).all())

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
        self._supported_m, self._doubt_m, self._slip_m = self.way_m, 0.0, 0.0
        if np.linalg.eigvalsh(covariance[:2, :2])[1] <= MAX_ALONG_SIGMA_M**2:
            self._confirmed_m = self.way_m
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
        first_m, distinct, evidence = self.way_m, 0.0, 0.0
        if leading and (same or not agrees):
            distinct = distinctness(match)
        if leading and same and candidate is not None:
            first_m, evidence = candidate.first_m, gathered(candidate.evidence, distinct, new_m)
        # The survey still holds what the last match saw, so this one replaces it.
        won_m = self.way_m - first_m
        weight = np.clip(won_m, _FIRST_WIN_M, _INDEPENDENT_M) / _INDEPENDENT_M
        pose, covariance = best.map_from_base, _covariance(best)
        track = Track.in_imagery(pose, covariance / weight, self._track.map_error_m)
        if agrees:
            # It moves the pose in full, but leaves room for later matches of the same ground.
            innovation = self._track.innovation(pose)
            track = dataclasses.replace(
                self._track.updated(innovation, covariance),
                state_covariance=self._track.updated(
                    innovation, covariance / weight
                ).state_covariance,
            )
        self._candidate = _Candidate(track, first_m, agrees, distinct > CHANCE, evidence)
        far = math.dist(pose[:2, 3], self._track.map_from_base[:2, 3]) > _RECONCILED_M
        heard_ns = self.odometry.stamp_ns - (self._agreed_ns or [0, 0])[1]
        vetoed = far and not agrees and self._proven and abs(heard_ns) < 2 * _PROVEN_S * 1e9
        if (
            evidence >= 1
            and won_m >= (_FIRST_WIN_M if agrees else _OVERRULING_WIN_M)
            and not vetoed
        ):
            self._agreed_ns = self._agreed_ns if agrees else None
            self._track, self._candidate, self.held = track, None, True
            self._supported_m = self._confirmed_m = self.way_m
            self._doubt_m = self._slip_m = 0.0


def _map_share(match: Match) -> float:
    return match.modes[0].map_share if match.modes else float(match.at_rim)


def _covariance(mode: Mode) -> np.ndarray:
    """The peak's shape allows for noise. The lower it is, the more has leaned, grown or changed."""
    return (mode.covariance + _MATCH_FLOOR) * (_FAITHFUL_HEIGHT / max(mode.height, MIN_HEIGHT)) ** 2


def _with_curvature(covariance: np.ndarray) -> np.ndarray:
    """An error of heading moves the vehicle along an arc, which leaves its tangent."""
    if not covariance[2, 2] > 0:
        return covariance
    inward = np.array([-covariance[1, 2], covariance[0, 2], 0])
    return covariance + np.outer(inward, inward)

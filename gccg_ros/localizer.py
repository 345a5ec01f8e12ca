"""Matching and fusion: observations and a start in, fixes out."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from gccg_ros.fusion.fix import Fix, judge
from gccg_ros.fusion.settings import FusionSettings
from gccg_ros.fusion.tracker import Tracker
from gccg_ros.generation.overhead import Overhead
from gccg_ros.geometry import rigid
from gccg_ros.geometry.geodesy import GeoPose, LocalFrame
from gccg_ros.geometry.transform_buffer import RESTART_NS
from gccg_ros.maps.aerial_map import Imagery
from gccg_ros.matching.map_features import MapFeatures
from gccg_ros.matching.matcher import Matcher
from gccg_ros.motion.trajectory import SPLICE_SIGMA, Trajectory, unknown_motion
from gccg_ros.surveyor import Observation

_SHARED_ERROR = np.diag([0.07, 0.07, math.radians(0.1)]) ** 2
"""What every match of a drive has in common, such as the calibration's."""
_CLOCK_SIGMA_S = 0.01
"""Of the sensors' stamps, which shifts all that they saw along the way."""
_MAP_WARP_M = 200.0
"""The map's error changes over about this distance, which turns it a little too."""
_SAME_MOMENT_NS = 1_000_000_000


@dataclass(frozen=True)
class Start:
    """The base frame's rough pose."""

    pose: GeoPose
    stamp_ns: int | None = None
    """None for that of the next frame."""
    heading_known: bool = True


class Localizer:
    """Give it the observations of a drive in order. It never sees a position but the start."""

    def __init__(self, matcher: Matcher, imagery: Imagery, settings: FusionSettings) -> None:
        self._matcher, self.imagery, self._settings = matcher, imagery, settings
        self._pending: deque[Start] = deque(maxlen=1)
        self._used: Start | None = None
        self._trajectory, self._epoch = Trajectory(), ""
        self.tracker: Tracker | None = None

    @property
    def waiting(self) -> bool:
        return self.tracker is None and not self._pending

    @property
    def newest_ns(self) -> int | None:
        return newest.stamp_ns if (newest := self._trajectory.newest) else None

    @property
    def frame(self) -> LocalFrame:
        """That of the tracker's poses."""
        return self._map.frame

    def start(self, start: Start) -> None:
        """From any thread. It replaces the track at the next frame."""
        self._pending.append(start)

    def locate(self, observation: Observation, overhead: Overhead) -> Fix | None:
        """None while there is no start."""
        odometry = observation.odometry
        if observation.epoch != self._epoch:
            self._begin_epoch(observation)
        self._trajectory.add(odometry)
        if self._pending:
            self._begin_track(self._pending.popleft(), observation.stamp_ns)
        if (tracker := self.tracker) is None:
            return None
        tracker.predict(odometry)
        if observation.survey and not observation.calibration_bad and (search := tracker.search()):
            patches = observation.survey, observation.conditions, overhead
            tracker.update(
                self._matcher.match(*patches, odometry.odom_from_base, self._map, search)
            )
        return self._fix(tracker, observation)

    def _begin_track(self, start: Start, now_ns: int) -> None:
        stamp_ns = now_ns if start.stamp_ns is None else min(start.stamp_ns, now_ns)
        self._used = Start(start.pose, stamp_ns, start.heading_known)
        self._map = MapFeatures(self.imagery, LocalFrame(start.pose))
        # The bounds stand for two standard deviations, which is exact for an even disc.
        radius_m, yaw_deg = self._settings.start_radius_m, self._settings.start_yaw_deg
        yaw_rad = math.radians(yaw_deg if start.heading_known else 180)
        covariance = np.diag([radius_m, radius_m, yaw_rad]) ** 2 / 4
        # Against the map, even an exact start is off by the map's own error.
        covariance += np.diag([1, 1, 0]) * self._settings.map_error_m**2
        then = self._trajectory.at(stamp_ns)
        covariance += unknown_motion((then.stamp_ns - stamp_ns) * 1e-9)
        self.tracker = Tracker(self.frame.to_local(start.pose), covariance, then)

    def _begin_epoch(self, observation: Observation) -> None:
        last, self._trajectory, self._epoch = (
            self._trajectory.newest,
            Trajectory(),
            observation.epoch,
        )
        if last is None or self.tracker is None or self._used is None:
            return
        if (gap_ns := observation.stamp_ns - last.stamp_ns) > -RESTART_NS:
            self.tracker.bridge(unknown_motion(abs(gap_ns) * 1e-9 + 0.1), observation.odometry)
            return
        # Time has gone back. The last start holds again only if that was its moment.
        self.tracker, then_ns = None, self._used.stamp_ns or 0
        if not self._pending and abs(observation.stamp_ns - then_ns) < _SAME_MOMENT_NS:
            self._pending.append(self._used)

    def _fix(self, tracker: Tracker, observation: Observation) -> Fix:
        map_from_base, covariance = tracker.estimate()
        if not observation.odometry.measured:  # Only the next scan will tell of a splice.
            covariance = covariance + np.diag(SPLICE_SIGMA**2)
        now, before = observation.odometry, self._trajectory.at(observation.stamp_ns - 10**8)
        late = rigid.planar_log(now.since(before)[0]) * _CLOCK_SIGMA_S / 0.1
        covariance = covariance + np.outer(late, late)
        on_the_map = tracker.match is not None or self._map.covers(map_from_base)
        findings = tracker.findings(
            covariance, observation.calibration_bad, observation.lit, on_the_map
        )
        pose = self.frame.to_earth(map_from_base)
        turn = rigid.from_planar(0, 0, pose.yaw_rad)[:3, :3]
        of_map = np.diag([1, 1, _MAP_WARP_M**-2]) * self._settings.map_error_m**2
        covariance = turn @ (covariance + _SHARED_ERROR) @ turn.T + of_map
        return Fix(observation.stamp_ns, pose, covariance, judge(findings), findings)

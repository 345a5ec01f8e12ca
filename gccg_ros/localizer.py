"""Matching and fusion: observations, and a start or GNSS, in; fixes out."""

import dataclasses
import functools
import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from gccg_ros.fusion.background import BackgroundSearch
from gccg_ros.fusion.course import UNKNOWN_YAW_SIGMA_RAD, Course, PlacedFix, independent_share
from gccg_ros.fusion.fix import Fix, judge
from gccg_ros.fusion.settings import FusionSettings
from gccg_ros.fusion.track import Position, Track
from gccg_ros.fusion.tracker import Tracker
from gccg_ros.generation.overhead import Overhead
from gccg_ros.geometry import rigid
from gccg_ros.geometry.geodesy import GeoPose, LocalFrame
from gccg_ros.maps.aerial_map import Imagery
from gccg_ros.matching.map_features import MapFeatures
from gccg_ros.matching.matcher import Matcher
from gccg_ros.motion.trajectory import (
    MAX_SLIP_M,
    SPLICE_SIGMA,
    Odometry,
    Trajectory,
    unknown_motion,
)
from gccg_ros.sensors.frame import GnssFix
from gccg_ros.settings import parse_numbers
from gccg_ros.surveyor import MotionUpdate, Observation

_SHARED_ERROR = np.diag([0.07, 0.07, math.radians(0.1)]) ** 2
"""What every match of a drive has in common, such as the calibration's."""
_CLOCK_SIGMA_S = 0.01
"""Of the sensors' stamps, which shifts all that they saw along the way."""
_MAP_WARP_M = 200.0
"""The map's error changes over about this distance, which turns it a little too."""
_USUAL_CRAB_RAD = math.radians(0.5)
_START_FRAMES = 10
SAME_CLOCK_NS = 60_000_000_000
"""A stamp that is farther than this from the sensors' is of another clock."""
_FRESH_NS, _OTHER_CLOCK_SIGMA_S = 1_500_000_000, 0.3
_ROUGH_YAW_RAD, _COURSE_M = math.radians(25), 30.0
"""GNSS alone looks for the heading until it knows it so well, or has had so much way for it."""


@dataclass(frozen=True)
class Start:
    """The base frame's rough pose."""

    pose: GeoPose
    stamp_ns: int | None = None
    """None for that of the next frame."""
    heading_known: bool = True
    added_covariance: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros((3, 3)))
    """Of east, north and yaw, on top of the settings' bounds. A start cannot narrow those: a click
    in RViz claims to be good to 0.5 m, and its error would then be blamed on the imagery."""
    of_the_drive: bool = False
    """Whether it may also be meant for the drive's first frame, which this localizer has missed."""

    @staticmethod
    def parse(text: str, what: str) -> "Start":
        if text.count(",") == 1:
            return Start(GeoPose(*parse_numbers(text, what, "LAT,LON")), heading_known=False)
        return Start(GeoPose.parse(text, what))


class Localizer:
    """Give it the observations of a drive in order. It sees no position but the start and GNSS."""

    def __init__(
        self, matcher: Matcher, imagery: Imagery, settings: FusionSettings, live: bool = False
    ) -> None:
        """If `live`, a search runs beside the frames, and counts from the first one after it."""
        self._matcher, self.imagery, self._settings = matcher, imagery, settings
        self._background = BackgroundSearch() if live else None
        self._pending: deque[Start] = deque(maxlen=1)
        self._offered: deque[tuple[Observation, Overhead]] = deque(maxlen=1)
        self._gnss: deque[GnssFix] = deque(maxlen=200)
        self._used: Start | None = None
        self._start_checksums: list[int] = []
        self._trajectory, self._course = Trajectory(), Course()
        self._gnss_ns, self._course_slip_m, self._on_course = 0, 0.0, False
        self.tracker: Tracker | None = None
        self.last: Fix | None = None
        self.first_place: GeoPose | None = None
        """Of the first start or GNSS fix."""

    @property
    def waiting(self) -> bool:
        return self.tracker is None and not (self._pending or self._gnss)

    @property
    def searching(self) -> bool:
        return self._background is not None and self._background.busy

    @property
    def newest_ns(self) -> int | None:
        return newest.stamp_ns if (newest := self._trajectory.newest) else None

    @property
    def frame(self) -> LocalFrame:
        """That of the tracker's poses."""
        return self._map.frame

    def start(self, start: Start) -> None:
        """From any thread. It replaces the track at the next frame."""
        self.first_place = self.first_place or start.pose
        self._pending.append(start)

    def add_gnss(self, fix: GnssFix) -> None:
        """From any thread. It is used once the frames have reached its stamp."""
        self.first_place = self.first_place or fix.position
        self._gnss.append(fix)

    def search_again(self) -> bool:
        """From any thread: start anew about the present estimate, if there is one."""
        if (fix := self.last) is not None:
            self.start(Start(fix.pose, fix.stamp_ns, added_covariance=fix.covariance))
        return fix is not None

    def locate(self, observation: Observation, overhead: Overhead) -> Fix | None:
        """None while there is no start."""
        self.offer(observation, overhead)
        return self.follow(observation)

    def offer(self, observation: Observation, overhead: Overhead) -> None:
        """From any thread: a survey, if it has one, for the next `follow` to match."""
        if observation.survey is not None:
            self._offered.append((observation, overhead))

    def follow(self, update: MotionUpdate) -> Fix | None:
        """The pose at that frame, whose layers need not be there yet."""
        odometry = update.odometry
        self._extend_trajectory(update)
        if self._pending:
            self._begin_track(self._pending.popleft(), update)
        if self.tracker is not None:
            self.tracker.predict(odometry)
        while self._gnss and not 0 < self._gnss[0].stamp_ns - odometry.stamp_ns < SAME_CLOCK_NS:
            self._use_gnss(self._gnss.popleft(), odometry)
        if (tracker := self.tracker) is None:
            self._offered.clear()
            return None
        if len(self._start_checksums) < _START_FRAMES:
            self._start_checksums.append(update.checksum)
        self._match(tracker, update)
        self.last = self._fix(tracker, update)
        return self.last

    def coast(self, stamp_ns: int) -> tuple[GeoPose, np.ndarray] | None:
        """The pose and its covariance at a moment that gave no observation. It changes nothing."""
        if self._pending:
            start = self._pending[0]
            since_s = (stamp_ns - (stamp_ns if start.stamp_ns is None else start.stamp_ns)) * 1e-9
            return start.pose, self._covariance(start) + unknown_motion(since_s)
        return self.last.coasted(stamp_ns) if self.last else None

    def _match(self, tracker: Tracker, now: MotionUpdate) -> None:
        background = self._background
        if (background and not background.deliver(tracker)) or not self._offered:
            return
        seen, overhead = self._offered.popleft()
        # The course will tell the heading far sooner than a search of all headings would.
        awaited = self._on_course and abs(now.stamp_ns - self._gnss_ns) < _FRESH_NS
        if not seen.odometry.lines_up_with(now.odometry) or now.calibration_bad or awaited:
            return
        if not (search := tracker.search()):
            return
        assert seen.survey is not None
        patches = seen.survey, seen.conditions, overhead
        place = now.odometry.odom_from_base, self._map, search
        find = functools.partial(self._matcher.match, *patches, *place)
        if background is None:
            tracker.update(find())
        else:
            background.begin(find, tracker)

    def _extend_trajectory(self, update: MotionUpdate) -> None:
        last, odometry = self._trajectory.newest, update.odometry
        anew = last is None or odometry.epoch != last.epoch
        if anew or (last is not None and odometry.stamp_ns <= last.stamp_ns):
            self._trajectory = Trajectory()
            self._course, self._course_slip_m = Course(), odometry.slip_m
        self._trajectory.add(odometry)
        if last is None or self.tracker is None:
            return
        if odometry.stamp_ns <= last.stamp_ns:  # What was queued is of the old time.
            while self._gnss and self._gnss[0].stamp_ns - odometry.stamp_ns > _FRESH_NS:
                self._gnss.popleft()
        if anew:
            gap_s = abs(odometry.stamp_ns - last.stamp_ns) * 1e-9 + 0.1
            self.tracker.bridge(unknown_motion(gap_s), odometry)
            # Only the very same scan shows that a recording has begun again.
            if self._used and not self._pending and update.checksum in self._start_checksums:
                self._pending.append(self._used)

    def _begin_track(self, start: Start, update: MotionUpdate) -> None:
        now = update.odometry
        stamp_ns = now.stamp_ns if start.stamp_ns is None else min(start.stamp_ns, now.stamp_ns)
        self._used, self._start_checksums = dataclasses.replace(start, stamp_ns=stamp_ns), []
        self._map, self._on_course = MapFeatures(self.imagery, LocalFrame(start.pose)), False
        pose, then = self.frame.to_local(start.pose), self._trajectory.at(stamp_ns)
        to_base = rigid.from_planar(0, 0, -start.pose.yaw_rad)[:3, :3]
        covariance = to_base @ self._covariance(start) @ to_base.T
        covariance += unknown_motion((then.stamp_ns - stamp_ns) * 1e-9)
        missed = start.of_the_drive and update.began_ns < now.stamp_ns
        track = Track.on_earth(pose, covariance, self._settings.map_error_m)
        self.tracker = Tracker(track, Odometry(update.began_ns) if missed else then)
        if missed:  # It is carried along from there, but it may have been meant for here.
            self.tracker.predict(now)
            back = rigid.to_planar(Odometry(0).since(now)[0]) / 2
            self.tracker.bridge(np.outer(back, back) + np.diag(back**2) / 25, now)

    def _covariance(self, start: Start) -> np.ndarray:
        """The settings' bounds stand for two standard deviations, as is exact for an even disc."""
        radius_m, yaw_deg = self._settings.start_radius_m, self._settings.start_yaw_deg
        yaw_rad = math.radians(yaw_deg) / 2 if start.heading_known else UNKNOWN_YAW_SIGMA_RAD
        return np.diag([radius_m / 2, radius_m / 2, yaw_rad]) ** 2 + start.added_covariance

    def _use_gnss(self, fix: GnssFix, now: Odometry) -> None:
        own_clock = abs(fix.stamp_ns - now.stamp_ns) < SAME_CLOCK_NS
        then = self._trajectory.at(fix.stamp_ns) if own_clock else now
        unsure_s = abs(then.stamp_ns - fix.stamp_ns) * 1e-9 if own_clock else _OTHER_CLOCK_SIGMA_S
        if self.tracker is None:
            self._map = MapFeatures(self.imagery, LocalFrame(fix.position))
        if now.slip_m - self._course_slip_m > MAX_SLIP_M:
            self._course, self._course_slip_m = Course(), now.slip_m
        placed = PlacedFix(
            then.stamp_ns,
            self.frame.to_local(fix.position)[:2, 3],
            fix.covariance_m2 + unknown_motion(unsure_s)[:2, :2],
            rigid.planar(then.odom_from_base)[:2] @ [*fix.antenna_m, 0, 1],
            independent_share((then.stamp_ns - self._gnss_ns) * 1e-9),
        )
        self._gnss_ns = then.stamp_ns
        map_from_odom, yaw_sigma_rad = self._course.add(placed)
        odom_from_base, antenna = rigid.planar(now.odom_from_base), [*placed.antenna_odom_m, 0, 1]
        antenna_m = rigid.inverse(odom_from_base)[:2] @ antenna
        position = Position(placed.position_m, placed.covariance_m2, antenna_m, placed.share)
        young = self._course.way_m < _COURSE_M
        if (tracker := self.tracker) is not None:
            rough = tracker.yaw_sigma_rad > _ROUGH_YAW_RAD and not tracker.held
            better = young or yaw_sigma_rad < tracker.yaw_sigma_rad / 2
            if not (rough and better) and tracker.place(position, then.stamp_ns):
                self._on_course = False
                return
        vague = np.diag([100.0, 100.0, yaw_sigma_rad]) ** 2
        track = Track.on_earth(map_from_odom @ odom_from_base, vague, self._settings.map_error_m)
        fitted = dataclasses.replace(position, east_north_m=map_from_odom[:2] @ antenna, share=1.0)
        self.tracker = Tracker(track.placed(fitted), now)
        self._on_course, self._used = yaw_sigma_rad > _ROUGH_YAW_RAD and young, None

    def _fix(self, tracker: Tracker, update: MotionUpdate) -> Fix:
        now, before = update.odometry, self._trajectory.at(update.stamp_ns - 10**8)
        duration_s = (now.stamp_ns - before.stamp_ns) * 1e-9
        step, step_covariance = now.since(before)
        twist = rigid.planar_log(step) / duration_s if duration_s else np.zeros(3)
        twist_covariance = step_covariance / duration_s**2 if duration_s else unknown_motion(1)
        added = np.outer(twist, twist) * _CLOCK_SIGMA_S**2
        if not now.measured:  # Only the next scan will tell of a splice.
            added += np.diag(SPLICE_SIGMA**2)
        in_imagery, covariance = tracker.estimate(Track.imagery_pose)
        on_the_map = tracker.match is not None or self._map.covers(in_imagery)
        findings = tracker.findings(
            covariance + added, update.calibration_bad, update.lit, on_the_map
        )
        map_from_base, covariance = tracker.estimate(Track.true_pose)
        pose = self.frame.to_earth(map_from_base)
        added[2, 2] += (self._settings.map_error_m / _MAP_WARP_M) ** 2
        added[2, 2] += max(now.crab_rad**2 - _USUAL_CRAB_RAD**2, 0)
        turn = rigid.from_planar(0, 0, pose.yaw_rad)[:3, :3]
        covariance = turn @ (covariance + added + _SHARED_ERROR) @ turn.T
        estimates = twist, twist_covariance, tracker.map_offset_m
        return Fix(update.stamp_ns, pose, covariance, judge(findings), findings, *estimates)

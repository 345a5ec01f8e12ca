"""Motion and survey: frames in, observations out."""

import dataclasses
import functools
import uuid
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from gccg_ros.calibration.agreement import ScanAndImage
from gccg_ros.calibration.monitor import CalibrationMonitor, Status
from gccg_ros.calibration.verdict import State
from gccg_ros.errors import FrameError
from gccg_ros.files import read_rgb
from gccg_ros.geometry import rigid
from gccg_ros.geometry.camera import PinholeCamera
from gccg_ros.geometry.ground_plane import place_grid
from gccg_ros.geometry.patch import Layout, Patch
from gccg_ros.motion.estimator import MotionEstimator
from gccg_ros.motion.trajectory import Odometry
from gccg_ros.sensors.frame import CameraImage, Frame, Scan
from gccg_ros.sensors.sweep import Sweep, merge
from gccg_ros.survey.camera_view import CameraView
from gccg_ros.survey.settings import SurveySettings
from gccg_ros.survey.survey import Survey
from gccg_ros.timing import timed

_PATCH_SPACING_M, _PATCH_SPACING_S = 4.7, 0.4
"""The whole survey is handed on for matching when both of these have passed."""
_MAX_PATCH_SPACING_M, _MAX_PATCH_SPACING_S = 6.0, 2.0
"""It is also handed on when either of these has."""


class Motion(Protocol):
    frozen: bool

    @property
    def twist_per_s(self) -> np.ndarray: ...

    def step(self, frame: Frame, sweep: Sweep, base_from_ground: np.ndarray, /) -> Odometry: ...

    def survives_time_going_back(
        self, frame: Frame, sweep: Sweep, base_from_ground: np.ndarray, /
    ) -> bool: ...


@dataclass(frozen=True)
class MotionUpdate:
    """What a pose needs of a frame. It is known as soon as the motion is."""

    odometry: Odometry
    lit: bool
    """Whether a camera showed any ground in the last frame that was surveyed."""
    calibration_bad: bool
    began_ns: int
    """The stamp of the epoch's first frame, whose base frame is the origin of `odom`."""
    checksum: int
    """Of the sweep."""

    @property
    def stamp_ns(self) -> int:
        return self.odometry.stamp_ns


@dataclass(frozen=True)
class Observation(MotionUpdate):
    """All that the later stages need of a frame."""

    conditions: Patch
    """CP-RSI, I-RSI and the survey, on the generator's grid."""
    survey: Patch | None
    """The whole of it, every few metres."""
    scans: int
    """How many are in CP-RSI."""

    @property
    def base_from_grid(self) -> np.ndarray:
        return rigid.inverse(self.odometry.odom_from_base) @ self.conditions.odom_from_grid


OnMotion = Callable[[MotionUpdate], None]
"""Is called between a frame's motion and its survey."""


class Surveyor:
    """Give it the frames of one drive in order."""

    def __init__(
        self,
        layout: Layout,
        settings: SurveySettings,
        model_scans: int = 10,
        check_delay_s: float = 0.0,
        motion: Callable[[], Motion] = MotionEstimator,
    ) -> None:
        """`check_delay_s` keeps the calibration's check from competing with later stages."""
        self._layout, self._settings, self._scans = layout, settings, settings.scans or model_scans
        self._body_mask, self._check_delay_s, self._new_motion = None, check_delay_s, motion
        if settings.body_mask:
            self._body_mask = read_rgb(Path(settings.body_mask).expanduser()).max(axis=2) > 127
        self.latency_ms: dict[str, float] = {}
        self._odometry: Odometry | None = None
        self._handed_on: Odometry | None = None
        self.reset()

    @property
    def calibration(self) -> Status:
        return self._monitor.status

    @property
    def twist_per_s(self) -> np.ndarray:
        return self._motion.twist_per_s

    def reset(self) -> None:
        """Forget all earlier frames."""
        self._monitor = CalibrationMonitor(self._check_delay_s)
        self._base_from_anchor: np.ndarray | None = None
        self._image_checksums: dict[int, int] = {}
        self.newest: ScanAndImage | None = None
        """None if the newest frame lacks a fresh scan or the first camera's image."""
        self.faults: list[str] = []
        """What is wrong with the newest frame's sensors."""
        self._begin_epoch()

    def observe(self, frame: Frame, on_motion: OnMotion = lambda _: None) -> Observation:
        """Raises `FrameError` for an unusable frame, which changes nothing."""
        odometry, survey = self.remember(frame, on_motion), None
        if self._patch_is_due(odometry):
            with timed(self.latency_ms, "survey"):
                survey, self._handed_on = self.survey.patch(), odometry
        with timed(self.latency_ms, "projection"):
            conditions = self.survey.conditions()
        scans, update = len(self.survey.recent_scans), vars(self._motion_update(odometry))
        return Observation(**update, conditions=conditions, survey=survey, scans=scans)

    def remember(self, frame: Frame, on_motion: OnMotion = lambda _: None) -> Odometry:
        """Take in a frame whose own pictures are not wanted."""
        self.latency_ms, before = {}, self._odometry
        with timed(self.latency_ms, "odometry"):
            frame = self._settings.calibrated(frame)
            sweep = merge(frame.scans, self._settings.min_range_m, self._settings.body_box_m)
            base_from_grid = place_grid(self._layout.grid, sweep.points_base_m, self._anchor(frame))
            self._odometry = odometry = self._step(frame, sweep, base_from_grid)
            self.faults, self._checksum = list(frame.faults), _checksum(sweep.points_base_m)
            frozen, twist_per_s = self._motion.frozen, self._motion.twist_per_s
            sweep = sweep.emptied() if frozen else sweep.deskewed(twist_per_s)
            if frozen:
                self.faults.append("The LiDAR repeats its last sweep. Restart its driver.")
        on_motion(self._motion_update(odometry))
        with timed(self.latency_ms, "survey"):
            moved = before is not None and odometry.distance_m > before.distance_m
            views = self._views(frame, base_from_grid, moved)
            self.survey.add(sweep, views, base_from_grid, odometry)
            self.newest = None
            if 0 in views and not frozen:
                grid_from_base = rigid.inverse(base_from_grid)
                self.newest = ScanAndImage(frame.scans[0], views[0], grid_from_base, twist_per_s)
        return odometry

    def check_calibration(self) -> None:
        """With the newest frame, on another thread. Call it once that frame's results are out."""
        if self._settings.check_calibration and self.newest and self._odometry:
            self._monitor.observe(self.newest, self._odometry)

    def _step(self, frame: Frame, sweep: Sweep, base_from_grid: np.ndarray) -> Odometry:
        """A frame from before the last begins a new epoch, unless only the clock has jumped."""
        readings = frame, sweep, base_from_grid
        went_back = self._odometry is not None and frame.stamp_ns <= self._odometry.stamp_ns
        if went_back and not self._motion.survives_time_going_back(*readings):
            self._begin_epoch()
        if self._odometry is None:
            self._began_ns = frame.stamp_ns
        return dataclasses.replace(self._motion.step(*readings), epoch=self._epoch)

    def _motion_update(self, odometry: Odometry) -> MotionUpdate:
        state = self.survey.lit, self.calibration.state is State.BAD
        return MotionUpdate(odometry, *state, self._began_ns, self._checksum)

    def _anchor(self, frame: Frame) -> np.ndarray:
        """The first camera's pose, even while it is silent; or else one that looks ahead."""
        if (first := frame.cameras.get(0)) is not None:
            if self._body_mask is not None and self._body_mask.shape != first.rgb.shape[:2]:
                raise FrameError(
                    f"body_mask has shape {self._body_mask.shape}, the image "
                    f"{first.rgb.shape[:2]}. Draw the mask on an image from this camera."
                )
            self._base_from_anchor = first.base_from_camera
        if self._base_from_anchor is None:
            return rigid.from_euler(frame.scans[0].base_from_lidar[:3, 3]) @ rigid.BODY_FROM_OPTICAL
        return self._base_from_anchor

    def _views(
        self, frame: Frame, base_from_grid: np.ndarray, moved: bool
    ) -> dict[int, CameraView]:
        views = {}
        for number, image in frame.cameras.items():
            before, now = self._image_checksums.get(number), _checksum(image.rgb)
            self._image_checksums[number] = now
            if moved and now == before and _is_textured(image.rgb):
                self.faults.append(f"Camera {number} repeats its last image. Restart its driver.")
                continue
            then = rigid.from_twist(self._motion.twist_per_s * image.offset_s)
            camera_from_grid = rigid.inverse(then @ image.base_from_camera) @ base_from_grid
            mask = None if number else self._body_mask
            views[number] = CameraView(image.rgb, image.camera, camera_from_grid, mask)
        return views

    def _begin_epoch(self) -> None:
        self._epoch, self._motion = uuid.uuid4().hex, self._new_motion()
        self.survey = Survey(self._layout, self._scans)
        self._odometry = self._handed_on = None

    def _patch_is_due(self, odometry: Odometry) -> bool:
        if (last := self._handed_on) is None:
            return True
        way_m = odometry.distance_m - last.distance_m
        time_s = (odometry.stamp_ns - last.stamp_ns) * 1e-9
        overdue = way_m >= _MAX_PATCH_SPACING_M or time_s >= _MAX_PATCH_SPACING_S
        return overdue or (way_m >= _PATCH_SPACING_M and time_s >= _PATCH_SPACING_S)


def _checksum(values: np.ndarray) -> int:
    return zlib.crc32(values[:: len(values) // 32 + 1, ::3].tobytes())


def _is_textured(rgb: np.ndarray) -> bool:
    """A plain or saturated view stays the same however the camera moves."""
    return len(np.unique(rgb[::16, ::16, 1])) > 16


@functools.cache
def warm_up(layout: Layout) -> None:
    """Compile or load the kernels, on a made-up plain, so that no live frame waits for that."""
    surveyor = Surveyor(layout, SurveySettings(check_calibration=False))
    points_m = np.mgrid[-20:20:0.5, -20:20:0.5, -2:-1].reshape(3, -1).T.astype(np.float32)
    camera = PinholeCamera(64, 48, 40.0, 40.0, 31.5, 23.5)
    scan = Scan(points_m, np.eye(4), intensity=np.ones(len(points_m), np.float32))
    for step in range(2):
        rgb = np.full((48, 64, 3), 128, np.uint8)
        rgb.flags.writeable = not step  # A message's pixels are not, and need their own kernel.
        image = CameraImage(rgb, camera, rigid.BODY_FROM_OPTICAL)
        surveyor.observe(Frame(step * 10**8, (image,), (scan,), rigid.from_planar(step, 0)))

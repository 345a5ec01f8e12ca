"""Watches the calibration while the vehicle drives, on a thread of its own."""

import copy
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from gccg_ros.calibration.agreement import Outlines, ScanAndImage, Turns
from gccg_ros.calibration.verdict import FULL_VIEWS, Peak, State, judge
from gccg_ros.motion.trajectory import Odometry, Spacing

_SEARCH = Turns(step_deg=0.5, reach=(8, 8, 6))
VIEW_GAP_M, VIEW_GAP_S = 0.3, 0.15
"""The same view twice is no more evidence."""


@dataclass(frozen=True)
class Status:
    state: State = State.UNKNOWN
    """It stays as it was while the scene cannot decide."""
    peak: Peak | None = None

    @property
    def problem(self) -> str:
        if self.state is not State.BAD:
            return ""
        return (
            "The LiDAR's edges do not lie on the camera's, so the calibration is wrong. Clean "
            "both sensors, or record a drive and run 'gccg calibrate'."
        )

    def values(self) -> dict[str, object]:
        values: dict[str, object] = {"calibration": self.state.value}
        if self.peak is not None:
            values["edge agreement"] = round(self.peak.stated, 1)
            values["best pitch, yaw, roll (deg)"] = list(self.peak.turn_deg)
        return values


class CalibrationMonitor:
    """A view's result is taken up when the next view comes, so a drive always gives the same."""

    def __init__(self, delay_s: float = 0.0) -> None:
        """`delay_s` keeps the work from competing with a frame's later stages."""
        self.status, self._delay_s = Status(), delay_s
        self._spacing = Spacing(VIEW_GAP_M, VIEW_GAP_S)
        self._thread = ThreadPoolExecutor(1, "calibration")
        self._pending: Future[Status] | None = None
        self._recent: deque[np.ndarray] = deque(maxlen=FULL_VIEWS)
        self._edges: deque[int] = deque(maxlen=FULL_VIEWS)

    def observe(self, readings: ScanAndImage, odometry: Odometry) -> None:
        if self._spacing.takes(odometry):
            pending, self._pending = self._pending, None
            self.status = self.status if pending is None else pending.result()
            own = copy.deepcopy(readings)  # The caller may reuse its arrays.
            self._pending = self._thread.submit(self._updated, self.status, own)

    def _updated(self, status: Status, readings: ScanAndImage) -> Status:
        time.sleep(self._delay_s)
        if not (outlines := Outlines(readings)).usable:
            return status
        self._recent.append(outlines.agreement(_SEARCH))
        self._edges.append(len(outlines))
        peak = Peak.of(np.sum(self._recent, axis=0), _SEARCH)
        state = judge(peak, self._edges)
        return Status(status.state if state is State.UNKNOWN else state, peak)

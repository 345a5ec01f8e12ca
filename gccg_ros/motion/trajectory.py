"""The base frame's poses in `odom`, which is level with gravity, continuous, and drifts."""

import bisect
import dataclasses
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from gccg_ros.geometry import rigid

MAX_SLIP_M = 0.6
"""After this much unmeasured motion, earlier views no longer line up with new ones."""
UNKNOWN_RATE = np.array([15.0, 5.0, np.radians(20)])
"""Standard deviations of forward speed, sideways speed and yaw rate, where nothing is known."""
ACCELERATION = np.array([2.0, 1.0, np.radians(8)])
"""Standard deviations of their changes in a second."""
SPLICE_SIGMA = np.array([6.0, 6.0, np.radians(6)])
"""Of x, y and yaw, where a scan does not fit those before it: a stretch may have been cut out."""
_KEPT_POSES = 600


def unknown_motion(duration_s: float) -> np.ndarray:
    """The covariance of x, y and yaw for that long, in a base frame that may face any way."""
    return np.diag(UNKNOWN_RATE[[0, 0, 2]] * duration_s) ** 2


@dataclass(frozen=True)
class Odometry:
    """Its sums run from the start of the drive, so that any two poses can be compared."""

    stamp_ns: int
    odom_from_base: np.ndarray = field(default_factory=lambda: np.eye(4))
    covariance: np.ndarray = field(default_factory=lambda: np.zeros((3, 3)))
    """The sum of all steps' covariances of x, y and yaw, about the origin of `odom`."""
    distance_m: float = 0.0
    loose_m: float = 0.0
    """The part of that way which the scans did not plainly fix, so its scale is less certain."""
    slip_m: float = 0.0
    """The sum of the standard deviations of the steps that no sensor measured."""
    measured: bool = True
    """Whether a sensor measured the last step."""
    crab_rad: float = 0.0
    """By how much the sensors seem to be turned on the base frame."""
    epoch: str = ""
    """Names this `odom`. A recording or a node that starts again begins another."""

    def lines_up_with(self, other: "Odometry") -> bool:
        """Whether what was seen at one pose still holds at the other."""
        return self.epoch == other.epoch and abs(self.slip_m - other.slip_m) <= MAX_SLIP_M

    def since(self, earlier: "Odometry") -> tuple[np.ndarray, np.ndarray]:
        """Planar `earlier_from_now`, and its covariance about the base frame now."""
        odom_from_now = rigid.planar(self.odom_from_base)
        motion = rigid.inverse(rigid.planar(earlier.odom_from_base)) @ odom_from_now
        to_base = rigid.adjoint(rigid.inverse(odom_from_now))
        added = self.covariance - earlier.covariance
        return motion, to_base @ (added if np.trace(added) >= 0 else -added) @ to_base.T


class Trajectory:
    """The most recent poses, in order of time."""

    def __init__(self) -> None:
        self._poses: deque[Odometry] = deque(maxlen=_KEPT_POSES)

    @property
    def newest(self) -> Odometry | None:
        return self._poses[-1] if self._poses else None

    def add(self, odometry: Odometry) -> None:
        self._poses.append(odometry)

    def at(self, stamp_ns: int) -> Odometry:
        """Between two poses, or else the nearest end, with that end's own stamp."""
        after = bisect.bisect_left(self._poses, stamp_ns, key=lambda pose: pose.stamp_ns)
        if after in (0, len(self._poses)):
            return self._poses[min(after, len(self._poses) - 1)]
        start, end = self._poses[after - 1], self._poses[after]
        share = (stamp_ns - start.stamp_ns) / (end.stamp_ns - start.stamp_ns)
        sums = {
            name: getattr(start, name) + share * (getattr(end, name) - getattr(start, name))
            for name in ("covariance", "distance_m", "loose_m", "slip_m")
        }
        pose = rigid.interpolate(start.odom_from_base, end.odom_from_base, share)
        return dataclasses.replace(end, stamp_ns=stamp_ns, odom_from_base=pose, **sums)


class Spacing:
    """Picks poses that are far enough, in place and in time, from the last that it picked."""

    def __init__(self, gap_m: float, gap_s: float = 0.0) -> None:
        self._gap_m, self._gap_ns = gap_m, gap_s * 1e9
        self._last: Odometry | None = None

    def takes(self, odometry: Odometry) -> bool:
        if (last := self._last) is not None:
            moved_m = odometry.distance_m - last.distance_m + odometry.slip_m - last.slip_m
            if abs(moved_m) < self._gap_m or abs(odometry.stamp_ns - last.stamp_ns) < self._gap_ns:
                return False
        self._last = odometry
        return True

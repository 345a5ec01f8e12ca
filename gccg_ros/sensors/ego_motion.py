"""What the vehicle's wheels, gyro and GNSS receiver report, at the moments of the frames."""

import math
import re
from collections import deque

import numpy as np

from gccg_ros.errors import FrameError
from gccg_ros.geometry import rigid
from gccg_ros.geometry.geodesy import GeoPose
from gccg_ros.geometry.transform_buffer import RESTART_NS, TransformBuffer
from gccg_ros.sensors.frame import GnssFix, Gyro
from gccg_ros.sensors.messages import Message, matrix_of, stamp_of

_UNSTATED_GNSS_SIGMA_M = 5.0
_UNUSABLE_VARIANCE = 1e3
"""Drivers mark what they do not measure with a variance of at least this."""
_KEPT_RATES = 20_000


def named_as_truth(topic: str) -> bool:
    """KITTI's OXTS is ground truth too."""
    return bool(re.search(r"truth|\b(gt|oxts)\b", topic.lower().replace("_", "/")))


class Wheels:
    """Follows an Odometry's poses; or, if it has none, adds up its twists or those of a Twist."""

    def __init__(self) -> None:
        self.frame: str | None = None
        """Whose motion it is; empty for the base's. None before the first message."""
        self.sigma: np.ndarray | None = None
        """As stated, of the speeds forward and sideways and of the yaw rate."""
        self._poses, self._pose = TransformBuffer(), np.eye(4)
        self._stamp_ns = 0
        self._stated: np.ndarray | None = None

    def add(self, message: Message) -> None:
        """Raises `FrameError` if the message has neither a pose nor a twist."""
        stamp_ns, with_covariance = stamp_of(message), hasattr(message.twist, "covariance")
        twist = message.twist.twist if with_covariance else message.twist
        rates = np.array([twist.linear.x, twist.linear.y, twist.angular.z])
        variances = (
            np.take(message.twist.covariance, [0, 7, 35]) if with_covariance else np.zeros(3)
        )
        stated, before, duration_ns = _stated_pose(message), self._stated, stamp_ns - self._stamp_ns
        if stated is not None and (before is None or not np.array_equal(stated, before)):
            self._pose = stated
        elif not np.isfinite(rates).all():
            raise FrameError("The odometry has neither valid poses nor valid twists.")
        elif self.frame is not None and 0 < duration_ns <= RESTART_NS:
            self._pose = self._pose @ rigid.planar_exp(rates * duration_ns * 1e-9)
        elif self.frame is not None and stated is None:
            # Nothing is known of the gap. A leap that no vehicle could make says so.
            self._pose = self._pose @ rigid.from_planar(1e3 * (1 + abs(duration_ns) * 1e-9), 0)
        self._poses.add("odom", "vehicle", stamp_ns, self._pose, static=False)
        self._stamp_ns, self._stated = stamp_ns, stated
        self.frame = getattr(message, "child_frame_id", message.header.frame_id)
        self.sigma = np.sqrt(variances) if (variances >= 0).all() and variances.any() else None

    def odom_from_frame(self, stamp_ns: int) -> np.ndarray:
        return self._poses.lookup("odom", "vehicle", stamp_ns)


def _stated_pose(message: Message) -> np.ndarray | None:
    if (
        not hasattr(message, "pose")
        or not 0 <= message.pose.covariance[0] < 1e3 * _UNUSABLE_VARIANCE
    ):
        return None
    try:
        return matrix_of(message.pose.pose.position, message.pose.pose.orientation, "")
    except FrameError:
        return None


class Gyroscope:
    def __init__(self) -> None:
        self.frame = ""
        self._rates: deque[tuple[int, float, float, float]] = deque(maxlen=_KEPT_RATES)
        self._covariance = np.zeros((3, 3))

    def add(self, imu: Message) -> None:
        rate, covariance = imu.angular_velocity, np.reshape(imu.angular_velocity_covariance, (3, 3))
        if not (covariance[0, 0] >= 0 and math.isfinite(rate.x + rate.y + rate.z)):
            return  # REP 145: it has no gyro.
        if self._rates and stamp_of(imu) < self._rates[-1][0] - RESTART_NS:
            self._rates.clear()
        self._rates.append((stamp_of(imu), rate.x, rate.y, rate.z))
        self.frame, self._covariance = imu.header.frame_id, covariance

    def mean(self, start_ns: int, end_ns: int, base_from_imu: np.ndarray) -> Gyro | None:
        """Over that time, if its readings cover it. Earlier ones are forgotten."""
        rates, stamps_ns = [], [start_ns]
        while self._rates and self._rates[0][0] <= end_ns:
            stamp_ns, *rate = self._rates.popleft()
            if stamp_ns > stamps_ns[-1]:
                rates.append(rate)
                stamps_ns.append(stamp_ns)
        if not rates or np.diff([*stamps_ns, end_ns]).max() > RESTART_NS // 2:
            return None
        up = base_from_imu[2, :3]
        yaw_rate_rad_s = float(np.average(rates, axis=0, weights=np.diff(stamps_ns)) @ up)
        sigma_rad_s = math.sqrt(max(up @ self._covariance @ up, 0))
        return Gyro(yaw_rate_rad_s, sigma_rad_s, (end_ns - start_ns) * 1e-9)


def gnss_fix(message: Message, transforms: TransformBuffer, base_frame: str) -> GnssFix | None:
    """None if the NavSatFix holds no fix. An antenna that TF does not place is at the base."""
    lat_deg, lon_deg, stamp_ns = message.latitude, message.longitude, stamp_of(message)
    on_earth = abs(lat_deg) <= 90 and abs(lon_deg) <= 180 and (lat_deg or lon_deg)
    if message.status.status < 0 or not on_earth:
        return None
    covariance_m2 = np.reshape(message.position_covariance, (3, 3))[:2, :2]
    if not (np.isfinite(covariance_m2).all() and np.linalg.eigvalsh(covariance_m2)[0] > 0):
        covariance_m2 = np.eye(2) * _UNSTATED_GNSS_SIGMA_M**2
    try:
        x_m, y_m = transforms.lookup(base_frame, message.header.frame_id, stamp_ns)[:2, 3]
    except FrameError:
        x_m = y_m = 0.0
    return GnssFix(stamp_ns, GeoPose(lat_deg, lon_deg), covariance_m2.copy(), (x_m, y_m))

"""The estimate for one frame, and whether it can be trusted."""

import enum
from dataclasses import dataclass

import numpy as np

from gccg_ros.geometry import rigid
from gccg_ros.geometry.geodesy import GeoPose, LocalFrame
from gccg_ros.motion.trajectory import ACCELERATION

CONFIRMED_WITHIN_M = 10.0
MAX_ALONG_SIGMA_M, MAX_SIDEWAYS_SIGMA_M, MAX_YAW_SIGMA_DEG = 2.0, 0.8, 1.5
MIN_MAP_SHARE = 0.3
MIN_HEIGHT = 5.0
"""Of a peak that speaks for a pose. Most searches of a wrong road stay below it."""


class Reason(str, enum.Enum):
    OK = "ok"
    SIDEWAYS_ONLY = "sideways_only"
    BAD_CALIBRATION = "bad_calibration"
    TOO_LITTLE_SEEN = "too_little_seen"
    OFF_THE_MAP = "off_the_map"
    INCONSISTENT_WITH_MOTION = "inconsistent_with_motion"
    MAP_DOES_NOT_FIT = "map_does_not_fit"
    AMBIGUOUS = "ambiguous"

    @property
    def accepted(self) -> bool:
        return self in (Reason.OK, Reason.SIDEWAYS_ONLY)


@dataclass(frozen=True)
class Findings:
    calibration_bad: bool
    lit: bool
    """Whether a camera shows any ground."""
    motion_known: bool
    contradicted: bool
    """Whether the last search plainly chose a pose that the odometry rules out, or GNSS has never
    agreed with this one."""
    map_share: float
    height: float
    lead: float
    """These three are of the last search's best peak; see `Mode` and `Match`."""
    evidence: float
    """For a peak that does not support a confirmed track. From 1 on, it can be believed."""
    since_confirmed_m: float
    since_supported_m: float
    """The way since the map last confirmed the track in all directions; and across the road."""
    along_sigma_m: float
    sideways_sigma_m: float
    yaw_sigma_deg: float


def judge(findings: Findings) -> Reason:
    """Every comparison is written so that a NaN rejects."""
    if findings.calibration_bad:
        return Reason.BAD_CALIBRATION
    if not findings.motion_known or findings.contradicted:
        return Reason.INCONSISTENT_WITH_MOTION
    if (
        findings.since_supported_m <= CONFIRMED_WITHIN_M
        and findings.sideways_sigma_m <= MAX_SIDEWAYS_SIGMA_M
        and findings.yaw_sigma_deg <= MAX_YAW_SIGMA_DEG
    ):
        confirmed = findings.since_confirmed_m <= CONFIRMED_WITHIN_M
        sure = confirmed and findings.along_sigma_m <= MAX_ALONG_SIGMA_M
        return Reason.OK if sure else Reason.SIDEWAYS_ONLY
    if not findings.lit:
        return Reason.TOO_LITTLE_SEEN
    if not findings.map_share >= MIN_MAP_SHARE:
        return Reason.OFF_THE_MAP
    return Reason.MAP_DOES_NOT_FIT if findings.height < MIN_HEIGHT else Reason.AMBIGUOUS


@dataclass(frozen=True)
class Fix:
    """The best pose. Steer by it only if it is `accepted`."""

    stamp_ns: int
    pose: GeoPose
    """Of the base frame."""
    covariance: np.ndarray
    """3 x 3, of east and north in metres and yaw in radians, with the map's own error."""
    reason: Reason
    findings: Findings
    twist: np.ndarray
    """The speeds forward and sideways in m/s, and the yaw rate in rad/s."""
    twist_covariance: np.ndarray
    map_offset_m: np.ndarray
    """How far east and north of the truth the imagery lies, by GNSS or a precise start."""

    @property
    def accepted(self) -> bool:
        return self.reason.accepted

    def coasted(self, stamp_ns: int) -> tuple[GeoPose, np.ndarray]:
        """The pose and its covariance at a later moment, if the twist stayed the same."""
        duration_s, frame = abs(stamp_ns - self.stamp_ns) * 1e-9, LocalFrame(self.pose)
        before = frame.to_local(self.pose)
        after = before @ rigid.planar_exp(self.twist * duration_s)
        east_m, north_m = after[:2, 3]
        lever = np.array([[1, 0, -north_m], [0, 1, east_m], [0, 0, 1]])
        turn = before[:3, :3]
        covariance = (
            lever @ self.covariance @ lever.T
            + turn @ self.twist_covariance @ turn.T * duration_s**2
        )
        changed = np.diag(ACCELERATION[[0, 0, 2]] * duration_s**2 / 2) ** 2
        return frame.to_earth(after), covariance + changed

    def in_frame(self, frame: LocalFrame) -> tuple[np.ndarray, np.ndarray]:
        """`frame_from_base`, and the covariance along that frame's axes."""
        frame_from_base = frame.to_local(self.pose)
        turn = rigid.from_planar(0, 0, rigid.yaw_of(frame_from_base) - self.pose.yaw_rad)[:3, :3]
        return frame_from_base, turn @ self.covariance @ turn.T

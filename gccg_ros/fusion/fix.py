"""The estimate for one frame, and whether it can be trusted."""

import enum
from dataclasses import dataclass

import numpy as np

from gccg_ros.geometry.geodesy import GeoPose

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
    """Whether the last search plainly chose a pose that the odometry rules out."""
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

    @property
    def accepted(self) -> bool:
        return self.reason.accepted

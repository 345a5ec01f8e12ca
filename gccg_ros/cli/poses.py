"""`poses.csv`."""

import math
from collections import Counter

from gccg_ros.fusion.fix import Fix

_HEADER = "frame,stamp,lat,lon,yaw_deg,accepted,reason,cov_ee,cov_en,cov_nn,var_yaw"


class PoseTable:
    def __init__(self) -> None:
        self.accepted = 0
        self.reasons: Counter[str] = Counter()
        self._rows = [_HEADER]

    def add(self, number: int, fix: Fix) -> None:
        self.accepted += fix.accepted
        self.reasons[fix.reason.value] += 1
        pose, covariance = fix.pose, fix.covariance[[0, 0, 1, 2], [0, 1, 1, 2]]
        self._rows.append(
            f"{number},{_seconds(fix.stamp_ns)},{pose.lat_deg:.9f},{pose.lon_deg:.9f},"
            f"{math.degrees(pose.yaw_rad):.4f},{fix.accepted:d},{fix.reason.value},"
            + ",".join(f"{value:.7g}" for value in covariance)
        )

    def add_without_fix(self, number: int, stamp_ns: int | None, reason: str) -> None:
        self.reasons[reason] += 1
        stamp = "" if stamp_ns is None else _seconds(stamp_ns)
        self._rows.append(f"{number},{stamp},,,,0,{reason},,,,")

    def text(self) -> str:
        return "\n".join(self._rows) + "\n"


def _seconds(stamp_ns: int) -> str:
    return f"{stamp_ns // 10**9}.{stamp_ns % 10**9:09d}"

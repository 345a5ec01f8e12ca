"""A run's poses, one for each sweep: as a table, a trajectory and a track on the Earth."""

import itertools
import json
import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from gccg_ros.fusion.fix import Reason
from gccg_ros.geometry import rigid
from gccg_ros.geometry.geodesy import GeoPose, LocalFrame

_HEADER = "frame,stamp,lat,lon,yaw_deg,accepted,reason,cov_ee,cov_en,cov_nn,var_yaw"
_ACCEPTED = {reason.value for reason in Reason if reason.accepted}


@dataclass(frozen=True, slots=True)
class Row:
    number: int
    stamp_ns: int | None
    reason: str
    estimate: tuple[GeoPose, np.ndarray] | None
    """The pose and its covariance; None before there is a start."""
    truth: GeoPose | None

    @property
    def accepted(self) -> bool:
        return self.reason in _ACCEPTED

    @property
    def error_m(self) -> float | None:
        if self.estimate is None or self.truth is None:
            return None
        return math.dist(self.estimate[0].ecef_m(), self.truth.ecef_m())


def summary_of(rows: list[Row]) -> dict[str, Any]:
    summary: dict[str, Any] = {
        "accepted": sum(row.accepted for row in rows),
        "reasons": Counter(row.reason for row in rows),
    }
    if errors_m := [error_m for row in rows if (error_m := row.error_m) is not None]:
        figures = np.percentile(errors_m, [50, 95, 100]).round(3).tolist()
        summary["error_m"] = dict(zip(("p50", "p95", "max"), figures, strict=True))
    return summary


def verdicts_in_words(rows: list[Row]) -> str:
    reasons = Counter(row.reason for row in rows)
    words = ", ".join(f"{reasons.pop(name, 0)} {name}" for name in ("ok", "sideways_only"))
    if reasons:
        words += f", {reasons.total()} not accepted (mostly {reasons.most_common(1)[0][0]})"
    return words


def as_csv(rows: list[Row]) -> str:
    return "".join([f"{_HEADER}\n", *map(csv_line, rows)])


def csv_line(row: Row) -> str:
    place, spread = ",,", ",,,"
    if row.estimate is not None:
        pose, covariance = row.estimate
        place = f"{pose.lat_deg:.9f},{pose.lon_deg:.9f},{math.degrees(pose.yaw_rad):.4f}"
        spread = ",".join(f"{value:.7g}" for value in covariance[[0, 0, 1, 2], [0, 1, 1, 2]])
    stamp = "" if row.stamp_ns is None else _seconds(row.stamp_ns)
    return f"{row.number},{stamp},{place},{row.accepted:d},{row.reason},{spread}\n"


def as_tum(poses: list[tuple[int | None, GeoPose | None]], frame: LocalFrame) -> str:
    """`stamp x y z qx qy qz qw` of those that have both."""
    lines = []
    for stamp_ns, pose in poses:
        if stamp_ns is not None and pose is not None:
            local = frame.to_local(pose)
            numbers = (f"{value:.6f}" for value in (*local[:3, 3], *rigid.quaternion_of(local)))
            lines.append(" ".join([_seconds(stamp_ns), *numbers]) + "\n")
    return "".join(lines)


def as_geojson(rows: list[Row]) -> str:
    """A line for each run of one verdict, from where the one before it ended."""
    features, end = [], None
    placed = [(row, row.estimate[0]) for row in rows if row.estimate is not None]
    for reason, group in itertools.groupby(placed, lambda each: each[0].reason):
        own, poses = zip(*group, strict=True)
        points = [[round(pose.lon_deg, 8), round(pose.lat_deg, 8)] for pose in poses]
        properties = {"reason": reason, "accepted": own[0].accepted}
        properties |= {"first_frame": own[0].number, "last_frame": own[-1].number}
        line, end = {"type": "LineString", "coordinates": [end or points[0], *points]}, points[-1]
        features.append({"type": "Feature", "properties": properties, "geometry": line})
    return json.dumps({"type": "FeatureCollection", "features": features}) + "\n"


def _seconds(stamp_ns: int) -> str:
    return f"{stamp_ns // 10**9}.{stamp_ns % 10**9:09d}"

"""Errors of poses, and whether their covariance is honest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gccg_ros.fusion.fix import Fix, Reason
from gccg_ros.geometry import rigid
from gccg_ros.geometry.geodesy import GeoPose, LocalFrame
from gccg_ros_tools.evaluation.table import Row, markdown

_SIGMAS_95, _YAW_SIGMAS_95 = float(np.sqrt(-2 * np.log(0.05))), 1.96
_THRESHOLDS = (1, 3, 5)
ERROR_COLUMNS = {
    "count": "Poses",
    "mean_m": "Mean, m",
    "median_m": "Median, m",
    "worst_m": "Worst, m",
    "median_yaw_deg": "Heading, deg",
}
RECALL_COLUMNS = {
    f"{axis}_{limit}": f"{title} < {limit}"
    for axis, title in (("sideways", "Side"), ("along", "Along"), ("yaw", "Heading"))
    for limit in _THRESHOLDS
}
BIAS_COLUMNS = {
    "bias_east_m": "Bias east, m",
    "bias_north_m": "Bias north, m",
    "scatter_m": "Scatter, m",
}
TRUST_COLUMNS = {
    "accepted_share": "Accepted",
    "ok_share": "`ok`",
    "accepted_median_m": "Accepted median, m",
    "accepted_median_yaw_deg": "Heading, deg",
    "accepted_worst_m": "Worst, m",
    "in_95_ellipse": "In the 95% ellipse",
    "yaw_in_95": "Heading in its 95%",
    "worst_sigmas": "Worst, sigma",
    "sideways_sigma_m": "Sideways sigma, m",
}


@dataclass(frozen=True)
class PoseError:
    east_m: float
    north_m: float
    along_m: float
    sideways_m: float
    yaw_deg: float
    accepted: bool = False
    sigmas: float = 0.0
    """The position's Mahalanobis distance."""
    sideways_sigma_m: float = 0.0
    yaw_sigmas: float = 0.0
    ok: bool = False

    @property
    def distance_m(self) -> float:
        return float(np.hypot(self.east_m, self.north_m))


def pose_error(pose: GeoPose, truth: GeoPose, fix: Fix | None = None) -> PoseError:
    frame = LocalFrame(truth)
    estimate, true = frame.to_local(pose), frame.to_local(truth)
    error_m, relative = estimate[:2, 3], rigid.inverse(true) @ estimate
    east_m, north_m = error_m.tolist()
    along_m, sideways_m = relative[:2, 3].tolist()
    errors = east_m, north_m, along_m, sideways_m, float(np.degrees(rigid.yaw_of(relative)))
    if fix is None:
        return PoseError(*errors)
    covariance, left = fix.covariance[:2, :2], true[:2, 1]
    sigmas = float(np.sqrt(error_m @ np.linalg.solve(covariance, error_m)))
    yaw_sigmas = abs(rigid.yaw_of(relative)) / float(np.sqrt(fix.covariance[2, 2]))
    trust = fix.accepted, sigmas, float(np.sqrt(left @ covariance @ left)), yaw_sigmas
    return PoseError(*errors, *trust, fix.reason is Reason.OK)


def summarise(errors: Sequence[PoseError]) -> dict[str, float]:
    """A constant offset between map and truth is reported as bias, and never taken out."""
    if not errors:
        return {"count": 0}
    offsets_m = np.array([(e.east_m, e.north_m) for e in errors])
    distances_m, bias_m = np.hypot(*offsets_m.T), offsets_m.mean(axis=0)
    axes = np.abs([(e.sideways_m, e.along_m, e.yaw_deg) for e in errors]).T
    scores = {
        "mean_m": distances_m.mean(),
        "median_m": np.median(distances_m),
        "worst_m": distances_m.max(),
        "median_yaw_deg": np.median(axes[2]),
        "bias_east_m": bias_m[0],
        "bias_north_m": bias_m[1],
        "scatter_m": np.sqrt(offsets_m.var(axis=0).sum()),
        "accepted_share": np.mean([e.accepted for e in errors]),
        "ok_share": np.mean([e.ok for e in errors]),
    }
    recalls = [(axis < limit).mean() for axis in axes for limit in _THRESHOLDS]
    scores |= dict(zip(RECALL_COLUMNS, recalls, strict=True))
    if accepted := [e for e in errors if e.accepted]:
        scores |= {
            "accepted_median_m": np.median([e.distance_m for e in accepted]),
            "accepted_median_yaw_deg": np.median([abs(e.yaw_deg) for e in accepted]),
            "accepted_worst_m": max(e.distance_m for e in accepted),
            "in_95_ellipse": np.mean([e.sigmas < _SIGMAS_95 for e in accepted]),
            "yaw_in_95": np.mean([e.yaw_sigmas < _YAW_SIGMAS_95 for e in accepted]),
            "worst_sigmas": max(max(e.sigmas, e.yaw_sigmas) for e in accepted),
            "sideways_sigma_m": np.median([e.sideways_sigma_m for e in accepted]),
        }
    return {"count": len(errors), **{name: float(value) for name, value in scores.items()}}


def print_tables(rows: Mapping[str, Row], *groups: Mapping[str, str]) -> None:
    for columns in groups:
        print(markdown("", rows, columns), end="\n\n")

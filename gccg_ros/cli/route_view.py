"""The report's first view: the whole route over the map, and its error against its sigma."""

import itertools
import math
from typing import Any

import numpy as np

from gccg_ros.cli.poses import Row
from gccg_ros.cli.report import data_url
from gccg_ros.errors import GccgError
from gccg_ros.geometry import rigid
from gccg_ros.geometry.geodesy import GeoPose, LocalFrame
from gccg_ros.geometry.grid import Grid
from gccg_ros.maps.aerial_map import Imagery

_SIDE_PX, _MARGIN_M, _PIECE_M, _MAX_POINTS = 800, 30.0, 200.0, 1500
_CHART_PX, _CHART_RANGE_M = (560, 260), (0.03, 100.0)


def route_view(rows: list[Row], imagery: Imagery) -> dict[str, Any] | None:
    """What the page draws, in its own pixels. None if no row has a pose."""
    rows = [row for row in rows if row.estimate is not None]
    rows = rows[:: math.ceil(len(rows) / _MAX_POINTS) or 1] + rows[-1:]
    estimates = [row.estimate for row in rows if row.estimate is not None]
    if not estimates:
        return None
    frame = LocalFrame(estimates[len(estimates) // 2][0])
    found_m = _metres(frame, [pose for pose, _ in estimates])
    true_m = _metres(frame, [row.truth for row in rows if row.truth is not None])
    both_m = np.vstack([found_m, true_m])
    side_m = float(np.ptp(both_m, axis=0).max()) + 2 * _MARGIN_M
    corner_m = (both_m.min(axis=0) + both_m.max(axis=0) - side_m) / 2
    found_px, true_px = ((each - corner_m) * (_SIDE_PX / side_m) for each in (found_m, true_m))
    runs, first = [], 0
    for verdict, group in itertools.groupby(
        row.reason if row.accepted else "other" for row in rows
    ):
        last = first + len(list(group))
        runs.append((verdict, _points(found_px[max(first - 1, 0) : last])))
        first = last
    sigmas_m = [math.sqrt(np.linalg.eigvalsh(covariance[:2, :2])[1]) for _, covariance in estimates]
    return {
        "picture": data_url(
            _backdrop(imagery, frame, corner_m, side_m, np.vstack([found_px, true_px]))
        ),
        "side_px": _SIDE_PX,
        "side_m": side_m,
        "runs": runs,
        "start": found_px[0].round(1).tolist(),
        "truth": _points(true_px),
        "chart_px": _CHART_PX,
        "frames": (rows[0].number, rows[-1].number),
        "levels": [(level_m, _chart_row(level_m)) for level_m in (0.1, 1, 10)],
        "sigma": _curve(rows, sigmas_m),
        "error": _curve(rows, [row.error_m for row in rows]),
    }


def _metres(frame: LocalFrame, poses: list[GeoPose]) -> np.ndarray:
    """East and south."""
    return np.reshape([frame.to_local(pose)[:2, 3] for pose in poses], (-1, 2)) * [1, -1]


def _backdrop(
    imagery: Imagery, frame: LocalFrame, corner_m: np.ndarray, side_m: float, route_px: np.ndarray
) -> np.ndarray:
    """Read piece by piece and only near the route, so that a long one costs no memory."""
    pixel_m = side_m / _SIDE_PX
    piece_px = min(max(int(_PIECE_M / pixel_m), 1), _SIDE_PX)
    grid = Grid.model_construct(size_px=piece_px, extent_m=piece_px * pixel_m, anchor="robot")
    picture = np.zeros((_SIDE_PX + piece_px, _SIDE_PX + piece_px, 3), np.uint8)
    around = np.mgrid[-1:2, -1:2].reshape(2, -1).T
    pieces = np.unique(((route_px // piece_px)[:, None] + around).reshape(-1, 2), axis=0) * piece_px
    for left, top in pieces[((pieces >= 0) & (pieces < _SIDE_PX)).all(axis=1)].astype(int):
        east_m, south_m = corner_m + (np.array([left, top]) + piece_px / 2) * pixel_m
        try:
            rgba = imagery.crop(frame, rigid.from_planar(east_m, -south_m, np.pi / 2), grid)
        except GccgError:  # A damaged part of the map, which the run itself did not need.
            continue
        picture[top : top + piece_px, left : left + piece_px] = rgba[..., :3]
    return picture[:_SIDE_PX, :_SIDE_PX]


def _chart_row(value_m: float) -> float:
    return float(np.interp(math.log(max(value_m, 1e-9)), np.log(_CHART_RANGE_M), (_CHART_PX[1], 0)))


def _curve(rows: list[Row], values_m: list[Any]) -> str:
    first, span = rows[0].number, max(rows[-1].number - rows[0].number, 1)
    return _points(
        [
            ((row.number - first) / span * _CHART_PX[0], _chart_row(value_m))
            for row, value_m in zip(rows, values_m, strict=True)
            if value_m is not None
        ]
    )


def _points(points_px: Any) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points_px)

"""The peaks of a search, each placed below a cell and with a covariance from its shape."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Sequence

import cv2
import numpy as np

from gccg_ros.geometry import rigid
from gccg_ros.matching.correlation import Surface, Template, correlate
from gccg_ros.matching.cues import CELL_M
from gccg_ros.matching.search import YAW_STEP_RAD, Match, Mode, Search

_MAX_MODES, _MAX_DROP, _MAX_LEAD = 8, 3.0, 6.0
_APART_M, _APART_STEPS = 4.0, 8
"""Peaks nearer than this, in position and in heading, are one."""
_SAME_M = 0.6
_MIN_CELLS, _MAX_HELD_COST = 400, 60
_SWING_CELLS = 3
"""How far a peak moves from one heading to the next, if its evidence lies at the survey's rim."""
_OFFSETS = np.mgrid[-1:2, -1:2].reshape(2, -1).T
_PAIRS = np.triu_indices(2)
_TERMS = np.column_stack([np.ones(9), _OFFSETS, _OFFSETS[:, _PAIRS[0]] * _OFFSETS[:, _PAIRS[1]]])
_NEARNESS = 0.5 ** np.abs(_OFFSETS).sum(axis=1)
_QUADRATIC_FIT = np.linalg.pinv(_TERMS * _NEARNESS[:, None]) * _NEARNESS
_MIN_CURVATURE = 0.01
_SHOULDER_ODDS = 4.0
"""Log odds for each standard deviation of the scores."""


def search_map(
    template: Template, window_at: Callable[[np.ndarray, int], np.ndarray], search: Search
) -> Match:
    """A search too wide to hold in memory is made twice: for its best pose, and then about that."""
    if search.cost <= _MAX_HELD_COST:
        return _modes(correlate(template, window_at, search))
    if (best := _best(correlate(template, window_at, search))) is None:
        return Match(())
    pose, lead = best
    match = _modes(correlate(template, window_at, Search(pose, yaw_rad=2 * YAW_STEP_RAD)))
    same = match.modes and math.dist(match.modes[0].map_from_base[:2, 3], pose[:2, 3]) < _APART_M
    return dataclasses.replace(match, lead=min(match.lead, lead) if same else 0.0)


def _modes(surfaces: Iterable[Surface]) -> Match:
    surfaces = sorted(surfaces, key=lambda surface: surface.turn_rad)
    peaks, deviation = _peaks(surfaces)
    if not len(peaks):
        return Match(())
    heights = peaks[:, 3]
    found = [
        _refined(surfaces, peak[:3].astype(int), height, deviation)
        for peak, height in zip(peaks, heights, strict=True)
        if height > heights[0] - _MAX_DROP
    ]
    modes, at_rim = tuple(mode for mode in found if mode is not None), found[0] is None
    return Match(modes, 0.0 if at_rim else _lead(heights), at_rim=at_rim)


def _best(surfaces: Iterable[Surface]) -> tuple[np.ndarray, float] | None:
    """The best pose, to a cell, and its lead. Only one surface is held at a time."""
    peaks, _ = _peaks(surfaces)
    if not len(peaks):
        return None
    _, row, column, _, yaw_rad = peaks[0]
    return rigid.from_planar(-row * CELL_M, -column * CELL_M, yaw_rad), _lead(peaks[:, 3])


def _peaks(surfaces: Iterable[Surface]) -> tuple[np.ndarray, float]:
    """Rows of heading index, map row, map column, height and yaw; and the unit of the heights.

    That is the deviation at the heading where scores spread the most, which is where the
    survey's road lies along one on the map.
    """
    maxima, deviation, level = [], 0.0, 0.0
    for index, surface in enumerate(surfaces):
        scored = surface.scores[np.isfinite(surface.scores)]
        if len(scored) > _MIN_CELLS and (spread := float(scored.std())) > 0:
            deviation, level = max((deviation, level), (spread, float(scored.mean())))
            maxima.append(_maxima(index, surface, scored.max() - _MAX_LEAD * spread))
    if not maxima:
        return np.empty((0, 5)), 0.0
    peaks = _apart(np.vstack(maxima))
    peaks[:, 3] = (peaks[:, 3] - level) / deviation
    return peaks, deviation


def _lead(heights: np.ndarray) -> float:
    return min(float(heights[0] - heights[1:].max(initial=0)), _MAX_LEAD)


def _maxima(index: int, surface: Surface, floor: float) -> np.ndarray:
    scores = np.nan_to_num(surface.scores, nan=-np.inf)
    highest = cv2.dilate(scores, np.ones((5, 5), np.uint8))
    cells = np.argwhere((scores >= highest) & (scores > floor))
    index_and_yaw = np.full((len(cells), 2), [index, surface.yaw_rad]).T
    return np.column_stack(
        [index_and_yaw[0], cells + surface.corner, scores[tuple(cells.T)], index_and_yaw[1]]
    )


def _apart(peaks: np.ndarray) -> np.ndarray:
    kept: list[np.ndarray] = []
    while len(peaks) and len(kept) < _MAX_MODES:
        kept.append(best := peaks[peaks[:, 3].argmax()])
        turned = np.cos(peaks[:, 4] - best[4]) < np.cos(_APART_STEPS * YAW_STEP_RAD)
        peaks = peaks[turned | (np.hypot(*(peaks - best)[:, 1:3].T) * CELL_M > _APART_M)]
    return np.array(kept)


def _refined(
    surfaces: Sequence[Surface], peak: np.ndarray, height: float, deviation: float
) -> Mode | None:
    """From its summits at three headings. None if the peak may lie beyond the search."""
    index, cell = min(max(peak[0], 1), len(surfaces) - 2), peak[1:]
    found = [_summit(surface, cell, deviation) for surface in surfaces[index - 1 : index + 2]]
    if len(summits := [summit for summit in found if summit is not None]) < 3:
        return None
    places, (before, middle, after), spreads = zip(*summits, strict=True)
    curvature = max(2 * middle - before - after, _MIN_CURVATURE)
    if abs(turn := (after - before) / 2 / curvature) > 1 and index != peak[0]:
        return None
    turn = min(max(turn, -1), 1)
    x_m, y_m = (-np.interp(turn, (-1, 0, 1), axis) * CELL_M for axis in np.transpose(places))
    yaw_rad = surfaces[index].yaw_rad + turn * YAW_STEP_RAD
    # For a matched filter, the log likelihood is the score times the peak's height.
    swing = np.array([*(places[0] - places[2]) / 2 * CELL_M, YAW_STEP_RAD])
    covariance = np.outer(swing, swing) / curvature / max(height, 1)
    own = surfaces[peak[0]]
    spread = spreads[peak[0] - index + 1] / max(height, 1) + _shoulders(own, cell, deviation)
    covariance[:2, :2] += spread * CELL_M**2
    to_base = rigid.from_planar(0, 0, -yaw_rad)[:3, :3]
    share = own.map_share[tuple(cell - own.corner)]
    return Mode(
        rigid.from_planar(x_m, y_m, yaw_rad),
        to_base @ covariance @ to_base.T,
        float(height),
        float(share),
    )


def _summit(
    surface: Surface, cell: np.ndarray, deviation: float
) -> tuple[np.ndarray, float, np.ndarray] | None:
    """The place, score and inverse curvature of a quadratic through the best scores near a cell."""
    scores, first = _around(surface, cell, _SWING_CELLS)
    if not np.isfinite(scores).any():
        return None
    cell = first + np.unravel_index(np.nanargmax(scores), scores.shape)
    scores, _ = _around(surface, cell, 1)
    if scores.shape != (3, 3) or np.isnan(scores).any():
        return None
    terms, curvature = _QUADRATIC_FIT @ scores.ravel() / deviation, np.zeros((2, 2))
    curvature[_PAIRS] = -terms[3:]
    values, axes = np.linalg.eigh(curvature + curvature.T)
    spread = axes / np.maximum(values, _MIN_CURVATURE) @ axes.T
    offset = np.clip(spread @ terms[1:3], -1, 1)
    return cell + offset, terms[0] + terms[1:3] @ offset / 2, spread


def _around(surface: Surface, cell: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """The scores within that many cells, and the map's cell of their first."""
    (top, left), (bottom, right) = np.maximum(cell - surface.corner + [[-reach], [reach + 1]], 0)
    return surface.scores[top:bottom, left:right], surface.corner + (top, left)


def _shoulders(surface: Surface, cell: np.ndarray, deviation: float) -> np.ndarray:
    """The scatter, in cells, of scores near the peak that its quadratic does not explain: those of
    a ridge, or of a second summit where lines were painted anew."""
    near, first = _around(surface, cell, round(_APART_M / CELL_M))
    drop = (near - surface.scores[tuple(cell - surface.corner)]).clip(max=0) / deviation
    odds = np.nan_to_num(np.exp(drop * _SHOULDER_ODDS))
    offsets = np.indices(near.shape).reshape(2, -1) + (first - cell)[:, None]
    return (offsets * odds.ravel()) @ offsets.T / odds.sum()


def lead_at(surface: Surface, map_from_base: np.ndarray) -> float:
    """Of that place over the best score away from it, in the surface's standard deviations."""
    rows, columns = np.indices(surface.scores.shape)
    row, column = -map_from_base[:2, 3] / CELL_M - surface.corner
    apart_m, scored = np.hypot(rows - row, columns - column) * CELL_M, np.isfinite(surface.scores)
    own = surface.scores[scored & (apart_m < _SAME_M)]
    others = surface.scores[scored & (apart_m > _APART_M)]
    if not len(own) or len(others) < _MIN_CELLS or not others.std() > 0:
        return -np.inf
    return float((own.max() - others.max()) / surface.scores[scored].std())

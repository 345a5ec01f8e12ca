"""The peaks of a search, each placed below a cell and with a covariance from its shape."""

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
_OFFSETS = np.mgrid[-1:2, -1:2, -1:2].reshape(3, -1).T
"""Of a heading, a row and a column."""
_PAIRS = np.triu_indices(3)
_TERMS = np.column_stack([np.ones(27), _OFFSETS, _OFFSETS[:, _PAIRS[0]] * _OFFSETS[:, _PAIRS[1]]])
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
    return Match(match.modes, min(match.lead, lead) if same else 0.0)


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
    # A best score at the rim of the search may be the flank of a peak outside it.
    lead = 0.0 if found[0] is None else _lead(heights)
    return Match(tuple(mode for mode in found if mode is not None), lead)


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
    """By a quadratic through the 27 scores about it. None if the peak may lie outside them."""
    index, cell = min(max(peak[0], 1), len(surfaces) - 2), peak[1:]
    blocks = []
    for surface in surfaces[index - 1 : index + 2]:
        row, column = cell - surface.corner
        blocks.append(surface.scores[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2])
    if any(block.shape != (3, 3) or np.isnan(block).any() for block in blocks):
        return None
    terms = _QUADRATIC_FIT @ np.ravel(blocks) / deviation
    curvature = np.zeros((3, 3))
    curvature[_PAIRS] = -terms[4:]
    values, axes = np.linalg.eigh(curvature + curvature.T)
    spread = axes / np.maximum(values, _MIN_CURVATURE) @ axes.T
    offset = spread @ terms[1:4]
    if index != peak[0] and abs(offset[0]) > 1:
        return None
    turn, *shift = np.clip(offset, -1, 1)
    surface = surfaces[index]
    x_m, y_m = -(cell + shift) * CELL_M
    pose = rigid.from_planar(x_m, y_m, surface.yaw_rad + turn * YAW_STEP_RAD)
    to_base = rigid.from_planar(0, 0, -surface.yaw_rad)[:3, :3] @ [
        [0, -CELL_M, 0],
        [0, 0, -CELL_M],
        [YAW_STEP_RAD, 0, 0],
    ]
    # For a matched filter, the log likelihood is the score times the peak's height.
    spread /= max(height, 1)
    spread[1:, 1:] += _shoulders(surfaces[peak[0]], cell, deviation)
    covariance = to_base @ spread @ to_base.T
    return Mode(
        pose, covariance, float(height), float(surface.map_share[tuple(cell - surface.corner)])
    )


def _shoulders(surface: Surface, cell: np.ndarray, deviation: float) -> np.ndarray:
    """The scatter, in cells, of scores near the peak that its quadratic does not explain: those of
    a ridge, or of a second summit where lines were painted anew."""
    own, reach = cell - surface.corner, round(_APART_M / CELL_M)
    first = np.maximum(own - reach, 0)
    near = surface.scores[first[0] : own[0] + reach + 1, first[1] : own[1] + reach + 1]
    odds = np.nan_to_num(
        np.exp((near - surface.scores[tuple(own)]).clip(max=0) * _SHOULDER_ODDS / deviation)
    )
    offsets = np.indices(near.shape).reshape(2, -1) + (first - own)[:, None]
    return (offsets * odds.ravel()) @ offsets.T / odds.sum()


def lead_at(surface: Surface, map_from_base: np.ndarray) -> float:
    """Of that place over the best score away from it, in the surface's standard deviations."""
    rows, columns = np.indices(surface.scores.shape)
    row, column = -map_from_base[:2, 3] / CELL_M - surface.corner
    apart_m, scored = np.hypot(rows - row, columns - column) * CELL_M, np.isfinite(surface.scores)
    own, others = (
        surface.scores[scored & (apart_m < _SAME_M)],
        surface.scores[scored & (apart_m > _APART_M)],
    )
    if not len(own) or len(others) < _MIN_CELLS or not others.std() > 0:
        return -np.inf
    return float((own.max() - others.max()) / surface.scores[scored].std())

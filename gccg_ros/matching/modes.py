"""The peaks of a search, each placed below a cell and with a covariance from its shape."""

from collections.abc import Sequence

import cv2
import numpy as np

from gccg_ros.geometry import rigid
from gccg_ros.matching.correlation import Surface
from gccg_ros.matching.cues import CELL_M
from gccg_ros.matching.search import YAW_STEP_RAD, Match, Mode

_MAX_MODES, _MAX_DROP = 8, 3.0
_APART_M, _APART_STEPS = 4.0, 8
"""Peaks nearer than this, in position and in heading, are one."""
_SAME_M = 0.6
_MIN_CELLS = 400
_OFFSETS = np.mgrid[-1:2, -1:2, -1:2].reshape(3, -1).T
"""Of a heading, a row and a column."""
_PAIRS = np.triu_indices(3)
_TERMS = np.column_stack([np.ones(27), _OFFSETS, _OFFSETS[:, _PAIRS[0]] * _OFFSETS[:, _PAIRS[1]]])
_NEARNESS = 0.5 ** np.abs(_OFFSETS).sum(axis=1)
_QUADRATIC_FIT = np.linalg.pinv(_TERMS * _NEARNESS[:, None]) * _NEARNESS
_MIN_CURVATURE = 0.01
_SHOULDER_ODDS = 4.0
"""Log odds for each standard deviation of the scores."""


def find_modes(surfaces: Sequence[Surface]) -> Match:
    scored = [s.scores[np.isfinite(s.scores)] for s in surfaces]
    if not (scored := [scores for scores in scored if len(scores) > _MIN_CELLS]):
        return Match(())
    # Where the survey's road lies along one on the map, scores spread the most.
    widest = max(scored, key=np.std)
    if not (deviation := float(widest.std())) > 0:
        return Match(())
    level = float(widest.mean())
    floor = max(scores.max() for scores in scored) - 2 * _MAX_DROP * deviation
    peaks = _apart(np.vstack([_maxima(i, s, floor) for i, s in enumerate(surfaces)]), surfaces)
    heights = (peaks[:, 3] - level) / deviation
    found = [
        _refined(surfaces, peak[:3].astype(int), height, deviation)
        for peak, height in zip(peaks, heights, strict=True)
        if height > heights[0] - _MAX_DROP
    ]
    # A best score at the rim of the search may be the flank of a peak outside it.
    lead = 0.0 if found[0] is None else heights[0] - (heights[1] if len(heights) > 1 else 0)
    return Match(tuple(mode for mode in found if mode is not None), min(float(lead), 2 * _MAX_DROP))


def _maxima(index: int, surface: Surface, floor: float) -> np.ndarray:
    """Rows of heading index, map row, map column and score."""
    scores = np.nan_to_num(surface.scores, nan=-np.inf)
    highest = cv2.dilate(scores, np.ones((5, 5), np.uint8))
    cells = np.argwhere((scores >= highest) & (scores > floor))
    return np.column_stack(
        [np.full(len(cells), index), cells + surface.corner, scores[tuple(cells.T)]]
    )


def _apart(peaks: np.ndarray, surfaces: Sequence[Surface]) -> np.ndarray:
    yaws_rad = np.array([surface.yaw_rad for surface in surfaces])
    kept: list[np.ndarray] = []
    while len(peaks) and len(kept) < _MAX_MODES:
        kept.append(best := peaks[peaks[:, 3].argmax()])
        turns_rad = yaws_rad[peaks[:, 0].astype(int)] - yaws_rad[int(best[0])]
        turned = np.cos(turns_rad) < np.cos(_APART_STEPS * YAW_STEP_RAD)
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

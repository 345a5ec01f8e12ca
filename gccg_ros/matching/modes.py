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
_MIN_CELLS = 400
_OFFSETS = np.mgrid[-1:2, -1:2, -1:2].reshape(3, -1).T
"""Of a heading, a row and a column."""
_PAIRS = np.triu_indices(3)
_TERMS = np.column_stack([np.ones(27), _OFFSETS, _OFFSETS[:, _PAIRS[0]] * _OFFSETS[:, _PAIRS[1]]])
_NEARNESS = 0.5 ** np.abs(_OFFSETS).sum(axis=1)
_QUADRATIC_FIT = np.linalg.pinv(_TERMS * _NEARNESS[:, None]) * _NEARNESS
_MIN_CURVATURE = 0.01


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
    yaws_rad, kept = np.array([surface.yaw_rad for surface in surfaces]), []
    while len(peaks) and len(kept) < _MAX_MODES:
        kept.append(best := peaks[peaks[:, 3].argmax()])
        turns_rad = yaws_rad[peaks[:, 0].astype(int)] - yaws_rad[int(best[0])]
        turned = np.cos(turns_rad) < np.cos(_APART_STEPS * YAW_STEP_RAD)
        peaks = peaks[turned | (np.hypot(*(peaks - best)[:, 1:3].T) * CELL_M > _APART_M)]
    return np.array(kept)


def _refined(
    surfaces: Sequence[Surface], peak: np.ndarray, height: float, deviation: float
) -> Mode | None:
    """By a quadratic through the 27 scores about it. None at the rim."""
    index, cell = peak[0], peak[1:]
    if not 0 < index < len(surfaces) - 1:
        return None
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
    turn, *shift = np.clip(spread @ terms[1:4], -0.75, 0.75)
    surface = surfaces[index]
    pose = rigid.from_planar(*-(cell + shift) * CELL_M, surface.yaw_rad + turn * YAW_STEP_RAD)
    to_base = rigid.from_planar(0, 0, -surface.yaw_rad)[:3, :3] @ [
        [0, -CELL_M, 0],
        [0, 0, -CELL_M],
        [YAW_STEP_RAD, 0, 0],
    ]
    # For a matched filter, the log likelihood is the score times the peak's height.
    covariance = to_base @ spread @ to_base.T / max(height, 1)
    return Mode(
        pose, covariance, float(height), float(surface.map_share[tuple(cell - surface.corner)])
    )

"""Finds the vehicle's own bonnet, roof or boot in a camera's view, while it drives."""

import cv2
import numpy as np

from gccg_ros.compiled import kernel
from gccg_ros.survey.camera_view import COLUMNS, HORIZON_ROW, Directions

_SECTOR_COLUMNS, _BAND_ROWS = 12, 4
"""Evidence is gathered in bins of 3 by 1 degrees."""
_SECTORS, _BANDS = COLUMNS // _SECTOR_COLUMNS, HORIZON_ROW // _BAND_ROWS
CLEAR_ROW = HORIZON_ROW - 7 * _BAND_ROWS
"""No body reaches within 7 degrees of a useful camera's horizon."""
_MEMORY_M, _MIN_EVIDENCE_M = 60.0, 3.0
_FOUND_EXCESS, _KEPT_EXCESS = 0.35, 0.1
"""In the logarithm of brightness. A road that gleams from afar stays below the first."""
_BLACK_LEVEL = 16
_BESIDE = np.add.outer(np.arange(-2, 3), np.arange(_SECTORS)) % _SECTORS


class Body:
    """A direction shows the body if its colour stays the same from frame to frame, and is not the
    colour that the ground there had from afar. So does every steeper direction."""

    def __init__(self) -> None:
        self._last = np.full((_SECTORS, _BANDS, 3), np.nan, np.float32)
        self._evidence = np.zeros((_SECTORS, _BANDS, 2), np.float32)
        """By how much a bin differs more from the ground than from itself; and over what way."""
        self._found = np.zeros((_SECTORS, _BANDS), np.uint8)
        self._outline_row = np.zeros(_SECTORS, np.int64)

    def covers(self, directions: Directions) -> np.ndarray:
        return directions.row < self._outline_row.take(directions.column // _SECTOR_COLUMNS)

    def observe(
        self, directions: Directions, rgb: np.ndarray, ground_rgb: np.ndarray, moved_m: float
    ) -> bool:
        """Whether much more body is known than before. `ground_rgb` is NaN where it is unknown."""
        _gather(
            directions.column, directions.row, rgb, ground_rgb, moved_m, self._last, self._evidence
        )
        excess, way_m = self._evidence[..., 0], self._evidence[..., 1]
        # Next to the body it takes less, so that the whole of it is found from a part.
        near = cv2.dilate(self._found, np.ones((3, 1), np.uint8)) > 0
        needed = np.where(near, _KEPT_EXCESS, _FOUND_EXCESS)
        body = ((way_m > _MIN_EVIDENCE_M) & (excess > needed * way_m)).astype(np.uint8)
        self._found = body = cv2.morphologyEx(body, cv2.MORPH_OPEN, np.ones((5, 1), np.uint8))
        bands = (body * np.arange(3, _BANDS + 3)).max(axis=1)  # With a margin of two bands.
        rows = np.minimum(bands[_BESIDE].max(axis=0) * _BAND_ROWS, CLEAR_ROW)
        grown = bool((rows > self._outline_row + 2 * _BAND_ROWS).any())
        self._outline_row = rows
        return grown


@kernel
def _gather(
    column: np.ndarray,
    row: np.ndarray,
    rgb: np.ndarray,
    ground_rgb: np.ndarray,
    moved_m: float,
    last: np.ndarray,
    evidence: np.ndarray,
) -> None:
    sums = np.zeros((_SECTORS, _BANDS, 7), np.float32)
    for i in range(len(row)):
        if row[i] < CLEAR_ROW and np.isfinite(ground_rgb[i, 0]):
            sector, band = column[i] // _SECTOR_COLUMNS, row[i] // _BAND_ROWS
            for channel in range(3):
                sums[sector, band, channel] += rgb[i, channel] + _BLACK_LEVEL
                sums[sector, band, 3 + channel] += ground_rgb[i, channel] + _BLACK_LEVEL
            sums[sector, band, 6] += 1
    for sector in range(_SECTORS):
        for band in range(_BANDS):
            count = sums[sector, band, 6]
            if count == 0:
                continue
            excess = 0.0
            for channel in range(3):
                now = np.log(sums[sector, band, channel] / count)
                ground = np.log(sums[sector, band, 3 + channel] / count)
                excess += (abs(now - ground) - abs(now - last[sector, band, channel])) / 3
                last[sector, band, channel] = now
            if np.isfinite(excess):
                kept = 1 - moved_m / _MEMORY_M
                evidence[sector, band, 0] = evidence[sector, band, 0] * kept + excess * moved_m
                evidence[sector, band, 1] = evidence[sector, band, 1] * kept + moved_m

"""One georeferenced picture of a map."""

from typing import Protocol

import numpy as np

MAX_PIXEL_M = 1.0
"""Coarser imagery no longer shows lanes."""
MIN_PIXEL_M = 0.008
"""Finer imagery needs overviews: one window of it would have too many pixels to read."""


class Sheet(Protocol):
    name: str

    @property
    def size_px(self) -> tuple[int, int]:
        """Width and height."""

    def pixels(self, lon_deg: np.ndarray, lat_deg: np.ndarray) -> np.ndarray:
        """(N, 2) columns and rows, with (0, 0) at the top left corner of the first pixel."""

    def read(self, left: int, top: int, right: int, bottom: int, step: int) -> np.ndarray:
        """A window as RGBA, reduced about `step` times. Alpha is 0 where there is no data."""

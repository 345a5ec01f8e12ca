"""The generated picture, and which of its pixels a sensor saw."""

from dataclasses import dataclass

import numpy as np

from gccg_ros.geometry.grid import Grid


@dataclass(frozen=True)
class Overhead:
    stamp_ns: int
    grid: Grid
    image: np.ndarray
    """uint8 RGB; black outside the model's coverage."""
    mask: np.ndarray
    """uint8: SEEN, GENERATED or EMPTY."""

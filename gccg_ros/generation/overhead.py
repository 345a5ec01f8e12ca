"""The generated picture, and which of its pixels a sensor saw."""

from dataclasses import dataclass

import numpy as np

from gccg_ros.geometry.grid import Grid
from gccg_ros.geometry.patch import EMPTY, SEEN


@dataclass(frozen=True)
class Overhead:
    stamp_ns: int
    grid: Grid
    image: np.ndarray
    """uint8 RGB; black outside the model's coverage."""
    mask: np.ndarray
    """uint8: SEEN, GENERATED or EMPTY."""

    def as_imagery(self) -> np.ndarray:
        """RGBA like a map's, in which the generated pixels count as seen too."""
        return np.dstack([self.image, (self.mask != EMPTY) * np.uint8(SEEN)])

"""Named layers on a placed grid: what the stages hand to each other."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import cv2
import numpy as np
from pydantic import Field

from gccg_ros.errors import GccgError
from gccg_ros.geometry import rigid
from gccg_ros.geometry.grid import Grid
from gccg_ros.settings import Settings

SEEN, GENERATED, EMPTY = 255, 128, 0
"""The values of every mask, and of a map's alpha. Only what is SEEN is evidence."""
View = Literal["forward", "surround"]


class Layout(Settings):
    """How sensor readings become layers. A model works only on the layout it was trained on."""

    grid: Grid = Grid()
    geometry: Literal["calibrated", "hand_set", "none"] = Field(
        default="calibrated",
        description="'calibrated': both projections follow the calibration. 'hand_set': I-RSI "
        "uses the paper's fixed angles. 'none': both stay in the camera's view (an ablation).",
    )

    def in_view(self, view: View) -> "Layout":
        """This one, or one of the same cells with twice the side and the vehicle in the middle."""
        if view == "forward":
            return self
        sides = {"size_px": 2 * self.grid.size_px, "extent_m": 2 * self.grid.extent_m}
        return self.updated({"grid": sides | {"anchor": "robot"}}, "the surround view")

    def __str__(self) -> str:
        return f"{self.grid}, with {self.geometry} geometry"


@dataclass(frozen=True)
class Patch:
    stamp_ns: int
    layout: Layout
    names: tuple[str, ...]
    layers: np.ndarray
    """(size_px, size_px, len(names)) uint8. Nobody changes them."""
    odom_from_grid: np.ndarray = field(default_factory=lambda: np.eye(4))

    @property
    def grid(self) -> Grid:
        return self.layout.grid

    def __getitem__(self, name: str) -> np.ndarray:
        return cv2.extractChannel(self.layers, self.names.index(name))

    def select(self, names: Sequence[str]) -> np.ndarray:
        """Those layers, in that order."""
        if tuple(names) == self.names:
            return self.layers
        require_layers(names, self.names)
        chosen = np.empty((*self.layers.shape[:2], len(names)), np.uint8)
        pairs = [index for new, name in enumerate(names) for index in (self.names.index(name), new)]
        return cv2.mixChannels([self.layers], [chosen], pairs)[0]


def require_layers(wanted: Sequence[str], present: Sequence[str]) -> None:
    if missing := [name for name in wanted if name not in present]:
        raise GccgError(
            f"The model reads the channels {missing}, but there are only {list(present)}. "
            "Use a model trained on those."
        )


def resample(
    layers: np.ndarray,
    source: Grid,
    source_from_target: np.ndarray,
    target: Grid,
    interpolation: int = cv2.INTER_LINEAR,
) -> np.ndarray:
    """Layers of the grid `source` on the grid `target`, and 0 where they do not reach."""
    matrix = pixel_map(source, source_from_target, target)
    flags = interpolation | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(layers, matrix, (target.size_px,) * 2, flags=flags)


def pixel_map(source: Grid, source_from_target: np.ndarray, target: Grid) -> np.ndarray:
    """The 2 x 3 matrix from a pixel of `target` to its place among the pixels of `source`."""
    metres_from_pixel = rigid.affine(source_from_target) @ target.metres_from_pixel()
    return np.linalg.solve(source.metres_from_pixel(), metres_from_pixel)[:2]

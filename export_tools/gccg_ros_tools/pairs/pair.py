"""One training pair."""

from dataclasses import dataclass

import numpy as np

from gccg_ros.geometry.grid import Grid

SURROUNDINGS = Grid(size_px=320, extent_m=100, anchor="robot")


@dataclass(frozen=True)
class Pair:
    layers: np.ndarray
    """The conditions' layers."""
    target: np.ndarray
    """The aerial image on the same grid, uint8 RGB."""
    surroundings: np.ndarray
    """The aerial image on the grid SURROUNDINGS, about the same centre, for the matcher."""
    site: str
    """The name of a local metric frame, or 'earth'."""
    centre_m: tuple[float, float, float]
    """The grid's centre in that frame; Earth-centred, Earth-fixed for 'earth'."""
    caption: str = ""
    """The look of the aerial image in words, for a model that takes a prompt."""
    land_cover: np.ndarray | None = None
    """The target's labels, where it has any."""
    source_pixel_m: float = 0.0
    """Of the photo that the target was cut from; 0 if it is not known."""
    origin: str = ""
    """A digest of the recorded frame, the imagery and the options that made it."""

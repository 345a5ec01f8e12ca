"""A square of a photo at a random place and scale, which is what teaches the ground resolution."""

from dataclasses import dataclass

import numpy as np

from gccg_ros.imagine.vectors import resized


@dataclass(frozen=True)
class Crop:
    top: int
    left: int
    side_px: int
    """In the photo."""
    size_px: int
    """In the scene."""
    gsd_m: float

    @property
    def window(self) -> tuple[slice, slice]:
        return np.s_[self.top : self.top + self.side_px, self.left : self.left + self.side_px]

    def of(self, raster: np.ndarray, name: str = "image") -> np.ndarray:
        return resized(name, raster[self.window], (self.size_px, self.size_px))

    def name(self, photo: str) -> str:
        return f"{photo}_{self.top}_{self.left}"


def random_crop(
    rng: np.random.Generator,
    shape: tuple[int, ...],
    pixel_m: float,
    sides_m: tuple[float, float],
    size_px: int,
) -> Crop:
    """Its side lies between the two `sides_m`, as far as the photo's `shape` allows."""
    side_px = min(round(np.exp(rng.uniform(*np.log(sides_m))) / pixel_m), *shape[:2])
    top, left = rng.integers(np.array(shape[:2]) - side_px + 1).tolist()
    return Crop(top, left, side_px, size_px, side_px * pixel_m / size_px)

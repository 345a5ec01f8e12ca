"""An orthophoto with what is known about the things in it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import cv2
import numpy as np

from gccg_ros.geometry import rigid
from gccg_ros.geometry.grid import Grid


@dataclass(frozen=True)
class Place:
    """The place frame is in metres east and north of the photo's top left corner."""

    name: str
    photo: np.ndarray
    """(rows, columns, 3) uint8 RGB, north up."""
    pixel_m: float
    routes_m: list[np.ndarray] = field(default_factory=list)
    """(N, 2) polylines that can be driven."""
    land_cover: np.ndarray | None = None
    """Each pixel's class, from `geometry.land_cover`. A scene needs it and the heights."""
    building_height_m: np.ndarray | None = None
    """uint8, like the photo in size; 0 where no building stands."""
    leaf_on: bool = True
    map_photo: np.ndarray | None = None
    """The same ground in another year, for the map to show instead."""

    def crop(
        self,
        layer: np.ndarray,
        place_from_pixel: np.ndarray,
        shape: tuple[int, int],
        interpolation: int = cv2.INTER_NEAREST,
    ) -> np.ndarray:
        """Resample a layer. `place_from_pixel` is 2 x 3 and takes (column, row, 1) to metres."""
        source_from_pixel = place_from_pixel * [[1], [-1]] / self.pixel_m - [0, 0, 0.5]
        flags = interpolation | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(
            layer, source_from_pixel, shape[::-1], flags=flags, borderMode=cv2.BORDER_REFLECT
        )

    def overhead(self, grid: Grid, place_from_grid: np.ndarray) -> np.ndarray:
        """The map's untouched photo on a grid."""
        photo = self.photo if self.map_photo is None else self.map_photo
        return self.on_grid(photo, grid, place_from_grid, cv2.INTER_CUBIC)

    def on_grid(
        self,
        layer: np.ndarray,
        grid: Grid,
        place_from_grid: np.ndarray,
        interpolation: int = cv2.INTER_NEAREST,
    ) -> np.ndarray:
        place_from_pixel = rigid.affine(place_from_grid)[:2] @ grid.metres_from_pixel()
        return self.crop(layer, place_from_pixel, (grid.size_px,) * 2, interpolation)

    def holds(self, points_m: np.ndarray, margin_m: float = 0.0) -> np.ndarray:
        """Whether each of (N, 2) points lies on the photo."""
        size_m = np.array(self.photo.shape[1::-1]) * self.pixel_m
        inward_m = points_m * [1, -1]
        return ((inward_m >= margin_m) & (inward_m <= size_m - margin_m)).all(axis=-1)


Site = Callable[[], Place]
"""A place that is read only when it is wanted."""

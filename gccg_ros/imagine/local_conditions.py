"""Files and arrays of several local conditions, brought onto one image."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import numpy as np

from gccg_ros.errors import GccgError
from gccg_ros.geometry.geodesy import GeoPose
from gccg_ros.imagine.conditions import Shape
from gccg_ros.imagine.footprint import Footprint
from gccg_ros.imagine.rasters import Given, Raster, as_condition, read_raster, require_drawable
from gccg_ros.imagine.vectors import DRAWN, SUFFIXES, Vectors

Size = int | tuple[int, int] | Literal["extent"]
"""A side, a width and a height, or all that the conditions cover."""
_MARGIN_M = 8.0
"""About the vectors' extent, which takes no account of a road's width."""


class LocalConditions:
    """A georeferenced raster decides the footprint. Vectors alone take it from the metadata."""

    def __init__(
        self,
        local: Mapping[str, Given],
        photo: Raster | None,
        metadata: Mapping[str, float],
        usual_gsd_m: float,
    ) -> None:
        """`photo` is one that is being edited."""
        self._photo, self._metadata = photo, metadata
        self._gsd_m = metadata.get("gsd_m", usual_gsd_m)
        self._rasters: dict[str, Raster] = {}
        self._vectors: dict[str, Vectors] = {}
        self._footprint = photo.footprint if photo else None
        for name, given in local.items():
            if isinstance(given, np.ndarray) or Path(given).suffix.lower() not in SUFFIXES:
                self._rasters[name] = raster = read_raster(given, name)
                raster.require_on(self._footprint)
                self._footprint = self._footprint or raster.footprint
            elif name in DRAWN:
                self._vectors[name] = Vectors(Path(given))
            else:
                raise GccgError(
                    f"{given}: vectors give {', '.join(DRAWN)}. Give {name} as an image."
                )

    def drawn(
        self, size: Size | None, usual_px: int
    ) -> tuple[dict[str, np.ndarray], Shape, Footprint | None]:
        """The rasters by name, their shape, and the ground that they cover."""
        shape, footprint = self._shape(size, usual_px), self._footprint
        require_drawable(shape, "The image", "Give another --size, or a coarser --gsd.")
        rasters = {name: as_condition(name, each, shape) for name, each in self._rasters.items()}
        for name, vectors in self._vectors.items():
            footprint = footprint or Footprint.around(self._centre(size), shape, self._gsd_m)
            rasters[name] = vectors.raster(name, footprint, shape)
            if not rasters[name].any():
                raise GccgError(
                    f"{vectors.path} has nothing for {name} within the image. Roads are lines, "
                    "and depth comes from buildings. Or choose the place with --position LAT,LON."
                )
        return rasters, shape, footprint

    def _shape(self, size: Size | None, usual_px: int) -> Shape:
        if size is None or size == "extent":
            if self._photo:
                return self._photo.shape
            return (usual_px, usual_px) if size is None else self._extent()
        shape = (size[1], size[0]) if isinstance(size, tuple | list) else (size, size)
        if self._photo and shape != self._photo.shape:
            raise GccgError("An edited photo keeps its own size. Leave out --size.")
        return shape

    def _extent(self) -> Shape:
        if self._footprint and "gsd_m" in self._metadata:
            sides_m = self._footprint.sides_m()
        elif self._rasters:
            return next(iter(self._rasters.values())).shape
        elif self._vectors:
            (west, south), (east, north) = self._bounds()
            corners = np.array([[west, south], [west, north], [east, south], [east, north]])
            metre = Footprint.around(self._centre("extent"), (1, 1), 1.0)
            sides_m = 2 * (np.abs(metre.unit(corners) - 0.5).max(axis=0)[::-1] + _MARGIN_M)
        else:
            raise GccgError("--size extent needs a map, such as --roads. Or give it in pixels.")
        rows, columns = np.ceil(np.nan_to_num(sides_m / self._gsd_m, posinf=1e9) - 1e-3).tolist()
        return int(rows), int(columns)

    def _bounds(self) -> np.ndarray:
        corners = np.vstack([vectors.bounds() for vectors in self._vectors.values()])
        return np.array([corners.min(axis=0), corners.max(axis=0)])

    def _centre(self, size: Size | None) -> GeoPose:
        if size != "extent" and {"lat_deg", "lon_deg"} <= self._metadata.keys():
            return GeoPose(self._metadata["lat_deg"], self._metadata["lon_deg"])
        lon_deg, lat_deg = self._bounds().mean(axis=0).tolist()
        return GeoPose(lat_deg, lon_deg)

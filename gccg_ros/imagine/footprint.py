"""Where on the Earth an image lies."""

import math
from dataclasses import dataclass

import numpy as np
import pyproj
from rasterio import Affine
from rasterio.crs import CRS

from gccg_ros.geometry.geodesy import GeoPose, LocalFrame
from gccg_ros.imagine.conditions import Shape


@dataclass(frozen=True)
class Footprint:
    crs: CRS
    crs_from_unit: Affine
    """From (right, down) in the image, both 0 to 1, to the CRS."""

    @staticmethod
    def around(centre: GeoPose, shape: Shape, gsd_m: float) -> "Footprint":
        """North up, in true metres."""
        crs = LocalFrame(centre).proj_string()
        high_m, wide_m = np.multiply(shape, gsd_m).tolist()
        crs_from_unit = Affine(wide_m, 0, -wide_m / 2, 0, -high_m, high_m / 2)
        return Footprint(CRS.from_string(crs), crs_from_unit)

    def crs_from_pixel(self, shape: Shape) -> Affine:
        return self.crs_from_unit @ Affine.scale(1 / shape[1], 1 / shape[0])

    def lon_lat(self, unit: np.ndarray) -> np.ndarray:
        """For (N, 2) places in the image."""
        to_earth = pyproj.Transformer.from_crs(self.crs, "OGC:CRS84", always_xy=True)
        return np.column_stack(to_earth.transform(*(self.crs_from_unit @ tuple(unit.T))))

    def unit(self, lon_lat: np.ndarray) -> np.ndarray:
        """The inverse of `lon_lat`."""
        from_earth = pyproj.Transformer.from_crs("OGC:CRS84", self.crs, always_xy=True)
        return np.column_stack(~self.crs_from_unit @ from_earth.transform(*lon_lat.T))

    def sides_m(self) -> np.ndarray:
        """Its height and its width on the ground."""
        centre, *edges = self.lon_lat(np.array([[0.5, 0.5], [0.5, 1], [1, 0.5]]))
        return 2 * np.array([pyproj.Geod(ellps="WGS84").inv(*centre, *edge)[2] for edge in edges])

    def gsd_m(self, shape: Shape) -> float:
        return math.sqrt(np.prod(self.sides_m() / shape))

    def metadata(self, shape: Shape) -> dict[str, float]:
        lon_deg, lat_deg = self.lon_lat(np.array([[0.5, 0.5]]))[0].tolist()
        return {"gsd_m": self.gsd_m(shape), "lon_deg": lon_deg, "lat_deg": lat_deg}

    def agrees_with(self, other: "Footprint") -> bool:
        corners = np.array([[0.0, 0], [1, 0], [0, 1]])
        return bool(np.abs(self.unit(other.lon_lat(corners)) - corners).max() < 0.01)

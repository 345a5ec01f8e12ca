"""Poses on the Earth, and local east-north frames in true metres."""

import math
from dataclasses import dataclass

import numpy as np
import pyproj
from numpy.typing import ArrayLike

from gccg_ros.errors import GccgError
from gccg_ros.geometry import rigid
from gccg_ros.settings import parse_numbers

_ELLIPSOID = pyproj.Geod(ellps="WGS84")
_TO_ECEF = pyproj.Transformer.from_pipeline("+proj=cart +ellps=WGS84")


@dataclass(frozen=True)
class GeoPose:
    lat_deg: float
    lon_deg: float
    yaw_rad: float = 0.0
    """Counter-clockwise from true east."""

    def __post_init__(self) -> None:
        if not (
            abs(self.lat_deg) <= 90 and abs(self.lon_deg) <= 180 and math.isfinite(self.yaw_rad)
        ):
            raise GccgError(
                f"Latitude {self.lat_deg}, longitude {self.lon_deg} and yaw {self.yaw_rad} are not "
                "a pose on the Earth. Give latitude first, in degrees."
            )

    @staticmethod
    def parse(text: str, what: str) -> "GeoPose":
        lat_deg, lon_deg, yaw_deg = parse_numbers(text, what, "LAT,LON,YAW_DEG")
        return GeoPose(lat_deg, lon_deg, math.radians(yaw_deg))

    def offset(self, east_m: float, north_m: float, yaw_rad: float = 0.0) -> "GeoPose":
        moved = rigid.from_euler([east_m, north_m, 0], self.yaw_rad + yaw_rad)
        return LocalFrame(self).to_earth(moved)

    def ecef_m(self) -> tuple[float, float, float]:
        """On the ellipsoid, in Earth-centred, Earth-fixed metres."""
        return _TO_ECEF.transform(self.lon_deg, self.lat_deg, 0.0)

    def ecef_from_body(self) -> np.ndarray:
        lat_rad, lon_rad = math.radians(self.lat_deg), math.radians(self.lon_deg)
        ecef_from_enu = rigid.from_euler(self.ecef_m(), lon_rad + np.pi / 2, 0, np.pi / 2 - lat_rad)
        return ecef_from_enu @ rigid.from_euler([0, 0, 0], self.yaw_rad)

    @staticmethod
    def from_ecef(ecef_from_body: np.ndarray) -> "GeoPose":
        x_m, y_m, z_m = map(float, ecef_from_body[:3, 3])
        lon_deg, lat_deg, _ = _TO_ECEF.transform(x_m, y_m, zz=z_m, direction="INVERSE")
        enu_from_ecef = rigid.inverse(GeoPose(lat_deg, lon_deg).ecef_from_body())
        return GeoPose(lat_deg, lon_deg, rigid.yaw_of(enu_from_ecef @ ecef_from_body))


class LocalFrame:
    """x east and y north at the datum (azimuthal equidistant).

    Away from the datum its axes part from true north, which `to_local` and `to_earth` allow for.
    """

    def __init__(self, datum: GeoPose) -> None:
        self.datum = GeoPose(datum.lat_deg, datum.lon_deg)

    def proj_string(self) -> str:
        """The same frame, as a coordinate system for maps."""
        return f"+proj=aeqd +lat_0={self.datum.lat_deg} +lon_0={self.datum.lon_deg} +datum=WGS84"

    def lon_lat(self, x_m: ArrayLike, y_m: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        bearing_deg, distance_m = np.degrees(np.arctan2(x_m, y_m)), np.hypot(x_m, y_m)
        lon_deg, lat_deg = (np.full(distance_m.shape, d) for d in self._lon_lat_deg)
        return _ELLIPSOID.fwd(lon_deg, lat_deg, bearing_deg, distance_m)[:2]

    def to_local(self, pose: GeoPose) -> np.ndarray:
        """`local_from_body`."""
        out_deg, back_deg, distance_m = _ELLIPSOID.inv(
            *self._lon_lat_deg, pose.lon_deg, pose.lat_deg
        )
        out_rad = math.radians(out_deg)
        x_m, y_m = distance_m * math.sin(out_rad), distance_m * math.cos(out_rad)
        return rigid.from_planar(x_m, y_m, pose.yaw_rad + math.radians(back_deg - 180 - out_deg))

    def to_earth(self, local_from_body: np.ndarray) -> GeoPose:
        x_m, y_m = local_from_body[:2, 3]
        out_deg = math.degrees(math.atan2(x_m, y_m))
        lon_deg, lat_deg, back_deg = _ELLIPSOID.fwd(
            *self._lon_lat_deg, out_deg, math.hypot(x_m, y_m)
        )
        yaw_rad = rigid.yaw_of(local_from_body) - math.radians(back_deg - 180 - out_deg)
        return GeoPose(lat_deg, lon_deg, math.remainder(yaw_rad, math.tau))

    @property
    def _lon_lat_deg(self) -> tuple[float, float]:
        return self.datum.lon_deg, self.datum.lat_deg

"""Camera models. Points are in the optical frame: x right, y down, z forward.

Whole pixel coordinates are pixel centres.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.polynomial import polyval

from gccg_ros.compiled import kernel
from gccg_ros.errors import FrameError

Pixels = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Column, row, and whether the point falls in the image."""
_MIN_DEPTH_M = np.float32(1e-3)


@dataclass(frozen=True)
class _Lens:
    width_px: int
    height_px: int
    fx_px: float
    fy_px: float
    cx_px: float
    cy_px: float
    distortion: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        intrinsics = (self.fx_px, self.fy_px, self.cx_px, self.cy_px)
        finite = all(map(math.isfinite, intrinsics + self.distortion))
        if not finite or min(self.fx_px, self.fy_px) <= 0:
            raise FrameError(
                f"The camera is not calibrated (fx, fy, cx, cy = {intrinsics}). Calibrate it."
            )

    def _pixels(self, x: np.ndarray, y: np.ndarray, depth: np.ndarray) -> Pixels:
        """Of x / depth and y / depth."""
        focal_and_centre = self.fx_px, self.fy_px, self.cx_px, self.cy_px
        lens = np.array([*focal_and_centre, self.width_px - 1, self.height_px - 1], np.float32)
        return _divided(*(np.ascontiguousarray(each, np.float32) for each in (x, y, depth)), lens)


@kernel
def _divided(x: np.ndarray, y: np.ndarray, depth: np.ndarray, lens: np.ndarray) -> Pixels:
    u_px, v_px, inside = np.empty_like(x), np.empty_like(x), np.empty(len(x), np.bool_)
    fx_px, fy_px, cx_px, cy_px, last_u_px, last_v_px = lens
    for i in range(len(x)):
        scale = np.float32(1) / max(depth[i], _MIN_DEPTH_M)
        u, v = x[i] * scale * fx_px + cx_px, y[i] * scale * fy_px + cy_px
        inside[i] = (
            (depth[i] > _MIN_DEPTH_M) & (u >= 0) & (v >= 0) & (u <= last_u_px) & (v <= last_v_px)
        )
        u_px[i], v_px[i] = u, v
    return u_px, v_px, inside


@dataclass(frozen=True)
class PinholeCamera(_Lens):
    """`distortion` is OpenCV's k1, k2, p1, p2, k3, k4, k5, k6, or the first of them."""

    def project(self, points_camera_m: np.ndarray) -> Pixels:
        x_m, y_m, z_m = points_camera_m
        if not any(self.distortion):
            return self._pixels(x_m, y_m, z_m)
        inverse_depth = 1 / np.maximum(z_m, _MIN_DEPTH_M)
        x, y, ahead = x_m * inverse_depth, y_m * inverse_depth, z_m > _MIN_DEPTH_M
        p1, p2 = (*self.distortion, 0, 0, 0)[2:4]
        r2 = x * x + y * y
        radial = self._radial(np.minimum(r2, self._max_radius**2))
        u_px, v_px, inside = self._pixels(
            x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x),
            y * radial + 2 * p2 * x * y + p1 * (r2 + 2 * y * y),
            np.ones_like(x),
        )
        return u_px, v_px, inside & ahead & (r2 < self._max_radius**2)

    def _radial(self, r2: np.ndarray) -> np.ndarray:
        k1, k2, _, _, k3, k4, k5, k6 = (*self.distortion, *[0.0] * 8)[:8]
        return (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))

    @functools.cached_property
    def _max_radius(self) -> float:
        radius = np.linspace(0, 6, 3000)
        return _end_of_rise(radius, radius * self._radial(radius**2))


@dataclass(frozen=True)
class FisheyeCamera(_Lens):
    """The equidistant model; `distortion` is its k1 to k4."""

    def project(self, points_camera_m: np.ndarray) -> Pixels:
        x_m, y_m, z_m = points_camera_m
        off_axis_m = np.maximum(np.sqrt(x_m * x_m + y_m * y_m), 1e-9)
        angle_rad = np.arctan2(off_axis_m, z_m)
        scale = self._radius(angle_rad).astype(np.float32) / off_axis_m
        u_px, v_px, inside = self._pixels(x_m * scale, y_m * scale, np.ones_like(scale))
        return u_px, v_px, inside & (angle_rad < self._max_angle_rad)

    def _radius(self, angle_rad: np.ndarray) -> np.ndarray:
        return angle_rad * polyval(angle_rad**2, (1, *self.distortion))

    @functools.cached_property
    def _max_angle_rad(self) -> float:
        angle_rad = np.linspace(0, np.radians(110), 2000)
        return _end_of_rise(angle_rad, self._radius(angle_rad))


@dataclass(frozen=True)
class EquirectangularCamera:
    """A full panorama with the optical axis at its centre: Eq. 1 of the paper."""

    width_px: int
    height_px: int

    def project(self, points_camera_m: np.ndarray) -> Pixels:
        x_m, y_m, z_m = points_camera_m
        u_px = (0.5 + np.arctan2(x_m, z_m) / (2 * np.pi)) * self.width_px - 0.5
        v_px = (0.5 + np.arctan2(y_m, np.hypot(x_m, z_m)) / np.pi) * self.height_px - 0.5
        everywhere = np.ones(u_px.shape, bool)
        return u_px.clip(0, self.width_px - 1), v_px.clip(0, self.height_px - 1), everywhere


Camera = PinholeCamera | FisheyeCamera | EquirectangularCamera


def _end_of_rise(x: np.ndarray, y: np.ndarray) -> float:
    """Where a distortion polynomial turns back, and would fold outside points into the image."""
    return float(x[np.append(np.diff(y) <= 0, True).argmax()])

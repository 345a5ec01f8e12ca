"""A smooth line to drive along."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter1d


class Route:
    """A polyline with its corners rounded, sampled about every metre."""

    def __init__(self, polyline_m: np.ndarray) -> None:
        along_m = _along_m(polyline_m)
        samples_m = np.linspace(0, along_m[-1], int(along_m[-1]) + 2)
        points_m = np.column_stack([np.interp(samples_m, along_m, axis) for axis in polyline_m.T])
        self.points_m = gaussian_filter1d(points_m, 2.5, axis=0, mode="nearest")
        self._along_m = _along_m(self.points_m)
        east, north = np.gradient(self.points_m, axis=0).T
        self._yaw_rad = np.unwrap(np.arctan2(north, east))
        self.length_m = float(self._along_m[-1])

    def pose(self, along_m: float, left_m: float = 0.0) -> tuple[float, float, float]:
        """x, y and heading of a point beside the route."""
        x_m, y_m, yaw_rad = self.poses(along_m, left_m).tolist()
        return x_m, y_m, yaw_rad

    def poses(self, along_m: ArrayLike, left_m: ArrayLike) -> np.ndarray:
        """The same for many points, as (..., 3). Past its ends the route goes straight on."""
        along_m, left_m = np.broadcast_arrays(along_m, left_m)
        tracks = (*self.points_m.T, self._yaw_rad)
        x_m, y_m, yaw_rad = (np.interp(along_m, self._along_m, track) for track in tracks)
        beyond_m = along_m - np.clip(along_m, 0, self.length_m)
        x_m, y_m = x_m + beyond_m * np.cos(yaw_rad), y_m + beyond_m * np.sin(yaw_rad)
        beside_m = x_m - left_m * np.sin(yaw_rad), y_m + left_m * np.cos(yaw_rad)
        return np.stack([*beside_m, yaw_rad], axis=-1)

    def part(self, start_m: float, length_m: float, left_m: float) -> np.ndarray:
        """A stretch of the route, moved sideways, as a polyline."""
        stops_m = np.arange(start_m, min(start_m + length_m, self.length_m), 2.0)
        return self.poses(stops_m, left_m)[:, :2]


def _along_m(polyline_m: np.ndarray) -> np.ndarray:
    return np.append(0, np.cumsum(np.linalg.norm(np.diff(polyline_m, axis=0), axis=1)))

"""The usable returns of a frame's scans, as one cloud in the base frame."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from gccg_ros.compiled import kernel
from gccg_ros.errors import FrameError
from gccg_ros.geometry import rigid
from gccg_ros.sensors.frame import Scan

LASERS_A_LIDAR = 1024
_MAX_RANGE_M = 300.0


@dataclass(frozen=True)
class Sweep:
    points_base_m: np.ndarray
    """(3, N) float32."""
    offsets_s: np.ndarray | None
    """How long after the frame's stamp each point was measured, if any scan tells."""
    intensity: np.ndarray
    """float32; 0 where there is none."""
    laser: np.ndarray
    """Equal for the returns of one laser of one LiDAR."""

    def emptied(self) -> "Sweep":
        return Sweep(self.points_base_m[:, :0], None, self.intensity[:0], self.laser[:0])

    def deskewed(self, twist_per_s: np.ndarray) -> "Sweep":
        """Where the points are in the base frame of the stamp."""
        if self.offsets_s is None:
            return self
        points_m = deskew(self.points_base_m, self.offsets_s, twist_per_s)
        return dataclasses.replace(self, points_base_m=points_m, offsets_s=None)


def merge(scans: tuple[Scan, ...], min_range_m: float, body_box_m: tuple[float, ...]) -> Sweep:
    """The real returns from outside the vehicle."""
    timed = any(s.times_s is not None or s.offset_s for s in scans)
    parts = []
    for number, scan in enumerate(scans):
        lidar_m = np.ascontiguousarray(scan.points_lidar_m.T, np.float32)
        base_m = rigid.apply(scan.base_from_lidar, lidar_m)
        none = np.zeros(lidar_m.shape[1], np.float32)
        offsets_s = point_offsets_s(scan) if timed else none
        intensity = none if scan.intensity is None else scan.intensity
        laser = _elevation_band(lidar_m) if scan.ring is None else scan.ring
        values = (np.array(v, np.float32) for v in (offsets_s, intensity, laser))
        box_m = np.array(body_box_m, np.float32)
        parts.append(_usable(lidar_m, base_m, *values, number, min_range_m, box_m))
    points_m, offsets_s, intensity, laser = (
        each[0] if len(each) == 1 else np.hstack(each) for each in zip(*parts, strict=True)
    )
    if not points_m.size:
        count = sum(len(scan.points_lidar_m) for scan in scans)
        raise FrameError(
            f"None of the scan's {count} points is a usable return. Check the LiDAR, that its "
            "unit is metres, and the settings min_range_m and body_box_m."
        )
    return Sweep(points_m, offsets_s if timed else None, intensity, laser)


def point_offsets_s(scan: Scan) -> np.ndarray:
    """How long after the frame's stamp each point was measured."""
    if scan.times_s is not None:
        return scan.times_s + np.float32(scan.offset_s)
    return np.broadcast_to(scan.offset_s, len(scan.points_lidar_m))


def deskew(points_base_m: np.ndarray, offsets_s: np.ndarray, twist_per_s: np.ndarray) -> np.ndarray:
    """Where the points are in the base frame of the stamp, to first order in time."""
    velocity, spin = twist_per_s[:3], twist_per_s[3:]
    moved_m = rigid.apply(rigid.rigid(np.cross(np.eye(3), spin), velocity), points_base_m)
    moved_m *= offsets_s
    moved_m += points_base_m
    return moved_m


@kernel
def _elevation_band(points_m: np.ndarray) -> np.ndarray:
    """Stands for the laser where a scan does not name it: a band is about 0.11 degrees high."""
    x_m, y_m, z_m = points_m[0], points_m[1], points_m[2]
    half = np.float32(LASERS_A_LIDAR // 2)
    return half + half * z_m / np.sqrt(x_m * x_m + y_m * y_m + z_m * z_m)


@kernel
def _usable(
    lidar_m: np.ndarray,
    base_m: np.ndarray,
    offsets_s: np.ndarray,
    intensity: np.ndarray,
    ring: np.ndarray,
    lidar_number: int,
    min_range_m: float,
    box_m: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Compacts its arguments in place."""
    laser, count = np.empty(len(ring), np.int32), 0
    for i in range(len(ring)):
        range_m2 = lidar_m[0, i] ** 2 + lidar_m[1, i] ** 2 + lidar_m[2, i] ** 2
        x_m, y_m, z_m = base_m[0, i], base_m[1, i], base_m[2, i]
        own = box_m[0] < x_m < box_m[1] and box_m[2] < y_m < box_m[3] and box_m[4] < z_m < box_m[5]
        if min_range_m**2 < range_m2 < _MAX_RANGE_M**2 and not own:
            base_m[0, count], base_m[1, count], base_m[2, count] = x_m, y_m, z_m
            offsets_s[count] = offsets_s[i] if np.isfinite(offsets_s[i]) else 0
            intensity[count] = intensity[i] if 0 < intensity[i] < np.inf else 0
            own_laser = int(ring[i]) if 0 <= ring[i] < LASERS_A_LIDAR else 0
            laser[count] = lidar_number * LASERS_A_LIDAR + own_laser
            count += 1
    points_m = np.empty((3, count), np.float32)
    for axis in range(3):
        source, target = base_m[axis], points_m[axis]
        for i in range(count):
            target[i] = source[i]
    return points_m, offsets_s[:count], intensity[:count], laser[:count]

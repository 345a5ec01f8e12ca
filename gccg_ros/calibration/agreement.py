"""How well one frame's outlines agree, for each of many small turns of the camera."""

from dataclasses import dataclass

import numpy as np

from gccg_ros.calibration.edges import image_edges, lidar_edges
from gccg_ros.geometry import rigid
from gccg_ros.sensors.frame import Scan
from gccg_ros.sensors.sweep import deskew, point_offsets_s
from gccg_ros.survey.camera_view import CameraView

_PX_PER_DEG = 6.0
_MIN_EDGES, _MAX_EDGES = 80, 1500
_MIN_RANGE_M, _MAX_RANGE_M = 4.0, 60.0
_PROBE_DEG = 1.0


@dataclass(frozen=True)
class ScanAndImage:
    """A frame's first scan and first camera, for checking one against the other."""

    scan: Scan
    view: CameraView
    grid_from_base: np.ndarray
    twist_per_s: np.ndarray


@dataclass(frozen=True)
class Turns:
    """Rotations about the camera's optical x (pitch), y (yaw) and z (roll), on a cubic lattice."""

    step_deg: float
    reach: tuple[int, int, int]
    """Steps to either side of no turn."""

    def angles_deg(self) -> list[np.ndarray]:
        return [np.arange(-steps, steps + 1) * self.step_deg for steps in self.reach]

    def lattice_deg(self) -> np.ndarray:
        """(3, pitches, yaws, rolls)."""
        return np.array(np.meshgrid(*self.angles_deg(), indexing="ij"))


def turn_of(angles_deg: np.ndarray) -> np.ndarray:
    """`stated_from_true` of the camera's optical frame."""
    return rigid.from_twist(np.concatenate([np.zeros(3), np.radians(angles_deg)]))


class Outlines:
    """One frame's, from both sensors. It keeps little else of the frame."""

    def __init__(self, readings: ScanAndImage) -> None:
        view, self._camera = readings.view, readings.view.camera
        probe_m = np.array([[0, np.tan(np.radians(0.1))], [0, 0], [1, 1]])
        px_per_deg = 10 * float(np.diff(self._camera.project(probe_m)[0])[0])
        self._scale = min(_PX_PER_DEG / px_per_deg, 1.0)
        self._maps = image_edges(view.image, self._scale, 0.25 * px_per_deg * self._scale)
        on_m, across_m = _edges_in_view(readings)
        (u_px, v_px, usable), (other_u_px, other_v_px, _) = map(view.project, (on_m, across_m))
        kept = np.flatnonzero(usable)
        kept = kept[np.linspace(0, len(kept) - 1, min(len(kept), _MAX_EDGES)).astype(int)]
        self._points_m = rigid.apply(view.camera_from_grid, on_m[:, kept])
        self._level = (np.abs(other_v_px - v_px) > np.abs(other_u_px - u_px))[kept]
        self.usable = len(kept) >= _MIN_EDGES and self._maps.std() > 0.01

    def agreement(self, turns: Turns, about_deg: np.ndarray | None = None) -> np.ndarray:
        """For each turn, in standard deviations of what unrelated outlines would score."""
        about_deg = np.zeros(3) if about_deg is None else about_deg
        centre_px = self._pixels(about_deg)
        shifts_px = []
        for axis, angles_deg in zip(np.eye(3) * _PROBE_DEG, turns.angles_deg(), strict=True):
            slope = (
                (self._pixels(about_deg + axis) - self._pixels(about_deg - axis)) / 2 / _PROBE_DEG
            )
            limit = 3 * _PX_PER_DEG  # Where a panorama wraps round, the slope is nonsense.
            shifts_px.append(np.rint(angles_deg[:, None, None] * slope.clip(-limit, limit)))
        margin = int(sum(np.abs(shift).max() for shift in shifts_px)) + 1
        maps = np.pad(self._maps, ((0, 0), (margin, margin), (margin, margin)))
        _, rows, columns = maps.shape
        column, row = (
            np.rint(centre_px).clip(0, np.array(self._maps.shape[:0:-1])[:, None] - 1) + margin
        )
        start = ((self._level * rows + row) * columns + column).astype(np.intp)
        pitch, yaw, roll = ((s[:, 1] * columns + s[:, 0]).astype(np.intp) for s in shifts_px)
        others = start + yaw[:, None] + roll
        sums = np.stack([maps.take(others + each).sum(axis=2) for each in pitch])
        return sums / (self._maps.std() * np.sqrt(len(start)))

    def __len__(self) -> int:
        return self._points_m.shape[1]

    def pixels(self, turn_deg: np.ndarray) -> np.ndarray:
        """Column and row of the LiDAR's edges in the image of a turned camera."""
        points_m = rigid.apply(rigid.inverse(turn_of(turn_deg)), self._points_m)
        return np.array(self._camera.project(points_m)[:2])

    def _pixels(self, turn_deg: np.ndarray) -> np.ndarray:
        return (self.pixels(turn_deg) + 0.5) * self._scale - 0.5


def _edges_in_view(readings: ScanAndImage) -> tuple[np.ndarray, np.ndarray]:
    scan, lidar_m = readings.scan, np.ascontiguousarray(readings.scan.points_lidar_m.T, np.float32)
    offsets_s = np.nan_to_num(point_offsets_s(scan).astype(np.float32))
    with np.errstate(invalid="ignore"):
        points_m = deskew(
            rigid.apply(scan.base_from_lidar, lidar_m), offsets_s, readings.twist_per_s
        )
        points_m = rigid.apply(readings.grid_from_base, points_m)
        kept = np.flatnonzero(readings.view.project(points_m)[2])
    squares_m2 = np.square(lidar_m.take(kept, axis=1)).sum(axis=0)
    kept = kept.compress((squares_m2 > _MIN_RANGE_M**2) & (squares_m2 < _MAX_RANGE_M**2))
    intensity = None if scan.intensity is None else scan.intensity[kept]
    return lidar_edges(
        points_m.take(kept, axis=1), intensity, readings.grid_from_base @ scan.base_from_lidar
    )

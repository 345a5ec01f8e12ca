"""What the pipeline needs from the sensors at one moment."""

import math
from dataclasses import dataclass

import numpy as np

from gccg_ros.errors import FrameError
from gccg_ros.geometry import rigid
from gccg_ros.geometry.camera import Camera
from gccg_ros.geometry.geodesy import GeoPose
from gccg_ros.limits import require_image_size, require_point_count

_MAX_UPWARD = math.sin(math.radians(40))


@dataclass(frozen=True)
class CameraImage:
    rgb: np.ndarray
    """(height, width, 3) uint8."""
    camera: Camera
    base_from_camera: np.ndarray
    """From the camera's optical frame."""
    offset_s: float = 0.0
    """How long after the frame's stamp it was taken."""
    number: int | None = None
    """Its camera's place in the rig, as a frame may lack some. None for its place in the frame."""

    def __post_init__(self) -> None:
        expected = (self.camera.height_px, self.camera.width_px, 3)
        if self.rgb.shape != expected or self.rgb.dtype != np.uint8:
            raise FrameError(
                f"The image is {self.rgb.dtype} of shape {self.rgb.shape}, but the camera's "
                f"calibration needs uint8 of shape {expected}. Use the calibration of this image."
            )
        require_image_size(self.camera.width_px, self.camera.height_px)
        _require_rigid("base_from_camera", self.base_from_camera)
        if self.base_from_camera[2, 2] > _MAX_UPWARD:
            raise FrameError(
                "The z axis of the camera's frame points up, but that frame must be optical: z "
                "forward, x right, y down. Add a child frame turned by the quaternion (-0.5, 0.5, "
                "-0.5, 0.5), and stamp the images with it; or give it in --calibration."
            )


@dataclass(frozen=True)
class Scan:
    points_lidar_m: np.ndarray
    """(N, 3). It may hold NaN, infinite and zero returns."""
    base_from_lidar: np.ndarray
    offset_s: float = 0.0
    """How far the scan's own stamp is after the frame's."""
    times_s: np.ndarray | None = None
    """How long after that each point was measured. With these, the scan is deskewed."""
    intensity: np.ndarray | None = None
    """In any unit. It shows road paint and surfaces, in any light."""
    ring: np.ndarray | None = None
    """The number of each point's laser. Without it, lasers are told apart by elevation."""

    def __post_init__(self) -> None:
        shape = self.points_lidar_m.shape
        if len(shape) != 2 or shape[1] != 3:
            raise FrameError(f"The points have shape {shape}; give them as (N, 3).")
        per_point = {"times": self.times_s, "intensities": self.intensity, "rings": self.ring}
        for name, values in per_point.items():
            if values is not None and values.shape != shape[:1]:
                raise FrameError(f"There are {shape[0]} points but {values.size} {name}.")
        require_point_count(shape[0])
        _require_rigid("base_from_lidar", self.base_from_lidar)

    def seen_from(self, base_from_lidar: np.ndarray, deskewed: bool) -> "Scan":
        """The same returns, in another frame. Those at zero stay there, for they are none."""
        moved_m = rigid.apply(
            rigid.inverse(base_from_lidar) @ self.base_from_lidar, self.points_lidar_m.T
        )
        points_m = moved_m.T * self.points_lidar_m.any(axis=1, keepdims=True)
        rest = None if deskewed else self.times_s, self.intensity, self.ring
        return Scan(points_m, base_from_lidar, self.offset_s, *rest)


@dataclass(frozen=True)
class Gyro:
    yaw_rate_rad_s: float
    """The mean since the frame before, about the base frame's z axis."""
    sigma_rad_s: float = 0.0
    """0 if it is not stated."""
    span_s: float | None = None
    """The time that the mean is of, if frames may have been dropped since."""


@dataclass(frozen=True)
class GnssFix:
    stamp_ns: int
    position: GeoPose
    """Of the antenna. Its yaw is not read."""
    covariance_m2: np.ndarray
    """2 x 2, of east and north."""
    antenna_m: tuple[float, float] = (0.0, 0.0)
    """x and y in the base frame."""

    def __post_init__(self) -> None:
        own = np.asarray(self.covariance_m2)
        if own.shape != (2, 2) or not (np.isfinite(own).all() and np.linalg.eigvalsh(own)[0] > 0):
            raise FrameError("A GNSS fix needs a positive 2 x 2 covariance, in square metres.")


@dataclass(frozen=True)
class Frame:
    """One LiDAR sweep, and the other readings of its time. The base frame's z is up (REP 103)."""

    stamp_ns: int
    images: tuple[CameraImage, ...]
    """There may be none. The rig's first camera anchors the forward grid."""
    scans: tuple[Scan, ...]
    odom_from_base: np.ndarray | None = None
    """The vehicle's own odometry, never ground truth. It serves where the scans fix nothing."""
    odometry_sigma: np.ndarray | None = None
    """As it states them: of the speeds forward and sideways in m/s, and of the yaw rate."""
    gyro: Gyro | None = None
    gnss: GnssFix | None = None
    """The newest fix since the frame before."""
    faults: tuple[str, ...] = ()
    """Why readings that it should have are left out."""

    def __post_init__(self) -> None:
        if not self.scans:
            raise FrameError("A frame needs at least one scan.")
        if self.odom_from_base is not None:
            _require_rigid("odom_from_base", self.odom_from_base)

    @property
    def cameras(self) -> dict[int, CameraImage]:
        """The images, by their camera's place in the rig."""
        return {
            n if each.number is None else each.number: each for n, each in enumerate(self.images)
        }


def _require_rigid(name: str, matrix: np.ndarray) -> None:
    if matrix.shape == (4, 4) and np.isfinite(matrix).all():
        rotation = matrix[:3, :3]
        if np.abs(rotation @ rotation.T - np.eye(3)).max() < 1e-3 and np.linalg.det(rotation) > 0:
            return
    raise FrameError(f"{name} is not a rigid 4 x 4 transform. Check the calibration.")

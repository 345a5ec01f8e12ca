"""A virtual camera and LiDAR, and how they sit on the vehicle."""

from dataclasses import dataclass

import numpy as np

from gccg_ros.geometry import rigid
from gccg_ros.geometry.camera import PinholeCamera

_MORE_CAMERAS_DEG = ((), (180,), (-60, 60), (-60, 60, -120, 120, 180))


@dataclass(frozen=True)
class Rig:
    """The base frame is on the ground."""

    camera: PinholeCamera
    base_from_camera: np.ndarray
    base_from_lidar: np.ndarray
    beams_deg: np.ndarray
    """Elevations, ascending."""
    laser_gains: np.ndarray | None
    """Each beam's intensity on asphalt; None for a LiDAR that reports none."""
    more_cameras_rad: tuple[float, ...] = ()
    """By how much each further camera is turned from the first."""
    azimuth_step_deg: float = 0.2
    dropped_share: float = 0.05
    calibration_error_deg: float = 0.0
    """Deviation, about each axis, of the camera rotation that frames report from the true one."""
    clock_error_s: float = 0.0
    """How long after its scan the image is really taken."""


def roof_rig() -> Rig:
    """A 64-beam LiDAR and a wide, low image, placed much as on KITTI's car."""
    return Rig(
        PinholeCamera(828, 250, 480.0, 480.0, 413.5, 115.0),
        rigid.from_euler([1.1, 0, 1.65]) @ rigid.BODY_FROM_OPTICAL,
        rigid.from_euler([0.8, 0, 1.73]),
        np.concatenate([np.linspace(-24.3, -8.8, 32), np.linspace(-8.3, 2.0, 32)]),
        np.asarray(0.25 + 0.06 * np.sin(np.arange(64) ** 2), np.float32),
    )


def random_rig(rng: np.random.Generator) -> Rig:
    """16 to 128 beams, 1 to 6 cameras of 55 to 110 degrees, on anything from a cart to a van."""
    width_px = 480
    focal_px = width_px / 2 / np.tan(np.radians(rng.triangular(55, 82, 110)) / 2)
    below_px = int(focal_px * rng.uniform(0.25, 0.45))
    above_px = int(focal_px * rng.uniform(0.15, 0.36))
    camera = PinholeCamera(width_px, above_px + below_px, focal_px, focal_px, 239.5, above_px)
    camera_m = np.array([rng.uniform(0.8, 1.8), rng.normal(0, 0.2), rng.triangular(1.0, 1.6, 2.4)])
    lidar_m = camera_m + [-rng.uniform(0, 1), rng.normal(0, 0.15), rng.uniform(0.05, 0.5)]
    beams_deg = (
        np.linspace(-15, 15, 16),
        np.linspace(-30.7, 10.7, 32),
        roof_rig().beams_deg,
        np.linspace(-16.6, 16.6, 64),
        np.linspace(-22.5, 22.5, 128),
    )[rng.choice(5, p=[0.1, 0.22, 0.48, 0.1, 0.1])]
    # A camera that is turned aside also stands for a vehicle in the middle of a turn.
    attitude_rad = np.radians(rng.normal(0, [rng.choice([2, 7, 22], p=[0.5, 0.3, 0.2]), 1.0, 0.5]))
    return Rig(
        camera,
        rigid.from_euler(camera_m, *attitude_rad) @ rigid.BODY_FROM_OPTICAL,
        rigid.from_euler(lidar_m, rng.uniform(-np.pi, np.pi)),
        beams_deg,
        np.asarray(rng.lognormal(0, 0.25, len(beams_deg)), np.float32)
        if rng.random() < 0.75
        else None,
        tuple(np.radians(_MORE_CAMERAS_DEG[rng.choice(4, p=[0.72, 0.05, 0.08, 0.15])])),
        azimuth_step_deg=rng.uniform(0.18, 0.36),
        dropped_share=rng.uniform(0, 0.2),
        calibration_error_deg=rng.uniform(0, 0.25),
        clock_error_s=rng.normal(0, 0.01),
    )

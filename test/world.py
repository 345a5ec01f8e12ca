"""A small ray-cast world whose every height and colour is known, for motion and survey."""

from dataclasses import dataclass, field

import numpy as np

from gccg_ros.geometry import rigid
from gccg_ros.geometry.camera import PinholeCamera
from gccg_ros.geometry.patch import Layout
from gccg_ros.sensors.frame import CameraImage, Frame, Scan
from gccg_ros.survey.settings import SurveySettings
from gccg_ros.surveyor import Surveyor

CAMERA = PinholeCamera(480, 160, 280.0, 280.0, 239.5, 30.0)
BASE_FROM_CAMERA = rigid.from_euler([0, 0, 1.6]) @ rigid.BODY_FROM_OPTICAL
BASE_FROM_LIDAR = rigid.from_euler([0, 0, 1.8])
BEAMS_32, BEAMS_16 = np.linspace(-25, 6, 32), np.linspace(-15, 15, 16)
GREY, WHITE, BLUE = (90, 90, 90), (240, 240, 240), (20, 40, 220)


def houses(seed=0, length_m=120):
    """Boxes on both sides of the x axis, each as its lowest and its highest corner."""
    rng = np.random.default_rng(seed)
    return [
        (
            (x, min(side * y, side * (y + 6)), -9),
            (x + rng.uniform(3, 8), max(side * y, side * (y + 6)), 7),
        )
        for side in (1, -1)
        for x, y in zip(
            np.arange(-30, length_m, 11) + rng.uniform(0, 3), rng.uniform(9, 14, 99), strict=False
        )
    ]


@dataclass
class World:
    boxes: list = field(default_factory=list)
    terrain: object = lambda x, y: 0 * x
    marks: tuple = ()
    """The centres of white squares of 1 m on the grey ground. Boxes are blue."""
    beams_deg: np.ndarray = field(default_factory=lambda: BEAMS_32)

    def pose(self, x_m, y_m=0.0, yaw_rad=0.0):
        z_m, rise_m = (self.terrain(np.float64(x), np.float64(y_m)) for x in (x_m, x_m + 1))
        return rigid.from_euler([x_m, y_m, z_m], yaw_rad, -np.arctan(rise_m - z_m))

    def cast(self, eyes_m, rays, extra=()):
        """Each ray's range, and the colour of what it meets."""
        near_m, far_m = np.zeros(len(rays)), np.full(len(rays), np.inf)

        def below(range_m):
            x, y, z = (eyes_m + rays * range_m[:, None]).T
            return z < self.terrain(x, y)

        for range_m in np.geomspace(2, 70, 12):
            hit = np.isinf(far_m) & below(np.full(len(rays), range_m))
            far_m[hit] = range_m
            near_m[np.isinf(far_m)] = range_m
        for _ in range(9):
            middle_m = np.minimum((near_m + far_m) / 2, 99)
            under = below(middle_m) & np.isfinite(far_m)
            far_m, near_m = np.where(under, middle_m, far_m), np.where(under, near_m, middle_m)
        points_m, rgb = eyes_m + rays * np.minimum(far_m, 99)[:, None], np.full(rays.shape, GREY)
        for mark in self.marks:
            rgb[(np.abs(points_m[:, :2] - mark) < 0.5).all(axis=1)] = WHITE
        for low, high in [*self.boxes, *extra]:
            a, b = (((corner - eyes_m) / (rays + 1e-12)).T for corner in (low, high))
            enter, leave = np.minimum(a, b).max(axis=0), np.maximum(a, b).min(axis=0)
            hit = (enter > 0) & (enter < leave) & (enter < far_m)
            far_m[hit], rgb[hit] = enter[hit], BLUE
        return far_m, rgb

    def frame(self, number, pose, extra=(), odometry=None, gains=None, speed_m_s=0.0, seen=True):
        """At 10 Hz. With a speed, the scan is swept while the vehicle moves, and has times."""
        turn, dip = np.meshgrid(np.radians(np.arange(-179.7, 180, 0.6)), np.radians(self.beams_deg))
        rays = np.dstack([np.cos(dip) * np.cos(turn), np.cos(dip) * np.sin(turn), np.sin(dip)])
        rays, times_s = rays.reshape(-1, 3), np.float32(turn.ravel() / 2 / np.pi * 0.1)
        lidar = pose @ BASE_FROM_LIDAR
        eyes_m = lidar[:3, 3] + np.outer(times_s * speed_m_s, pose[:3, 0])
        range_m, rgb = self.cast(eyes_m, rays @ lidar[:3, :3].T, extra)
        range_m += np.random.default_rng(number).normal(0, 0.01, len(range_m))
        intensity = None if gains is None else rgb[:, 0] * np.repeat(gains, turn.shape[1])
        scan = Scan(
            rays * range_m.clip(max=1e3)[:, None],
            BASE_FROM_LIDAR,
            0,
            times_s if speed_m_s else None,
            intensity,
        )
        image = np.full((CAMERA.height_px, CAMERA.width_px, 3), GREY, np.uint8)
        if seen:
            u, v = np.meshgrid(np.arange(CAMERA.width_px), np.arange(CAMERA.height_px))
            rays = np.dstack(
                [(u - CAMERA.cx_px) / CAMERA.fx_px, (v - CAMERA.cy_px) / CAMERA.fy_px, u * 0 + 1]
            )
            camera = pose @ BASE_FROM_CAMERA
            rgb = self.cast(camera[:3, 3], rays.reshape(-1, 3) @ camera[:3, :3].T, extra)[1]
            image[:] = rgb.reshape(image.shape)
        return Frame(
            number * 10**8, (CameraImage(image, CAMERA, BASE_FROM_CAMERA),), (scan,), odometry
        )


def surveyed(frames):
    """The surveyor after those frames, and the odometry of each."""
    surveyor = Surveyor(Layout(), SurveySettings())
    return surveyor, [surveyor.remember(frame) for frame in frames]

"""Readings of a virtual camera and LiDAR."""

from dataclasses import dataclass

import cv2
import numpy as np

from gccg_ros.geometry import rigid
from gccg_ros.geometry.camera import PinholeCamera
from gccg_ros.sensors.frame import Scan
from gccg_ros.simulation import rays
from gccg_ros.simulation.rasters import CELL_M
from gccg_ros.simulation.rig import Rig
from gccg_ros.simulation.scene import Scene

_RADIANCE = (np.arange(256, dtype=np.float32) / 255) ** 4 * rays.WHITE_RADIANCE


@dataclass(frozen=True)
class Daylight:
    rgb: np.ndarray
    """Its rows are sunlight, shade and sky."""
    gleam: float
    """How much brighter the ground is towards the sun."""
    well_exposed: bool = False
    """Otherwise a camera may burn out the sunlit ground, or drown the shade."""


FAIR_DAY = Daylight(np.array([[1.05, 1, 0.95], [0.3, 0.35, 0.42], [1.6, 2, 2.6]], "f4"), 0.2, True)


def random_daylight(rng: np.random.Generator) -> Daylight:
    sunny = rng.random() < 0.75
    shade = np.exp(rng.uniform(-3, -1)) if sunny else rng.uniform(0.6, 0.95)
    blueness = (rng.uniform(0.1, 0.6) if sunny else 0.05) * np.array([-1, -0.1, 1])
    sunlight = np.exp(rng.uniform(0, 0.18) * np.array([1, 0, -1]))
    sky = [1.6, 2.0, 2.6] if sunny else [shade] * 3
    rgb = np.array([sunlight, shade * np.exp(blueness), sky], np.float32)
    return Daylight(rgb, rng.exponential(0.8) * sunny)


class VirtualCamera:
    """One camera's exposure, white balance, tone curve, glare and blur."""

    def __init__(self, rng: np.random.Generator, camera: PinholeCamera, light: Daylight) -> None:
        self._rng, self._camera, self._light = rng, camera, light
        u_px, v_px = np.meshgrid(np.arange(camera.width_px), np.arange(camera.height_px))
        right, down = (u_px - camera.cx_px) / camera.fx_px, (v_px - camera.cy_px) / camera.fy_px
        self._rays = np.array([right.ravel(), down.ravel(), np.ones(right.size)], np.float32)

        self._balance = np.exp(rng.normal(0, 0.05, 3))
        self._mid_grey = np.exp(rng.normal(-1.7, 0.5))
        self._gamma, self._glare = rng.uniform(0.42, 1.05), rng.exponential(0.008)
        if light.well_exposed:
            self._mid_grey, self._gamma = 0.1, 0.55
        self._black = rng.uniform(0, 0.02)
        self._blur_px = rng.uniform(0.3, 1.0)

    def image(self, scene: Scene, scene_from_camera: np.ndarray) -> np.ndarray:
        heading_rad = float(np.arctan2(scene_from_camera[1, 2], scene_from_camera[0, 2]))
        level_from_camera = rigid.from_euler([0, 0, 0], -heading_rad) @ scene_from_camera
        level_from_camera[:3, 3] = 0
        x, y, z = rigid.apply(level_from_camera, self._rays)
        azimuth_rad, slope = np.arctan2(y, x), z / np.sqrt(x * x + y * y)
        step = 1 / float(self._camera.fx_px)
        azimuths_rad = np.arange(
            azimuth_rad.min(), azimuth_rad.max() + step, step, dtype=np.float64
        )
        slopes = np.arange(slope.min(), slope.max() + step, step, dtype=np.float64)

        fan = (scene_from_camera[:3, 3].copy(), azimuths_rad + heading_rad, slopes)
        rasters = (scene.heights_m, scene.kind, scene.shadow_ceiling_m, scene.ground_albedo)
        rasters_and_sides = (*rasters, scene.wall_albedo, scene.leaf_albedo)
        hits = rays.march(scene.heights_m, scene.leaf_density, *fan)
        gleam = self._light.gleam * np.exp(4 * (np.cos(fan[1] - scene.sun_azimuth_rad) - 1))
        shaded = rays.shade(rasters_and_sides, self._light.rgb, gleam, *fan, *hits)
        shape = (self._camera.height_px, self._camera.width_px)
        column = ((slope - slope.min()) / step).reshape(shape)
        row = ((azimuth_rad - azimuth_rad.min()) / step).reshape(shape)
        image = cv2.remap(shaded, column, row, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return self._develop(cv2.GaussianBlur(image, (3, 3), self._blur_px))

    def _develop(self, image: np.ndarray) -> np.ndarray:
        metered = _RADIANCE[image[int(self._camera.cy_px) // 2 :: 8, ::8]]
        exposure = self._mid_grey * np.exp(self._rng.normal(0, 0.03)) / np.sqrt(metered).mean() ** 2
        exposed = _RADIANCE[:, None] * exposure * self._balance + self._glare - self._black
        curve = 0.48 * (np.maximum(exposed, 0) / 0.2) ** self._gamma
        return cv2.LUT(image, (255 * np.minimum(curve, 1)).astype(np.uint8)[:, None])


def scan(rng: np.random.Generator, scene: Scene, rig: Rig, scene_from_base: np.ndarray) -> Scan:
    scene_from_lidar = scene_from_base @ rig.base_from_lidar
    azimuths_rad = np.radians(np.arange(-180, 180, rig.azimuth_step_deg))
    azimuths_rad += rigid.yaw_of(scene_from_base)
    slopes = np.tan(np.radians(rig.beams_deg))
    eye_m = scene_from_lidar[:3, 3].copy()
    run_m, surface = rays.march(scene.heights_m, scene.leaf_density, eye_m, azimuths_rad, slopes)
    # Dark ground at a grazing angle is the first thing that a LiDAR loses.
    lost = rig.dropped_share * np.where(surface == rays.GROUND, 0.5 + (run_m / 25) ** 2, 1)
    fan, beam = np.nonzero((surface != rays.SKY) & (rng.random(run_m.shape, np.float32) > lost))
    distance_m = run_m[fan, beam] + 0.02 * rng.standard_normal(len(fan), np.float32)
    directions = np.array(
        [np.cos(azimuths_rad)[fan], np.sin(azimuths_rad)[fan], slopes[beam]], np.float32
    )
    level_m, intensity = directions * distance_m, None
    if rig.laser_gains is not None:
        column, row = ((level_m[axis] + eye_m[axis]) / CELL_M for axis in (0, 1))
        cells = np.ravel_multi_index((np.int32(row), np.int32(column)), scene.kind.shape, "clip")
        speckle = 1 + 0.15 * rng.standard_normal(len(fan), np.float32)
        intensity = np.maximum(scene.reflectance.take(cells) * rig.laser_gains[beam] * speckle, 0)
    lidar_from_level = rigid.rigid(scene_from_lidar[:3, :3].T, [0, 0, 0])
    points_m = rigid.apply(lidar_from_level, level_m).T
    return Scan(points_m, rig.base_from_lidar, intensity=intensity, ring=beam)

"""A straight, simulated street that repeats every 44 m, with its map, and drives with faults."""

import dataclasses
import functools
import math
from typing import NamedTuple

import cv2
import numpy as np

from gccg_ros.geometry import rigid
from gccg_ros.geometry.geodesy import GeoPose, LocalFrame
from gccg_ros.sensors.frame import CameraImage, Frame, GnssFix
from gccg_ros.simulation import sensors
from gccg_ros.simulation.demo_drive import demo_place
from gccg_ros.simulation.rasters import CELL_M
from gccg_ros.simulation.rig import roof_rig
from gccg_ros.simulation.scene import TERRAIN, build_scene

PERIOD_M, PIXEL_M, FIRST_M, LANE_M = 44, 0.2, 100, 44.5
EARTH = LocalFrame(GeoPose(58.0, 26.0))
RIG = dataclasses.replace(roof_rig(), azimuth_step_deg=0.4)


@functools.cache
def street():
    """Four periods of it as a scene; and one as a photo, by y and x."""
    place = demo_place()
    scene = build_scene(np.random.default_rng(2), place, place.routes_m[0][[0, -1]])
    rasters = {}
    for name, raster in vars(scene).items():
        if isinstance(raster, np.ndarray) and len(raster) > 4:
            cell_m = CELL_M * len(scene.kind) / len(raster)
            part = raster[:, round(FIRST_M / cell_m) : round((FIRST_M + PERIOD_M) / cell_m)]
            rasters[name] = np.concatenate([part] * 4, axis=1)
    rasters["heights_m"] -= rasters["heights_m"][..., TERRAIN, None].copy()
    scene_from_pixel = [[PIXEL_M, 0, FIRST_M + PIXEL_M / 2], [0, PIXEL_M, PIXEL_M / 2], [0, 0, 1]]
    place_from_pixel = rigid.affine(scene.place_from_scene)[:2] @ scene_from_pixel
    shape = round(len(scene.kind) * CELL_M / PIXEL_M), round(PERIOD_M / PIXEL_M)
    photo = place.crop(place.photo, place_from_pixel, shape, cv2.INTER_CUBIC)
    return dataclasses.replace(scene, **rasters), cv2.cvtColor(photo, cv2.COLOR_RGB2RGBA)


class Map:
    """`offset_m` misplaces it, to the east and north."""

    def __init__(self, offset_m=(0, 0)):
        self._offset_m = offset_m

    def crop(self, frame, local_from_grid, grid):
        street_from_grid = EARTH.to_local(frame.to_earth(local_from_grid))
        street_from_grid[:2, 3] -= self._offset_m
        matrix = rigid.affine(street_from_grid)[:2] @ grid.metres_from_pixel() / PIXEL_M
        flags, size = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, (grid.size_px,) * 2
        matrix[:, 2] -= 0.5
        return cv2.warpAffine(street()[1], matrix, size, flags=flags, borderMode=cv2.BORDER_WRAP)


class Moment(NamedTuple):
    frame: Frame
    truth: GeoPose
    restarts: tuple[str, ...]
    """The nodes that start again just before it."""


def along_m(time_s):
    return 10 * time_s + 6 * (1 - math.cos(time_s / 2.5))


def drive(count, faults=(), wheels=None, gnss=range(0), seed=0, turned_deg=0.0):
    """`faults` are kinds with the frames that have them. `wheels` is their scale and their drift in
    degrees a second, and `gnss` the frames that have a fix. The rig is `turned_deg` askew."""
    rng, scene = np.random.default_rng(seed), street()[0]
    light = sensors.random_daylight(np.random.default_rng(0))
    camera = sensors.VirtualCamera(np.random.default_rng(0), RIG.camera, light)
    odom_from_base, gnss_drift_m, last = np.eye(4), rng.normal(0, 0.5, 2), None
    spliced_m = clock_s = last_m = 0.0
    for number in range(count):
        now = {kind for kind, frames in faults if number in frames}
        begun = {kind for kind, frames in faults if number == frames[0]}
        spliced_m, clock_s = spliced_m + 10 * ("splice" in begun), clock_s - 5 * ("clock" in begun)
        x_m = along_m(number / 10) + spliced_m
        if wheels and number and "stuck wheels" not in now:
            rolled_m = (along_m(number / 10) - last_m) * wheels[0]
            odom_from_base = odom_from_base @ rigid.planar_exp(
                np.array([rolled_m, 0, math.radians(wheels[1]) / 10])
            )
        last_m = along_m(number / 10)
        if "hole" in now:
            continue
        stamp_ns, truth = (
            round((1000 + number / 10 + clock_s) * 1e9),
            rigid.from_planar(x_m, LANE_M),
        )
        rig = rigid.from_planar(66 + (x_m - 66) % PERIOD_M, LANE_M, math.radians(turned_deg))
        images = (
            CameraImage(
                camera.image(scene, rig @ RIG.base_from_camera), RIG.camera, RIG.base_from_camera
            ),
        )
        scans = (sensors.scan(rng, scene, RIG, rig),)
        if last and now & {"frozen lidar", "frozen sensors"}:
            scans = last.scans
        if last and now & {"frozen camera", "frozen sensors"}:
            images = last.images
        fix = None
        if number in gnss:
            error_m = (
                gnss_drift_m + rng.normal(0, 0.5, 2) + np.array([25, 6]) * ("gnss jump" in now)
            )
            fix = GnssFix(stamp_ns, EARTH.to_earth(rigid.from_planar(*error_m) @ truth), np.eye(2))
        images = () if "dead camera" in now else images
        last = Frame(stamp_ns, images, scans, odom_from_base if wheels else None, gnss=fix)
        yield Moment(last, EARTH.to_earth(truth), tuple(begun & {"localizer", "synchronizer"}))

"""A virtual vehicle that drives along a route and records frames."""

from dataclasses import dataclass

import numpy as np

from gccg_ros.geometry import rigid
from gccg_ros.sensors.frame import CameraImage, Frame
from gccg_ros.simulation import sensors, traffic
from gccg_ros.simulation.place import Place
from gccg_ros.simulation.rig import Rig
from gccg_ros.simulation.route import Route
from gccg_ros.simulation.scene import build_scene

PERIOD_S = 0.1
LOOKAHEAD_M = 44.0
"""How far a route should go on past the last frame."""


@dataclass(frozen=True)
class SimulatedFrame:
    frame: Frame
    place_from_base: np.ndarray
    """The truth. The frame's own odometry drifts."""


class SimulatedDrive:
    """Call `step` for each frame, at 10 Hz of simulated time."""

    def __init__(
        self,
        rng: np.random.Generator,
        place: Place,
        route_place_m: np.ndarray,
        rig: Rig,
        speed_m_s: float,
        light: sensors.Daylight | None = None,
    ) -> None:
        self._rng, self._rig, self._speed_m_s = rng, rig, speed_m_s
        self._scene = build_scene(rng, place, route_place_m)
        scene_from_place = rigid.inverse(self._scene.place_from_scene)
        self._route = Route(route_place_m @ scene_from_place[:2, :2].T + scene_from_place[:2, 3])
        self._traffic = traffic.random_traffic(rng, self._route.length_m, speed_m_s)
        light = light or sensors.random_daylight(rng)
        self._cameras = []
        for yaw_rad in (0.0, *rig.more_cameras_rad):
            base_from_camera = rig.base_from_camera.copy()
            base_from_camera[:3, :3] = (rigid.from_planar(0, 0, yaw_rad) @ base_from_camera)[:3, :3]
            error_rad = np.radians(rng.normal(0, rig.calibration_error_deg, 3))
            reported = base_from_camera @ rigid.from_euler([0, 0, 0], *error_rad)
            camera = sensors.VirtualCamera(rng, rig.camera, light)
            self._cameras.append((camera, base_from_camera, reported))
        self._drift = np.eye(4)
        self._number = self._halts = 0

    def step(self, halted: bool = False) -> SimulatedFrame:
        rng, rig, scene, time_s = self._rng, self._rig, self._scene, self._number * PERIOD_S
        self._halts += halted
        along_m = 2 + self._speed_m_s * (self._number - self._halts) * PERIOD_S
        sway = rigid.from_euler([0, 0, 0], 0, *np.radians(rng.normal(0, 0.15, 2)))
        scene_from_base = self._pose(along_m) @ sway
        at_exposure = self._pose(along_m + self._speed_m_s * rig.clock_error_s) @ sway
        with traffic.placed(scene, self._route, self._traffic, time_s):
            images = tuple(
                CameraImage(camera.image(scene, at_exposure @ mounted), rig.camera, reported)
                for camera, mounted, reported in self._cameras
            )
            scan = sensors.scan(rng, scene, rig, scene_from_base)
        slip = rigid.from_euler(rng.normal(0, 0.008, 3), *np.radians(rng.normal(0, 0.015, 3)))
        odom_from_base = self._drift @ scene_from_base @ slip
        self._drift = odom_from_base @ rigid.inverse(scene_from_base)
        self._number += 1
        frame = Frame(round(time_s * 1e9), images, (scan,), odom_from_base)
        return SimulatedFrame(frame, scene.place_from_scene @ scene_from_base)

    def _pose(self, along_m: float) -> np.ndarray:
        """`scene_from_base`, with the axles on the terrain."""
        x_m, y_m, yaw_rad = self._route.pose(along_m)
        rear_m, front_m = (
            self._scene.terrain_m(*self._route.pose(along_m + d)[:2]) for d in (0, 3)
        )
        return rigid.from_euler([x_m, y_m, rear_m], yaw_rad, np.arctan2(rear_m - front_m, 3))

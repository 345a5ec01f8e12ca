"""The report's view of the localizer: its track, ellipses, peaks and walls on the imagery."""

from collections import deque

import cv2
import numpy as np

from gccg_ros.fusion.fix import Fix
from gccg_ros.geometry import rigid
from gccg_ros.geometry.grid import Grid
from gccg_ros.geometry.patch import Patch, resample
from gccg_ros.localizer import Localizer
from gccg_ros.survey import layers
from gccg_ros.surveyor import Observation

_GRID = Grid(size_px=360, extent_m=90, anchor="robot")
_ACCEPTED, _REJECTED, _PEAK, _STANDING = (0, 230, 255), (255, 120, 0), (255, 0, 200), (255, 255, 0)
_SIGMAS_95 = 2.448
_SHOWN_DROP = 2.0


class MapPicture:
    def __init__(self) -> None:
        self._recent: deque[Fix] = deque(maxlen=150)
        self._survey: Patch | None = None

    def note(self, fix: Fix, observation: Observation) -> None:
        self._recent.append(fix)
        self._survey, self._odometry = observation.survey or self._survey, observation.odometry

    def draw(self, localizer: Localizer, fix: Fix) -> np.ndarray:
        """North up, about the vehicle."""
        map_from_view = rigid.from_euler(localizer.frame.to_local(fix.pose)[:3, 3], np.pi / 2)
        pixel_from_map = np.linalg.inv(rigid.affine(map_from_view) @ _GRID.metres_from_pixel())
        rgb = localizer.imagery.crop(localizer.frame, map_from_view, _GRID)[..., :3]

        picture = np.ascontiguousarray(rgb)
        map_from_odom = localizer.frame.to_local(fix.pose) @ rigid.inverse(
            rigid.planar(self._odometry.odom_from_base)
        )
        if (survey := self._survey) is not None:
            standing = (survey["cover"] == layers.STANDING) * survey["sure"]
            own_from_view = rigid.inverse(map_from_odom @ survey.odom_from_grid) @ map_from_view
            picture[resample(standing, survey.grid, own_from_view, _GRID) > 127] = _STANDING
        match = localizer.tracker.match if localizer.tracker else None
        for mode in (modes := match.modes if match else ()):
            if (strength := 1 + (mode.height - modes[0].height) / _SHOWN_DROP) > 0:
                u, v, _ = pixel_from_map @ [*mode.map_from_base[:2, 3], 1]
                cv2.circle(
                    picture, (round(u), round(v)), round(2 + 6 * strength), _PEAK, 2, cv2.LINE_AA
                )

        for age, earlier in enumerate(reversed(self._recent)):
            map_from_base = rigid.affine(localizer.frame.to_local(earlier.pose))
            (u, tip_u), (v, tip_v), _ = pixel_from_map @ map_from_base @ [[0, 5], [0, 0], [1, 1]]
            colour = _ACCEPTED if earlier.accepted else _REJECTED
            cv2.circle(picture, (round(u), round(v)), 1, colour, -1, cv2.LINE_AA)
            if age == 0 or (earlier.accepted and age % 10 == 0):
                variances, axes = np.linalg.eigh(earlier.covariance[:2, :2])
                size_px = 2 * _SIGMAS_95 * np.sqrt(variances) / _GRID.cell_m
                angle_deg = -np.degrees(np.arctan2(axes[1, 0], axes[0, 0]))
                cv2.ellipse(picture, ((u, v), size_px, angle_deg), colour, 1, cv2.LINE_AA)
            if age == 0:
                ends = (round(u), round(v)), (round(tip_u), round(tip_v))
                cv2.arrowedLine(picture, *ends, colour, 2, cv2.LINE_AA, tipLength=0.35)
        return picture


def map_crop(localizer: Localizer, fix: Fix, observation: Observation) -> np.ndarray:
    """The imagery on the generated image's grid, if the pose is right."""
    map_from_grid = localizer.frame.to_local(fix.pose) @ rigid.planar(observation.base_from_grid)
    rgba = localizer.imagery.crop(localizer.frame, map_from_grid, observation.conditions.grid)
    return np.ascontiguousarray(rgba[..., :3])

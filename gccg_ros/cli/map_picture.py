"""The report's view of the localizer: its track, ellipses, peaks and walls on the imagery."""

import math
from collections import deque

import cv2
import numpy as np

from gccg_ros.fusion.fix import Fix
from gccg_ros.geometry import rigid
from gccg_ros.geometry.geodesy import LocalFrame
from gccg_ros.geometry.grid import Grid
from gccg_ros.geometry.patch import Patch, resample
from gccg_ros.localizer import Localizer
from gccg_ros.matching.search import Match
from gccg_ros.survey import layers
from gccg_ros.surveyor import Observation

_GRID = Grid(size_px=360, extent_m=90, anchor="robot")
_KEPT_GRID, _RENEWED_AFTER_M = Grid(size_px=640, extent_m=160, anchor="robot"), 25.0
"""The imagery is read for a while ahead."""
_ACCEPTED, _REJECTED, _PEAK, _STANDING = (0, 230, 255), (255, 120, 0), (255, 0, 200), (255, 255, 0)
_SIGMAS_95 = 2.448
_SHOWN_DROP = 2.0


class MapPicture:
    """Give `note` every fix. The pictures are of the last."""

    def __init__(self) -> None:
        self._trail: deque[tuple[Fix, np.ndarray]] = deque(maxlen=150)
        self._frame: LocalFrame | None = None
        self._survey: Patch | None = None
        self._kept: tuple[np.ndarray, np.ndarray] | None = None
        """Imagery on _KEPT_GRID, and that grid's pose on the map."""

    def note(self, fix: Fix, observation: Observation, localizer: Localizer) -> None:
        if (frame := localizer.frame) is not self._frame:
            self._frame, self._kept = frame, None
            for _ in range(len(self._trail)):
                earlier, _ = self._trail.popleft()
                self._trail.append((earlier, frame.to_local(earlier.pose)))
        self._trail.append((fix, frame.to_local(fix.pose)))
        self._localizer, self._observation = localizer, observation
        self._survey = observation.survey or self._survey

    def draw(self) -> np.ndarray:
        """North up, about the vehicle."""
        map_from_base = self._trail[-1][1]
        centre_m = np.rint(map_from_base[:2, 3] / _GRID.cell_m) * _GRID.cell_m
        map_from_view = rigid.from_euler([*centre_m, 0], np.pi / 2)
        pixel_from_map = np.linalg.inv(rigid.affine(map_from_view) @ _GRID.metres_from_pixel())
        picture = self._imagery(map_from_view, _GRID, cv2.INTER_NEAREST)
        if (survey := self._survey) is not None:
            base_from_odom = rigid.inverse(rigid.planar(self._observation.odometry.odom_from_base))
            map_from_own = map_from_base @ base_from_odom @ survey.odom_from_grid
            standing = (survey["cover"] == layers.STANDING) * survey["sure"]
            own_from_view = rigid.inverse(map_from_own) @ map_from_view
            picture[resample(standing, survey.grid, own_from_view, _GRID) > 127] = _STANDING
        if (tracker := self._localizer.tracker) and tracker.match:
            _draw_peaks(picture, pixel_from_map, tracker.match)
        self._draw_trail(picture, pixel_from_map)
        return picture

    def crop(self) -> np.ndarray:
        """The imagery on the generated image's grid, if the pose is right."""
        map_from_grid = self._trail[-1][1] @ rigid.planar(self._observation.base_from_grid)
        return self._imagery(map_from_grid, self._observation.conditions.grid, cv2.INTER_CUBIC)

    def _imagery(self, map_from_grid: np.ndarray, grid: Grid, interpolation: int) -> np.ndarray:
        centre_m, localizer = self._trail[-1][1][:2, 3], self._localizer
        if self._kept is None or math.dist(centre_m, self._kept[1][:2, 3]) > _RENEWED_AFTER_M:
            map_from_kept = rigid.from_euler([*np.rint(centre_m), 0], np.pi / 2)
            rgba = localizer.imagery.crop(localizer.frame, map_from_kept, _KEPT_GRID)
            self._kept = cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB), map_from_kept
        kept, map_from_kept = self._kept
        kept_from_grid = rigid.inverse(map_from_kept) @ map_from_grid
        return resample(kept, _KEPT_GRID, kept_from_grid, grid, interpolation)

    def _draw_trail(self, picture: np.ndarray, pixel_from_map: np.ndarray) -> None:
        fixes, poses = zip(*reversed(self._trail), strict=True)
        places_px = np.array(poses)[:, [0, 1, 3], 3] @ pixel_from_map[:2].T
        for age, (fix, (u, v)) in enumerate(zip(fixes, places_px.tolist(), strict=True)):
            colour = _ACCEPTED if fix.accepted else _REJECTED
            cv2.circle(picture, (round(u), round(v)), 1, colour, -1, cv2.LINE_AA)
            if age == 0 or (fix.accepted and age % 10 == 0):
                variances, axes = np.linalg.eigh(fix.covariance[:2, :2])
                size_px = 2 * _SIGMAS_95 * np.sqrt(variances) / _GRID.cell_m
                angle_deg = -np.degrees(np.arctan2(axes[1, 0], axes[0, 0]))
                cv2.ellipse(picture, ((u, v), size_px, angle_deg), colour, 1, cv2.LINE_AA)
            if age == 0:
                tip_u, tip_v, _ = pixel_from_map @ rigid.affine(poses[0]) @ [5, 0, 1]
                ends = (round(u), round(v)), (round(tip_u), round(tip_v))
                cv2.arrowedLine(picture, *ends, colour, 2, cv2.LINE_AA, tipLength=0.35)


def _draw_peaks(picture: np.ndarray, pixel_from_map: np.ndarray, match: Match) -> None:
    for mode in match.modes:
        if (strength := 1 + (mode.height - match.modes[0].height) / _SHOWN_DROP) > 0:
            u, v, _ = pixel_from_map @ [*mode.map_from_base[:2, 3], 1]
            radius_px = round(2 + 6 * strength)
            cv2.circle(picture, (round(u), round(v)), radius_px, _PEAK, 2, cv2.LINE_AA)

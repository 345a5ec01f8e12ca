"""All that the vehicle has seen within about 50 m, in constant memory."""

from collections import defaultdict
from collections.abc import Mapping

import cv2
import numpy as np

from gccg_ros.geometry import rigid
from gccg_ros.geometry.grid import Grid
from gccg_ros.geometry.patch import Layout, Patch
from gccg_ros.motion.trajectory import MAX_SLIP_M, Odometry
from gccg_ros.sensors.sweep import Sweep
from gccg_ros.survey import cells, ground
from gccg_ros.survey.aloft import Aloft
from gccg_ros.survey.camera_view import CameraView
from gccg_ros.survey.conditions import GroundWarp, RecentScans, hand_set_warp, unprojected_layers
from gccg_ros.survey.layers import (
    ALL_CONDITIONS,
    ALOFT_LAYERS,
    CONDITION_LAYERS,
    SURVEY_LAYERS,
    SURVEYED_LAYERS,
)
from gccg_ros.survey.painter import Painter
from gccg_ros.survey.reflectance import GAIN_STRIDE, LaserGains
from gccg_ros.survey.regrid import regrid

SURROUNDINGS = Layout(
    grid=Grid(size_px=cells.SIZE, extent_m=cells.SIZE * cells.CELL_M, anchor="robot")
)
"""Of the whole survey. Its axes are those of `odom`."""
_FULL_VIEW_M = 1.5


class Survey:
    """Give it the frames of one drive in order."""

    def __init__(self, layout: Layout, scans: int) -> None:
        """`layout` is that of the conditions, and `scans` the number in CP-RSI."""
        self._layout, self._warp = layout, GroundWarp(layout.grid)
        self.recent_scans = RecentScans(layout.grid, scans)
        self._cells, self._ground, self._gains = cells.Cells(), ground.GroundSurface(), LaserGains()
        self._aloft = Aloft()
        self._painters: dict[int, Painter] = defaultdict(Painter)
        self._counted_m, self._settled_slip_m = -np.inf, 0.0
        self.lit = False
        """Whether a camera showed any ground in the newest frame."""

    def add(
        self,
        sweep: Sweep,
        views: Mapping[int, CameraView],
        base_from_grid: np.ndarray,
        odometry: Odometry,
    ) -> None:
        """`sweep` is deskewed, and `views` are by camera. The grid is on the ground."""
        moved_m, self.base_from_grid = self._follow(odometry), base_from_grid
        self._stamp_ns = odometry.stamp_ns
        self._odom_from_grid = odometry.odom_from_base @ base_from_grid
        window_from_odom = rigid.from_planar(*-self._cells.corner * cells.CELL_M)
        window_from_grid = window_from_odom @ self._odom_from_grid
        points_m = rigid.apply(window_from_odom @ odometry.odom_from_base, sweep.points_base_m)
        self._ground.update(points_m, window_from_grid)
        indices, height_m = self._cells.locate(points_m, self._ground.z_m)
        self._cells.add_returns(indices, height_m, self._ground.clear, moved_m)
        self._add_reflectance(sweep, indices, height_m, moved_m)
        self._aloft.follow(self._odom_from_grid, self._ground.z_m)

        self._points_grid_m = rigid.apply(rigid.inverse(base_from_grid), sweep.points_base_m)
        self._looking = [self._painters[number] for number in views]
        self._first = views.get(0)
        # A bank hides what is behind it, and so does a car that stands downhill, below the plane.
        obstacle = np.maximum(self._points_grid_m[2], height_m / 3) > cells.OBSTACLE_M
        uncoloured = np.ones(len(height_m), bool)
        coloured, colours, self.lit = [np.zeros(0, int)], [np.zeros((0, 3), np.uint8)], False
        for painter, view in zip(self._looking, views.values(), strict=True):
            visible, rgb = painter.look(view, self._points_grid_m, obstacle)
            if painter.paint_ground(
                self._cells, self._ground, rigid.inverse(window_from_grid), moved_m
            ):
                painter.paint_upright(
                    self._cells, indices.take(visible), height_m.take(visible), rgb, moved_m
                )
                self._aloft.paint(view, painter.gain, moved_m)
                self.lit = True
            first = uncoloured.take(visible)
            uncoloured[visible] = False
            coloured.append(visible.compress(first))
            colours.append(rgb.compress(first, axis=0))
        self.recent_scans.add(
            self._points_grid_m, np.hstack(coloured), np.vstack(colours), self._odom_from_grid
        )

    def patch(self) -> Patch:
        """All round."""
        layers = self._cells.layers(self._exposure())
        return Patch(self._stamp_ns, SURROUNDINGS, SURVEY_LAYERS, layers, self._odom_from_centre())

    def conditions(self, names: tuple[str, ...] = ALL_CONDITIONS) -> Patch:
        """On the layout's grid. `names` are whole groups of ALL_CONDITIONS, in its order."""
        parts = self._projections() if CONDITION_LAYERS[0] in names else []
        if SURVEYED_LAYERS[0] in names:
            own_from_grid = rigid.inverse(self._odom_from_centre()) @ self._odom_from_grid
            placement = SURROUNDINGS.grid, own_from_grid, self._layout.grid
            parts.append(regrid(self._cells, self._exposure(), *placement))
        if ALOFT_LAYERS[0] in names:
            parts.append(self._aloft.layers(self._exposure(), self._layout.grid))
        return Patch(self._stamp_ns, self._layout, names, cv2.merge(parts), self._odom_from_grid)

    def _projections(self) -> list[np.ndarray]:
        """CP-RSI and I-RSI."""
        size_px, first = self._layout.grid.size_px, self._first
        if first is None and self._layout.geometry != "calibrated":
            return [np.zeros((size_px, size_px, len(CONDITION_LAYERS)), np.uint8)]
        if first and self._layout.geometry == "none":
            return [unprojected_layers(self._points_grid_m, first, size_px)]
        if first and self._layout.geometry == "hand_set":
            return [self.recent_scans.cp_rsi(), hand_set_warp(first, size_px)]
        i_rsi = self._warp([(painter.view, painter.hides) for painter in self._looking])
        return [self.recent_scans.cp_rsi(), i_rsi]

    def _odom_from_centre(self) -> np.ndarray:
        return rigid.from_planar(*(self._cells.corner + cells.SIZE // 2) * cells.CELL_M)

    def _exposure(self) -> float:
        """Images are levelled to the cells, which so can grow brighter than a byte holds."""
        return 1 / max(float(self._painters[0].gain.max()), 1.0)

    def _follow(self, odometry: Odometry) -> float:
        """Roll the window to the vehicle. Returns the way that this frame counts for."""
        middle = np.floor(odometry.odom_from_base[:2, 3] / ground.CELL_M).astype(np.int64)
        corner = 2 * middle - cells.SIZE // 2
        self._ground.shift(*(corner - self._cells.corner) // 2)
        self._cells.roll_to(corner)
        if odometry.slip_m - self._settled_slip_m > MAX_SLIP_M:
            self._cells.fade()
            self._ground.forget()
            self._aloft.forget()
            self.recent_scans.clear()
            self._counted_m, self._settled_slip_m = -np.inf, odometry.slip_m
        moved_m, self._counted_m = odometry.distance_m - self._counted_m, odometry.distance_m
        return min(moved_m, _FULL_VIEW_M)

    def _add_reflectance(
        self, sweep: Sweep, indices: np.ndarray, height_m: np.ndarray, moved_m: float
    ) -> None:
        low = np.abs(height_m) < cells.ON_THE_GROUND_M
        usable = np.flatnonzero(low & (sweep.intensity > 0) & (indices >= 0))
        known = self._cells.reflectance(indices.take(usable[::GAIN_STRIDE]))
        values = self._gains.level(sweep.laser.take(usable), sweep.intensity.take(usable), known)
        # Near returns weigh more by their number alone.
        self._cells.add_reflectance(
            indices.take(usable), values, np.asarray(np.isfinite(values), np.float32), moved_m
        )

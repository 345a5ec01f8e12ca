"""One camera's part in the survey: the colours of the ground, and of what stands on it."""

import numpy as np

from gccg_ros.geometry import rigid
from gccg_ros.survey import ground
from gccg_ros.survey.body import CLEAR_ROW, Body
from gccg_ros.survey.camera_view import CameraView, Directions, Occlusion
from gccg_ros.survey.cells import OBSTACLE_M, Cells, add_weighted

_MAX_RANGE_M, _FINE_RANGE_M, _UNIT_RANGE_M = 36.0, 13.0, 8.0
"""A view's weight falls with the fourth power of its range: a pixel's footprint grows with the
square along the line of sight, and so does the shift from an error of pitch."""
_LEVELLED_SHARE = 0.85
"""Of an image's difference in exposure from the cells, so that they follow the camera in time."""
_MIN_LEVELLING_SAMPLES, _LEVELLING_STRIDE, _BLACK_LEVEL = 30, 8, 8
_SKY_BLUE, _SKY_WEIGHT = 220, 0.02
"""So bright a pixel at a return is mostly sky, through leaves or past an edge."""
_DARK = 12
"""An image whose ground is no brighter than this paints nothing."""


class Painter:
    """Call `look` with each image before anything else."""

    def __init__(self) -> None:
        self._body, self.gain = Body(), np.ones(3, np.float32)

    def look(
        self, view: CameraView, points_grid_m: np.ndarray, obstacle: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The indices of the scan's points that the camera sees, and their colours."""
        self.view, self.gain = view, np.ones(3, np.float32)
        u_px, v_px, usable = view.project(points_grid_m)
        directions = view.directions(points_grid_m.take(inside := np.flatnonzero(usable), axis=1))
        self._occlusion = Occlusion(directions.take(np.flatnonzero(obstacle.take(inside))))
        visible = inside.compress(~self._hidden(directions))
        return visible, view.colours(u_px.take(visible), v_px.take(visible))

    def hides(self, points_grid_m: np.ndarray) -> np.ndarray:
        return self._hidden(self.view.directions(points_grid_m))

    def paint_ground(
        self,
        cells: Cells,
        surface: ground.GroundSurface,
        grid_from_window: np.ndarray,
        moved_m: float,
    ) -> bool:
        """Whether there was light enough."""
        indices, points_m = self._candidates(cells, surface, grid_from_window)
        u_px, v_px, usable = self.view.project(points_m)
        directions = self.view.directions(points_m)
        visible = np.flatnonzero(usable & ~self._occlusion.hides(directions))
        indices, directions = indices.take(visible), directions.take(visible)
        rgb = np.asarray(self.view.colours(u_px.take(visible), v_px.take(visible)), np.float32)
        if not len(rgb) or np.mean(rgb[::_LEVELLING_STRIDE] > _DARK) < 0.1:
            return False
        known, far = cells.colour_from_afar(indices), directions.row >= CLEAR_ROW
        self.gain = _exposure_gain(*(each[::_LEVELLING_STRIDE] for each in (rgb, known, far)))
        rgb *= self.gain
        if moved_m and self._body.observe(directions, rgb, known, moved_m):
            cells.near[:] = 0  # Some of it was the body.
        nearness = _UNIT_RANGE_M / np.maximum(directions.range_m, _UNIT_RANGE_M / 2)
        weights = np.square(nearness * nearness) / np.where(
            directions.range_m < _FINE_RANGE_M, 4, 1
        )
        add_weighted(cells.far, indices, rgb, np.float32(weights * far), moved_m)
        near = ~(far | self._body.covers(directions))
        add_weighted(cells.near, indices, rgb, np.float32(weights * near), moved_m)
        return True

    def paint_upright(
        self,
        cells: Cells,
        indices: np.ndarray,
        height_m: np.ndarray,
        rgb: np.ndarray,
        moved_m: float,
    ) -> None:
        """With the colours of a scan's returns. The top counts most, as it does from above."""
        weights = np.square(height_m) * (height_m > OBSTACLE_M)
        weights[rgb[:, 2] > _SKY_BLUE] *= _SKY_WEIGHT
        add_weighted(cells.upright, indices, rgb * self.gain, weights, moved_m)

    def _hidden(self, directions: Directions) -> np.ndarray:
        return self._occlusion.hides(directions) | self._body.covers(directions)

    def _candidates(
        self, cells: Cells, surface: ground.GroundSurface, grid_from_window: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Cells of bare ground in the camera's view, and points in them in the grid frame."""
        coarse = np.flatnonzero(surface.in_sight)
        x_m, y_m = (np.asarray(np.divmod(coarse, ground.SIZE), np.float32) + 0.5) * ground.CELL_M
        centres_m = rigid.apply(grid_from_window, np.stack([x_m, y_m, surface.z_m.take(coarse)]))
        camera_m = np.float32(rigid.inverse(self.view.camera_from_grid)[:2, 3:])
        range_m2 = np.square(centres_m[:2] - camera_m).sum(axis=0)
        wanted = self.view.project(centres_m)[2] & (range_m2 < _MAX_RANGE_M**2)
        fine = range_m2[wanted] < _FINE_RANGE_M**2
        indices, points_m = cells.bare_samples(coarse[wanted], fine, surface.z_m)
        return indices, rigid.apply(grid_from_window, points_m)


def _exposure_gain(rgb: np.ndarray, known: np.ndarray, far: np.ndarray) -> np.ndarray:
    shared = far & np.isfinite(known[:, 0])
    if np.count_nonzero(shared) < _MIN_LEVELLING_SAMPLES:
        return np.ones(3, np.float32)
    ratios = (known[shared] + _BLACK_LEVEL) / (rgb[shared] + _BLACK_LEVEL)
    return np.clip(np.sort(ratios.T)[:, len(ratios) // 2], 0.4, 2.5) ** _LEVELLED_SHARE

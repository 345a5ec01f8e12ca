"""CP-RSI and I-RSI: the survey's newest scans and images, on a model's own grid.

They are drawn from the returns and pixels themselves, not from the cells, because a model's grid
may be finer than those and turns with the vehicle.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from gccg_ros.compiled import kernel
from gccg_ros.geometry import rigid
from gccg_ros.geometry.grid import Grid
from gccg_ros.geometry.patch import Patch
from gccg_ros.survey.camera_view import CameraView
from gccg_ros.survey.layers import (
    BOTTOM,
    CONDITION_LAYERS,
    I_RGB,
    I_VIEW,
    TOP,
    VIEW_CLEAR,
    VIEW_HIDDEN,
    encode_height,
)

_AGE_PENALTY_M = 0.01
"""Per scan of age. On level ground the newest colour wins: it was taken from nearest."""
_MAX_SAMPLE_SPACING_M = 0.11
"""Close enough that a lane marking cannot fall between two samples."""
_PROBE_STRIDE, _BAND_PROBES = 4, 16

Hides = Callable[[np.ndarray], np.ndarray]
"""Which points of the grid frame a camera cannot see."""


def seen(conditions: Patch) -> np.ndarray:
    """Cells with a LiDAR return, or with ground that nothing hides from the camera."""
    if conditions.layout.geometry == "none":
        return np.zeros(conditions.layers.shape[:2], bool)
    returned = conditions["top_height"] > 0
    if conditions.layout.geometry == "hand_set":  # Its I-RSI does not lie on the grid.
        return returned
    return returned | (conditions["i_view"] == VIEW_CLEAR)


@dataclass
class _Scan:
    """In the grid frame of its time."""

    odom_from_grid: np.ndarray
    points_m: np.ndarray
    coloured_m: np.ndarray
    rgb: np.ndarray
    thinned: bool = False

    def thin(self, grid: Grid) -> None:
        """To the returns that can still show in a later picture."""
        # The grid moves on, so returns up to half its extent beyond it are kept too.
        reach_m, near_m = 1.5 * grid.extent_m, grid.far_edge_m - grid.extent_m - 2
        rows = math.ceil((reach_m - near_m) / grid.cell_m)
        area = reach_m, reach_m, grid.cell_m, rows, 3 * grid.size_px
        self.points_m = self.points_m.take(_extremes(self.points_m, *area, True), axis=1)
        top = _extremes(self.coloured_m, *area, False)
        self.coloured_m, self.rgb = self.coloured_m.take(top, axis=1), self.rgb.take(top, axis=0)
        self.thinned = True


class RecentScans:
    def __init__(self, grid: Grid, count: int) -> None:
        self._grid = grid
        self._scans: deque[_Scan] = deque(maxlen=count)

    def __len__(self) -> int:
        return len(self._scans)

    def clear(self) -> None:
        self._scans.clear()

    def add(
        self,
        points_grid_m: np.ndarray,
        coloured: np.ndarray,
        rgb: np.ndarray,
        odom_from_grid: np.ndarray,
    ) -> None:
        """`coloured` are the indices of the points that `rgb` belongs to."""
        coloured_m = points_grid_m.take(coloured, axis=1)
        self._scans.append(_Scan(odom_from_grid, points_grid_m, coloured_m, rgb))

    def cp_rsi(self) -> np.ndarray:
        """The six LiDAR layers, on the grid of the newest scan."""
        grid, cells = self._grid, self._grid.size_px**2
        area = grid.far_edge_m, grid.extent_m / 2, grid.cell_m, grid.size_px, grid.size_px
        grid_from_odom = rigid.inverse(self._scans[-1].odom_from_grid)
        top_m, depth_m, colour_top_m = np.full((3, cells + 1), -np.inf, np.float32)
        rgb = np.zeros((cells + 1, 3), np.uint8)
        for age, scan in enumerate(reversed(self._scans)):
            if not scan.thinned:
                scan.thin(grid)
            grid_from_then = grid_from_odom @ scan.odom_from_grid if age else np.eye(4)
            points_m = rigid.apply(grid_from_then, scan.points_m)
            _raise_to(top_m, depth_m, _cells(points_m, *area), points_m[2])
            points_m = rigid.apply(grid_from_then, scan.coloured_m)
            rank_m = points_m[2] - age * _AGE_PENALTY_M
            _paint_highest(colour_top_m, rgb, _cells(points_m, *area), rank_m, scan.rgb)
        coloured = np.isfinite(colour_top_m) * np.uint8(255)
        planes = [rgb, coloured, encode_height(top_m), encode_height(-depth_m)]
        return cv2.merge([each[:cells].reshape(grid.size_px, grid.size_px, -1) for each in planes])


@kernel
def _cells(
    points_m: np.ndarray, far_m: float, left_m: float, cell_m: float, rows: int, columns: int
) -> np.ndarray:
    """row * columns + column of each point, or rows * columns for one outside."""
    cells = np.empty(points_m.shape[1], np.uint32)
    for i in range(len(cells)):
        row, column = (far_m - points_m[0, i]) / cell_m, (left_m - points_m[1, i]) / cell_m
        inside = (row >= 0) & (row < rows) & (column >= 0) & (column < columns)
        cells[i] = np.int32(row) * columns + np.int32(column) if inside else rows * columns
    return cells


@kernel
def _raise_to(top_m: np.ndarray, depth_m: np.ndarray, cells: np.ndarray, z_m: np.ndarray) -> None:
    for i in range(len(cells)):
        top_m[cells[i]] = max(top_m[cells[i]], z_m[i])
        depth_m[cells[i]] = max(depth_m[cells[i]], -z_m[i])


@kernel
def _extremes(
    points_m: np.ndarray,
    far_m: float,
    left_m: float,
    cell_m: float,
    rows: int,
    columns: int,
    lowest_too: bool,
) -> np.ndarray:
    """The indices of each cell's highest point."""
    cells, z_m = _cells(points_m, far_m, left_m, cell_m, rows, columns), points_m[2]
    top_m, depth_m = np.full((2, rows * columns + 1), -np.inf, np.float32)
    _raise_to(top_m, depth_m, cells, z_m)
    kept, count = np.empty(len(cells) + 1, np.int64), 0
    for i in range(len(cells)):
        extreme = (z_m[i] == top_m[cells[i]]) | (lowest_too & (-z_m[i] == depth_m[cells[i]]))
        kept[count] = i
        count += extreme & (cells[i] < rows * columns)
    return kept[:count]


@kernel
def _paint_highest(
    top_m: np.ndarray, picture: np.ndarray, cells: np.ndarray, z_m: np.ndarray, rgb: np.ndarray
) -> None:
    for i in range(len(cells)):
        if z_m[i] >= top_m[cells[i]]:
            top_m[cells[i]] = z_m[i]
            for channel in range(3):
                picture[cells[i], channel] = rgb[i, channel]


class GroundWarp:
    """I-RSI: samples the images where the calibration says each cell's ground is."""

    def __init__(self, grid: Grid) -> None:
        self._size_px = grid.size_px
        self._subdivisions = math.ceil(grid.cell_m / _MAX_SAMPLE_SPACING_M)
        self._samples_m = _on_ground(*grid.cell_centres_m(self._subdivisions))
        self._centres_m = _on_ground(*grid.cell_centres_m())
        self._probes_m = self._centres_m[:, ::_PROBE_STRIDE, ::_PROBE_STRIDE].copy()

    def __call__(self, views: Sequence[tuple[CameraView, Hides]]) -> np.ndarray:
        """The four `i_` layers, from the first camera with the best view of each cell."""
        layers = np.zeros((self._size_px, self._size_px, 4), np.uint8)
        for view, hides in views:
            for box in self._boxes(view):
                own, best = self._layers(view, hides, box), layers[box]
                better = own[..., 3] > best[..., 3]
                layers[box] = cv2.copyTo(own, better.view(np.uint8), best.copy())
        return layers

    def _boxes(self, view: CameraView) -> Iterator[tuple[slice, slice]]:
        """Bands of rows, each with the columns that hold all that the camera sees in it."""
        usable = view.project(self._probes_m.reshape(3, -1))[2].reshape(self._probes_m.shape[1:])
        near = cv2.dilate(usable.view(np.uint8), np.ones((5, 5), np.uint8))
        for band in range(0, len(near), _BAND_PROBES):
            left, top, width, height = cv2.boundingRect(near[band : band + _BAND_PROBES])
            rows, columns = (
                slice(first * _PROBE_STRIDE, (first + count) * _PROBE_STRIDE)
                for first, count in ((band + top, height), (left, width))
            )
            if width:
                yield rows, columns

    def _layers(self, view: CameraView, hides: Hides, box: tuple[slice, slice]) -> np.ndarray:
        rows, columns = (
            slice(s.start * self._subdivisions, s.stop * self._subdivisions) for s in box
        )
        samples_m, centres_m = self._samples_m[:, rows, columns], self._centres_m[:, box[0], box[1]]
        pixels, size = view.project(samples_m.reshape(3, -1)), centres_m.shape[:0:-1]
        u_px, v_px, usable = (each.reshape(samples_m.shape[1:]) for each in pixels)
        share = cv2.resize(usable * np.uint8(255), size, interpolation=cv2.INTER_AREA)
        rgb = cv2.resize(view.resample(u_px, v_px), size, interpolation=cv2.INTER_AREA)
        layers = cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA)
        layers[hides(centres_m.reshape(3, -1)).reshape(size[::-1]), 3] = VIEW_HIDDEN
        return cv2.copyTo(layers, (share == 255).view(np.uint8), np.zeros_like(layers))


def hand_set_warp(view: CameraView, size_px: int) -> np.ndarray:
    """The paper's I-RSI (its Table 1), which ignores the calibration and is not metric.

    The image is taken as 1024 x 512 pixels, seeing 17.5 degrees above and below an axis that
    dips by 1.9 degrees. The ground touches the image plane's bottom edge, and the picture is
    the square of it, four image widths on a side, that starts there.
    """
    width, height, half_fov_rad, dip_rad = 1024, 512, math.radians(17.5), math.radians(1.9)
    focal = height / 2 / math.tan(half_fov_rad)
    to_edge = math.hypot(focal, height / 2)
    drop = to_edge * math.sin(half_fov_rad + dip_rad)
    start = to_edge * math.cos(half_fov_rad + dip_rad)
    along = (np.arange(size_px, dtype=np.float32) + 0.5) / size_px
    right, ahead = np.meshgrid((along - 0.5) * 4 * width, start + (1 - along) * 4 * width)
    depth = ahead * math.cos(dip_rad) + drop * math.sin(dip_rad)
    down = drop * math.cos(dip_rad) - ahead * math.sin(dip_rad)
    u, v = 0.5 + focal * right / depth / width, 0.5 + focal * down / depth / height
    rgb = view.resample(u * view.camera.width_px - 0.5, v * view.camera.height_px - 0.5)
    state = np.full(u.shape, VIEW_HIDDEN, np.uint8)
    return np.dstack([rgb, state]) * ((u >= 0) & (u <= 1))[..., None]


def _on_ground(x_m: np.ndarray, y_m: np.ndarray) -> np.ndarray:
    return np.stack([x_m, y_m, np.zeros_like(x_m)])


def unprojected_layers(points_grid_m: np.ndarray, view: CameraView, size_px: int) -> np.ndarray:
    """The paper's ablation without geometric projection: the resized image, and each return's
    height and range at the pixel where it appears."""
    layers = np.zeros((size_px, size_px, len(CONDITION_LAYERS)), np.uint8)
    image = cv2.resize(view.image, (size_px, size_px), interpolation=cv2.INTER_AREA)
    layers[..., I_RGB], layers[..., I_VIEW] = image, VIEW_HIDDEN
    u_px, v_px, usable = view.project(points_grid_m)
    row = (v_px[usable] * size_px / view.camera.height_px).astype(np.intp)
    column = (u_px[usable] * size_px / view.camera.width_px).astype(np.intp)
    x_m, y_m, z_m = points_grid_m[:, usable]
    layers[row, column, TOP] = encode_height(z_m)
    layers[row, column, BOTTOM] = np.clip(np.hypot(x_m, y_m) * 4, 1, 255)
    return layers

"""The map's side of the cues, computed once for each tile that a search touches."""

import functools
import itertools

import numpy as np

from gccg_ros.geometry import rigid
from gccg_ros.geometry.geodesy import LocalFrame
from gccg_ros.geometry.grid import Grid
from gccg_ros.geometry.patch import SEEN
from gccg_ros.maps.aerial_map import Imagery
from gccg_ros.matching.cues import CELL_M, CHANNEL_COUNT, PIXELS_A_CELL, map_features

_TILE_CELLS, _MARGIN_CELLS = 192, 32
_KEPT_TILES, _NEAR_CELLS = 25, 25


def cell_grid(cells: int, pixels_a_cell: int = 1) -> Grid:
    """Centred on its frame's origin. It may be larger than any model's grid."""
    return Grid.model_construct(
        size_px=cells * pixels_a_cell, extent_m=cells * CELL_M, anchor="robot"
    )


class MapFeatures:
    """Rows run against the frame's x and columns against its y, both from its origin."""

    def __init__(self, imagery: Imagery, frame: LocalFrame) -> None:
        self.imagery, self.frame = imagery, frame
        self._tile = functools.lru_cache(_KEPT_TILES)(functools.partial(_tile, imagery, frame))

    def covers(self, map_from_base: np.ndarray) -> bool:
        """Whether there is imagery within about 10 m."""
        corner = np.rint(-map_from_base[:2, 3] / CELL_M).astype(int) - _NEAR_CELLS
        return bool(self.window(corner, 2 * _NEAR_CELLS)[-1].any())

    def window(self, corner: np.ndarray, size: int) -> np.ndarray:
        """(CHANNEL_COUNT + 1, size, size). The last channel is 1 where there is imagery."""
        window = np.zeros((CHANNEL_COUNT + 1, size, size), np.float32)
        spans = (range(first // _TILE_CELLS, -(-(first + size) // _TILE_CELLS)) for first in corner)
        for index in itertools.product(*spans):
            if (tile := self._tile(*index)) is not None:
                top, left = np.multiply(index, _TILE_CELLS) - corner
                part = tile[:, max(-top, 0) : size - top, max(-left, 0) : size - left]
                window[:, max(top, 0) : top + _TILE_CELLS, max(left, 0) : left + _TILE_CELLS] = part
        return window


def _tile(imagery: Imagery, frame: LocalFrame, row: int, column: int) -> np.ndarray | None:
    centre_m = -(np.array([row, column]) + 0.5) * _TILE_CELLS * CELL_M
    grid = cell_grid(_TILE_CELLS + 2 * _MARGIN_CELLS, PIXELS_A_CELL)
    rgba = imagery.crop(frame, rigid.from_planar(*centre_m), grid)
    if not (seen := rgba[::PIXELS_A_CELL, ::PIXELS_A_CELL, 3] == SEEN).any():
        return None
    inner = slice(_MARGIN_CELLS, -_MARGIN_CELLS)
    return np.concatenate([map_features(rgba), seen[None]])[:, inner, inner].copy()

"""A drive's survey, kept: its cells wait on disk until their poses are known.

Nothing is fused a second time. A pixel is the cell that had the best view of it, without its
lighting; and where no camera saw the place, the generated image that was made nearest to it.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import BinaryIO

import cv2
import lz4.block
import numpy as np

from gccg_ros.generation.overhead import Overhead
from gccg_ros.generation.overlay import PLAIN_TONES, Tones, toned
from gccg_ros.generation.seen_ground import read_ground
from gccg_ros.geometry import rigid
from gccg_ros.geometry.geodesy import GeoPose
from gccg_ros.geometry.grid import Grid
from gccg_ros.geometry.patch import EMPTY, GENERATED, SEEN, Patch, resample
from gccg_ros.motion.trajectory import Odometry
from gccg_ros.survey import layers

PIXEL_M, TILE_PX = 0.2, 128
_MARGIN_PX = 48
_MIN_GROUND_VIEW = 60
"""From farther than this code stands for, the camera smears the ground."""
_MAX_IMAGES_A_TILE = 64


@dataclass(frozen=True)
class Keyframe:
    """A moment of the drive at which something was kept."""

    odometry: Odometry
    pose: GeoPose | None
    """Of the base frame, where it is known."""


@dataclass(frozen=True)
class _Stored:
    keyframe: int
    grid: Grid
    base_from_grid: np.ndarray
    outline: np.ndarray
    """(3, N): column, row and 1 of the corners of what it shows."""
    generated: bool
    place: tuple[int, int]
    """Where its RGB and rank lie in the file, and their size."""


class Mosaic:
    def __init__(self, scratch: BinaryIO, tones: Tones | None) -> None:
        """`tones` are the generator's."""
        self._scratch, self._tones = scratch, tones or PLAIN_TONES
        self._kept: list[_Stored] = []
        self.keyframes: list[Keyframe] = []

    def keep_survey(self, survey: Patch) -> None:
        """As it was at the newest keyframe."""
        survey = layers.sure(survey)
        ground = read_ground(survey.layers, survey.grid.cell_m)
        rank = survey["ground_view"] * (ground.seen & (survey["ground_view"] >= _MIN_GROUND_VIEW))
        rgb = cv2.convertScaleAbs(toned(ground, self._tones))
        self._keep(survey.grid, survey.odom_from_grid, rgb, rank, False)

    def keep_image(self, overhead: Overhead, odom_from_grid: np.ndarray) -> None:
        """Of the newest keyframe. Seen ranks above generated, and then near above far."""
        x_m, y_m = overhead.grid.cell_centres_m()
        nearness = 127 - np.hypot(x_m - x_m.mean() / 2, y_m).clip(0, 63) * 2
        rank = np.uint8(nearness + 128 * (overhead.mask == SEEN)) * (overhead.mask != EMPTY)
        self._keep(overhead.grid, odom_from_grid, overhead.image, rank, True)

    def tiles(self, poses: Mapping[int, np.ndarray]) -> dict[tuple[int, int], list[_Stored]]:
        """What touches each tile, by its column east and row south. `poses` are by keyframe."""
        tiles = defaultdict(list)
        for kept in self._kept:
            if kept.keyframe in poses:
                map_from_grid = rigid.affine(poses[kept.keyframe] @ kept.base_from_grid)
                east_m, north_m, _ = map_from_grid @ kept.grid.metres_from_pixel() @ kept.outline
                touched = np.asarray(np.array([east_m, -north_m]) // (TILE_PX * PIXEL_M), np.int64)
                for column, row in itertools.product(*(range(min(a), max(a) + 1) for a in touched)):
                    tiles[column, row].append(kept)
        return tiles

    def draw(
        self, tile: tuple[int, int], parts: Sequence[_Stored], poses: Mapping[int, np.ndarray]
    ) -> np.ndarray:
        """RGBA: the ground that was seen, over the generated images."""
        size_px = TILE_PX + 2 * _MARGIN_PX
        grid = Grid(size_px=size_px, extent_m=size_px * PIXEL_M, anchor="robot")
        east_m, south_m = (np.array(tile) + 0.5) * TILE_PX * PIXEL_M
        map_from_tile = rigid.from_planar(east_m, -south_m, np.pi / 2)
        camera, generated = np.zeros((2, size_px, size_px, 4), np.uint8)
        for kept in _thinned(parts):
            own_from_tile = (
                rigid.inverse(poses[kept.keyframe] @ kept.base_from_grid) @ map_from_tile
            )
            own = self._read(kept)
            placed = resample(own, kept.grid, own_from_tile, grid, cv2.INTER_NEAREST)
            inner = cv2.erode(placed[..., 3], np.ones((3, 3), np.uint8)) > 0
            smooth = resample(own, kept.grid, own_from_tile, grid)
            cv2.copyTo(smooth, inner.view(np.uint8), placed)
            best = generated if kept.generated else camera
            cv2.copyTo(placed, (placed[..., 3] > best[..., 3]).view(np.uint8), best)
        photographed, drawn = camera[..., 3] > 0, generated[..., 3] > 0
        rgb = np.where(photographed[..., None], camera[..., :3].clip(1), generated[..., :3])
        alpha = np.select(
            [photographed | (generated[..., 3] >= 128), drawn], [SEEN, GENERATED], EMPTY
        )
        return np.dstack([rgb, alpha]).astype(np.uint8)[
            _MARGIN_PX:-_MARGIN_PX, _MARGIN_PX:-_MARGIN_PX
        ]

    def _keep(
        self,
        grid: Grid,
        odom_from_grid: np.ndarray,
        rgb: np.ndarray,
        rank: np.ndarray,
        generated: bool,
    ) -> None:
        if not rank.any():
            return
        hull = cv2.convexHull(cv2.findNonZero(rank)).reshape(-1, 2)
        outline = np.vstack([hull.T, np.ones(len(hull))])
        odom_from_base = rigid.planar(self.keyframes[-1].odometry.odom_from_base)
        base_from_grid = rigid.inverse(odom_from_base) @ rigid.planar(odom_from_grid)
        packed = lz4.block.compress(np.dstack([rgb, rank]).tobytes())
        place = self._scratch.seek(0, 2), self._scratch.write(packed)
        self._kept.append(
            _Stored(len(self.keyframes) - 1, grid, base_from_grid, outline, generated, place)
        )

    def _read(self, kept: _Stored) -> np.ndarray:
        self._scratch.seek(kept.place[0])
        packed = lz4.block.decompress(self._scratch.read(kept.place[1]))
        return np.frombuffer(packed, np.uint8).reshape(kept.grid.size_px, -1, 4)


def _thinned(parts: Sequence[_Stored]) -> Iterator[_Stored]:
    """A place that was passed many times needs no more of either kind than a few passes give."""
    for generated in (False, True):
        own = [kept for kept in reversed(parts) if kept.generated == generated]
        yield from own[:: -(-len(own) // _MAX_IMAGES_A_TILE) or 1]

"""Many pairs in one picture."""

import cv2
import numpy as np

from gccg_ros.geometry.patch import Patch
from gccg_ros.survey import layers as codes
from gccg_ros_tools.pairs.store import PairSet

SHOWN_PAIRS, _TILE_PX, _PAIRS_ACROSS = 24, 192, 2


def contact_sheet(pairs: PairSet, generated: list[np.ndarray] | None = None) -> np.ndarray:
    """For some of the pairs: the LiDAR's colours, the ground's, the generated image and the target.

    With nothing generated, the third tile lays the first over the target, to check their alignment.
    """
    strips = []
    for index, pair in enumerate(pairs.spread(SHOWN_PAIRS)):
        lidar, ground = _colours(pairs.conditions(pair))
        overlay = np.where(lidar.any(axis=2, keepdims=True), lidar, pair.target // 2)
        strip = np.hstack([lidar, ground, generated[index] if generated else overlay, pair.target])
        strip = cv2.resize(strip, (4 * _TILE_PX, _TILE_PX), interpolation=cv2.INTER_AREA)
        strips.append(np.pad(strip, ((2, 2), (4, 4), (0, 0)), constant_values=255))
    strips += [np.full_like(strips[0], 255)] * (-len(strips) % _PAIRS_ACROSS)
    rows = range(0, len(strips), _PAIRS_ACROSS)
    return np.vstack([np.hstack(strips[row : row + _PAIRS_ACROSS]) for row in rows])


def _colours(conditions: Patch) -> tuple[np.ndarray, np.ndarray]:
    if "i_view" not in conditions.names:
        standing = conditions["cover"][..., None] >= codes.OVERHUNG
        upright = np.maximum(conditions.select(codes.UPRIGHT_RGB), 100) * standing
        return upright, conditions.select(codes.GROUND_RGB)
    return conditions.layers[..., codes.CP_RGB], conditions.layers[..., codes.I_RGB]

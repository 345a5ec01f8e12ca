"""Many pairs in one picture."""

import cv2
import numpy as np

from gccg_ros.survey.layers import CP_COLOURED, CP_RGB, I_RGB
from gccg_ros_tools.pairs.pair import Pair

_TILE_PX, _PAIRS_ACROSS = 192, 2


def contact_sheet(pairs: list[Pair], generated: list[np.ndarray] | None = None) -> np.ndarray:
    """CP-RSI, I-RSI, the generated image and the target of each pair.

    With nothing generated, the third tile lays CP-RSI over the target, to check their alignment.
    """
    strips = []
    for index, pair in enumerate(pairs):
        cp_rsi, coloured = pair.layers[..., CP_RGB], pair.layers[..., CP_COLOURED, None] > 0
        third = generated[index] if generated else np.where(coloured, cp_rsi, pair.target // 2)
        strip = np.hstack([cp_rsi, pair.layers[..., I_RGB], third, pair.target])
        strip = cv2.resize(strip, (4 * _TILE_PX, _TILE_PX), interpolation=cv2.INTER_AREA)
        strips.append(np.pad(strip, ((2, 2), (4, 4), (0, 0)), constant_values=255))
    strips += [np.full_like(strips[0], 255)] * (-len(strips) % _PAIRS_ACROSS)
    rows = range(0, len(strips), _PAIRS_ACROSS)
    return np.vstack([np.hstack(strips[row : row + _PAIRS_ACROSS]) for row in rows])

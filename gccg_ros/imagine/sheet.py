"""Images of one size, side by side."""

from collections.abc import Sequence

import cv2
import numpy as np


def thumbnail(image: np.ndarray, most_px: int) -> np.ndarray:
    scale = min(most_px / max(image.shape[:2]), 1)
    size_px = [max(round(side * scale), 1) for side in image.shape[1::-1]]
    return cv2.resize(image, size_px, interpolation=cv2.INTER_AREA)


def sheet(images: Sequence[np.ndarray], across: int) -> np.ndarray:
    tiles = [np.pad(image, ((2, 2), (2, 2), (0, 0)), constant_values=255) for image in images]
    tiles += [np.full_like(tiles[0], 255)] * (-len(tiles) % across)
    return np.vstack([np.hstack(tiles[at : at + across]) for at in range(0, len(tiles), across)])

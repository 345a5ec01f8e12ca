"""Lays the seen ground over the generated image, in the tones of aerial photos."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from gccg_ros.compiled import inlined, kernel
from gccg_ros.generation.seen_ground import SeenGround

_MAX_TONE_CHANGE, _MAX_WARMTH_CHANGE, _TONE_M = 0.13, 0.03, 2.0
_ROAD_GRAIN, _GRASS_GRAIN, _GRAIN_PX = 0.008, 0.2, 5
"""The share of its brightness by which the image may vary the ground. Paint adds 50% or more."""
_WARM_TINT = 0.1, -0.08, -0.35
_CONTRAST = 1.3


class Tones(NamedTuple):
    """The ground's usual colours in aerial photos, as float32."""

    road_rgb: np.ndarray
    grass_rgb: np.ndarray


PLAIN_TONES = Tones(np.array([136, 135, 135], np.float32), np.array([100, 115, 85], np.float32))


def toned(ground: SeenGround, tones: Tones) -> np.ndarray:
    """Float RGB."""
    return _plain_colour(ground, tones) * _gain(ground)[..., None]


def lay_over(image: np.ndarray, ground: SeenGround, tones: Tones, cell_m: float) -> np.ndarray:
    """The image's own colour and grain are followed a little, so that no seam shows."""
    plain, side_px = _plain_colour(ground, tones), round(_TONE_M / cell_m) | 1
    changes = cv2.blur(_changes(image, plain, ground.share), (side_px, side_px))
    smooth = cv2.blur(cv2.extractChannel(image, 1), (_GRAIN_PX, _GRAIN_PX))
    return _blended(image, smooth, plain, changes, ground.share, ground.green, _gain(ground))


def _plain_colour(ground: SeenGround, tones: Tones) -> np.ndarray:
    road, grass = tones
    mixture = np.column_stack([grass - road, road * _WARM_TINT, road])
    return cv2.transform(cv2.merge([ground.green, ground.warmth]), mixture)


def _gain(ground: SeenGround) -> np.ndarray:
    return cv2.exp(_CONTRAST * ground.detail)


@inlined
def _near_one(ratio: float, limit: float) -> float:
    return min(max(ratio, 1 - limit), 1 + limit)


@kernel
def _changes(image: np.ndarray, plain: np.ndarray, share: np.ndarray) -> np.ndarray:
    """The allowed ratios of the image's colour to the ground's, and then 1; or all 0."""
    changes = np.zeros((*share.shape, 4), np.float32)
    for row in range(share.shape[0]):
        for column in range(share.shape[1]):
            if share[row, column] > 0:
                red = (image[row, column, 0] + 1) / (plain[row, column, 0] + 1)
                green = (image[row, column, 1] + 1) / (plain[row, column, 1] + 1)
                blue = (image[row, column, 2] + 1) / (plain[row, column, 2] + 1)
                tone = _near_one(green, _MAX_TONE_CHANGE)
                warmth = _near_one(math.sqrt(red / blue), _MAX_WARMTH_CHANGE)
                changes[row, column, 0], changes[row, column, 1] = tone * warmth, tone
                changes[row, column, 2] = tone / warmth
                changes[row, column, 3] = 1
    return changes


@kernel
def _blended(
    image: np.ndarray,
    smooth: np.ndarray,
    plain: np.ndarray,
    changes: np.ndarray,
    share: np.ndarray,
    green: np.ndarray,
    gain: np.ndarray,
) -> np.ndarray:
    blended = image.copy()
    for row in range(share.shape[0]):
        for column in range(share.shape[1]):
            own = share[row, column]
            if own == 0 and gain[row, column] == 1:
                continue
            limit = _ROAD_GRAIN + (_GRASS_GRAIN - _ROAD_GRAIN) * green[row, column]
            grain = _near_one((image[row, column, 1] + 1) / (smooth[row, column] + 1), limit)
            weight = own * grain / max(changes[row, column, 3], 1e-6)
            for channel in range(3):
                value = plain[row, column, channel] * changes[row, column, channel] * weight
                value += image[row, column, channel] * (1 - own)
                blended[row, column, channel] = min(value * gain[row, column] + 0.5, 255)
    return blended

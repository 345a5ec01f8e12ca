"""The ground that the sensors saw, without its lighting.

No network decides it: its detail and hue are the cameras'. Levels are logarithms of brightness.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from gccg_ros.compiled import kernel
from gccg_ros.survey import layers
from gccg_ros.survey.layers import CODES_A_LOG, LOG_CODE

_OPPONENT = (
    np.asarray([[1 / 3, 1 / 3, 1 / 3], [-0.5, 1, -0.5], [1, 0, -1]], np.float32) / CODES_A_LOG
)
"""Level, green and warmth. Shade is darker and colder than sunlight, but no more or less green."""
_MIN_VIEW, _TOO_DARK, _BURNT_OUT = 36, 14, 245
_SHARPNESS = np.float32(np.interp(np.arange(256), (_MIN_VIEW, 70), (0.3, 1)))
"""By `ground_view`. From afar the ground is smeared along the line of sight."""
_THIN_M = 1.0
"""Markings, kerbs and rails are narrower than this. What is wider may be a shadow."""
_SURFACE_STEP, _SURFACE_M = 0.16, 2.0
"""Surfaces differ by about this level, and shadows by much more."""
_LEVEL_A_WARMTH, _WARMTH_NOISE = 3.2, 0.04
_FLECK_LEVELS, _OTHER_THING_LEVELS = (0.45, 0.8), (0.4, 0.7)
_GREY, _GREEN, _MAX_CAST = 0.05, 0.17, 0.08
_DARKEST, _BRIGHTEST = -0.3, 0.55
_LIDAR_PAINT = 0.25


class SeenGround(NamedTuple):
    seen: np.ndarray
    share: np.ndarray
    """Of each pixel of the picture: 1 where seen, and fading just beside that."""
    detail: np.ndarray
    """The level, over that of its surroundings."""
    green: np.ndarray
    """From 0 for grey to 1 for grass."""
    warmth: np.ndarray


def read_ground(
    survey: np.ndarray, cell_m: float, newest: tuple[np.ndarray, np.ndarray] | None = None
) -> SeenGround:
    """`survey` has SURVEYED_LAYERS. `newest` is RGB and a weight, of the newest images alone."""
    rgb, green, view, reflectance = _used_layers(survey)
    width_px = max(round(_THIN_M / cell_m) | 1, 3)
    painted = _mask((view >= _MIN_VIEW) & (green > _TOO_DARK))
    solid = _morphed(_morphed(painted, cv2.MORPH_CLOSE, 3), cv2.MORPH_OPEN, width_px)
    seen = painted & solid
    colour = cv2.LUT(rgb, LOG_CODE)
    detail, plain = _thin_things(colour, seen, width_px)
    detail *= cv2.LUT(view, _SHARPNESS)
    if newest is not None:
        weight = newest[1] & seen
        clear = _mask(weight > 0)
        sharper, its_plain = _thin_things(cv2.LUT(newest[0], LOG_CODE), clear, width_px)
        detail += (sharper - detail) * _alike(its_plain - plain, clear) * weight / 255

    level, greenness, warmth = _smooth_opponents(colour, seen)
    usual = _usual((level, greenness, warmth), view & seen)
    greenness -= np.clip(usual[1], -_MAX_CAST, _MAX_CAST)
    warmth -= usual[2] + np.maximum(level - usual[0], 0) / 2 + _WARMTH_NOISE
    detail = np.clip(detail + _surfaces(plain, seen, cell_m), _DARKEST, _BRIGHTEST)
    # At the rim of what was seen, pixels of the things that stand there have strayed in.
    amid = cv2.blur(seen, (width_px, width_px)) * np.float32(1 / 255)
    detail *= amid * amid * amid * (seen > 0)
    unreadable = (seen == 0) | (green > _BURNT_OUT)
    detail += _lidar_paint(reflectance, width_px) * unreadable
    return SeenGround(
        seen > 0,
        np.maximum(seen, cv2.blur(solid, (3, 3)) // 2 + solid // 2) * np.float32(1 / 255),
        detail,
        _ramp(greenness, _GREY, _GREEN),
        np.clip(warmth, 0, 0.4),
    )


def _used_layers(survey: np.ndarray) -> list[np.ndarray]:
    """The ground's colour, its green alone, `ground_view` and the reflectance."""
    size = survey.shape[:2]
    planes = [np.empty((*size, 3), np.uint8), *(np.empty(size, np.uint8) for _ in range(3))]
    sources = (0, 1, 2, 1, layers.GROUND_VIEW, layers.REFLECTANCE)
    cv2.mixChannels([survey], planes, [n for pair in enumerate(sources) for n in pair[::-1]])
    return planes


def _thin_things(
    colour: np.ndarray, known: np.ndarray, width_px: int
) -> tuple[np.ndarray, np.ndarray]:
    """Their level over the plain ground's, and that ground's level. A step leaves no trace."""
    plain = _without_thin(colour, known, width_px)
    return _standing_out(colour, plain, known), cv2.transform(plain, _OPPONENT[:1])


@kernel
def _standing_out(colour: np.ndarray, plain: np.ndarray, known: np.ndarray) -> np.ndarray:
    kept = np.zeros(known.shape, np.float32)
    for row in range(known.shape[0]):
        for column in range(known.shape[1]):
            if not known[row, column]:
                continue
            level = green = warmth = 0.0
            for channel in range(3):
                apart = colour[row, column, channel] - plain[row, column, channel]
                level += _OPPONENT[0, channel] * apart
                green += _OPPONENT[1, channel] * apart
                warmth += _OPPONENT[2, channel] * apart
            # A pole's shadow is thin too, but cold, and a fleck of sun is warm. So is yellow paint,
            # but that is also green; and white paint in blue shade, but that stands out less.
            fleck = (level - _FLECK_LEVELS[0]) / (_FLECK_LEVELS[1] - _FLECK_LEVELS[0])
            lighting = warmth - 4 * max(green - _WARMTH_NOISE, 0)
            lighting *= -1 if level < 0 else min(max(fleck, 0), 1)
            own = max(abs(level) - _LEVEL_A_WARMTH * max(lighting - _WARMTH_NOISE, 0), 0)
            kept[row, column] = math.copysign(own, level)
    return kept


def _without_thin(values: np.ndarray, known: np.ndarray, width_px: int) -> np.ndarray:
    """The mean of opening then closing, and of the reverse: much like a median, and far cheaper."""
    unknown = ~known if values.ndim == 2 else cv2.merge([~known] * values.shape[2])
    square = np.ones((width_px, width_px), np.uint8)

    def lowest(each: np.ndarray) -> np.ndarray:
        return cv2.erode(each | unknown, square)

    def highest(each: np.ndarray) -> np.ndarray:
        return cv2.dilate(cv2.subtract(each, unknown), square)

    dark = lowest(highest(highest(lowest(values))))
    bright = highest(lowest(lowest(highest(values))))
    return cv2.addWeighted(dark, 0.5, bright, 0.5, 0, dtype=cv2.CV_32F)


def _alike(difference: np.ndarray, known: np.ndarray) -> np.ndarray:
    """0 where an image shows something else than the cells do, such as a passing bus; else 1."""
    some = difference[::4, ::4][known[::4, ::4] > 0]
    exposure = np.median(some) if len(some) else 0
    return 1 - _ramp(np.abs(difference - exposure), *_OTHER_THING_LEVELS)


def _surfaces(plain: np.ndarray, seen: np.ndarray, cell_m: float) -> np.ndarray:
    """Each cell's level over those near it that differ too little to be in other light."""
    coarse = np.where(seen, plain, np.float32(-1))[::2, ::2]
    side = round(_SURFACE_M / cell_m) | 1
    alike = cv2.bilateralFilter(coarse, side, _SURFACE_STEP, side)
    return cv2.resize(coarse - alike, plain.shape[::-1])


def _lidar_paint(reflectance: np.ndarray, width_px: int) -> np.ndarray:
    """Only where the returns are dense, or their rings would show."""
    dense = _morphed(_mask(reflectance > 0), cv2.MORPH_OPEN, width_px)
    code = cv2.LUT(reflectance, LOG_CODE)
    level = (code - _without_thin(code, dense, width_px)) * (dense > 0) / CODES_A_LOG
    return np.clip(2 * (cv2.GaussianBlur(level, (3, 3), 0.6) - _LIDAR_PAINT), 0, _BRIGHTEST / 2)


def _usual(planes: tuple[np.ndarray, ...], view: np.ndarray) -> list[float]:
    """Of the better seen half, which is mostly the road that the vehicle drives on."""
    view = view[::4, ::4]
    if not view.any():
        return [0.0] * len(planes)
    near = view >= np.median(view[view > 0])
    return [float(np.median(plane[::4, ::4][near])) for plane in planes]


def _smooth_opponents(colour: np.ndarray, known: np.ndarray) -> list[np.ndarray]:
    """Level, green and warmth, each the mean of the known among 3 by 3 cells."""
    masked = cv2.copyTo(colour, known, np.zeros_like(colour))
    sums = cv2.transform(cv2.boxFilter(masked, cv2.CV_32F, (3, 3)), _OPPONENT)
    scale = 255 / (cv2.boxFilter(known, cv2.CV_32F, (3, 3)) + 1e-4)
    return [plane * scale for plane in cv2.split(sums)]


def _ramp(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return np.clip((values - low) / (high - low), 0, 1)


def _mask(condition: np.ndarray) -> np.ndarray:
    return condition * np.uint8(255)


def _morphed(mask: np.ndarray, operation: int, side_px: int) -> np.ndarray:
    return cv2.morphologyEx(mask, operation, np.ones((side_px, side_px), np.uint8))

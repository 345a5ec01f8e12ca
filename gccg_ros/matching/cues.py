"""What a survey and an aerial photo both show, with no training: each cue's two sides.

Each side is a feature on cells of CELL_M with no mean over a few metres, so exposure, tint and
the extent of what was seen do not count. Directions are complex, with twice their angle, so they
do not depend on which side of an edge is the brighter.
"""

import cv2
import numpy as np

from gccg_ros.geometry.patch import SEEN, Patch
from gccg_ros.survey import layers
from gccg_ros.survey.layers import BLACK_LEVEL, CODES_A_LOG, LOG_CODE

CELL_M = 0.4
PIXELS_A_CELL = 2
"""Paint is found in pixels of half a cell, which is also the size of the survey's own cells."""
CHANNELS = {
    "vegetation": slice(0, 1),
    "paving": slice(1, 2),
    "paint": slice(2, 3),
    "brightness": slice(3, 4),
    "edges": slice(4, 6),
}
"""The map's features, by their place among its channels."""
CHANNEL_COUNT = 6
CUES = {
    "vegetation": "vegetation",
    "paving": "paving",
    "paint": "paint",
    "brightness": "brightness",
    "edges": "edges",
    "lidar_edges": "edges",
    "walls": "edges",
}
"""Each of the survey's cues, and the map's feature that it is laid on."""

_LOG = np.log(np.arange(256, dtype=np.float32) + BLACK_LEVEL)
_SURROUND_M, _DETAIL_M, _TINT_M = 5.0, 1.6, 10.0
_GREEN, _PAINT, _EDGE, _ROUGH = 0.12, 0.3, 0.1, 0.12
"""Plain contrasts: of greenness; and in the logarithm of brightness, of a marking, of an edge from
one cell to the next, and within foliage."""
_CROWN_M, _CROWN_SPREAD_M, _CROWN_SHARE = 2.0, 1.2, 0.12
"""A LiDAR sees a crown's near side only, so few returns stand for a whole one."""
_PAINT_WIDTH_PX = 5
_EVEN_M, _FAINT = 3.0, 0.1
_LEAN_M = 0.4
"""The top of a wall lies about this far from its foot in a photo, so it is matched no finer."""


def map_features(rgba: np.ndarray) -> np.ndarray:
    """(CHANNEL_COUNT, rows, columns) from imagery with PIXELS_A_CELL pixels a cell."""
    photo = _Photo(cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB), rgba[..., 3] == SEEN)
    seen, level = photo.seen, photo.level
    green = _ramp(0.5 + (photo.green - 0.5 * _mean(photo.green, seen, _TINT_M) - 0.02) / _GREEN)
    rough = np.sqrt(_mean(np.square(level - _mean(level, seen, CELL_M)), seen, 0.5))
    lit = _ramp(1 + (level - _mean(level, seen, _TINT_M)) / 0.6)
    paving = lit * (1 - green) * np.exp(-rough / _ROUGH)
    edges = _edges(level, seen, _EDGE) + _edges(green, seen, 0.25)
    features = [
        _detail(green * (0.4 + 0.6 * _ramp(rough / _ROUGH)), seen, _SURROUND_M),
        _detail(paving, seen, _SURROUND_M),
        _detail(photo.paint * lit * (1 - green), seen, _DETAIL_M),
        photo.brightness() * (1 - green),
        _detail(edges, seen, _SURROUND_M),
    ]
    return np.concatenate([_evened(_channels_first(values), seen) for values in features])


def survey_features(patch: Patch) -> dict[str, np.ndarray]:
    """By cue, each (channels, rows, columns)."""
    named = dict(zip(patch.names, cv2.split(patch.layers), strict=True))
    photo = _Photo(cv2.merge([named[name] for name in layers.GROUND_RGB]), named["ground_view"] > 0)
    sharp = np.minimum(_shrunk(named["ground_view"]) / 128, 1)
    usual = np.median(photo.green[photo.seen > 0][::7]) if photo.seen.any() else 0
    green = _ramp((photo.green - usual) / _GREEN) * photo.seen

    returned = named["reflectance"] > 0
    reflectance_seen = _share(returned)
    reflectance = _mean(
        _shrunk(cv2.LUT(named["reflectance"], _LOG) * returned) / reflectance_seen.clip(0.1),
        reflectance_seen,
        0.2,
    )
    reflectance_seen = np.asarray(_blur(reflectance_seen, CELL_M) > 0.4, np.float32)

    cover = named["cover"]
    known = cv2.dilate(_share(cover != layers.UNKNOWN), np.ones((3, 3), np.uint8))
    upright = _share(cover >= layers.OVERHUNG)
    crowns = _crowns(upright, _share(named["height"] > layers.encode_height(np.array(_CROWN_M))))
    vegetation = np.maximum(crowns, green)
    paving = _share(cover == layers.BARE) * (1 - _ramp(2 * _blur(upright, 0.3))) * (1 - vegetation)

    paint = _detail(photo.paint, photo.seen, _DETAIL_M) * sharp * (1 - green)
    paint += _detail(_paint(named["reflectance"], returned), reflectance_seen, _DETAIL_M) * (
        1 - green
    )
    brightness = photo.brightness() * sharp + _contrast(reflectance, reflectance_seen)
    edges = _edges(photo.level, photo.seen, _EDGE) + _edges(green, photo.seen, 0.25)
    features = {
        "vegetation": _detail(vegetation, known, _SURROUND_M),
        "paving": _detail(paving, known, _SURROUND_M),
        "paint": paint,
        "brightness": brightness * (1 - green),
        "edges": _detail(edges, photo.seen, _SURROUND_M),
        "lidar_edges": _detail(
            _edges(reflectance, reflectance_seen, _EDGE / 2), reflectance_seen, _SURROUND_M
        ),
        "walls": _blur(
            _detail(_edges(_ramp(2 * upright), known, 0.25), known, _SURROUND_M), _LEAN_M
        ),
    }
    return {name: _channels_first(values) for name, values in features.items()}


class _Photo:
    """What a picture from above shows in each cell, whoever took it."""

    def __init__(self, rgb: np.ndarray, seen: np.ndarray) -> None:
        rgb = cv2.copyTo(rgb, seen.view(np.uint8), np.zeros(rgb.shape, np.uint8))
        share = _share(seen)
        red, green, blue = (
            part / share.clip(0.1) + BLACK_LEVEL for part in cv2.split(_shrunk(rgb))
        )
        grey = (red + green + blue) / 3
        self.seen, self.level = np.asarray(share > 0.6, np.float32), np.log(grey)
        # Against blue, because dry grass is yellow; but not where that is owed to red roofs.
        self.green = np.minimum((green - blue) / grey, 2 * (green - red) / grey + 0.15)
        self.paint = _paint(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), seen)

    def brightness(self) -> np.ndarray:
        return _contrast(self.level, self.seen)


def _paint(grey: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """How much brighter each cell's thin things are than both their sides."""
    window, full = np.ones((_PAINT_WIDTH_PX,) * 2, np.uint8), round(_PAINT * CODES_A_LOG)
    lowest = cv2.erode(grey | ~seen * np.uint8(255), window) * seen
    floor = np.minimum(cv2.dilate(lowest, window), grey)
    return (
        _shrunk(cv2.subtract(cv2.LUT(grey, LOG_CODE), cv2.LUT(floor, LOG_CODE)).clip(0, full))
        / full
    )


def _crowns(upright: np.ndarray, high: np.ndarray) -> np.ndarray:
    """High returns, except where they lie in a line, as a wall's do."""
    lines = _edges(upright, np.ones_like(upright), 0.25)
    x, y = cv2.split(lines)
    straight = _length(_blur(x, 1.0), _blur(y, 1.0)) / (_blur(_length(x, y), 1.0) + 1e-3)
    return _ramp(_blur(high * _ramp(2 - 2.5 * straight), _CROWN_SPREAD_M) / _CROWN_SHARE)


def _edges(values: np.ndarray, seen: np.ndarray, plain: float) -> np.ndarray:
    """Two channels, of length up to 1. `plain` is the step that gives a half."""
    values = _mean(values, seen, 0.25)
    inner = cv2.erode(seen, np.ones((3, 3), np.uint8))
    across, down = (cv2.Scharr(values, -1, *order, scale=1 / 32) for order in ((1, 0), (0, 1)))
    scale = inner / (across * across + down * down + plain**2)
    return cv2.merge([(across * across - down * down) * scale, 2 * across * down * scale])


def _evened(channels: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """With about the same strength everywhere, or every survey would fit the busiest place best."""
    return channels / np.sqrt(_mean(np.square(channels).sum(axis=0), seen, _EVEN_M) + _FAINT**2)


def _contrast(level: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Squashed, so that no one object rules."""
    return np.tanh(_detail(level, seen, _DETAIL_M) / (2 * _EDGE))


def _detail(values: np.ndarray, seen: np.ndarray, sigma_m: float) -> np.ndarray:
    if values.ndim == 3:
        return cv2.merge([_detail(part, seen, sigma_m) for part in cv2.split(values)])
    return (values - _mean(values, seen, sigma_m)) * seen


def _mean(values: np.ndarray, seen: np.ndarray, sigma_m: float) -> np.ndarray:
    return _blur(values * seen, sigma_m) / (_blur(seen, sigma_m) + 1e-4)


def _blur(values: np.ndarray, sigma_m: float) -> np.ndarray:
    sigma = sigma_m / CELL_M
    if sigma < 3.5:
        return cv2.GaussianBlur(values, (2 * round(2.5 * sigma) + 1,) * 2, sigma)
    small = cv2.resize(values, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    return cv2.resize(_blur(small, sigma_m / 4), values.shape[1::-1])


def _shrunk(values: np.ndarray) -> np.ndarray:
    scale = 1 / PIXELS_A_CELL
    small = cv2.resize(values, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return small.astype(np.float32, copy=False)


def _share(mask: np.ndarray) -> np.ndarray:
    return _shrunk(mask * np.uint8(255)) / 255


def _channels_first(values: np.ndarray) -> np.ndarray:
    return values[None] if values.ndim == 2 else np.stack(cv2.split(values))


def _length(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Not OpenCV's, whose last bit depends on where the arrays lie in memory."""
    return np.sqrt(x * x + y * y)


def _ramp(values: np.ndarray) -> np.ndarray:
    return np.clip(values, 0, 1)

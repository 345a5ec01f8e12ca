"""Straight routes along paved corridors, for photos without road vectors."""

import cv2
import numpy as np

from gccg_ros.geometry.land_cover import BUILDING, PAVED, TREE
from gccg_ros.simulation.place import Place
from gccg_ros.simulation.rasters import COARSE_M, blur, opened
from gccg_ros.simulation.route import Route

_MIN_LENGTH_M = 70.0
_MIN_STRIPED_SHARE = 0.2
_TRIES_PER_HECTARE = 40


def find_routes(place: Place) -> list[np.ndarray]:
    assert place.land_cover is not None
    scale = place.pixel_m / COARSE_M
    coarse = cv2.resize(place.photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    cover = cv2.resize(place.land_cover, coarse.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    road = opened(cover == PAVED, 7)
    # The odd crown hangs over a road, but a route cannot consist of them.
    worth = np.select([road, cover == BUILDING, cover == TREE], [1.0, -20.0, -1.5], -4.0)
    worth = np.pad(blur(worth, 1.5), 1, constant_values=-1e3)

    rng = np.random.default_rng(0)
    brightness = coarse.mean(axis=2).astype(np.float32)
    seeds = np.argwhere(road & (blur(brightness < 65, 24) < 0.3))  # Not on a pier.
    tries = round(len(seeds) * COARSE_M**2 / 1e4 * _TRIES_PER_HECTARE)
    angles_rad = np.radians(np.arange(0, 180, 2))
    directions = np.stack([np.sin(angles_rad), np.cos(angles_rad)], axis=1)
    reach = np.arange(-160, 161, 2)
    middle, routes_m = len(reach) // 2, []
    for seed in rng.permutation(seeds)[:tries]:
        cells = seed + directions[:, None] * reach[:, None]
        rows, columns = np.clip(cells + 1.5, 0, np.array(worth.shape) - 1).astype(int).T
        along = worth[rows, columns].T
        ahead, behind = along[:, middle:].cumsum(axis=1), along[:, middle::-1].cumsum(axis=1)
        lines = [
            cells[i, [middle - behind[i].argmax(), middle + ahead[i].argmax()], ::-1]
            for i in np.argsort(-ahead.max(axis=1) - behind.max(axis=1))[:5]
        ]
        lines = [ends for ends in lines if np.hypot(*ends[1] - ends[0]) * COARSE_M >= _MIN_LENGTH_M]
        shares = [_striped_share(brightness, ends) for ends in lines]
        if shares and max(shares) > _MIN_STRIPED_SHARE:
            ends_m = (lines[np.argmax(shares)] + 0.5) * [COARSE_M, -COARSE_M]
            routes_m.append(Route(ends_m).points_m)
    return routes_m


def _striped_share(brightness: np.ndarray, ends: np.ndarray) -> float:
    """How much of the contrast in a 20 m strip runs along it. A street's does; a yard's not."""
    x, y = (ends[1] - ends[0]) / np.hypot(*ends[1] - ends[0])
    cells = np.linspace(ends[0], ends[1], 64)[:, None] + np.arange(-20, 21)[:, None] * [-y, x]
    strip = cv2.remap(
        brightness, np.float32(cells), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )
    return float(np.median(strip, axis=0).var() / (strip.var() + 30))

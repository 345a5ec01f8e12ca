"""What can be measured of a generated picture on a real drive that has no aerial image."""

import cv2
import numpy as np

from gccg_ros.geometry.patch import SEEN
from gccg_ros.survey import layers

ROAD_RANGE_M, MIN_PIXELS = 20, 200


def greenness(rgb):
    return cv2.blur(np.log(rgb + 10.0) @ [-0.5, 1, -0.5], (5, 5))


def seen_road(conditions, overhead):
    """Seen, within 20 m, in the newest images' clear view, and no greener there than is usual."""
    near = np.hypot(*conditions.grid.cell_centres_m()) < ROAD_RANGE_M
    ground = (overhead.mask == SEEN) & (conditions["i_view"] == layers.VIEW_CLEAR) & near
    green = greenness(conditions.layers[..., layers.I_RGB])
    return ground & (green < np.median(green[ground]) + 0.06) if ground.any() else ground


def inner(region):
    return cv2.erode(region.astype(np.uint8), np.ones((7, 7), np.uint8)) > 0


def detail_correlation(conditions, overhead, one_camera=True):
    """With I-RSI, of what a blur of 0.5 m removes, on seen road that is not shaded or burnt out.

    `one_camera` is a mask, for a rig whose I-RSI has seams, which the picture must not have.
    """
    road = seen_road(conditions, overhead) & one_camera
    camera = conditions.layers[..., layers.I_RGB].mean(axis=2)
    if road.sum() < MIN_PIXELS:
        return np.nan
    level = cv2.blur(camera, (5, 5))
    lit = road & (level > 0.7 * np.percentile(level[road], 75)) & (level < 245)

    def fine(grey):
        sums = cv2.GaussianBlur(np.dstack([grey * lit, lit]), (0, 0), 0.5 / conditions.grid.cell_m)
        return (grey - sums[..., 0] / (sums[..., 1] + 1e-9))[inner(lit)]

    enough = inner(lit).sum() >= MIN_PIXELS
    return np.corrcoef(fine(camera), fine(overhead.image.mean(axis=2)))[0, 1] if enough else np.nan


def spoilt_share(conditions, overhead):
    """Of the seen road, what the picture shows dark or green over a metre."""
    road = inner(seen_road(conditions, overhead))
    spoilt = (cv2.blur(overhead.image.mean(axis=2), (5, 5)) < 100) | (
        greenness(overhead.image) > 0.08
    )
    return spoilt[road].mean() if road.sum() >= MIN_PIXELS else np.nan


def behind_fronts(conditions):
    """For each straight thing of 6 m or more that stands over 2.2 m high and hides what is behind
    it, the rows and columns of the 1 to 5 m behind it."""
    cell_m, cover = conditions.grid.cell_m, conditions["cover"]
    tall = (cover == layers.STANDING) & (conditions["height"] > layers.encode_height(np.array(2.2)))
    length_px = round(6 / cell_m)
    lines = cv2.HoughLinesP(np.uint8(tall), 1, np.pi / 180, length_px * 2 // 3, None, length_px, 3)
    for start, end in [] if lines is None else lines.reshape(-1, 2, 2):
        across = (end - start)[::-1] * [1, -1] / np.linalg.norm(end - start)
        sides = []
        for sign in (1, -1):
            depths_px = sign * np.linspace(1, 5, 9)[:, None, None] / cell_m
            column, row = np.rint(np.linspace(start, end, 20) + depths_px * across).astype(int).T
            if min(row.min(), column.min()) >= 0 and max(row.max(), column.max()) < len(cover):
                sides.append((np.mean(cover[row, column] == layers.UNKNOWN), row, column))
        if len(sides) == 2:
            (open_share, *_), (hidden_share, *place) = sorted(sides, key=lambda side: side[0])
            if hidden_share > 0.8 and open_share < 0.5:
                yield tuple(place)

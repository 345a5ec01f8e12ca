"""Ray casting through a scene, compiled by Numba.

Rays come as a fan: azimuths by slopes (rise over run, ascending). All rays of one azimuth cross
the same cells, so one outward march serves them all: solid things fill the slopes up to a rising
horizon, and foliage fills some of those that are still open.
"""

import math

import numpy as np
from numba import njit

from gccg_ros.simulation.rasters import CELL_M, COARSE
from gccg_ros.simulation.relief import BUILDING, VEHICLE
from gccg_ros.simulation.scene import CROWN_HIGH, CROWN_LOW, TERRAIN, TOP

SKY, GROUND, WALL, LEAF = range(4)
WHITE_RADIANCE = 4.0
"""What `shade` writes as 255. It stores the fourth root, which keeps the shadows' detail."""


@njit(cache=True, inline="always")
def _hash(a: int, b: int, c: int) -> float:
    """A number from 0 to 1 that depends only on three integers."""
    bits = (a * 73856093 ^ b * 19349663 ^ c * 83492791) & 0x7FFFFFFF
    return ((bits ^ (bits >> 13)) * 1274126177 >> 15 & 1023) / 1024


@njit(cache=True, fastmath=True)
def march(
    heights_m: np.ndarray,
    leaf_density: float,
    eye_m: np.ndarray,
    azimuths_rad: np.ndarray,
    slopes: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each ray's horizontal distance to what it hits, and the kind of surface there."""
    rows, columns, _ = heights_m.shape
    count = len(slopes)
    run_m = np.zeros((len(azimuths_rad), count), np.float32)
    surface = np.zeros((len(azimuths_rad), count), np.uint8)
    for fan in range(len(azimuths_rad)):
        east, north = math.cos(azimuths_rad[fan]), math.sin(azimuths_rad[fan])
        first_open, step, before_m, distance_m = 0, 0, 0.5, 0.6
        while first_open < count and distance_m < 70:
            x_m, y_m = eye_m[0] + east * distance_m, eye_m[1] + north * distance_m
            row, column = int(y_m / CELL_M), int(x_m / CELL_M)
            if x_m < 0 or y_m < 0 or row >= rows or column >= columns:
                break
            terrain_m, top_m = heights_m[row, column, TERRAIN], heights_m[row, column, TOP]
            rise_m, upright = top_m - eye_m[2], top_m > terrain_m
            while first_open < count and slopes[first_open] * distance_m <= rise_m:
                if surface[fan, first_open] == SKY:
                    hit_m = distance_m
                    if not upright and slopes[first_open] < 0:
                        hit_m = max(before_m, rise_m / slopes[first_open])
                    run_m[fan, first_open] = hit_m
                    surface[fan, first_open] = WALL if upright else GROUND
                first_open += 1
            low_m, high_m = heights_m[row, column, CROWN_LOW], heights_m[row, column, CROWN_HIGH]
            if high_m > low_m + 0.2 and step % 2 == 0:
                ray = max(first_open, np.searchsorted(slopes, (low_m - eye_m[2]) / distance_m))
                while ray < count and slopes[ray] * distance_m < high_m - eye_m[2]:
                    if surface[fan, ray] == SKY:
                        level = int((eye_m[2] + slopes[ray] * distance_m) * 4)
                        if _hash(row >> 1, column >> 1, level) < leaf_density:
                            run_m[fan, ray], surface[fan, ray] = distance_m, LEAF
                    ray += 1
            step, before_m = step + 1, distance_m
            distance_m += max(0.11, 0.008 * distance_m)
    return run_m, surface


@njit(cache=True, fastmath=True)
def shade(
    rasters: tuple[np.ndarray, ...],
    light: np.ndarray,
    gleam: np.ndarray,
    eye_m: np.ndarray,
    azimuths_rad: np.ndarray,
    slopes: np.ndarray,
    run_m: np.ndarray,
    surface: np.ndarray,
) -> np.ndarray:
    """The fan as an image. The rows of `light` are the RGB of sunlight, shade and sky.

    `gleam` is how much brighter distant, sunlit ground is at each azimuth.
    """
    heights_m, kind, shadow_ceiling_m, ground_albedo, wall_albedo, leaf_albedo = rasters
    rows, columns = kind.shape
    image = np.empty((len(azimuths_rad), len(slopes), 3), np.uint8)
    for fan in range(len(azimuths_rad)):
        east, north = math.cos(azimuths_rad[fan]), math.sin(azimuths_rad[fan])
        for ray in range(len(slopes)):
            hit, distance_m = surface[fan, ray], run_m[fan, ray]
            x_m, y_m = eye_m[0] + east * distance_m, eye_m[1] + north * distance_m
            row = min(max(int(y_m / CELL_M), 0), rows - 1)
            column = min(max(int(x_m / CELL_M), 0), columns - 1)
            up_m = eye_m[2] + slopes[ray] * distance_m - heights_m[row, column, TERRAIN]
            source = 0 if max(up_m, 0.05) > shadow_ceiling_m[row, column] else 1
            if hit == SKY:  # Below the horizon this is land beyond the scene.
                source, gain = (2, 1.0) if slopes[ray] > 0.01 else (0, 0.12)
                red = green = blue = np.float32(1)
            elif hit == GROUND:
                gain = 0.85 + 0.3 * _hash(int(x_m * 30), int(y_m * 30), 0)
                gain *= 1 + gleam[fan] * (source == 0) * min(distance_m / 20, 1)
                red, green, blue = ground_albedo[row, column]
            elif hit == LEAF:
                gain = 0.15 + 2.4 * _hash(row, column, int(up_m * 10)) ** 2
                red, green, blue = leaf_albedo[row // COARSE, column // COARSE]
            else:
                gain = 0.6 + 0.6 * _hash(row >> 2, column >> 2, int(up_m * 3))
                if kind[row, column] == VEHICLE and not 0.35 < up_m < 1.0:
                    gain *= 0.12  # Tyres and glass.
                elif kind[row, column] == BUILDING and up_m % 3 > 1 and (x_m + y_m) % 3 < 1.2:
                    gain *= 0.15  # Windows.
                red, green, blue = wall_albedo[row // COARSE, column // COARSE]
            for channel, albedo in enumerate((red, green, blue)):
                share = float(albedo * gain * light[source, channel] / WHITE_RADIANCE)
                image[fan, ray, channel] = 255 * math.sqrt(math.sqrt(min(max(share, 0), 1)))
    return image

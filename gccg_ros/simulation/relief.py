"""The shapes of a scene: terrain, buildings, trees and the clutter beside a street."""

from dataclasses import dataclass

import cv2
import numpy as np

from gccg_ros.simulation.rasters import (
    CELL_M,
    COARSE_M,
    blur,
    depth_inside,
    enlarge,
    noise,
    shrink,
)
from gccg_ros.simulation.route import Route

BARE, BUILDING, FENCE, POLE, VEHICLE, HEDGE = range(6)


@dataclass
class Relief:
    """Rasters of scene cells. All heights but the terrain's are above the terrain."""

    terrain_m: np.ndarray
    solid_m: np.ndarray
    kind: np.ndarray
    crown_low_m: np.ndarray
    crown_high_m: np.ndarray


def lift(
    rng: np.random.Generator,
    paved: np.ndarray,
    trees: np.ndarray,
    building_height_m: np.ndarray,
    route: Route,
    from_route_m: np.ndarray,
) -> Relief:
    """The masks and `from_route_m`, the distance to the driven line, are in coarse cells."""
    off_road_m = depth_inside(blur(paved, 0.8) <= 0.5) * COARSE_M
    terrain_m = _terrain(rng, off_road_m, from_route_m)
    solid_m = building_height_m.astype(np.float32) * np.float32(rng.uniform(0.7, 1.3))
    foliage = _foliage(rng, trees, off_road_m)
    relief = Relief(terrain_m, solid_m, (solid_m > 0).astype(np.uint8), *foliage)
    _add_fences(rng, relief, off_road_m, shrink(solid_m > 0))
    _add_posts(rng, relief, off_road_m)
    _add_parked_cars(rng, relief, depth_inside(paved) * COARSE_M, route)

    lane = enlarge(from_route_m) < 1.7
    relief.solid_m[lane], relief.kind[lane] = 0, BARE
    relief.crown_low_m[lane] = np.maximum(relief.crown_low_m[lane], 4.5)
    return relief


def _terrain(
    rng: np.random.Generator, off_road_m: np.ndarray, from_route_m: np.ndarray
) -> np.ndarray:
    shape = off_road_m.shape
    ramps = np.ogrid[: shape[0], : shape[1]]
    slope_m = sum(np.float32(cells * COARSE_M * rng.laplace(0, 0.012)) for cells in ramps)
    hills_m = noise(rng, shape, 160) * rng.exponential(0.3) + noise(rng, shape, 24) * 0.025
    camber_m = -rng.uniform(0, 0.025) * np.minimum(from_route_m, rng.uniform(3, 8))
    kerb_m = (off_road_m > 0) * rng.uniform(0, 0.2)
    pavement_m = (from_route_m + noise(rng, shape, 60) > rng.uniform(2.5, 9)) * rng.uniform(0, 0.14)
    banks_m = noise(rng, shape, 24) * rng.exponential(0.25) + noise(rng, shape, 2) * 0.03
    verge_m = banks_m * np.minimum(off_road_m / 4, 1)
    return enlarge(slope_m + hills_m + camber_m + np.maximum(kerb_m, pavement_m) + verge_m)


def _foliage(
    rng: np.random.Generator, trees: np.ndarray, off_road_m: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    shape, paved = trees.shape, off_road_m == 0
    inside_m = depth_inside(trees) * COARSE_M
    girth_m = blur(cv2.dilate(inside_m, np.ones((9, 9), np.uint8)), 1)
    tall_m = np.minimum(girth_m * rng.uniform(2, 4), 13) * np.exp(0.25 * noise(rng, shape, 10))
    high_m = tall_m * np.sqrt(np.minimum(inside_m / rng.uniform(0.5, 2.5), 1))
    # Small growth reaches the ground; a tree's crown starts higher, and highest over paving.
    clearance_m = np.clip(rng.uniform(-1, 2.5) + 1.5 * noise(rng, shape, 24), 0, None)
    clearance_m += np.minimum(inside_m, 3) * (clearance_m > 0) * rng.uniform(0, 0.4)
    low_m = np.maximum(clearance_m * (tall_m > 4), rng.uniform(2, 4) * paved)
    patches = noise(rng, shape, 20) + noise(rng, shape, 1.5) - rng.uniform(1, 3.5)
    weeds_m = np.clip(patches, 0, 0.9) * (off_road_m > 0.6) * ~trees
    return enlarge(low_m), enlarge(np.maximum(high_m, weeds_m))


def _add_fences(
    rng: np.random.Generator, relief: Relief, off_road_m: np.ndarray, buildings: np.ndarray
) -> None:
    """Walls, fences and hedges that follow the edge of the paving, mostly near houses."""
    shape = off_road_m.shape
    near_houses = depth_inside(buildings == 0) * COARSE_M < 20
    fenced = noise(rng, shape, 40) + near_houses > rng.uniform(-0.3, 3)
    setback_m = enlarge(blur(off_road_m, rng.uniform(1.5, 5))) - rng.uniform(0.6, 2.2)
    height_m = enlarge(fenced * np.clip(1.3 + 0.6 * noise(rng, shape, 60), 0.5, 2.8))
    free = (relief.kind == BARE) & (height_m > 0.4)
    if rng.random() < 0.65:
        fence = free & (np.abs(setback_m) < 0.14)
        fence &= rng.random(fence.shape, np.float32) < rng.choice([0.12, 0.3, 1])  # Railings.
        relief.solid_m[fence], relief.kind[fence] = height_m[fence], FENCE
    if rng.random() < 0.35:
        hedge = free & (setback_m > 0) & (setback_m < rng.uniform(0.7, 1.8))
        relief.crown_low_m[hedge] = 0
        relief.crown_high_m[hedge] = np.maximum(relief.crown_high_m, height_m * 1.3)[hedge]


def _add_posts(rng: np.random.Generator, relief: Relief, off_road_m: np.ndarray) -> None:
    """Trunks under tall crowns; poles, bollards, bins and people along the kerb."""
    rows, columns = relief.kind.shape
    kerb_m = enlarge(blur(off_road_m, 1))
    clutter = rng.uniform(0.1, 1)
    for row, column in rng.integers([rows, columns], size=(rows * columns // 1500, 2)):
        if relief.crown_high_m[row, column] > 5:
            width, height_m = int(rng.integers(2, 5)), 4.0
        elif 0.02 < kerb_m[row, column] < 1.2 and rng.random() < clutter:
            width, height_m = ((2, 7.0), (2, 3.0), (2, 0.9), (4, 1.7), (7, 1.1))[rng.integers(5)]
        else:
            continue
        cells = np.s_[row : row + width, column : column + width]
        relief.solid_m[cells] = np.maximum(relief.solid_m[cells], height_m)
        relief.kind[cells] = POLE


def _add_parked_cars(
    rng: np.random.Generator, relief: Relief, on_road_m: np.ndarray, route: Route
) -> None:
    """Along the kerbs and in rows on wide paving, wherever the photo's own cars may be."""
    cars, lefts_m = np.zeros(relief.kind.shape, np.uint8), np.arange(2.0, 38, 0.25)
    for side in (-1, 1):
        share, in_rows = rng.uniform(-0.5, 0.95), rng.uniform(-0.5, 0.9)
        for along_m in np.arange(rng.uniform(0, 5), route.length_m, 5.8):
            poses = route.poses(along_m, side * lefts_m)
            cells = (poses[:, 1::-1] / COARSE_M).astype(int).T
            room_m = on_road_m.take(np.ravel_multi_index(cells, on_road_m.shape, "clip"))
            kerb = int(np.argmax(room_m < 1))
            places = [(kerb, 0)] if 2.8 < lefts_m[kerb] < 12 and rng.random() < share else []
            for number in rng.integers(24, len(lefts_m), 3):
                if room_m[number] > 2.5 and rng.random() < in_rows:
                    places.append((number, rng.choice([0, 90])))
            for number, turn_deg in places:
                size = np.array([rng.uniform(3.8, 4.9), 1.75]) / CELL_M
                box = poses[number, :2] / CELL_M, size, np.degrees(poses[number, 2]) + turn_deg
                cv2.fillConvexPoly(cars, cv2.boxPoints(box).astype(np.int32), 1)
    parked = (cars > 0) & (relief.kind != BUILDING)
    roof_m = np.minimum(0.7 + 1.6 * depth_inside(cars)[parked] * CELL_M, rng.uniform(1.4, 1.8))
    relief.solid_m[parked], relief.kind[parked] = roof_m, VEHICLE

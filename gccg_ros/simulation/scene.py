"""The strip of a place along one route, lifted to 3-D."""

from dataclasses import dataclass

import cv2
import numpy as np

from gccg_ros.geometry import rigid
from gccg_ros.geometry.land_cover import PAVED, TREE
from gccg_ros.simulation import relief, surfaces
from gccg_ros.simulation.boundaries import add_boundaries
from gccg_ros.simulation.place import Place
from gccg_ros.simulation.rasters import CELL_M, COARSE_M, blur, depth_inside, noise, shrink
from gccg_ros.simulation.route import Route

TERRAIN, TOP, CROWN_LOW, CROWN_HIGH = range(4)
_MARGIN_M = 44.0
_LEAN_M, _MAX_SHARP_PIXEL_M = 0.6, 0.35
"""How far roofs and crowns usually lie from their feet. A coarser photo shows no road paint."""


@dataclass(frozen=True)
class Scene:
    """Rasters are indexed [y, x] of the scene frame, whose origin is their corner."""

    place_from_scene: np.ndarray
    heights_m: np.ndarray
    """(rows, columns, 4): z of the terrain, of solid things, and of each end of the foliage."""
    kind: np.ndarray
    sun_azimuth_rad: float
    shadow_ceiling_m: np.ndarray
    ground_albedo: np.ndarray
    reflectance: np.ndarray
    """Of the ground, to a LiDAR; about 1 for asphalt."""
    wall_albedo: np.ndarray
    leaf_albedo: np.ndarray
    leaf_density: float

    def cell(self, x_m: float, y_m: float) -> tuple[int, int]:
        rows, columns = self.kind.shape
        return min(max(int(y_m / CELL_M), 0), rows - 1), min(max(int(x_m / CELL_M), 0), columns - 1)

    def terrain_m(self, x_m: float, y_m: float) -> float:
        return float(self.heights_m[self.cell(x_m, y_m)][TERRAIN])


def build_scene(rng: np.random.Generator, place: Place, route_place_m: np.ndarray) -> Scene:
    """`route_place_m` is (N, 2)."""
    assert place.land_cover is not None and place.building_height_m is not None
    east_m, north_m = route_place_m[-1] - route_place_m[0]
    turned = rigid.from_euler([0, 0, 0], np.arctan2(north_m, east_m))
    route_m = route_place_m @ turned[:2, :2]
    corner_m = route_m.min(axis=0) - _MARGIN_M
    route_m = route_m - corner_m
    columns, rows = np.ceil((route_m.max(axis=0) + _MARGIN_M) / COARSE_M).astype(int)
    place_from_scene = turned @ rigid.from_euler([*corner_m, 0])

    def cut(layer: np.ndarray, cell_m: float, shift_m: np.ndarray, how: int) -> np.ndarray:
        metres_from_cell = np.vstack([np.c_[np.eye(2) * cell_m, shift_m + cell_m / 2], [0, 0, 1]])
        shape = round(rows * COARSE_M / cell_m), round(columns * COARSE_M / cell_m)
        return place.crop(layer, rigid.affine(place_from_scene)[:2] @ metres_from_cell, shape, how)

    upright, lean_m = np.zeros(2), rng.normal(0, _LEAN_M, 2)
    photo = cut(place.photo, CELL_M, upright, cv2.INTER_CUBIC)
    building_height_m = cut(place.building_height_m, CELL_M, lean_m, cv2.INTER_NEAREST)
    labels = cut(place.land_cover, COARSE_M, upright, cv2.INTER_NEAREST)
    line = np.ones((rows, columns), np.uint8)
    cv2.polylines(line, [(route_m / COARSE_M).astype(np.int32)], False, 0)
    from_route_m = depth_inside(line) * COARSE_M

    # Under a crown lies whatever lies beside it, and a street goes on beneath.
    open_land = (labels != TREE) & (shrink(building_height_m) == 0)
    paving = blur(labels == PAVED, 4) > 0.75 * blur(open_land, 4) + 0.1
    paved = (labels == PAVED) | ((labels == TREE) & paving) | (from_route_m < rng.uniform(2, 3))
    crowns = blur(cut(place.land_cover, COARSE_M, lean_m, cv2.INTER_NEAREST) == TREE, 1.2)
    trees = crowns * (1 + 0.35 * noise(rng, crowns.shape, 5)) > rng.uniform(0.35, 0.65)
    route = Route(route_m)
    shapes = relief.lift(rng, paved, trees, building_height_m, route, from_route_m)
    add_boundaries(rng.spawn(1)[0], shapes, paved, route)
    above_m = [np.float32(0), shapes.solid_m, shapes.crown_low_m, shapes.crown_high_m]
    sun_azimuth_rad = rng.uniform(-np.pi, np.pi)
    painted = route if place.pixel_m > _MAX_SHARP_PIXEL_M else None
    return Scene(
        place_from_scene,
        cv2.merge([shapes.terrain_m + height_m for height_m in above_m]),
        shapes.kind,
        sun_azimuth_rad,
        surfaces.shadow_ceiling(rng, shapes, sun_azimuth_rad),
        *surfaces.ground(rng, photo, labels, paved, place.leaf_on, painted),
        *surfaces.upright_albedo(rng, shapes.kind),
        leaf_density=float(np.exp(rng.uniform(np.log(0.1), np.log(0.7)))),
    )

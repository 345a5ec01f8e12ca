"""What a scene looks like from the street: the photo's places, in other colours and other light.

The photo is also the training target. Whatever a network could copy from it that a real camera
would not show (its shadows, its vehicles, its season, its grain) is taken out or drawn anew.
"""

import cv2
import numpy as np

from gccg_ros.geometry.land_cover import GRASS, PAVED
from gccg_ros.simulation import relief as shapes
from gccg_ros.simulation.rasters import CELL_M, blur, enlarge, grown, noise, opened, shrink, spread
from gccg_ros.simulation.route import Route

_LINEAR = ((np.arange(256) / 255) ** 2.2).astype(np.float32)


def ground(
    rng: np.random.Generator,
    photo: np.ndarray,
    labels: np.ndarray,
    paving: np.ndarray,
    leaf_on: bool,
    painted: Route | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Linear RGB and reflectance in scene cells. `labels` and `paving` are in coarse cells.

    Lanes are marked along `painted`.
    """
    coarse, shape = shrink(photo), labels.shape
    grey = coarse.mean(axis=2)
    # Asphalt and shadow reflect as much blue as green, unlike leaves, grass and earth.
    dark = (grey < (62 if leaf_on else 88)) & (coarse[..., 1] - coarse[..., 2] < 0.06 * (grey + 10))
    shadow = grown(dark, 3) & (rng.random() < 0.9)  # Now and then the two suns agree.
    odd = np.abs(coarse - cv2.medianBlur(coarse.astype(np.uint8), 11)).max(axis=2) > 42
    covered = grown(opened(odd & paving, 3), 5) | (labels != np.where(paving, PAVED, GRASS))
    clear = ~(shadow | covered)
    bare = np.where(paving[..., None], *(spread(coarse, clear & own) for own in (paving, ~paving)))
    base = np.where(clear[..., None], coarse, bare)
    paved = blur(paving, 0.6)[..., None]

    # The year and the season: paving is relaid or wet, grass is greener or drier.
    grey = base.mean(axis=2, keepdims=True)
    grass = grey * np.array([rng.uniform(0.8, 1.1), rng.uniform(1.05, 1.25), 0.55], np.float32)
    overgrown = np.clip(rng.uniform(0.2, 1.1) + 0.25 * noise(rng, shape, 20), 0, 1)[..., None]
    land = (base + (grass - base) * overgrown) * (1 - overgrown * rng.uniform(0.1, 0.55))
    asphalt = grey + np.clip(base - grey, -7, 7) * rng.uniform(0.1, 1.2)
    base = paved * asphalt * rng.uniform(0.85, 1.15) + (1 - paved) * land
    stains = 0.05 * noise(rng, shape, 20) + 0.03 * noise(rng, shape, 4)
    base *= np.exp(stains * rng.uniform(0.3, 1.5))[..., None]
    base *= np.exp(0.015 * noise(rng, (*shape, 3), 24))

    # From two metres away, paint and rails stand out far more than from the air.
    fine = cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY)
    detail = (fine / enlarge(shrink(fine) + 1) - 1) * enlarge(~covered * (1 - 0.6 * shadow))
    paint = np.maximum(fine / (cv2.medianBlur(fine, 11) + np.float32(1)) - 1.05, 0)
    paint *= enlarge(paved[..., 0] * clear * rng.uniform(0.5, 4))
    if painted is not None and rng.random() < 0.6:
        paint += _lane_marks(rng, painted, fine.shape) * enlarge(
            paved[..., 0] * rng.uniform(0.2, 0.7)
        )
    grain = noise(rng, fine.shape, 1.5) * enlarge(0.09 - 0.065 * paved[..., 0])
    texture = 1 + detail * rng.uniform(0.5, 1.4) + paint + grain * rng.uniform(0.4, 1.5)
    _add_repairs(rng, texture)
    albedo = cv2.multiply(enlarge(base), cv2.merge([texture] * 3), dtype=cv2.CV_8U)

    # In the near infrared plants are bright, and a surface's shade of grey tells little.
    surfaces = (base.mean(axis=2) / 140) ** rng.uniform(-0.2, 0.9)
    surfaces *= np.exp(0.12 * noise(rng, shape, 24) + (1 - paved[..., 0]) * rng.uniform(-0.1, 0.9))
    reflectance = enlarge(surfaces) * (texture + 2 * grain + paint * rng.uniform(-0.7, 2))
    return cv2.LUT(albedo, _LINEAR), reflectance


def _lane_marks(rng: np.random.Generator, route: Route, shape: tuple[int, ...]) -> np.ndarray:
    marks, lane_m = np.zeros(shape, np.uint8), rng.uniform(2.8, 3.6)
    for lane in range(-2, 3):
        if rng.random() < 0.6:
            dash_m, period_m = ((3, 9), (1, 2), (6, 6))[rng.integers(3)]
            ends_m = np.arange(0, route.length_m, period_m)[:, None] + [0, dash_m]
            dashes = route.poses(ends_m, (lane + 0.5) * lane_m)[..., :2] / CELL_M
            cv2.polylines(marks, list(dashes.astype(np.int32)), False, 1)
    return marks


def _add_repairs(rng: np.random.Generator, texture: np.ndarray) -> None:
    """Patches, seams and tyre marks that the photo does not have."""
    rows, columns = texture.shape
    for _ in range(rng.poisson(rows * columns / 3e4)):
        row, column = rng.integers(rows), rng.integers(columns)
        width, length = (rng.integers(1, 3), 150) if rng.random() < 0.5 else rng.integers(5, 40, 2)
        texture[row : row + width, column : column + length] *= rng.uniform(0.8, 1.1)


def upright_albedo(rng: np.random.Generator, kind: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Linear RGB of walls and of leaves, in coarse cells. The photo shows neither side-on."""
    vehicles = shrink(kind == shapes.VEHICLE) > 0
    shape = vehicles.shape
    plots = (shape[0] // 24 + 1, shape[1] // 24 + 1)
    warmth = rng.normal(0.15, 0.3, (*plots, 1)) * [1, 0, -1] + rng.normal(0, 0.07, (*plots, 3))
    paint = np.exp(rng.uniform(-2.8, -0.4, (*plots, 1)) + warmth).astype(np.float32)
    walls = cv2.resize(paint, shape[::-1], interpolation=cv2.INTER_NEAREST)
    count, numbers = cv2.connectedComponents(vehicles.view(np.uint8))
    lacquer = np.exp(rng.uniform(-3.5, -0.2, (count, 1)) + rng.laplace(0, 0.2, (count, 3)))
    walls[vehicles] = np.minimum(lacquer, 0.9)[numbers[vehicles]]

    season = rng.random()  # From spring's green to autumn's brown.
    hue = np.array([0.6 + 0.55 * season + 0.5 * season**8, 1, rng.uniform(0.3, 0.8)])
    green = (hue * rng.uniform(0.03, 0.12)).astype(np.float32)
    leaves = green * np.exp(0.3 * noise(rng, shape, 8))[..., None]
    leaves *= np.exp(0.12 * noise(rng, (*shape, 3), 14))
    hedges = shrink(kind == shapes.HEDGE) > 0
    return np.where(hedges[..., None], leaves, walls), leaves


def shadow_ceiling(rng: np.random.Generator, relief: shapes.Relief, sun_rad: float) -> np.ndarray:
    """For each cell, the height above the terrain below which the sun does not reach."""
    gaps = noise(rng, relief.solid_m.shape, 6) > rng.uniform(-0.3, 1.5)
    slope = np.tan(np.radians(rng.uniform(8, 62)))
    direction = -np.array([[np.cos(sun_rad)], [np.sin(sun_rad)]])

    def moved(height_m: np.ndarray, cells: int) -> np.ndarray:
        shift = np.hstack([np.eye(2), direction * cells])
        size = height_m.shape[::-1]
        moved_m = cv2.warpAffine(height_m, shift, size, flags=cv2.INTER_NEAREST)
        return moved_m - np.float32(cells * CELL_M * slope)

    def cast(height_m: np.ndarray) -> np.ndarray:
        ceiling_m = moved(height_m, 2)
        for doubling in range(1, 9):
            ceiling_m = np.maximum(ceiling_m, moved(ceiling_m, 2**doubling))
        return ceiling_m

    return np.maximum(cast(relief.solid_m), cast(relief.crown_high_m * 0.8) * ~gaps)

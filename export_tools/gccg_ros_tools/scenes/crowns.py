"""Guess from a summer orthophoto's colour and texture where trees stand."""

import cv2
import numpy as np

from gccg_ros.simulation.rasters import blur, grown, opened


def find_crowns(photo: np.ndarray, buildings: np.ndarray, roads: np.ndarray) -> np.ndarray:
    """`photo` is float RGB of 0 to 255 in half-metre cells."""
    red, green, blue = cv2.split(blur(photo, 0.6))
    brightness = (red + green + blue) / 3
    # Leaves, grass and earth all reflect less blue than green; asphalt and shadow do not.
    vegetation = (green - blue) / (brightness + 10)
    open_land = ~buildings
    shadow = (brightness < 62) & (vegetation < 0.06) & open_land
    grey = (vegetation < 0.06) & ~shadow & open_land
    paved = opened(grey, 3) | (roads & (vegetation < 0.1) & open_land)

    plants = open_land & ~grown(paved, 3) & ~grown(buildings, 3)
    grey_level = photo.mean(axis=2)
    local_level = blur(grey_level * plants, 2) / (blur(plants, 2) + 1e-3)
    contrast = np.abs(grey_level - local_level) / (local_level + 20)
    weight = blur(plants, 3) + 0.1
    roughness = blur(contrast * plants, 3) / weight
    darkness = blur((1 - brightness / 80) * plants, 3) / weight
    leafy = blur(vegetation, 1) > 0.06
    crowns = (roughness / 0.07 + 1.6 * darkness > 1.2) & leafy & open_land & ~paved
    gaps = shadow & ~roads & (blur(crowns, 4) > 0.3)  # A wood is half shadow.
    return opened(blur(crowns | gaps, 1) > 0.45, 3)

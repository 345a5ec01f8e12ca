"""Procedural clouds. The open orthophotos have none of their own."""

import dataclasses

import numpy as np

from gccg_ros.simulation.rasters import noise
from gccg_ros_tools.scenes.store import Example

CREDIT = "Clouds: procedural, not photographed"
_CLOUDY_SHARE, _LABEL = 0.09, "_procedural_cloud"


def is_drawn_over(example: Example) -> bool:
    return example.name.endswith(_LABEL)


def with_weather(rng: np.random.Generator, example: Example) -> Example:
    """Its `cloud_percent` is set. Its other conditions stay those of the ground."""
    image, name, percent = example.image, example.name, 0.0
    if rng.random() < _CLOUDY_SHARE:
        percent = rng.uniform(5, 90)
        image, name = _clouded(rng, image, percent), name + _LABEL
    metadata = {**example.scene.metadata, "cloud_percent": percent}
    scene = dataclasses.replace(example.scene, metadata=metadata)
    return dataclasses.replace(example, name=name, image=image, scene=scene)


def _clouded(rng: np.random.Generator, image: np.ndarray, percent: float) -> np.ndarray:
    """So much of the image is more than half hidden."""
    shape = image.shape[:2]
    density = np.sum([noise(rng, shape, len(image) / 2**n) / 2**n for n in range(1, 6)], axis=0)
    depth = (density - np.percentile(density, 100 - percent))[..., None] / density.std()
    opacity = 1 / (1 + np.exp(-4 * depth))
    cloud = (225 + 20 * np.tanh(depth)) * np.array([0.98, 0.99, 1.0])
    return np.rint(image + opacity * (cloud - image)).astype(np.uint8)

"""From a network's image to the overhead picture and its mask."""

from collections.abc import Callable

import cv2
import numpy as np

from gccg_ros.generation.overhead import Overhead
from gccg_ros.generation.overlay import Tones, lay_over
from gccg_ros.generation.seen_ground import read_ground
from gccg_ros.geometry.patch import GENERATED, SEEN, Patch
from gccg_ros.runtime.manifest import Manifest
from gccg_ros.survey import layers as codes
from gccg_ros.survey.conditions import seen

Sample = Callable[..., np.ndarray]
"""Makes the network's uint8 image from `layers`."""
_NEWEST_RANGES_M, _NEWEST_SHARES = (6.0, 7.5, 20.0, 26.0), (0, 255, 255, 0)
"""Of the detail that the newest images give. Nearer, they may show an undetected bonnet."""


class Finisher:
    def __init__(self, manifest: Manifest, sample: Sample) -> None:
        self._manifest, self._sample, grid = manifest, sample, manifest.layout.grid
        self.tones = _tones(sample, manifest) if manifest.reads_survey else None
        """None for a model that reads CP-RSI and I-RSI, whose image is left as it is."""
        range_m = np.hypot(*grid.cell_centres_m())
        self._nearness = np.interp(range_m, _NEWEST_RANGES_M, _NEWEST_SHARES).astype(np.uint8)
        self._coverage = manifest.coverage()
        if self.tones is not None:  # Loads the kernels, so that no live frame waits for them.
            blank = np.zeros((grid.size_px, grid.size_px, len(manifest.channels)), np.uint8)
            ground = read_ground(blank, grid.cell_m)
            lay_over(blank[..., :3].copy(), ground, self.tones, grid.cell_m)

    def __call__(self, conditions: Patch) -> Overhead:
        layers, grid = conditions.select(self._manifest.channels), conditions.grid
        image = self._sample(layers=layers)
        if self.tones is None:
            shown = seen(conditions)
        else:
            ground = read_ground(layers, grid.cell_m, self._newest_view(conditions))
            image, shown = lay_over(image, ground, self.tones, grid.cell_m), ground.seen
        mask = np.where(shown, np.uint8(SEEN), np.uint8(GENERATED))
        if self._manifest.coverage_fov_deg is not None:
            image, mask = image * self._coverage[..., None], mask * self._coverage
        return Overhead(conditions.stamp_ns, grid, image, mask)

    def _newest_view(self, conditions: Patch) -> tuple[np.ndarray, np.ndarray] | None:
        """I-RSI and its weight. One image is sharper than the mean of many poses and cameras."""
        if "i_view" not in conditions.names:
            return None
        clear = (conditions["i_view"] == codes.VIEW_CLEAR) * np.uint8(255)
        weight = cv2.erode(clear, np.ones((3, 3), np.uint8)) & self._nearness
        return conditions.select(codes.CONDITION_LAYERS[codes.I_RGB]), weight


def _tones(sample: Sample, manifest: Manifest) -> Tones:
    """What the model draws for a plain road between lawns, so they follow tuning and prompts."""
    grid = manifest.layout.grid
    aside = np.abs(grid.cell_centres_m()[1]) / grid.far_edge_m
    layers = np.zeros((grid.size_px, grid.size_px, len(manifest.channels)), np.uint8)
    road = aside < 0.14
    layers[..., codes.GROUND] = np.where(road[..., None], (125, 125, 125), (85, 105, 55))
    layers[..., codes.GROUND_VIEW] = np.where(road, 170, 80)
    layers[..., codes.COVER], layers[..., codes.HEIGHT] = codes.BARE, codes.GROUND_CODE
    image = sample(layers=layers)
    return Tones(
        *(image[own].mean(axis=0, dtype=np.float32) for own in (aside < 0.08, aside > 0.22))
    )

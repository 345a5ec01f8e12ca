"""Training samples that depend only on the seed and on their position in the run.

That is what lets a resumed run, or one on several processes, see exactly the same data.
"""

import functools
from collections.abc import Mapping
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from gccg_ros.runtime.manifest import Manifest
from gccg_ros.survey import layers as codes
from gccg_ros_tools.pairs.pair import Pair
from gccg_ros_tools.pairs.store import PairSet
from gccg_ros_tools.training.grading import graded
from gccg_ros_tools.training.settings import LoopSettings

_UNCAPTIONED_SHARE, _FORWARD_SHARE = 0.2, 0.55
TIMESTEP, PURE_NOISE, KEEP_CONDITIONS, COVER_HELP = range(4)
"""What each of a sample's chances decides."""


class Batch(NamedTuple):
    layers: Tensor
    """(batch, channels, rows, columns), from 0 to 255."""
    target: Tensor
    """(batch, 3, rows, columns), from -1 to 1."""
    noise: Tensor
    """(batch, 2, *latent_shape): two independent draws."""
    chance: Tensor
    """(batch, 4), uniform from 0 to 1."""
    text: Tensor
    """The encoded captions; empty for a model that takes no prompt."""
    land_cover: Tensor
    """(batch, classes, rows, columns): each one's share of a cell; empty without labels."""


class Samples(torch.utils.data.Dataset):
    def __init__(
        self,
        pairs: PairSet,
        manifest: Manifest,
        settings: LoopSettings,
        texts: Mapping[str, np.ndarray],
    ) -> None:
        """`texts` are the encoded captions, the empty one among them, if the model reads any."""
        self._pairs, self._settings, self._texts = pairs, settings, texts
        self._latent_shape = manifest.diffusion.latent_shape
        self._coverage, self._channels = manifest.coverage()[..., None], manifest.channels
        self._grid = manifest.layout.grid
        self._last: tuple[int, Pair] | None = None

    def __getitem__(self, position: int) -> Batch:
        # Reading a surround pair costs more than cutting it, so each gives two samples in a row.
        repeats = 1 + (self._pairs.info.layout.grid != self._grid)
        index, rng = draw(self._settings.seed, position, len(self._pairs), repeats)
        if self._last is None or self._last[0] != index:
            self._last = index, self._pairs[index]
        pair = self._last[1]
        window = _window(rng, len(pair.target), self._grid.size_px)
        layers = self._pairs.conditions(pair).select(self._channels)[window]
        target, land_cover = pair.target[window], np.zeros((0, 0, 0))
        if pair.land_cover is not None and codes.of_the_survey(self._channels):
            scales_m = self._grid.cell_m, pair.source_pixel_m
            target, land_cover = graded(target, pair.land_cover[window], *scales_m)
        if not self._coverage.all():
            target = target * self._coverage
        if self._settings.augment:
            layers = with_other_sensors(rng, layers, self._channels)
            if rng.random() < 0.5:
                layers = cv2.flip(layers, 1)
                target = cv2.flip(target, 1)
                land_cover = land_cover[:, ::-1]
        return Batch(
            channels_first(layers),
            channels_first(target) / 127.5 - 1,
            torch.from_numpy(rng.standard_normal((2, *self._latent_shape), np.float32)),
            torch.from_numpy(rng.random(4, np.float32)),
            torch.tensor(self._texts.get(pair.caption * (rng.random() > _UNCAPTIONED_SHARE), ())),
            channels_first(land_cover),
        )


def _window(rng: np.random.Generator, side_px: int, size_px: int) -> tuple[slice, slice]:
    """The model's share of a pair. Of a surround pair it is often much like the forward view."""
    top = left = 0
    if spare_px := side_px - size_px:
        top, left = rng.integers(spare_px + 1, size=2)
        if rng.random() < _FORWARD_SHARE:
            top, left = top // 8, left // 4 + 3 * spare_px // 8
    return np.s_[top : top + size_px, left : left + size_px]


def draw(seed: int, position: int, count: int, repeats: int = 1) -> tuple[int, np.random.Generator]:
    """Which of `count` pairs stands at a position of the run, and that sample's random numbers."""
    epoch, offset = divmod(position // repeats, count)
    return int(_order(seed, epoch, count)[offset]), np.random.default_rng([seed, 1, position])


def channels_first(pixels: np.ndarray) -> Tensor:
    return torch.from_numpy(pixels.astype(np.float32)).permute(2, 0, 1)


@functools.lru_cache(maxsize=2)
def _order(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, 0, epoch]).permutation(count)


def with_other_sensors(
    rng: np.random.Generator, layers: np.ndarray, names: tuple[str, ...]
) -> np.ndarray:
    """With another exposure, tone curve and white balance; at times by night, or less LiDAR."""
    gain = np.exp(rng.normal(0, 0.15) + rng.normal(0, 0.03, 3))
    curve = 128 * (np.arange(256)[:, None] / 128) ** np.exp(rng.normal(0, 0.12)) * gain
    table = np.minimum(curve, 255).astype(np.uint8)[:, None]
    layers = layers.copy()
    for red in (number for number, name in enumerate(names) if name.endswith("_red")):
        rgb = np.s_[..., red : red + 3]
        layers[rgb] = cv2.LUT(np.ascontiguousarray(layers[rgb]), table)
    if codes.of_the_survey(names):
        if rng.random() < 0.15:
            layers[..., codes.REFLECTANCE] = 0
        if rng.random() < 0.04:
            layers[..., : codes.GROUND_VIEW + 1] = layers[..., codes.UPRIGHT.start :] = 0
        if rng.random() < 0.06:  # Cameras that look down.
            layers[..., codes.ALOFT_RGB.start :] = 0
    return layers

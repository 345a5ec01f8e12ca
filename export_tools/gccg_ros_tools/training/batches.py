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
from gccg_ros_tools.pairs.store import PairSet
from gccg_ros_tools.training.settings import LoopSettings

_UNCAPTIONED_SHARE = 0.2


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

    def conditions(self, kept: Tensor) -> tuple[Tensor, ...]:
        return self.layers * kept[:, None, None, None], self.text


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
        self._coverage = manifest.coverage()[..., None]

    def __getitem__(self, position: int) -> Batch:
        index, rng = draw(self._settings.seed, position, len(self._pairs))
        pair = self._pairs[index]
        layers, target = pair.layers, pair.target * self._coverage
        if self._settings.augment:
            layers = recoloured(rng, layers)
            if rng.random() < 0.5:
                layers, target = layers[:, ::-1], target[:, ::-1]
        return Batch(
            channels_first(layers),
            channels_first(target) / 127.5 - 1,
            torch.from_numpy(rng.standard_normal((2, *self._latent_shape), np.float32)),
            torch.from_numpy(rng.random(4, np.float32)),
            torch.tensor(self._texts.get(pair.caption * (rng.random() > _UNCAPTIONED_SHARE), ())),
        )


def draw(seed: int, position: int, count: int) -> tuple[int, np.random.Generator]:
    """Which of `count` pairs stands at a position of the run, and that sample's random numbers."""
    epoch, offset = divmod(position, count)
    return int(_order(seed, epoch, count)[offset]), np.random.default_rng([seed, 1, position])


def channels_first(pixels: np.ndarray) -> Tensor:
    return torch.from_numpy(pixels.astype(np.float32)).permute(2, 0, 1)


@functools.lru_cache(maxsize=2)
def _order(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, 0, epoch]).permutation(count)


def recoloured(rng: np.random.Generator, layers: np.ndarray) -> np.ndarray:
    """The same scene through a camera with another exposure, tone curve and white balance."""
    gain = np.exp(rng.normal(0, 0.15) + rng.normal(0, 0.03, 3))
    curve = 128 * (np.arange(256)[:, None] / 128) ** np.exp(rng.normal(0, 0.12)) * gain
    table = np.minimum(curve, 255).astype(np.uint8)[:, None]
    layers = layers.copy()
    for rgb in (codes.CP_RGB, codes.I_RGB):
        layers[..., rgb] = cv2.LUT(np.ascontiguousarray(layers[..., rgb]), table)
    return layers

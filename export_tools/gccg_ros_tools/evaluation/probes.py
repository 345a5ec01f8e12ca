"""Small networks that are trained for a measurement: on some images, to judge others."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from tqdm import trange

from gccg_ros.models.matcher import FeatureNetwork
from gccg_ros.models.pretrained import DEVICE, IMAGENET, pixel_values
from gccg_ros_tools.training.loop import has_bf16

_BATCH = 16
SIZE_PX = 128


def dense_network(outputs: int) -> nn.Module:
    """From an image to maps of its size."""
    network = FeatureNetwork(3, outputs, 2, (24, 48, 64))
    return nn.Sequential(network, nn.Upsample(scale_factor=2, mode="bilinear"))


def number_network() -> nn.Module:
    """From an image to one number."""
    layers = nn.Sequential()
    for before, after in itertools.pairwise((3, 16, 32, 64, 96)):
        layers.extend([nn.Conv2d(before, after, 3, 2, 1), nn.BatchNorm2d(after), nn.ReLU()])
    return layers.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(96, 1)])


def resnet_18(outputs: int) -> nn.Module:
    """With random weights, so that it knows only the images that it is trained on."""
    from transformers import ResNetConfig, ResNetModel

    class Classifier(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            sizes = {"depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512]}
            self.body = ResNetModel(ResNetConfig(layer_type="basic", **sizes))
            self.head = nn.Linear(512, outputs)

        def forward(self, pixels: Tensor) -> Tensor:
            return self.head(self.body(pixels).pooler_output.flatten(1))

    return Classifier()


def fit(
    build: Callable[[], Any],
    images: Sequence[np.ndarray],
    targets: np.ndarray,
    loss: Callable[[Tensor, Tensor], Tensor],
    steps: int,
    seed: int = 0,
) -> nn.Module:
    """`targets` has an entry for each image; where those are maps, they have the images' size."""
    torch.manual_seed(seed)
    network = build().to(DEVICE, memory_format=torch.channels_last)
    rng = np.random.default_rng(seed)
    optimizer = torch.optim.AdamW(network.parameters(), 2e-3, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in trange(steps, unit="step", leave=False, disable=None):
        chosen = rng.integers(len(images), size=_BATCH)
        pixels = pixel_values([images[index] for index in chosen], SIZE_PX, IMAGENET)
        wanted = torch.tensor(targets[chosen], device=DEVICE)
        if wanted.ndim == 4:
            wanted = functional.interpolate(wanted.float(), (SIZE_PX, SIZE_PX))
        if rng.random() < 0.5:
            pixels, wanted = pixels.flip(3), wanted.flip(3) if wanted.ndim == 4 else wanted
        with torch.autocast(DEVICE, torch.bfloat16, enabled=has_bf16()):
            output = network(pixels)
        loss(output.float(), wanted).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    return network.eval()


@torch.no_grad()
def predict(network: nn.Module, images: Sequence[np.ndarray]) -> np.ndarray:
    """Maps come back in the images' size."""
    outputs = []
    for first in range(0, len(images), _BATCH):
        output = network(pixel_values(images[first : first + _BATCH], SIZE_PX, IMAGENET))
        output = functional.interpolate(output, images[0].shape[:2]) if output.ndim == 4 else output
        outputs.append(output.cpu().numpy())
    return np.concatenate(outputs)

"""Predicts what covers the ground, so that the denoiser draws one thing and not the mean of all."""

import torch
from diffusers import ConfigMixin, ModelMixin
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn
from torch.nn import functional

from gccg_ros.geometry.land_cover import BUILDING, DRAWN_CLASSES, LABELLED_CLASSES

_DECISIVENESS = 4.0
"""Scales the logits. With a hard choice, rounding would flip whole cells between back ends."""


class LandCoverHead(ModelMixin, ConfigMixin):
    """A small U-Net on DRF's features. It normalises nothing, so any size of grid will do."""

    @register_to_config
    def __init__(self, width: int, widths: tuple[int, ...] = (64, 96, 128)) -> None:
        super().__init__()
        steps = list(zip((width, *widths), widths, strict=False))
        self.down = nn.ModuleList(
            nn.Sequential(nn.Conv2d(fine, coarse, 3, 2, 1), _Residual(coarse))
            for fine, coarse in steps
        )
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in steps)
        self.up = nn.ModuleList(_Residual(fine) for fine, _ in steps)
        self.classify = nn.Conv2d(width, DRAWN_CLASSES, 1)
        self.embed = nn.Conv2d(DRAWN_CLASSES, width, 1)
        nn.init.normal_(self.embed.weight)

    def forward(self, features: Tensor) -> Tensor:
        """The logits of the labelled classes, and then that of a roof being tiled."""
        skips, hidden = [], features
        for block in self.down:
            skips.append(hidden)
            hidden = block(hidden)
        for narrow, block, skip in reversed(list(zip(self.narrow, self.up, skips, strict=True))):
            coarse = functional.interpolate(narrow(hidden), skip.shape[2:], mode="bilinear")
            hidden = block(skip + coarse)
        return self.classify(functional.relu(hidden))

    def control(self, features: Tensor, logits: Tensor) -> Tensor:
        """What the ControlNet reads."""
        return features + self.embed(decided(logits))


def decided(logits: Tensor) -> Tensor:
    """Each drawn class's share of each cell."""
    shares = (logits[:, :LABELLED_CLASSES] * _DECISIVENESS).softmax(dim=1)
    roofs = shares[:, BUILDING:]
    tiled = roofs * (logits[:, LABELLED_CLASSES:] * _DECISIVENESS).sigmoid()
    return torch.cat([shares[:, :BUILDING], roofs - tiled, tiled], dim=1)


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))

    def forward(self, hidden: Tensor) -> Tensor:
        return hidden + self.second(functional.relu(self.first(functional.relu(hidden))))

"""CRS-Diff's local and global control (its section 3.3). Neither depends on the step.

It departs from the paper in three ways. The metadata enters as numbers, because text encoders read
them badly. FDN is a residual before each level, so that diffusers' blocks stay as they are and it
starts as the identity. The caption's mean also enters the time embedding (see `caption`), from
which a small model learns far sooner.
"""

import itertools

import torch
from diffusers import ConfigMixin, ModelMixin
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn
from torch.nn import functional

from gccg_ros.imagine.conditions import CLASSES, LOCAL, METADATA_FIELDS
from gccg_ros.models.caption import zeroed
from gccg_ros.models.drf import MultiHead

TOKENS_EACH = 4
"""Of the metadata and of the content: the paper's eight together."""
_OCTAVES = 6


class LocalControl(ModelMixin, ConfigMixin):
    """From the rasters to a scale and a shift for each level of the ControlNet.

    Each raster has its own stem. Gates weigh the stems against each other at every place, a
    pyramid takes the sum through the levels, and self-attention at the top is passed back down.
    """

    @register_to_config
    def __init__(self, patch_px: int, width: int, level_widths: tuple[int, ...]) -> None:
        super().__init__()
        inputs = [len(CLASSES) if name == "segmentation" else 1 for name in LOCAL]
        self.stems = nn.ModuleList(nn.Conv2d(n, width // 2, patch_px, patch_px) for n in inputs)
        together = len(LOCAL) * (width // 2)
        self.gates = nn.Conv2d(together, len(LOCAL), 1)
        self.fuse = nn.Conv2d(together, width, 1)
        self.pyramid = nn.ModuleList(
            nn.Conv2d(width, width, 3, 2 if level else 1, 1) for level in range(len(level_widths))
        )
        self.attend = MultiHead(width, heads=4)
        self.heads = nn.ModuleList(zeroed(nn.Conv2d(width, 2 * w, 1)) for w in level_widths)

    def forward(self, rasters: Tensor, strengths: Tensor) -> list[Tensor]:
        """`rasters` is (batch, LOCAL, rows, columns) from 0 to 255."""
        classes = torch.arange(len(CLASSES), device=rasters.device).to(rasters.dtype)
        inputs = [
            (raster == classes[:, None, None]).to(raster.dtype) * 2
            if name == "segmentation"
            else raster / 64 - 0.5
            for name, raster in zip(LOCAL, rasters.split(1, dim=1), strict=True)
        ]
        stems = [
            stem(x) * strength[..., None, None]
            for stem, x, strength in zip(self.stems, inputs, strengths.split(1, 1), strict=True)
        ]
        gates = self.gates(torch.cat(stems, dim=1)).sigmoid().split(1, dim=1)
        hidden = self.fuse(torch.cat([2 * g * x for g, x in zip(gates, stems, strict=True)], dim=1))
        levels = [hidden := convolution(functional.silu(hidden)) for convolution in self.pyramid]
        tokens = hidden.flatten(2).transpose(1, 2)
        levels[-1] = self.attend(tokens, tokens).transpose(1, 2).reshape(hidden.shape)
        for coarse, fine in itertools.pairwise(reversed(range(len(levels)))):
            levels[fine] = levels[fine] + functional.interpolate(levels[coarse], scale_factor=2)
        return [head(functional.silu(x)) for head, x in zip(self.heads, levels, strict=True)]


def denormalise(hidden: Tensor, scale_and_shift: Tensor) -> Tensor:
    """Feature denormalisation (FDN), as a residual so that zeros change nothing."""
    scale, shift = scale_and_shift.chunk(2, dim=1)
    return hidden + functional.group_norm(hidden, 4) * scale + shift


def metadata_waves(metadata: Tensor) -> Tensor:
    """`metadata` is (batch, 2, fields): the values from 0 to 1, and which are known."""
    octaves = torch.arange(_OCTAVES, device=metadata.device).float()
    phase = metadata[:, 0, :, None] * torch.pi * 2**octaves
    return (torch.cat([phase.sin(), phase.cos()], dim=2) * metadata[:, 1, :, None]).flatten(1)


class GlobalControl(ModelMixin, ConfigMixin):
    """From content and metadata to extra tokens (Eq. 2) and a term of the time embedding."""

    @register_to_config
    def __init__(self, content_width: int, width: int, token_width: int, time_width: int) -> None:
        super().__init__()
        self.content = nn.Linear(content_width, width)
        self.metadata = nn.Linear(len(METADATA_FIELDS) * 2 * _OCTAVES, width)
        outputs = TOKENS_EACH * token_width + time_width
        self.heads = nn.ModuleList(zeroed(nn.Linear(width, outputs)) for _ in range(2))

    def forward(
        self, content: Tensor, metadata: Tensor, strengths: Tensor
    ) -> tuple[Tensor, Tensor]:
        hidden = [
            self.content(functional.layer_norm(content, content.shape[1:]).to(self.dtype)),
            self.metadata(metadata_waves(metadata).to(self.dtype) * 3),
        ]
        outputs = [head(functional.silu(x)) for head, x in zip(self.heads, hidden, strict=True)]
        both = torch.stack(outputs, dim=1) * strengths[..., None]
        tokens, time = both.split(
            [TOKENS_EACH * self.config.token_width, self.config.time_width], 2
        )
        return tokens.reshape(len(both), 2 * TOKENS_EACH, -1), time.sum(dim=1)

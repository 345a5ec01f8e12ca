"""The matcher's two networks: one describes the query, the other the map."""

import itertools
from typing import ClassVar

import torch
from diffusers import ConfigMixin, ModelMixin
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn
from torch.nn import functional

from gccg_ros.models.backbone import Graph
from gccg_ros.models.features import of_projections
from gccg_ros.runtime.manifest import MatcherManifest

_MAX_INVENTED_SHARE = 0.5
"""All invented cells together weigh at most this much of all seen ones."""
_SCORE_SCALE = 0.1


class FeatureNetwork(ModelMixin, ConfigMixin):
    """A small U-shaped network whose output has one cell for each `stride_px` pixels."""

    @register_to_config
    def __init__(self, inputs: int, outputs: int, stride_px: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.stem = nn.Conv2d(inputs, widths[0], stride_px + 2, stride_px, 1)
        steps = list(itertools.pairwise(widths))
        self.down = nn.ModuleList(nn.Conv2d(fine, coarse, 2, 2) for fine, coarse in steps)
        self.up = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in steps)
        self.encode = nn.ModuleList(_Block(width) for width in widths)
        self.decode = nn.ModuleList(_Block(width) for width in widths[1:])
        self.head = nn.Conv2d(widths[0], outputs, 3, padding=1)

    def forward(self, pixels: Tensor) -> Tensor:
        levels = [self.encode[0](self.stem(pixels))]
        for down, block in zip(self.down, self.encode[1:], strict=True):
            levels.append(block(down(levels[-1])))
        hidden = levels.pop()
        for up, block in zip(self.up[::-1], self.decode[::-1], strict=True):
            coarse = up(block(hidden))
            hidden = levels.pop() + functional.interpolate(coarse, scale_factor=2, mode="bilinear")
        return self.head(functional.silu(hidden))


class _Block(nn.Module):
    """No normalisation: a cell's features must not depend on the size of the picture."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(width, width, 3, padding=1)

    def forward(self, hidden: Tensor) -> Tensor:
        return hidden + self.convolution(functional.silu(hidden))


class MatcherNetwork(nn.Module):
    """The sum of products of the two outputs is a pose's score."""

    PARTS: ClassVar = {"query": FeatureNetwork, "map": FeatureNetwork}

    def __init__(self, query: FeatureNetwork, map: FeatureNetwork) -> None:
        super().__init__()
        self.query, self.map = query, map

    def forward(self, query_layers: Tensor, map_rgba: Tensor) -> tuple[Tensor, Tensor]:
        return self.describe_query(query_layers), self.describe_map(map_rgba)

    def describe_query(self, layers: Tensor) -> Tensor:
        """`layers` are the generated image, its mask and the conditions, from 0 to 255."""
        image, mask, conditions = layers[:, :3], layers[:, 3:4], layers[:, 4:]
        seen, covered = (mask - 254).clamp(0, 1), mask.clamp(max=1)
        present = image.amax(dim=1, keepdim=True).clamp(max=1)
        inputs = [_opponent(image) * present, seen, *of_projections(conditions)]
        output = self.query(torch.cat(inputs, dim=1)).to(layers.dtype)
        weight = output[:, :1].sigmoid() * functional.avg_pool2d(covered, 3)
        seen = functional.max_pool2d(seen, 3)
        seen_weight, invented_weight = weight * seen, weight * (1 - seen)
        allowed = _MAX_INVENTED_SHARE * seen_weight.mean(dim=(2, 3), keepdim=True)
        share = allowed / invented_weight.mean(dim=(2, 3), keepdim=True).clamp(min=1e-4)
        weight = seen_weight + invented_weight * share.clamp(max=1)
        return _unit(output[:, 1:]) * weight * _SCORE_SCALE

    def describe_map(self, layers: Tensor) -> Tensor:
        """`layers` is RGBA from 0 to 255. Cells off the map get no features."""
        colour, valid = _opponent(layers[:, :3]), layers[:, 3:] / 255
        # Imagery differs in exposure and tint far more than places do.
        cover = valid.mean(dim=(2, 3), keepdim=True).clamp(min=1e-3)
        colour = (colour - (colour * valid).mean(dim=(2, 3), keepdim=True) / cover) * valid
        spread = colour[:, :1].abs().mean(dim=(2, 3), keepdim=True) / cover
        output = self.map(colour * (0.8 / (spread + 0.1))).to(layers.dtype)
        return _unit(output) * functional.avg_pool2d(valid, 2)

    def query_graph(self, layers: Tensor) -> Tensor:
        """`layers` is (1, rows, columns, channels) uint8, as is that of `map_graph`."""
        return self.describe_query(layers.to(self.query.dtype).permute(0, 3, 1, 2)).float()

    def map_graph(self, layers: Tensor) -> Tensor:
        return self.describe_map(layers.to(self.map.dtype).permute(0, 3, 1, 2)).float()

    def graphs(self, manifest: MatcherManifest) -> dict[str, Graph]:
        query_px, map_px = manifest.layout.grid.size_px, manifest.map_size_px
        query = torch.zeros(1, query_px, query_px, 4 + len(manifest.channels), dtype=torch.uint8)
        rgba = torch.zeros(1, map_px, map_px, 4, dtype=torch.uint8)
        return {
            "query": Graph("query_graph", {"layers": query}),
            "map": Graph("map_graph", {"layers": rgba}),
        }


def build_matcher(features: int, widths: tuple[int, ...]) -> MatcherNetwork:
    query = FeatureNetwork(17, 1 + features, 3, tuple(width * 3 // 2 for width in widths))
    return MatcherNetwork(query, FeatureNetwork(3, features, 2, widths))


def _opponent(rgb: Tensor) -> Tensor:
    red, green, blue = (rgb / 255).split(1, dim=1)
    return torch.cat([(red + green + blue - 1.4) * 2, (green - blue) * 10, (red - green) * 10], 1)


def _unit(features: Tensor) -> Tensor:
    """Shorter than 1, so that no cell can outweigh the others."""
    return features * (features.square().sum(dim=1, keepdim=True) + 0.1).rsqrt()

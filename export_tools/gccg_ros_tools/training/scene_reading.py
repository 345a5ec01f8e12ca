"""CRS-Diff's side of a batch: its conditions, and what the picture is held to."""

import functools

import torch
from torch import Tensor
from torch.nn import functional

from gccg_ros.imagine.conditions import LOCAL
from gccg_ros.models.imagine.controls import metadata_waves
from gccg_ros.models.imagine.network import ImagineNetwork
from gccg_ros_tools.training.critic import CODE_WIDTH
from gccg_ros_tools.training.reading import Reading
from gccg_ros_tools.training.scene_batches import SceneBatch

_LIKENESS, _LIKENESS_WITH_RASTERS = 0.2, 0.7
"""How much of the photo itself is asked for from pure noise. Only a raster says where things lie;
without one, the least error is a blur."""


def read(network: ImagineNetwork, invents: bool, batch: SceneBatch, kept: Tensor) -> Reading:
    """`kept` says which samples keep their conditions."""
    strengths = batch.strengths * kept[:, None]
    conditions = batch.text, strengths, batch.rasters, batch.content, batch.metadata
    if not invents:
        return Reading(conditions, {}, batch.target.new_ones(()))
    placed = strengths[:, : len(LOCAL)].any(dim=1)
    weight = torch.where(placed, _LIKENESS_WITH_RASTERS, _LIKENESS)
    code = _code(network, batch, strengths[:, len(LOCAL) :]).repeat(2, 1)
    return Reading(conditions, {}, weight[:, None, None, None], code[..., None, None])


def _code(network: ImagineNetwork, batch: SceneBatch, strengths: Tensor) -> Tensor:
    """Caption, content and metadata in a few numbers, by which the critic judges a picture.

    It is a projection discriminator (Miyato and Koyama 2018) with a fixed, random embedding.
    """
    content = functional.layer_norm(batch.content, batch.content.shape[1:])
    parts = (
        (batch.text - network.caption.empty).mean(dim=1),
        content,
        metadata_waves(batch.metadata),
    )
    joined = torch.cat(
        [functional.normalize(part) * strengths[:, n, None] for n, part in enumerate(parts)], dim=1
    )
    code = joined @ _projection(joined.shape[1]).to(joined.device)
    return functional.pad(code, (1, 0), value=1.0)


@functools.cache
def _projection(width: int) -> Tensor:
    random = torch.randn(width, CODE_WIDTH - 1, generator=torch.Generator().manual_seed(0))
    return random * 1.5 / CODE_WIDTH**0.5

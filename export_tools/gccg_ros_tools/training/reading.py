"""The generator's side of a batch: DRF, the land cover's loss, and the cover to draw from."""

from typing import NamedTuple

import torch
from accelerate import Accelerator
from torch import Tensor
from torch.nn import functional

from gccg_ros.geometry.land_cover import BUILDING, LABELLED_CLASSES, TILED_BUILDING
from gccg_ros.models.land_cover_head import decided
from gccg_ros.models.network import OverheadNetwork
from gccg_ros_tools.training.batches import COVER_HELP, Batch

LAND_COVER_WEIGHT = 0.5
"""Of its loss beside the picture's, where both train DRF."""
_CLASS_WEIGHTS = (0.5, 1.0, 1.7, 1.3)
"""Over half of the photos is paved. Left to the odds, so would be all that is hidden, and a house
would shrink to the few metres behind its front that are certain."""
_MAX_HELP = 12.0
"""In logits. So much of the truth overrules any prediction."""
_WRONG_COVER_WEIGHT = 0.02
_TILED_WEIGHT = 2.5
"""In doubt a roof is tiled, for a grey one is hard to tell from paving."""


class Reading(NamedTuple):
    conditions: tuple[Tensor, ...]
    """What the network's `forward` takes after the latent and the timestep."""
    losses: dict[str, Tensor]
    weight: Tensor
    """(batch, 1, rows, columns) or one number: how much of the target's likeness to ask for."""
    covers: Tensor | None = None
    """The true land cover, followed along the batch by the one that is drawn."""


def read(accelerator: Accelerator, network: OverheadNetwork, batch: Batch, kept: Tensor) -> Reading:
    """`kept` says which samples keep their conditions.

    Some samples draw from the predicted cover and others from one that is partly corrected. Where
    it is wrong, the picture is hardly held to the target: it would learn to hedge again.
    """
    layers = batch.layers * kept[:, None, None, None]
    with accelerator.autocast():
        if network.land_cover is None or not batch.land_cover.numel():
            return Reading((network.control(layers), batch.text), {}, layers.new_ones(()))
        features = network.drf(layers)
        logits = network.land_cover(features).float()
    truth = functional.adaptive_avg_pool2d(batch.land_cover, logits.shape[2:])
    roofs, tiled = truth[:, BUILDING:].sum(dim=1, keepdim=True), truth[:, TILED_BUILDING:]
    labelled = torch.cat([truth[:, :BUILDING], roofs], dim=1)
    loss = functional.cross_entropy(
        logits[:, :LABELLED_CLASSES], labelled, logits.new_tensor(_CLASS_WEIGHTS)
    )
    loss = loss + functional.binary_cross_entropy_with_logits(
        logits[:, LABELLED_CLASSES:],
        tiled / roofs.clamp(min=1e-3),
        roofs,
        pos_weight=logits.new_tensor(_TILED_WEIGHT),
    )

    help_share = (batch.chance[:, COVER_HELP, None, None, None] * 1.8 - 0.5).clamp(0, 1) ** 2
    pull = functional.avg_pool2d(torch.cat([labelled, 2 * tiled - roofs], dim=1), 3, 1, 1)
    given = logits.detach() + _MAX_HELP * help_share * pull
    with accelerator.autocast():
        control = network.land_cover.control(features, given)
    drawn = decided(given)
    right = (drawn * truth).sum(dim=1, keepdim=True)
    right = functional.interpolate(right, layers.shape[2:], mode="bilinear")
    weight = _WRONG_COVER_WEIGHT + (1 - _WRONG_COVER_WEIGHT) * right
    return Reading((control, batch.text), {"land_cover": loss}, weight, torch.cat([truth, drawn]))

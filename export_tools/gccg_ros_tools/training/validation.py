"""Scores and pictures of held-out pairs, for TensorBoard."""

import logging

import numpy as np
from torch.utils.tensorboard import SummaryWriter

from gccg_ros.generation.finish import Finisher
from gccg_ros.models.network import OverheadNetwork
from gccg_ros.models.torch_backend import TorchBackend
from gccg_ros.runtime.manifest import Manifest
from gccg_ros.runtime.sampler import Sampler
from gccg_ros_tools.evaluation.pixel_scores import Scorer, mean_scores
from gccg_ros_tools.pairs.contact_sheet import SHOWN_PAIRS, contact_sheet
from gccg_ros_tools.pairs.store import PairSet

_log = logging.getLogger(__name__)


def validate(
    manifest: Manifest,
    held_out: PairSet,
    prompt: np.ndarray | None,
    network: OverheadNetwork,
    log: SummaryWriter,
    step: int,
) -> None:
    if not len(held_out):
        return
    manifest = manifest.in_view(held_out.view_of(manifest))
    sampler = Sampler(TorchBackend(network, manifest), manifest.diffusion, 0, prompt)

    pairs, coverage = held_out.spread(SHOWN_PAIRS), manifest.coverage()
    finish = Finisher(manifest, sampler.sample)
    images = [finish(held_out.conditions(pair)).image for pair in pairs]
    cell_m = manifest.layout.grid.cell_m
    scores = mean_scores(
        [Scorer(p.target, coverage, cell_m)(i) for i, p in zip(images, pairs, strict=True)]
    )
    for name, score in scores.items():
        log.add_scalar(f"validation/{name}", score, step)
    log.add_image("validation", contact_sheet(held_out, images), step, dataformats="HWC")
    _log.info("Step %d: %s", step, ", ".join(f"{k} {v:.3f}" for k, v in scores.items()))

"""`gccg train` and `gccg distill` for the vehicle's generator."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor

from gccg_ros.errors import GccgError
from gccg_ros.geometry.patch import Layout, require_layers
from gccg_ros.models.build import build_compact, build_on_stable_diffusion
from gccg_ros.models.caption import new_caption_adapter
from gccg_ros.models.folder import load_generator
from gccg_ros.models.network import OverheadNetwork
from gccg_ros.runtime.manifest import Manifest
from gccg_ros.runtime.schedule import TRAINING_STEPS
from gccg_ros.runtime.text import TextEncoder
from gccg_ros.survey.layers import ALOFT_LAYERS, CONDITION_LAYERS, of_the_survey
from gccg_ros_tools.pairs.store import PairSet
from gccg_ros_tools.training.batches import Batch, Samples
from gccg_ros_tools.training.denoising import (
    STABLE_DIFFUSION_CREDIT,
    Denoising,
    new_diffusion,
    require_size,
)
from gccg_ros_tools.training.distillation import Distillation
from gccg_ros_tools.training.loop import Objective, Task, run_loop, start_accelerator
from gccg_ros_tools.training.presets import PRESETS
from gccg_ros_tools.training.reading import read
from gccg_ros_tools.training.settings import DistillSettings, LoopSettings, TrainSettings
from gccg_ros_tools.training.validation import validate


def train(
    pairs_folder: Path, out: Path, preset: str, settings: TrainSettings, start: Path | None = None
) -> None:
    """Train a new model of `preset`, or fine-tune the model folder `start`."""
    accelerator, pairs = start_accelerator(settings), PairSet(pairs_folder, "train")
    network, manifest = load_generator(start) if start else _new_model(preset, settings, pairs)
    if settings.captions and network.caption is None:
        text = TextEncoder.small(settings.text_encoder)
        network.caption = new_caption_adapter(text.features(""), 0, 2 * network.time_width)
        manifest = manifest.model_copy(update={"text_encoder": text.info})
    _freeze(network, pairs)
    objective: Objective
    loop: LoopSettings = settings
    if settings.land_cover_only:
        objective = _LandCover(accelerator, network, pairs)
    elif manifest.diffusion.max_steps < TRAINING_STEPS:  # Denoising would undo its distillation.
        loop = distilling = _as_distilled(manifest, settings)
        objective = Distillation(accelerator, network, manifest.diffusion, distilling)
    else:
        reader = functools.partial(read, accelerator, network)
        objective = Denoising(accelerator, network, manifest.diffusion, settings, reader)
    _run(accelerator, network, manifest, objective, loop, pairs, out)


def distill(teacher: Path, pairs_folder: Path, out: Path, settings: DistillSettings) -> None:
    accelerator, pairs = start_accelerator(settings), PairSet(pairs_folder, "train")
    student, manifest = load_generator(teacher)
    _freeze(student, pairs, keep_land_cover=True)
    objective = Distillation(accelerator, student, manifest.diffusion, settings)
    steps = settings.sampling_steps
    manifest = manifest.updated({"diffusion": {"steps": steps, "max_steps": steps, "guidance": 1}})
    _run(accelerator, student, manifest, objective, settings, pairs, out)


class _LandCover:
    def __init__(self, accelerator: Accelerator, network: OverheadNetwork, pairs: PairSet) -> None:
        if network.land_cover is None or not pairs.labelled:
            raise GccgError(
                "land_cover_only needs simulated pairs, and a model that reads the survey."
            )
        for part in (network.controlnet, network.unet, network.land_cover.embed):
            part.requires_grad_(False)
        self.parts: dict[str, Any] = {}
        self._accelerator, self._network = accelerator, network

    def backward(self, forward: Callable[..., Tensor], batch: Batch) -> dict[str, Tensor]:
        kept = torch.ones_like(batch.chance[:, 0], dtype=torch.bool)
        loss = read(self._accelerator, self._network, batch, kept).losses["land_cover"]
        self._accelerator.backward(loss)
        # Without a call of `forward`, the processes do not share their gradients by themselves.
        for parameter in self._network.parameters():
            if parameter.grad is not None:
                parameter.grad.copy_(self._accelerator.reduce(parameter.grad.contiguous(), "mean"))
        return {"land_cover": loss.detach()}


def _as_distilled(manifest: Manifest, settings: TrainSettings) -> DistillSettings:
    """The losses of the model's last distillation, but for the teacher's; and this run's loop."""
    last = next(stage for stage in reversed(manifest.training) if "sampling_steps" in stage)
    own = {name: last[name] for name in last.keys() & DistillSettings.model_fields}
    chosen = {name for name in ("feature_weight", "adversarial_weight") if getattr(settings, name)}
    loop = settings.model_dump(include={*LoopSettings.model_fields, "critic", *chosen})
    return DistillSettings.parse(own | loop | {"teacher_weight": 0}, manifest.name)


def _run(
    accelerator: Accelerator,
    network: OverheadNetwork,
    manifest: Manifest,
    objective: Objective,
    settings: LoopSettings,
    pairs: PairSet,
    out: Path,
) -> None:
    pairs.view_of(manifest)
    require_layers(manifest.channels, pairs.info.channels)
    texts = {}
    if manifest.text_encoder is not None:
        if len(pairs) and not any(pairs.captions):
            raise GccgError(f"{pairs.folder} has no captions. Run 'gccg prepare' with --caption.")
        encoder = TextEncoder.of_model(manifest.text_encoder)
        texts = {text: encoder.features(text) for text in {"", *pairs.captions}}
    samples = Samples(pairs, manifest, settings, texts)
    held_out = PairSet(pairs.folder, "validation")
    check = functools.partial(validate, manifest, held_out, texts.get(""))
    run_loop(accelerator, Task(network, manifest, objective, samples, pairs, check), settings, out)


def _freeze(network: OverheadNetwork, pairs: PairSet, keep_land_cover: bool = False) -> None:
    """Of Stable Diffusion, the paper trains only the UNet's decoder. Land cover needs labels."""
    if network.vae is not None:
        network.vae.requires_grad_(False)
        network.unet.requires_grad_(False)
        for part in (network.unet.up_blocks, network.unet.conv_norm_out, network.unet.conv_out):
            part.requires_grad_(True)
    if network.land_cover is not None and (keep_land_cover or not pairs.labelled):
        network.drf.requires_grad_(False)
        network.land_cover.requires_grad_(False)
        network.land_cover.embed.requires_grad_(True)


def _new_model(
    name: str, settings: TrainSettings, pairs: PairSet
) -> tuple[OverheadNetwork, Manifest]:
    preset, info = PRESETS[name], pairs.info
    if info.layout.geometry not in (preset.layout.geometry, "none"):
        raise GccgError(
            f"The pairs have {info.layout.geometry} geometry, which is not that of the preset "
            f"{name}. Give 'gccg prepare' and 'gccg train' the same --preset."
        )
    surveyed = of_the_survey(info.channels) if settings.reads == "survey" else ()
    layout = _forward(info.layout) if info.channels == of_the_survey(info.channels) else info.layout
    fusion: dict[str, Any] = {"attention": settings.attention, "inputs": settings.inputs}
    if surveyed:
        fusion |= {"reads": "survey", "window_px": layout.grid.size_px}
        fusion["aloft"] = ALOFT_LAYERS[0] in surveyed
    if settings.base:
        network = build_on_stable_diffusion(settings.base, **fusion)
    else:
        network = build_compact(settings.widths, bool(surveyed) and pairs.labelled, **fusion)
    require_size(network, layout.grid.size_px)
    return network, Manifest(
        name=name,
        preset=name,
        layout=layout,
        channels=surveyed or CONDITION_LAYERS,
        scans=min(preset.scans, info.recipe["max_scans"]),
        coverage_fov_deg=preset.coverage_fov_deg,
        diffusion=new_diffusion(
            network, layout.grid.size_px, preset.sampling_steps, preset.guidance
        ),
        reads_survey=bool(surveyed),
        credits=(STABLE_DIFFUSION_CREDIT,) if settings.base else (),
        training=(),
        sha256={},
    )


def _forward(surround: Layout) -> Layout:
    halves = {"size_px": surround.grid.size_px // 2, "extent_m": surround.grid.extent_m / 2}
    return surround.updated({"grid": halves | {"anchor": "camera"}})

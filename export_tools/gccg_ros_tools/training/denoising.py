"""The diffusion loss, and `gccg train` around it."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor
from torch.nn import functional

from gccg_ros.errors import GccgError
from gccg_ros.models.backbone import DiffusionNetwork
from gccg_ros.models.build import build_compact, build_on_stable_diffusion
from gccg_ros.models.caption import new_caption_adapter
from gccg_ros.models.folder import load_generator
from gccg_ros.models.network import OverheadNetwork
from gccg_ros.runtime.manifest import Diffusion, Manifest
from gccg_ros.runtime.schedule import TRAINING_STEPS, clean_weights, signal_variance
from gccg_ros.runtime.text import TextEncoder
from gccg_ros_tools.pairs.store import PairSet, PairsInfo, read_info
from gccg_ros_tools.training.batches import Samples
from gccg_ros_tools.training.critic import Critic
from gccg_ros_tools.training.loop import Objective, Task, run_loop, start_accelerator
from gccg_ros_tools.training.presets import PRESETS
from gccg_ros_tools.training.settings import DenoisingSettings, LoopSettings, TrainSettings
from gccg_ros_tools.training.validation import validate

STABLE_DIFFUSION_CREDIT = "Weights of Stable Diffusion, under their own licence"


class Noising:
    """The forward process on batches of latents."""

    def __init__(self, diffusion: Diffusion, device: torch.device) -> None:
        variance = signal_variance(diffusion)
        tables = (np.sqrt(variance), np.sqrt(1 - variance), *clean_weights(diffusion))
        self._signal, self._spread, self._of_noisy, self._of_prediction = (
            torch.tensor(table)[:, None, None, None].to(device, torch.float32) for table in tables
        )
        self.predicts_noise = diffusion.prediction == "epsilon"

    def add(self, clean: Tensor, noise: Tensor, timestep: Tensor) -> Tensor:
        return self._signal[timestep] * clean + self._spread[timestep] * noise

    def clean(self, noisy: Tensor, prediction: Tensor, timestep: Tensor) -> Tensor:
        """The clean latent that a prediction stands for."""
        return self._of_noisy[timestep] * noisy + self._of_prediction[timestep] * prediction


class Denoising:
    """The diffusion loss of both papers. A batch has `target`, `noise`, `chance`, `conditions`."""

    def __init__(
        self,
        accelerator: Accelerator,
        network: DiffusionNetwork,
        diffusion: Diffusion,
        settings: DenoisingSettings,
    ) -> None:
        self._critic = None
        if settings.feature_weight or settings.adversarial_weight:
            self._critic = Critic(accelerator, settings.critic)
        self.parts: dict[str, Any] = self._critic.parts if self._critic else {}
        self._accelerator, self._network, self._settings = accelerator, network, settings
        self._noising = Noising(diffusion, accelerator.device)

    def backward(self, forward: Callable[..., Tensor], batch: Any) -> dict[str, Tensor]:
        settings, noise = self._settings, batch.noise[:, 0]
        noisiness = batch.chance[:, 0] ** (1 / settings.noise_bias)
        timestep = (noisiness * TRAINING_STEPS).long().clamp(max=TRAINING_STEPS - 1)
        timestep[batch.chance[:, 1] < settings.pure_noise_share] = TRAINING_STEPS - 1
        conditions = batch.conditions(kept=batch.chance[:, 2] >= settings.condition_dropout)
        clean = self._network.encode(batch.target)
        noisy = self._noising.add(clean, noise, timestep)
        prediction = forward(*channels_last(noisy, timestep, *conditions))
        error = prediction - (noise if self._noising.predicts_noise else clean)
        loss = error.square().mean()
        if settings.detail_weight and self._network.vae is None:
            # A fixed filter leaves the optimum where it is, and makes edges count sooner.
            fine = band_pass(self._network.decode(error), 1, 8)
            loss = loss + settings.detail_weight * fine.square().mean()
        losses = {"denoising": loss}
        if self._critic is not None:
            image = self._network.decode(self._noising.clean(noisy, prediction, timestep))
            losses |= self._critic.losses(*channels_last(image, batch.target))
            loss = loss + settings.feature_weight * losses["feature"]
            loss = loss + settings.adversarial_weight * losses["adversarial"]
        self._accelerator.backward(loss)
        return {name: each.detach() for name, each in losses.items()}


def channels_last(*tensors: Tensor) -> list[Tensor]:
    return [t.contiguous(memory_format=torch.channels_last) if t.ndim == 4 else t for t in tensors]


def band_pass(image: Tensor, fine_px: int, coarse_px: int) -> Tensor:
    """The image averaged over `fine_px`, less its average over `coarse_px`."""
    image = functional.avg_pool2d(image, fine_px) if fine_px > 1 else image
    coarse = functional.avg_pool2d(image, coarse_px // fine_px)
    return image - functional.interpolate(coarse, image.shape[2:], mode="bilinear")


def train(
    pairs_folder: Path, out: Path, preset: str, settings: TrainSettings, start: Path | None = None
) -> None:
    """Train a new model of `preset`, or fine-tune the model folder `start`."""
    accelerator, info = start_accelerator(settings), read_info(pairs_folder)
    network, manifest = load_generator(start) if start else _new_model(preset, settings, info)
    require_layout(manifest, info, pairs_folder)
    if manifest.diffusion.max_steps < TRAINING_STEPS:  # Denoising undoes a distillation.
        sampling = {"max_steps": TRAINING_STEPS, "steps": PRESETS[preset].sampling_steps}
        manifest = manifest.updated({"diffusion": sampling})
    if settings.captions and network.caption is None:
        text = TextEncoder.small(settings.text_encoder)
        network.caption = new_caption_adapter(text.features(""), 0, 2 * network.time_width)
        manifest = manifest.model_copy(update={"text_encoder": text.info})
    freeze_pretrained(network)
    objective = Denoising(accelerator, network, manifest.diffusion, settings)
    train_generator(accelerator, network, manifest, objective, settings, pairs_folder, out)


def train_generator(
    accelerator: Accelerator,
    network: OverheadNetwork,
    manifest: Manifest,
    objective: Objective,
    settings: LoopSettings,
    pairs_folder: Path,
    out: Path,
) -> None:
    pairs, held_out = PairSet(pairs_folder, "train"), PairSet(pairs_folder, "validation")
    texts = {}
    if manifest.text_encoder is not None:
        if len(pairs) and not any(pairs.captions):
            raise GccgError(f"{pairs_folder} has no captions. Run 'gccg prepare' with --caption.")
        encoder = TextEncoder.of_model(manifest.text_encoder)
        texts = {text: encoder.features(text) for text in {"", *pairs.captions}}
    check = functools.partial(validate, manifest, held_out, texts.get(""))
    task = Task(
        network, manifest, objective, Samples(pairs, manifest, settings, texts), pairs, check
    )
    run_loop(accelerator, task, settings, out)


def require_layout(manifest: Manifest, info: PairsInfo, pairs_folder: Path) -> None:
    if manifest.layout != info.layout:
        raise GccgError(
            f"The model's grid is {manifest.layout}, but the pairs in {pairs_folder} have "
            f"{info.layout}. Prepare pairs with the model's preset."
        )


def new_diffusion(
    network: DiffusionNetwork, size_px: int, steps: int, guidance: float
) -> Diffusion:
    pretrained = network.vae is not None
    return Diffusion(
        schedule="stable_diffusion" if pretrained else "cosine",
        prediction="epsilon" if pretrained else "sample",
        latent_shape=network.latent_shape(size_px),
        steps=steps,
        guidance=guidance,
    )


def require_size(network: DiffusionNetwork, size_px: int) -> None:
    levels = len(network.unet.config.block_out_channels)
    multiple_px = network.patch_px * max(4, 2 ** (levels - 1))
    if size_px % multiple_px:
        raise GccgError(f"This network needs a size_px divisible by {multiple_px}, not {size_px}.")


def freeze_pretrained(network: OverheadNetwork) -> None:
    """Of Stable Diffusion itself, the paper trains only the UNet's decoder."""
    if network.vae is not None:
        network.vae.requires_grad_(False)
        network.unet.requires_grad_(False)
        for part in (network.unet.up_blocks, network.unet.conv_norm_out, network.unet.conv_out):
            part.requires_grad_(True)


def _new_model(
    preset_name: str, settings: TrainSettings, info: PairsInfo
) -> tuple[OverheadNetwork, Manifest]:
    preset, size_px = PRESETS[preset_name], info.layout.grid.size_px
    fusion = {"attention": settings.attention, "inputs": settings.inputs}
    if settings.base:
        network = build_on_stable_diffusion(settings.base, **fusion)
    else:
        network = build_compact(settings.widths, **fusion)
    require_size(network, size_px)
    if info.layout.geometry not in (preset.layout.geometry, "none"):
        raise GccgError(
            f"The pairs have {info.layout.geometry} geometry, which is not that of the preset "
            f"{preset_name}. Give 'gccg prepare' and 'gccg train' the same --preset."
        )
    diffusion = new_diffusion(network, size_px, preset.sampling_steps, preset.guidance)
    return network, Manifest(
        name=preset_name,
        preset=preset_name,
        layout=info.layout,
        channels=info.channels,
        scans=min(preset.scans, info.recipe["max_scans"]),
        coverage_fov_deg=preset.coverage_fov_deg,
        diffusion=diffusion,
        credits=(STABLE_DIFFUSION_CREDIT,) if settings.base else (),
        training=(),
        sha256={},
    )

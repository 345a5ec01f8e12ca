"""The diffusion loss of both model families."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor
from torch.nn import functional

from gccg_ros.errors import GccgError
from gccg_ros.models.backbone import DiffusionNetwork
from gccg_ros.runtime.manifest import Diffusion
from gccg_ros.runtime.schedule import TRAINING_STEPS, clean_weights, signal_variance
from gccg_ros_tools.training.batches import KEEP_CONDITIONS, PURE_NOISE, TIMESTEP
from gccg_ros_tools.training.critic import CODE_WIDTH, Critic, moved, weighted_mean
from gccg_ros_tools.training.patterns import lattice, smooth_upsampling
from gccg_ros_tools.training.reading import LAND_COVER_WEIGHT, Reading
from gccg_ros_tools.training.settings import DenoisingSettings

STABLE_DIFFUSION_CREDIT = "Weights of Stable Diffusion, under their own licence"
_WEIGHTED = "feature", "adversarial", "lattice", "subject"
_COARSE_CELLS = 4
"""Along an image's side: its layout."""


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

    def signal(self, timestep: Tensor) -> Tensor:
        """The clean latent's weight in the noisy one."""
        return self._signal[timestep]

    def clean(self, noisy: Tensor, prediction: Tensor, timestep: Tensor) -> Tensor:
        """The clean latent that a prediction stands for."""
        return self._of_noisy[timestep] * noisy + self._of_prediction[timestep] * prediction


class Denoising:
    """The diffusion loss of both papers. A batch has `target`, `noise` and `chance`."""

    def __init__(
        self,
        accelerator: Accelerator,
        network: DiffusionNetwork,
        diffusion: Diffusion,
        settings: DenoisingSettings,
        read: Callable[[Any, Tensor], Reading],
        invents: bool = False,
    ) -> None:
        """`read` is given a batch, and which of its samples keep their conditions.

        A network that `invents` is held to its target only as far as its inputs show that.
        """
        self._critic, self._read, self._invents = None, read, invents
        if settings.feature_weight or settings.adversarial_weight or settings.subject_weight:
            classes = CODE_WIDTH if invents else 1
            self._critic = Critic(
                accelerator, settings.critic, classes, settings.subject_weight > 0
            )
        self.parts: dict[str, Any] = self._critic.parts if self._critic else {}
        self._accelerator, self._network, self._settings = accelerator, network, settings
        self._noising = Noising(diffusion, accelerator.device)

    def backward(self, forward: Callable[..., Tensor], batch: Any) -> dict[str, Tensor]:
        settings, noise = self._settings, batch.noise[:, 0]
        if settings.lattice_weight:
            smooth_upsampling(self._network.unet)
        timestep = self._timesteps(batch.chance)
        kept = batch.chance[:, KEEP_CONDITIONS] >= settings.condition_dropout
        conditions, losses, weight, covers = self._read(batch, kept)
        if self._invents:  # What the noisy image shows can always be asked for.
            weight = weight.maximum(self._noising.signal(timestep) ** 2)
        clean = self._network.encode(batch.target)
        noisy = self._noising.add(clean, noise, timestep)
        prediction = forward(*channels_last(noisy, timestep, *conditions))
        error = prediction - (noise if self._noising.predicts_noise else clean)
        losses["denoising"] = self._error_loss(error, weight)
        loss = losses["denoising"] + LAND_COVER_WEIGHT * losses.get("land_cover", 0)
        if self._critic is not None:
            image = self._network.decode(self._noising.clean(noisy, prediction, timestep))
            pictures = [image, batch.target, weight]
            if self._invents and covers is not None:
                # Left to the critic, the colours would swing from one extreme to another.
                fine = band_pass(image, 1, image.shape[2] // _COARSE_CELLS)
                pictures = [(image - fine).detach() + fine, batch.target, weight, covers]
            losses |= self._critic.losses(*moved(batch.chance, *pictures))
            if settings.lattice_weight:
                losses["lattice"] = lattice(image, self._network.patch_px)
            for name in filter(losses.__contains__, _WEIGHTED):
                loss = loss + getattr(settings, f"{name}_weight") * losses[name]
        self._accelerator.backward(loss)
        return {name: each.detach() for name, each in losses.items()}

    def _timesteps(self, chance: Tensor) -> Tensor:
        noisiness = chance[:, TIMESTEP] ** (1 / self._settings.noise_bias)
        timestep = (noisiness * TRAINING_STEPS).long().clamp(max=TRAINING_STEPS - 1)
        timestep[chance[:, PURE_NOISE] < self._settings.pure_noise_share] = TRAINING_STEPS - 1
        return timestep

    def _error_loss(self, error: Tensor, weight: Tensor) -> Tensor:
        loss = weighted_mean(error.square(), weight)
        if self._settings.detail_weight and self._network.vae is None:
            # A fixed filter leaves the optimum where it is, and makes edges count sooner.
            fine = band_pass(self._network.decode(error), 1, 8)
            loss = loss + self._settings.detail_weight * weighted_mean(fine.square(), weight)
        if self._invents:  # The steps of diffusion decide the layout, so it is asked for in full.
            coarse = functional.adaptive_avg_pool2d(self._network.decode(error), _COARSE_CELLS)
            loss = loss + weighted_mean(coarse.square(), 1 - weight)
        return loss


def channels_last(*tensors: Tensor) -> list[Tensor]:
    return [t.contiguous(memory_format=torch.channels_last) if t.ndim == 4 else t for t in tensors]


def band_pass(image: Tensor, fine_px: int, coarse_px: int) -> Tensor:
    """The image averaged over `fine_px`, less its average over `coarse_px`."""
    image = functional.avg_pool2d(image, fine_px) if fine_px > 1 else image
    coarse = functional.avg_pool2d(image, coarse_px // fine_px)
    return image - functional.interpolate(coarse, image.shape[2:], mode="bilinear")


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

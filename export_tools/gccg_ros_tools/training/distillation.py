"""From many DDIM steps to a few: adversarial diffusion distillation (Sauer et al. 2023).

The student starts as the teacher, and makes the clean image in one step from each of its few
timesteps. The teacher then denoises a noised copy of that image, and the student moves towards
the result. A critic restores the texture that one step would average away. Because the pairs
have a true target, the student is also held to its colours, edges and features.
"""

import copy
from collections.abc import Callable

import torch
from accelerate import Accelerator
from torch import Tensor
from torch.nn import functional

from gccg_ros.models.network import OverheadNetwork
from gccg_ros.runtime.manifest import Diffusion
from gccg_ros.runtime.schedule import sampling_timesteps
from gccg_ros_tools.training.batches import Batch
from gccg_ros_tools.training.critic import Critic, weighted_mean
from gccg_ros_tools.training.denoising import Noising, band_pass, channels_last
from gccg_ros_tools.training.loop import place
from gccg_ros_tools.training.reading import LAND_COVER_WEIGHT, read
from gccg_ros_tools.training.settings import DistillSettings

_TEACHER_TIMESTEPS, _USUAL_GRAIN = (100, 600), 0.1


class Distillation:
    def __init__(
        self,
        accelerator: Accelerator,
        student: OverheadNetwork,
        diffusion: Diffusion,
        settings: DistillSettings,
    ) -> None:
        """`diffusion` is the teacher's."""
        self._accelerator, self._student, self._settings = accelerator, student, settings
        self._guidance, device = diffusion.guidance, accelerator.device
        self._noising = Noising(diffusion, device)
        self._timesteps = torch.tensor(sampling_timesteps(settings.sampling_steps), device=device)
        self._teacher = copy.deepcopy(student).requires_grad_(False)
        place(self._teacher, device)
        self._critic = Critic(accelerator, settings.critic)
        self.parts = self._critic.parts

    def backward(self, forward: Callable[..., Tensor], batch: Batch) -> dict[str, Tensor]:
        steps = len(self._timesteps)
        timestep = self._timesteps[(batch.chance[:, 0] * steps).long().clamp(max=steps - 1)]
        noisy = self._noising.add(self._student.encode(batch.target), batch.noise[:, 0], timestep)
        kept = torch.ones_like(timestep, dtype=torch.bool)
        conditions, of_reading, weight = read(self._accelerator, self._student, batch, kept)
        prediction = forward(*channels_last(noisy, timestep, *conditions))
        latent = self._noising.clean(noisy, prediction, timestep)
        image, target = self._student.decode(latent), batch.target
        # Shifted, or the critic's strides would lock onto the latent's cells and print a lattice.
        spare_px = image.shape[2] // 12
        top, left = (batch.chance[0, 1:3] * spare_px).long().tolist()
        window = ..., slice(top, top - spare_px or None), slice(left, left - spare_px or None)
        own_weight = weight[window] if weight.ndim else weight
        losses = self._critic.losses(image[window], target[window], own_weight)
        critic_loss = losses.pop("critic")
        losses["pixel"] = weighted_mean((image - target).abs(), weight)
        losses["edge"] = weighted_mean(band_pass(image - target, 2, 16).abs(), weight)
        wanted = sharpness(target).clamp(min=self._settings.min_sharpness)
        losses["sharpness"] = (1 - sharpness(image) / wanted.clamp(min=0.1)).relu().mean()
        losses["speck"] = specks(image)
        if self._settings.teacher_weight:
            losses["teacher"] = (latent - self._corrected(latent.detach(), batch)).abs().mean()
        weighted = [getattr(self._settings, f"{k}_weight") * loss for k, loss in losses.items()]
        weighted += [LAND_COVER_WEIGHT * loss for loss in of_reading.values()]
        self._accelerator.backward(torch.stack(weighted).sum())
        losses |= of_reading | {"critic": critic_loss}
        return {name: loss.detach() for name, loss in losses.items()}

    @torch.no_grad()
    def _corrected(self, latent: Tensor, batch: Batch) -> Tensor:
        """What the teacher, with its guidance, makes of the student's latent."""
        first, last = _TEACHER_TIMESTEPS
        timestep = (first + batch.chance[:, 1] * (last - first)).long()
        noisy = self._noising.add(latent, batch.noise[:, 1], timestep)

        def predict(layers: Tensor) -> Tensor:
            with self._accelerator.autocast():
                control = self._teacher.control(layers)
                return self._teacher(*channels_last(noisy, timestep, control, batch.text)).float()

        prediction = predict(batch.layers)
        if self._guidance != 1:
            unguided = predict(batch.layers * 0)
            prediction = unguided + self._guidance * (prediction - unguided)
        return self._noising.clean(noisy, prediction, timestep)


def specks(image: Tensor) -> Tensor:
    """How far single pixels stand out from their neighbours, beyond what photos commonly do."""
    apart = image[..., 1:-1, 1:-1] - functional.avg_pool2d(image, 3, 1)
    return (apart.abs() - _USUAL_GRAIN).relu().mean()


def sharpness(image: Tensor) -> Tensor:
    """Each image's contrast of brightness at scales of 3 to 9 pixels, in grey levels.

    Single pixels are left out, or noise would be the cheapest way to gain it.
    """
    grey = image.mean(dim=1, keepdim=True) * 127.5
    fine, coarse = functional.avg_pool2d(grey, 3, 1), functional.avg_pool2d(grey, 9, 1)
    return (fine[..., 3:-3, 3:-3] - coarse).abs().mean(dim=(1, 2, 3))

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

from gccg_ros.geometry.land_cover import DRAWN_CLASSES
from gccg_ros.models.network import OverheadNetwork
from gccg_ros.runtime.manifest import Diffusion
from gccg_ros.runtime.schedule import sampling_timesteps
from gccg_ros_tools.training.batches import TIMESTEP, Batch
from gccg_ros_tools.training.critic import Critic, moved, weighted_mean
from gccg_ros_tools.training.denoising import Noising, band_pass, channels_last
from gccg_ros_tools.training.grading import SUMMER_RGB
from gccg_ros_tools.training.loop import place
from gccg_ros_tools.training.patterns import fixed_pattern, lattice, smooth_upsampling
from gccg_ros_tools.training.reading import Reading, read
from gccg_ros_tools.training.settings import DistillSettings

_TEACHER_TIMESTEPS = 100, 600
_USUAL_GRAIN, _USUAL_TINT, _GLARE = 0.13, 0.015, 15.0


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
        if settings.teacher_weight:
            self._teacher = copy.deepcopy(student).requires_grad_(False)
            place(self._teacher, device)
        classes = DRAWN_CLASSES if settings.critic_by_class else 1
        self._critic = Critic(accelerator, settings.critic, classes)
        self.parts = self._critic.parts

    def backward(self, forward: Callable[..., Tensor], batch: Batch) -> dict[str, Tensor]:
        if self._settings.lattice_weight:
            smooth_upsampling(self._student.unet)
        steps = len(self._timesteps)
        timestep = self._timesteps[(batch.chance[:, TIMESTEP] * steps).long().clamp(max=steps - 1)]
        noisy = self._noising.add(self._student.encode(batch.target), batch.noise[:, 0], timestep)
        kept = torch.ones_like(timestep, dtype=torch.bool)
        reading = read(self._accelerator, self._student, batch, kept)
        prediction = forward(*channels_last(noisy, timestep, *reading.conditions))
        latent = self._noising.clean(noisy, prediction, timestep)
        image = self._student.decode(latent)
        losses = self._criticised(image, batch, reading)
        critic_loss = losses.pop("critic")
        measures = self._measures(latent, image, batch, reading)
        losses |= {name: measure() for name, measure in measures.items() if self._weight(name)}
        weighted = [self._weight(name) * loss for name, loss in losses.items()]
        self._accelerator.backward(torch.stack(weighted).sum())
        losses |= reading.losses | {"critic": critic_loss}
        return {name: loss.detach() for name, loss in losses.items()}

    def _weight(self, loss: str) -> float:
        return getattr(self._settings, f"{loss}_weight")

    def _criticised(self, image: Tensor, batch: Batch, reading: Reading) -> dict[str, Tensor]:
        pictures = [image, batch.target, reading.weight]
        if self._settings.critic_by_class and reading.covers is not None:
            pictures.append(reading.covers)
        return self._critic.losses(*moved(batch.chance, *pictures))

    def _measures(
        self, latent: Tensor, image: Tensor, batch: Batch, reading: Reading
    ) -> dict[str, Callable[[], Tensor]]:
        """The losses besides the critic's, by the names of their weights."""
        error, least = image - batch.target, max(self._settings.min_sharpness, 0.1)
        return {
            "pixel": lambda: weighted_mean(error.abs(), reading.weight) + _off_tone(image, reading),
            "edge": lambda: weighted_mean(band_pass(error, 2, 16).abs(), reading.weight),
            "sharpness": lambda: (
                (1 - sharpness(image) / sharpness(batch.target).clamp(min=least)).relu().mean()
            ),
            "speck": lambda: specks(image),
            "lattice": lambda: lattice(image, self._student.patch_px),
            "fixed_pattern": lambda: fixed_pattern(band_pass(error, 1, 16)),
            "teacher": lambda: (latent - self._corrected(latent.detach(), batch)).abs().mean(),
        }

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


def _off_tone(image: Tensor, reading: Reading) -> Tensor | float:
    """Where the drawn land cover is not the target's, its usual colour stands in for the target."""
    if reading.covers is None:
        return 0.0
    usual_rgb = image.new_tensor(SUMMER_RGB / 127.5 - 1)
    usual = torch.einsum("bchw,cr->brhw", reading.covers[len(image) :], usual_rgb)
    own, usual = (functional.adaptive_avg_pool2d(x, image.shape[2] // 8) for x in (image, usual))
    return weighted_mean((own - usual).abs(), 1 - reading.weight)


def specks(image: Tensor) -> Tensor:
    """How far single pixels stand out, in brightness or tint, beyond what photos commonly do."""
    apart = image[..., 1:-1, 1:-1] - functional.avg_pool2d(image, 3, 1)
    excess, tint = (apart.abs() - _USUAL_GRAIN).relu(), apart - apart.mean(dim=1, keepdim=True)
    return (excess + _GLARE * excess.square() + (tint.abs() - _USUAL_TINT).relu()).mean()


def sharpness(image: Tensor) -> Tensor:
    """Each image's contrast of brightness at scales of 3 to 9 pixels, in grey levels.

    Single pixels are left out, or noise would be the cheapest way to gain it.
    """
    grey = image.mean(dim=1, keepdim=True) * 127.5
    fine, coarse = functional.avg_pool2d(grey, 3, 1), functional.avg_pool2d(grey, 9, 1)
    return (fine[..., 3:-3, 3:-3] - coarse).abs().mean(dim=(1, 2, 3))

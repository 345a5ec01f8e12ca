"""A critic that tells photographs from generated images, on a frozen ResNet's features."""

from collections.abc import Sequence
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

from gccg_ros.errors import GccgError
from gccg_ros_tools.training.loop import place
from gccg_ros_tools.training.optimizer import Optimizer

CODE_WIDTH = 64
"""Of the code of a scene's conditions, which takes the place of its classes."""
_STAGES, _HEAD_WIDTH = 3, 64
_SHARES_BY_CLASS = 1.0, 1.0, 0.5, 0.15, 0.08
"""Of the heads. The deeper ones' gradients are some 20 times as large, and print hatchings."""


class Critic:
    def __init__(
        self, accelerator: Accelerator, name: str, classes: int = 1, subject: bool = False
    ) -> None:
        """With several `classes`, each patch must look like a photo of its own land cover.

        `subject` adds a loss of that name: how unlike the two pictures' embeddings are.
        """
        self._subject = subject
        self._accelerator, self._features = accelerator, Features(name)
        self._heads = Heads(self._features.widths, classes)
        place(self._features, accelerator.device)
        place(self._heads, accelerator.device)
        self._shared_heads = accelerator.prepare(self._heads)
        self._optimizer = Optimizer(self._heads.parameters(), "adamw", 1e-3, betas=(0.0, 0.99))
        self.parts: dict[str, Any] = {"critic": self._heads, "critic_optimizer": self._optimizer}

    def losses(
        self, image: Tensor, target: Tensor, weight: Tensor, covers: Tensor | None = None
    ) -> dict[str, Tensor]:
        """Learns one step from the pair. Then 'feature' and 'adversarial' can train the image.

        `weight` scales the first, by pixel or for all. `covers` are the classes' shares in the
        targets, followed along the batch by those that the images were drawn from.
        """
        image, target = (x.contiguous(memory_format=torch.channels_last) for x in (image, target))
        with self._accelerator.autocast():
            made, real = self._features(image), self._features(target)
        both = [torch.cat([a, b.detach()]) for a, b in zip(real, made, strict=True)]
        own = _hinge_loss(_of_own_class(self._shared_heads(both), covers), len(target))
        self._accelerator.backward(own)
        self._optimizer.step(1.0)

        self._heads.requires_grad_(False)
        logits = _of_own_class(self._heads(made), None if covers is None else covers[len(target) :])
        # Bounded, or a few specks that look more than real would pay for a whole dull picture.
        doubts = [nn.functional.softplus(-x, beta=2).mean() for x in logits]
        adversarial = torch.stack(doubts).mul(image.new_tensor(self._heads.shares)).mean()
        self._heads.requires_grad_(True)
        distances = [
            weighted_mean((a - b).abs(), weight) for a, b in zip(made[1:], real[1:], strict=True)
        ]
        feature = torch.stack(distances).float().mean()
        losses = {"feature": feature, "adversarial": adversarial, "critic": own.detach()}
        if self._subject:
            with self._accelerator.autocast():
                one, other = (self._features.embedding(each[-1]).float() for each in (made, real))
            losses["subject"] = 1 - nn.functional.cosine_similarity(one, other).mean()
        return losses


def moved(chance: Tensor, *pictures: Tensor) -> list[Tensor]:
    """Shifted and turned alike, or the first would learn the patterns that a critic likes.

    `chance` is a batch's. A picture of one cell, or one number, holds for everywhere.
    """
    side_px = pictures[0].shape[2]
    spare_px = side_px // 12
    shares = (chance[0, 1:3] * 1.6 - 0.3).clamp(0, 1)  # Often up to the very edge.
    top, left = (shares * spare_px).long().tolist()

    def window(picture: Tensor) -> Tensor:
        scale = side_px // picture.shape[2]
        kept = (side_px - spare_px) // scale
        part = picture.narrow(2, top // scale, kept).narrow(3, left // scale, kept)
        return part.rot90(int(chance[-1, 2] * 4), (2, 3))

    return [window(each) if each.ndim and each.shape[2] > 1 else each for each in pictures]


def weighted_mean(errors: Tensor, weight: Tensor) -> Tensor:
    """`weight` is one number, or a picture of any size."""
    if weight.ndim:
        weight = nn.functional.adaptive_avg_pool2d(weight, (errors.shape[2], errors.shape[3]))
    return (errors.mean(dim=1, keepdim=True) * weight).mean()


class Features(nn.Module):
    """The image itself, then the output of each of a ResNet's first stages."""

    def __init__(self, name: str) -> None:
        from transformers import ResNetForImageClassification

        super().__init__()
        try:
            resnet = ResNetForImageClassification.from_pretrained(name, use_safetensors=True).resnet
        except (OSError, ValueError) as error:
            raise GccgError(
                f"Cannot load the critic '{name}': {error}\nSet `critic` to the hub name or the "
                "folder of a transformers ResNet with safetensors weights."
            ) from None
        self.stem, self.stages = resnet.embedder, resnet.encoder.stages[:_STAGES]
        self.deeper = nn.Sequential(*resnet.encoder.stages[_STAGES:], resnet.pooler, nn.Flatten())
        self.widths = resnet.config.hidden_sizes[:_STAGES]
        self.requires_grad_(False).eval()

    def forward(self, image: Tensor) -> list[Tensor]:
        features, hidden = [image], self.stem(image * 2.2 + 0.22)  # ImageNet's mean and deviation.
        for stage in self.stages:
            features.append(hidden := stage(hidden))
        return features

    def embedding(self, last_features: Tensor) -> Tensor:
        return self.deeper(last_features)


class Heads(nn.Module):
    """One small patch critic for each of the features."""

    def __init__(self, widths: list[int], classes: int) -> None:
        super().__init__()
        # The frozen features overlook fine regular patterns, which the heads on pixels see.
        layers: list[Sequence[tuple[int, int, int]]] = [((3, 8, 4), (48, 3, 2))]
        layers += [((3, 4, 2), (24, 4, 2), (48, 4, 2), (96, 4, 2))] * (classes > 1)
        layers += [((width, 1, 1), (48, 3, 2)) for width in widths]
        self._by_class = classes > 1
        self.shares = _SHARES_BY_CLASS if self._by_class else (1.0,) * len(layers)
        self.heads = nn.ModuleList(_head(own, classes) for own in layers)

    def forward(self, features: list[Tensor]) -> list[Tensor]:
        image, *hidden = features
        if self._by_class:  # Or one glaring spot would outweigh all the patch about it.
            hidden = [x * (x.square().mean(dim=1, keepdim=True) + 1e-3).rsqrt() / 2 for x in hidden]
        inputs = [image * 3] * (len(self.heads) - len(hidden)) + hidden
        return [head(x) for head, x in zip(self.heads, inputs, strict=True)]


def _head(layers: Sequence[tuple[int, int, int]], classes: int) -> nn.Module:
    """Each layer is its input's width, its kernel and its stride."""
    head, widths = nn.Sequential(), [width for width, _, _ in layers[1:]] + [_HEAD_WIDTH]
    for (before, kernel, stride), after in zip(layers, widths, strict=True):
        padding = (kernel - stride + 1) // 2
        head.append(spectral_norm(nn.Conv2d(before, after, kernel, stride, padding)))
        head.append(nn.LeakyReLU(0.2))
    return head.append(nn.Conv2d(_HEAD_WIDTH, classes, 3, padding=1))


def _of_own_class(logits: list[Tensor], covers: Tensor | None) -> list[Tensor]:
    """The cover only picks the logit, so its own shapes cannot give a generated image away."""
    if covers is None:
        return [x.float().mean(dim=1) for x in logits]
    return [
        (x * nn.functional.adaptive_avg_pool2d(covers, (x.shape[2], x.shape[3]))).sum(dim=1)
        for x in logits
    ]


def _hinge_loss(logits: list[Tensor], real_count: int) -> Tensor:
    """For batches whose first `real_count` images are real and the others generated."""
    losses = [
        (1 - x[:real_count]).relu().mean() + (1 + x[real_count:]).relu().mean() for x in logits
    ]
    return torch.stack(losses).mean()

"""Inception v3 (Szegedy et al. 2016) with ImageNet weights, and the Frechet distance in it.

The papers' FID uses TensorFlow's weights of 2015, so their figures are not comparable with these.
The network is written out because timm, which publishes the weights, needs torchvision.
"""

import re
from collections import defaultdict

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from scipy import special
from torch import Tensor
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_weights

from gccg_ros.models.pretrained import DEVICE, pixel_values
from gccg_ros_tools.training.loop import has_bf16

_INPUT = (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)
_BLOCKS = ("5b", "5c", "5d", "6a", "6b", "6c", "6d", "6e", "7a", "7b", "7c")
_HALVING = ("6a", "7a")


class Inception:
    def __init__(self, hub_name: str) -> None:
        self._dtype = torch.bfloat16 if has_bf16() else torch.float32
        stored = load_file(hf_hub_download(hub_name, "model.safetensors"), DEVICE)
        self._classifier, self._convolutions = (stored["fc.weight"], stored["fc.bias"]), {}
        for name in (key.removesuffix(".conv.weight") for key in stored if ".conv." in key):
            mean, variance, scale, shift = (
                stored[f"{name}.bn.{part}"]
                for part in ("running_mean", "running_var", "weight", "bias")
            )
            kernel = stored[f"{name}.conv.weight"]
            kernel, bias = fuse_conv_bn_weights(kernel, None, mean, variance, 1e-3, scale, shift)
            self._convolutions[name] = self._placed(kernel), bias.to(self._dtype)

    @torch.no_grad()
    def features(self, image: np.ndarray) -> np.ndarray:
        """The 2,048 pooled features of a uint8 RGB image."""
        x = self._placed(pixel_values([image], 299, _INPUT))
        x = self._convolved("Conv2d_2a_3x3", self._convolved("Conv2d_1a_3x3", x, 2, 0), 1, 0)
        x = functional.max_pool2d(self._convolved("Conv2d_2b_3x3", x), 3, 2)
        x = self._convolved("Conv2d_4a_3x3", self._convolved("Conv2d_3b_1x1", x), 1, 0)
        x = functional.max_pool2d(x, 3, 2)
        for block in _BLOCKS:
            x = self._mixed(block, x)
        return x.float().mean(dim=(2, 3))[0].cpu().numpy()

    def logits(self, features: np.ndarray) -> np.ndarray:
        """Of ImageNet's classes."""
        weight, bias = (each.cpu().numpy() for each in self._classifier)
        return features @ weight.T + bias

    def _placed(self, x: Tensor) -> Tensor:
        return x.to(self._dtype).contiguous(memory_format=torch.channels_last)

    def _mixed(self, block: str, x: Tensor) -> Tensor:
        """The weights' names give the wiring: BRANCH_STEP, with a and b for two side by side."""
        branches: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for name in sorted(self._convolutions):
            if found := re.fullmatch(rf"Mixed_{block}\.(.+?)(?:_(\d)[ab]?)?", name):
                branches[found[1]][found[2]].append(name)
        outputs = []
        for branch in sorted(branches, key=lambda b: ("pool" in b, "dbl" in b, b)):
            own = functional.avg_pool2d(x, 3, 1, 1) if "pool" in branch else x
            *earlier, last = branches[branch].values()
            for (name,) in earlier:
                own = self._convolved(name, own)
            shape = (2, 0) if block in _HALVING else (1, "same")
            outputs += [self._convolved(name, own, *shape) for name in last]
        pooled = [functional.max_pool2d(x, 3, 2)] if block in _HALVING else []
        return torch.cat(outputs + pooled, dim=1)

    def _convolved(
        self, name: str, x: Tensor, stride: int = 1, padding: int | str = "same"
    ) -> Tensor:
        return functional.conv2d(x, *self._convolutions[name], stride, padding).relu()


def frechet_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Between the Gaussians that fit two sets of features, one row each."""
    # With covariances R'R and S'S, the root of their product has the trace of RS' singular values.
    r, s = (
        np.linalg.qr(each - each.mean(axis=0), "r") / np.sqrt(len(each) - 1)
        for each in (np.asarray(first, float), np.asarray(second, float))
    )
    shared = np.linalg.svd(r @ s.T, compute_uv=False).sum()
    apart = np.square(first.mean(axis=0) - second.mean(axis=0)).sum()
    return float(apart + np.square(r).sum() + np.square(s).sum() - 2 * shared)


def inception_score(logits: np.ndarray) -> float:
    """Of one set, whole: how sure each image's class is, against how varied all are."""
    classes = special.softmax(np.asarray(logits, float), axis=1)
    return float(np.exp(special.rel_entr(classes, classes.mean(axis=0)).sum(axis=1).mean()))

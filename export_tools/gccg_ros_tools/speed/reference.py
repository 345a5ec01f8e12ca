"""The generator in float32 on torch: the output to stay close to, and the arithmetic in it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from gccg_ros.generation.finish import Finisher
from gccg_ros.geometry.patch import Patch
from gccg_ros.models.folder import load_network
from gccg_ros.models.torch_backend import TorchBackend
from gccg_ros.runtime.sampler import Sampler
from gccg_ros_tools.speed.baselines import Setup


class _Eager(TorchBackend):
    """A CUDA graph would hide the arithmetic from the counter."""

    graphed = False


def float32_images(setup: Setup, frames: Sequence[Patch]) -> tuple[list[np.ndarray], float]:
    """An image for each frame's conditions, and the GFLOP of one."""
    on_gpu = setup.device == "cuda" and torch.cuda.is_available()
    network = load_network(setup.folder, setup.manifest).to("cuda" if on_gpu else "cpu")
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False), sdpa_kernel(SDPBackend.MATH):
        sampler = Sampler(
            _Eager(network.requires_grad_(False), setup.manifest), setup.diffusion, setup.seed
        )
        finish = Finisher(setup.manifest, sampler.sample)
        with FlopCounterMode(display=False) as counter:
            images = [finish(frames[0]).image]
        images += [finish(conditions).image for conditions in frames[1:]]
    return images, counter.get_total_flops() / 1e9

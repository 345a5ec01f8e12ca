"""Keeps the latent's cells, and the UNet's coarser ones, from showing in a one-step picture."""

import torch
from diffusers import UNet2DConditionModel
from torch import Tensor
from torch.nn import functional

_STRETCH_CELLS = 6


def lattice(image: Tensor, patch_px: int) -> Tensor:
    """The strength of what repeats from each cell of the latent to the next."""
    phases = functional.pixel_unshuffle(image, patch_px)
    repeated = functional.avg_pool2d(phases, _STRETCH_CELLS, ceil_mode=True)
    cell = repeated.unflatten(1, (-1, patch_px, patch_px))
    # Lines along the rows or columns are left out: a road makes those too.
    cell = cell - cell.mean(dim=2, keepdim=True)
    return (cell - cell.mean(dim=3, keepdim=True)).abs().mean()


@torch.no_grad()
def smooth_upsampling(unet: UNet2DConditionModel) -> None:
    """The UNet doubles each cell and then convolves. A kernel that passes nothing of an
    alternating pattern makes that an interpolation, which leaves no blocks."""
    for block in unet.up_blocks:
        for upsampler in block.upsamplers or ():
            kernel = upsampler.conv.weight
            across = kernel.new_tensor([1, -1, 1])
            for axis, alternating in ((2, across[:, None]), (3, across)):
                kernel -= alternating * (kernel * alternating).mean(dim=axis, keepdim=True)

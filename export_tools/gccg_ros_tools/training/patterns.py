"""Keeps regular patterns out of a one-step picture: of the latent's cells, or of one place."""

import torch
from diffusers import UNet2DConditionModel
from torch import Tensor
from torch.nn import functional

_STRETCH_CELLS, _LINE_SHARE = 6, 0.3


def lattice(image: Tensor, patch_px: int) -> Tensor:
    """The strength of what repeats from each cell of the latent to the next."""
    phases = functional.pixel_unshuffle(image, patch_px)
    repeated = functional.avg_pool2d(phases, _STRETCH_CELLS, ceil_mode=True)
    cell = repeated.unflatten(1, (-1, patch_px, patch_px))
    of_rows, of_columns = cell.mean(dim=3, keepdim=True), cell.mean(dim=2, keepdim=True)
    # Lines along the rows or columns count less: a road makes those too.
    lines = of_rows + of_columns - 2 * (level := of_rows.mean(dim=2, keepdim=True))
    return (cell - level - lines).abs().mean() + _LINE_SHARE * lines.abs().mean()


def fixed_pattern(errors: Tensor) -> Tensor:
    """The power of what a batch's errors share, pixel by pixel. Chance textures add none."""
    count = len(errors)
    shared = errors.sum(dim=0).square() - errors.square().sum(dim=0)
    return shared.mean() / max(count * (count - 1), 1)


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

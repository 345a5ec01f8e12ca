"""Keeps regular patterns out of a one-step picture: of the latent's cells, or a critic's taste."""

import torch
from diffusers import UNet2DConditionModel
from torch import Tensor
from torch.nn import functional

_STRETCH_CELLS, _LINE_SHARE = 6, 0.3
_TILE_PX, _FAINT_POWER, _FEW_TILES = 16, 1e-4, 3.0


def lattice(image: Tensor, patch_px: int) -> Tensor:
    """The strength of what repeats from each cell of the latent to the next."""
    phases = functional.pixel_unshuffle(image, patch_px)
    repeated = functional.avg_pool2d(phases, _STRETCH_CELLS, ceil_mode=True)
    cell = repeated.unflatten(1, (-1, patch_px, patch_px))
    of_rows, of_columns = cell.mean(dim=3, keepdim=True), cell.mean(dim=2, keepdim=True)
    # Lines along the rows or columns count less: a road makes those too.
    lines = of_rows + of_columns - 2 * (level := of_rows.mean(dim=2, keepdim=True))
    return (cell - level - lines).abs().mean() + _LINE_SHARE * lines.abs().mean()


def spectrum_apart(image: Tensor, target: Tensor, covers: Tensor | None = None) -> Tensor:
    """Between the batches' tiles' mean logarithm of power, by frequency and land cover.

    A few loud tiles cannot make that up. `covers` are the targets' and then the images'.
    """
    both = torch.cat([target, image]).mean(dim=1)
    tiles = both.unfold(1, _TILE_PX, _TILE_PX).unfold(2, _TILE_PX, _TILE_PX)
    window = torch.hann_window(_TILE_PX + 2, periodic=False, device=both.device)[1:-1]
    tiles = (tiles - tiles.mean(dim=(3, 4), keepdim=True)) * window * window[:, None]
    power = torch.view_as_real(torch.fft.rfft2(tiles, norm="ortho")).square().sum(dim=5)
    shares = torch.ones_like(both[:, None]) if covers is None else covers
    shares = functional.adaptive_avg_pool2d(shares, (tiles.shape[1], tiles.shape[2])) ** 2
    shares, power = (each.unflatten(0, (2, -1)) for each in (shares, power))
    counts = shares.sum(dim=(1, 3, 4))
    sums = torch.einsum("sbchw,sbhwuv->scuv", shares, (power + _FAINT_POWER).log())
    real, made = sums / (counts[..., None, None] + 1e-3)
    weights = (counts.min(dim=0).values - _FEW_TILES).relu().sqrt()
    return ((real - made).abs().mean(dim=(1, 2)) * weights).sum() / (weights.sum() + 1e-6)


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

"""From layers of bytes to the inputs of DRF's two branches: the LiDAR's and the cameras'."""

import torch
from torch import Tensor
from torch.nn import functional

from gccg_ros.survey import layers as codes

WIDTHS = {"projections": (8, 5), "survey": (10, 5)}
ALOFT_WIDTH = 5
_BLACK_LEVEL = 10


def of_survey(layers: Tensor) -> tuple[Tensor, Tensor]:
    """Colours are relative to the nearest ground's, so that exposure and white balance drop out."""
    view, shine, cover, height = layers[:, codes.GROUND_VIEW : codes.HEIGHT + 1].split(1, dim=1)
    seen, shone = view.clamp(max=1), shine.clamp(max=1)
    ground, upright = (_opponent(layers[:, rgb]) for rgb in (codes.GROUND, codes.UPRIGHT))
    weight = (view / 255).square()
    usual = (ground * weight).mean((2, 3), keepdim=True) / (
        weight.mean((2, 3), keepdim=True) + 1e-4
    )
    painted = layers[:, codes.UPRIGHT.start, None].clamp(max=1)
    known, upright_thing = cover.clamp(max=1), (cover - codes.BARE).clamp(0, 1)
    lidar = [
        known,
        2 * upright_thing,
        2 * (cover - codes.OVERHUNG).clamp(0, 1),
        (height - codes.GROUND_CODE) / 40 * upright_thing,
        shone,
        (shine / codes.REFLECTANCE_CODE - 1).clamp(max=1.5) * 2 * shone,
        painted,
        (upright - usual) * painted,
    ]
    cameras = [seen, view / 128, (ground - usual) * seen]
    if layers.shape[1] > codes.ALOFT_FILLED:
        filled = layers[:, codes.ALOFT_FILLED, None]
        colour = _opponent(layers[:, codes.ALOFT_RGB]) - usual
        cameras += [filled.clamp(max=1), filled / 128, colour * (filled / 255)]
    return torch.cat(lidar, dim=1), torch.cat(cameras, dim=1)


def _opponent(rgb: Tensor) -> Tensor:
    """Brightness, green and warmth, from the logarithms of RGB. Shade changes the green least."""
    red, green, blue = (_log((each + _BLACK_LEVEL) / 128) for each in rgb.split(1, dim=1))
    return torch.cat([0.33 * (red + green + blue), 5 * green - 2.5 * (red + blue), red - blue], 1)


def _log(values: Tensor) -> Tensor:
    """Within 0.0001 from 0.07 to 14. OpenVINO's own is not vectorised, and would cost a tenth."""
    root = values.sqrt().sqrt()
    ratio = (root - 1) / (root + 1)
    square = ratio * ratio
    return ratio * (8 + square * (8 / 3 + square * 1.7))


def of_projections(layers: Tensor) -> tuple[Tensor, Tensor]:
    return _of_cp_rsi(layers), _of_i_rsi(layers)


def _of_cp_rsi(layers: Tensor) -> Tensor:
    coloured = layers[:, codes.CP_COLOURED, None] / 255
    heights = layers[:, codes.TOP : codes.BOTTOM + 1]
    returned = heights[:, :1].clamp(max=1)
    rgb, near_colour = _filled(_centred(layers[:, codes.CP_RGB]), coloured)
    heights, near_return = _filled((heights - codes.GROUND_CODE) / 40, returned)
    return torch.cat([rgb, heights, near_colour, near_return, returned], dim=1)


def _of_i_rsi(layers: Tensor) -> Tensor:
    view = layers[:, codes.I_VIEW, None]
    in_view, clear = view.clamp(max=1), (view - codes.VIEW_HIDDEN).clamp(0, 1)
    # The smears of upright things are kept faint: they tell a colour, but not where it lies.
    rgb = _centred(layers[:, codes.I_RGB]) * (0.3 * in_view + 0.7 * clear)
    return torch.cat([rgb, in_view, clear], dim=1)


def _centred(rgb: Tensor) -> Tensor:
    """Brightness and two colour differences, compressed so that shadows keep their detail."""
    red, green, blue = (rgb / 255 + 0.02).sqrt().split(1, dim=1)
    return torch.cat([(red + green + blue - 1.8) * 1.5, (green - blue) * 8, (red - green) * 8], 1)


def _filled(values: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    """Close the gaps between LiDAR rings by the mean of 5 x 5 cells; also where that worked."""
    sums = torch.cat([values * known, known], dim=1)
    channels = sums.shape[1]
    sums = functional.conv2d(sums, sums.new_ones(channels, 1, 5, 5), padding=2, groups=channels)
    mean = sums[:, :-1] / sums[:, -1:].clamp(min=1)
    return mean + (values - mean) * known, sums[:, -1:].clamp(max=1)

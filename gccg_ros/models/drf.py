"""DRF, the dual feature fusion of GCCG-RSI (its section 3.2)."""

import torch
from diffusers import ConfigMixin, ModelMixin
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn
from torch.nn import functional

from gccg_ros.survey import layers as codes

_TOKEN_STRIDE = 4
_CP_FEATURES, _I_FEATURES = 8, 5


class DualFeatureFusion(ModelMixin, ConfigMixin):
    """From the conditions' layers to one feature map at the latent's resolution.

    Attention runs on a token grid four times coarser than that; a skip path carries the fine
    detail around it. `attention` and `inputs` are there for the paper's ablations.
    """

    @register_to_config
    def __init__(
        self,
        patch_px: int,
        width: int,
        token_width: int,
        heads: int = 8,
        attention: bool = True,
        inputs: tuple[str, ...] = ("cp_rsi", "i_rsi"),
    ) -> None:
        super().__init__()
        self.encode_cp = _encoder(_CP_FEATURES, width, patch_px)
        self.encode_i = _encoder(_I_FEATURES, width, patch_px)
        self.skip = nn.Conv2d(2 * width, width, 1)
        self.attend = _Attention(width, token_width, heads) if attention else None

    def forward(self, layers: Tensor) -> Tensor:
        """`layers` is (batch, channels, rows, columns), with values from 0 to 255."""
        cp_rsi, i_rsi = cp_features(layers), i_features(layers)
        f_cp = self.encode_cp(cp_rsi if "cp_rsi" in self.config.inputs else cp_rsi * 0)
        f_i = self.encode_i(i_rsi if "i_rsi" in self.config.inputs else i_rsi * 0)
        fused = self.skip(torch.cat([f_i, f_cp], dim=1))
        return fused if self.attend is None else fused + self.attend(f_cp, f_i)


class _Attention(nn.Module):
    def __init__(self, width: int, token_width: int, heads: int) -> None:
        super().__init__()
        self.tokens_cp = nn.Conv2d(width, token_width, _TOKEN_STRIDE, _TOKEN_STRIDE)
        self.tokens_i = nn.Conv2d(width, token_width, _TOKEN_STRIDE, _TOKEN_STRIDE)
        self.i_asks_cp = MultiHead(token_width, heads)
        self.cp_asks_i = MultiHead(token_width, heads)
        self.within = MultiHead(2 * token_width, heads)
        self.norm_cross = nn.LayerNorm(2 * token_width)
        self.norm_self = nn.LayerNorm(2 * token_width)
        self.reduce = nn.Conv2d(4 * token_width, width, 1)

    def forward(self, f_cp: Tensor, f_i: Tensor) -> Tensor:
        f_cp, f_i = self.tokens_cp(f_cp), self.tokens_i(f_i)
        batch, width, side, _ = f_cp.shape
        positions = _positions(side, width, f_cp.device).to(f_cp.dtype)
        f_cp, f_i = (f.flatten(2).transpose(1, 2) + positions for f in (f_cp, f_i))
        f_cross = torch.cat([self.i_asks_cp(f_i, f_cp), self.cp_asks_i(f_cp, f_i)], dim=2)
        f_icp = torch.cat([f_i, f_cp], dim=2)
        f_self = self.within(f_icp, f_icp)
        f_cs = torch.cat([self.norm_cross(f_cross), self.norm_self(f_self)], dim=2)
        f_fused = self.reduce(f_cs.transpose(1, 2).reshape(batch, -1, side, side))
        return functional.interpolate(f_fused, scale_factor=_TOKEN_STRIDE, mode="bilinear")


class MultiHead(nn.Module):
    """Attention with a residual, so that each token keeps its own place's content."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))

    def forward(self, asking: Tensor, answering: Tensor) -> Tensor:
        query, key, value = (
            tokens.unflatten(2, (self.heads, -1)).transpose(1, 2)
            for tokens in (self.query(asking), self.key(answering), self.value(answering))
        )
        # Written out: for heads this narrow, the fused CPU kernel's backward pass is slower.
        answer = (query * query.shape[3] ** -0.5 @ key.transpose(2, 3)).softmax(dim=3) @ value
        return asking + self.out(answer.transpose(1, 2).flatten(2))


def _encoder(features: int, width: int, patch_px: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(features, width, 2 * patch_px, patch_px, patch_px // 2),
        nn.SiLU(),
        nn.Conv2d(width, width, 3, padding=1),
        nn.SiLU(),
    )


def _positions(side: int, width: int, device: torch.device) -> Tensor:
    """Sines and cosines of each token's row and column, as (side * side, width)."""
    frequencies = torch.linspace(0.5, side / 2, width // 4, device=device) * torch.pi / side
    phase = torch.arange(side, device=device)[:, None] * frequencies
    waves = torch.cat([phase.sin(), phase.cos()], dim=1)
    return 0.3 * torch.cat([waves.repeat_interleave(side, 0), waves.repeat(side, 1)], dim=1)


def cp_features(layers: Tensor) -> Tensor:
    coloured = layers[:, codes.CP_COLOURED, None] / 255
    heights = layers[:, codes.TOP : codes.BOTTOM + 1]
    returned = heights[:, :1].clamp(max=1)
    rgb, near_colour = _filled(_centred(layers[:, codes.CP_RGB]), coloured)
    heights, near_return = _filled((heights - codes.GROUND_CODE) / 40, returned)
    return torch.cat([rgb, heights, near_colour, near_return, returned], dim=1)


def i_features(layers: Tensor) -> Tensor:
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

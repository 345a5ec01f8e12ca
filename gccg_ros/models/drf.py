"""DRF, the dual feature fusion of GCCG-RSI (its section 3.2)."""

import torch
from diffusers import ConfigMixin, ModelMixin
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn
from torch.nn import functional

from gccg_ros.models import features

_TOKEN_STRIDE = 4


class DualFeatureFusion(ModelMixin, ConfigMixin):
    """From the conditions' layers to one feature map at the latent's resolution.

    Attention runs on a token grid four times coarser than that; a skip path carries the fine
    detail around it. `attention` and `inputs` are there for the paper's ablations.

    The two branches read CP-RSI and I-RSI, or the LiDAR's and the cameras' layers of the survey,
    the latter with what is `aloft` if it is set.
    A grid that is larger than `window_px` attends within windows of that side.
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
        reads: str = "projections",
        window_px: int = 0,
        aloft: bool = False,
    ) -> None:
        super().__init__()
        # The projections are sparse, and need a first kernel that reaches across their gaps.
        reach_px = patch_px * (2 if reads == "projections" else 1)
        of_lidar, of_cameras = features.WIDTHS[reads]
        self.encode_cp = _encoder(of_lidar, width, reach_px, patch_px)
        self.encode_i = _encoder(
            of_cameras + aloft * features.ALOFT_WIDTH, width, reach_px, patch_px
        )
        self.skip = nn.Conv2d(2 * width, width, 1)
        self.attend = _Attention(width, token_width, heads) if attention else None

    def forward(self, layers: Tensor) -> Tensor:
        """`layers` is (batch, channels, rows, columns), with values from 0 to 255."""
        read = features.of_survey if self.config.reads == "survey" else features.of_projections
        cp_rsi, i_rsi = read(layers)
        f_cp = self.encode_cp(cp_rsi if "cp_rsi" in self.config.inputs else cp_rsi * 0)
        f_i = self.encode_i(i_rsi if "i_rsi" in self.config.inputs else i_rsi * 0)
        fused = self.skip(torch.cat([f_i, f_cp], dim=1))
        if self.attend is None:
            return fused
        windows = layers.shape[2] // (self.config.window_px or layers.shape[2])
        return fused + self.attend(f_cp, f_i, windows)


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

    def forward(self, f_cp: Tensor, f_i: Tensor, windows: int) -> Tensor:
        """`windows` is their number along a side."""
        f_cp, f_i = _cut(self.tokens_cp(f_cp), windows), _cut(self.tokens_i(f_i), windows)
        batch, width, side, _ = f_cp.shape
        positions = _positions(side, width, f_cp.device).to(f_cp.dtype)
        f_cp, f_i = (f.flatten(2).transpose(1, 2) + positions for f in (f_cp, f_i))
        f_cross = torch.cat([self.i_asks_cp(f_i, f_cp), self.cp_asks_i(f_cp, f_i)], dim=2)
        f_icp = torch.cat([f_i, f_cp], dim=2)
        f_self = self.within(f_icp, f_icp)
        f_cs = torch.cat([self.norm_cross(f_cross), self.norm_self(f_self)], dim=2)
        f_fused = self.reduce(f_cs.transpose(1, 2).reshape(batch, -1, side, side))
        return functional.interpolate(
            _joined(f_fused, windows), scale_factor=_TOKEN_STRIDE, mode="bilinear"
        )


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


def _cut(tokens: Tensor, windows: int) -> Tensor:
    """The windows, one after the other along the batch."""
    cut = tokens.unflatten(3, (windows, -1)).unflatten(2, (windows, -1))
    return cut.permute(0, 2, 4, 1, 3, 5).flatten(0, 2)


def _joined(tokens: Tensor, windows: int) -> Tensor:
    cut = tokens.unflatten(0, (-1, windows, windows)).permute(0, 3, 1, 4, 2, 5)
    return cut.flatten(4, 5).flatten(2, 3)


def _encoder(count: int, width: int, reach_px: int, patch_px: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(count, width, reach_px, patch_px, (reach_px - patch_px) // 2),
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

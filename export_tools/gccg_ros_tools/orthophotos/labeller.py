"""Labels an orthophoto's land cover, with a small head on DINOv2's frozen features."""

import functools
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gccg_ros.errors import GccgError
from gccg_ros.geometry.land_cover import BUILDING, LABELLED_CLASSES
from gccg_ros.models.pretrained import IMAGENET
from gccg_ros.models.weights import load_into

BACKBONE, WEIGHTS = "facebook/dinov2-small", Path(__file__).with_name("labeller.safetensors")
PIXEL_M, TOKEN_PX = 0.5, 14
_WINDOW_PX, _MARGIN_PX = 20 * TOKEN_PX, TOKEN_PX
_ROOF_HANDICAP = 1.0
"""Training weighs roofs up, which alone would join neighbouring houses."""


class Head(nn.Module):
    """Tokens of 7 m tell what is there, and the pixels where it ends. Its cells are of 1 m."""

    def __init__(self) -> None:
        super().__init__()
        self.of_tokens = nn.Sequential(
            nn.Conv2d(384, 64, 1), nn.SiLU(), nn.Conv2d(64, 96, 3, padding=1), nn.PixelShuffle(2)
        )
        self.of_pixels = nn.Sequential(
            nn.Conv2d(3, 24, 4, 2, 1), nn.SiLU(), nn.Conv2d(24, 24, 3, padding=1)
        )
        self.joined = nn.Sequential(
            nn.SiLU(),
            nn.Conv2d(24, 24, 3, padding=1),
            nn.SiLU(),
            nn.Conv2d(24, 24, 3, padding=1),
            nn.SiLU(),
            nn.Conv2d(24, LABELLED_CLASSES, 1),
        )

    def forward(self, pixels: Tensor, tokens: Tensor) -> Tensor:
        fine = self.of_pixels(pixels)
        coarse = functional.interpolate(self.of_tokens(tokens), fine.shape[2:], mode="bilinear")
        return self.joined(fine + coarse)


@torch.no_grad()
def describe(photo: np.ndarray) -> tuple[Tensor, Tensor]:
    """The head's two inputs, for a photo at PIXEL_M whose sides are multiples of TOKEN_PX."""
    mean, deviation = np.array(IMAGENET, np.float32)
    pixels = torch.from_numpy((photo / np.float32(255) - mean) / deviation).permute(2, 0, 1)[None]
    with torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported()):
        tokens = _backbone()(pixels).last_hidden_state[:, 1:].float()
    return pixels, tokens.unflatten(1, (len(photo) // TOKEN_PX, -1)).permute(0, 3, 1, 2)


@torch.no_grad()
def label(photo: np.ndarray, pixel_m: float, buildings: bool = True) -> np.ndarray:
    """Each pixel's class, from `geometry.land_cover`; but none is BUILDING without `buildings`."""
    coarse = at_labelled_scale(photo, pixel_m)
    rows, columns, _ = coarse.shape
    step = _WINDOW_PX - 2 * _MARGIN_PX
    margins = [(_MARGIN_PX, _MARGIN_PX + -side % TOKEN_PX) for side in (rows, columns)]
    padded = np.pad(coarse, [*margins, (0, 0)], "reflect")
    logits = np.zeros((*padded.shape[:2], LABELLED_CLASSES), np.float32)
    # The last window of each axis lies flush with the end, because a sliver shows too little.
    tops, lefts = (
        [min(start, max(side - _WINDOW_PX, 0)) for start in range(0, side - 2 * _MARGIN_PX, step)]
        for side in padded.shape[:2]
    )
    for top in tops:
        for left in lefts:
            window = padded[top : top + _WINDOW_PX, left : left + _WINDOW_PX]
            own = functional.interpolate(
                _head()(*describe(window)), scale_factor=2, mode="bilinear"
            )
            inner = own[0, :, _MARGIN_PX:-_MARGIN_PX, _MARGIN_PX:-_MARGIN_PX].permute(1, 2, 0)
            logits[top : top + len(inner), left : left + inner.shape[1]] = inner.numpy()
    logits[..., BUILDING] -= _ROOF_HANDICAP if buildings else 1e3
    return cv2.resize(logits[:rows, :columns], photo.shape[1::-1]).argmax(axis=2).astype(np.uint8)


def at_labelled_scale(photo: np.ndarray, pixel_m: float) -> np.ndarray:
    scale = pixel_m / PIXEL_M
    return cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


@functools.cache
def _backbone() -> nn.Module:
    from transformers import Dinov2Model, logging

    logging.disable_progress_bar()
    try:
        model = Dinov2Model.from_pretrained(BACKBONE, use_safetensors=True)
    except OSError as error:
        raise GccgError(
            f"Cannot load '{BACKBONE}', which labels the orthophotos: {error}\n"
            "Run this once on a machine that reaches Hugging Face."
        ) from None
    return model.eval()


@functools.cache
def _head() -> Head:
    load_into(head := Head(), WEIGHTS)
    return head.eval()

"""New networks, in the two sizes."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from diffusers import AutoencoderKL, ControlNetModel, UNet2DConditionModel

from gccg_ros.errors import GccgError
from gccg_ros.models.drf import DualFeatureFusion
from gccg_ros.models.land_cover_head import LandCoverHead
from gccg_ros.models.network import OverheadNetwork
from gccg_ros.models.weights import refuse_mismatch

_PATCH_PX, _MAX_SURVEY_WIDTH = 4, 32


def build_compact(
    widths: Sequence[int], land_cover: bool = False, **fusion: Any
) -> OverheadNetwork:
    """A small pixel-space model with random weights. `fusion` goes to the DRF."""
    channels, levels = 3 * _PATCH_PX**2, len(widths)
    unet = UNet2DConditionModel(
        in_channels=channels,
        out_channels=channels,
        block_out_channels=tuple(widths),
        down_block_types=("DownBlock2D",) * levels,
        mid_block_type="UNetMidBlock2D",
        up_block_types=("UpBlock2D",) * levels,
        layers_per_block=1,
        norm_num_groups=4,
    )
    width = min(widths[0], _MAX_SURVEY_WIDTH) if fusion.get("reads") == "survey" else widths[0]
    drf = DualFeatureFusion(_PATCH_PX, width, token_width=64, **fusion)
    controlnet = _control_branch(unet, drf, copy_weights=False)
    # Zero convolutions protect a pretrained UNet. Here they would only delay the first gradient.
    for convolution in zero_convolutions(controlnet):
        convolution.reset_parameters()
    head = LandCoverHead(width) if land_cover else None
    return OverheadNetwork(drf, controlnet, unet, land_cover=head)


def build_compact_text_unet(widths: Sequence[int]) -> UNet2DConditionModel:
    """A small pixel-space UNet with random weights, which attends to tokens at its coarsest."""
    channels, plain = 3 * _PATCH_PX**2, len(widths) - 1
    return UNet2DConditionModel(
        in_channels=channels,
        out_channels=channels,
        block_out_channels=tuple(widths),
        down_block_types=("DownBlock2D",) * (plain + 1),
        up_block_types=("CrossAttnUpBlock2D",) + ("UpBlock2D",) * plain,
        layers_per_block=1,
        norm_num_groups=4,
        cross_attention_dim=widths[0],
        attention_head_dim=4,
    )


def build_on_stable_diffusion(base: str, **fusion: Any) -> OverheadNetwork:
    """The paper's model. `base` is the hub name or folder of a pipeline laid out like SD 1.5."""
    from transformers import CLIPTextModel, CLIPTokenizer

    unet, vae = load_stable_diffusion(base)
    with _loading(base):
        text_encoder = _load_part(base, CLIPTextModel, "text_encoder")
        tokenizer = CLIPTokenizer.from_pretrained(base, subfolder="tokenizer")
    length = text_encoder.config.max_position_embeddings
    tokens = tokenizer("", padding="max_length", max_length=length, return_tensors="pt")
    with torch.no_grad():
        return build_around(unet, vae, text_encoder(tokens.input_ids)[0], **fusion)


def build_around(
    unet: UNet2DConditionModel, vae: AutoencoderKL, prompt: torch.Tensor, **fusion: Any
) -> OverheadNetwork:
    patch_px = 2 ** (len(vae.config.block_out_channels) - 1)
    width = min(unet.config.block_out_channels[0], 128)
    drf = DualFeatureFusion(patch_px, width, token_width=2 * width, **fusion)
    return OverheadNetwork(drf, _control_branch(unet, drf, copy_weights=True), unet, vae, prompt)


def load_stable_diffusion(base: str) -> tuple[UNet2DConditionModel, AutoencoderKL]:
    with _loading(base):
        return _load_part(base, UNet2DConditionModel, "unet"), _load_part(
            base, AutoencoderKL, "vae"
        )


def _load_part(base: str, kind: Any, subfolder: str) -> Any:
    model, report = kind.from_pretrained(
        base, subfolder=subfolder, use_safetensors=True, output_loading_info=True
    )
    refuse_mismatch(f"{base}/{subfolder}", report["missing_keys"], report["unexpected_keys"])
    return model.float()


@contextlib.contextmanager
def _loading(base: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise GccgError(
            f"Cannot load Stable Diffusion from '{base}': {error}\nGive the hub name or the "
            "folder of a diffusers pipeline with safetensors weights as --base."
        ) from None


def zero_convolutions(controlnet: ControlNetModel) -> list[torch.nn.Conv2d]:
    first = controlnet.controlnet_cond_embedding.conv_out
    return [first, *controlnet.controlnet_down_blocks, controlnet.controlnet_mid_block]


def _control_branch(
    unet: UNet2DConditionModel, drf: DualFeatureFusion, copy_weights: bool
) -> ControlNetModel:
    return ControlNetModel.from_unet(
        unet,
        conditioning_channels=drf.config.width,
        conditioning_embedding_out_channels=(drf.config.width,),
        load_weights_from_unet=copy_weights,
    )

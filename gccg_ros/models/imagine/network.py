"""CRS-Diff as one module: a text-to-image UNet (stage 1), and its controls (stage 2)."""

from typing import ClassVar

import torch
from diffusers import AutoencoderKL, ControlNetModel, UNet2DConditionModel
from torch import Tensor

from gccg_ros.imagine.conditions import ALL, LOCAL, METADATA_FIELDS
from gccg_ros.imagine.manifest import ImagineManifest
from gccg_ros.models import backbone
from gccg_ros.models.backbone import DiffusionNetwork, Graph, Shape
from gccg_ros.models.caption import CaptionAdapter
from gccg_ros.models.imagine.controls import TOKENS_EACH, GlobalControl, LocalControl, denormalise

_CAPTION = ALL.index("caption")


class ImagineNetwork(DiffusionNetwork):
    PARTS: ClassVar = {
        "unet": UNet2DConditionModel,
        "vae": AutoencoderKL,
        "caption": CaptionAdapter,
        "controlnet": ControlNetModel,
        "local_control": LocalControl,
        "global_control": GlobalControl,
    }

    def __init__(
        self,
        unet: UNet2DConditionModel,
        caption: CaptionAdapter,
        vae: AutoencoderKL | None = None,
        controlnet: ControlNetModel | None = None,
        local_control: LocalControl | None = None,
        global_control: GlobalControl | None = None,
    ) -> None:
        super().__init__()
        self.unet, self.caption, self.vae, self.controlnet = unet, caption, vae, controlnet
        self.local_control, self.global_control = local_control, global_control
        self._freeze_unused()

    def add_controls(self, content_width: int) -> None:
        """Begin stage 2. The ControlNet starts as a copy of the UNet's encoder."""
        widths = self.unet.config.block_out_channels
        token_width = self.unet.config.cross_attention_dim
        width = min(widths[0], 192) // 8 * 8
        self.controlnet = ControlNetModel.from_unet(
            self.unet, conditioning_channels=1, conditioning_embedding_out_channels=(1,)
        )
        self.local_control = LocalControl(self.patch_px, width, (widths[0], *widths[:-1]))
        self.global_control = GlobalControl(content_width, 2 * width, token_width, self.time_width)
        self._freeze_unused()

    def forward(self, latent: Tensor, timestep: Tensor, *conditions: Tensor) -> Tensor:
        """`conditions` are the arguments of `condition`."""
        return self._predict(latent, self.time(timestep), self._hints(*conditions))

    def condition(
        self,
        text: Tensor,
        strengths: Tensor,
        rasters: Tensor | None = None,
        content: Tensor | None = None,
        metadata: Tensor | None = None,
    ) -> Tensor:
        return backbone.pack(self._hints(text, strengths, rasters, content, metadata))

    def time(self, timestep: Tensor) -> Tensor:
        nets = [self.unet] if self.controlnet is None else [self.unet, self.controlnet]
        return torch.cat([backbone.embed_time(net, timestep) for net in nets], dim=1)

    def step(
        self,
        latent: Tensor,
        time: Tensor,
        weights: Tensor,
        noise: Tensor,
        hint: Tensor,
        empty_hint: Tensor,
    ) -> Tensor:
        hints = backbone.unpack(torch.cat([hint, empty_hint]), self._hint_shapes(latent.shape[2]))
        prediction = self._predict(latent.to(self.dtype).expand(2, -1, -1, -1), time, hints)
        return backbone.advance(latent, prediction, weights) + weights[2:3] * noise

    def latent(self, image: Tensor) -> Tensor:
        """The inverse of `picture`."""
        return self.encode((image.float().permute(0, 3, 1, 2) / 127.5 - 1).to(self.dtype)).float()

    def graphs(self, manifest: ImagineManifest) -> dict[str, Graph]:
        latent, size_px = torch.zeros(1, *manifest.diffusion.latent_shape), manifest.size_px
        conditions = {
            "text": torch.zeros(self.caption.empty.shape),
            "strengths": torch.zeros(1, len(ALL)),
        }
        if self.controlnet is not None:
            conditions["rasters"] = torch.zeros(1, len(LOCAL), size_px, size_px, dtype=torch.uint8)
            conditions["content"] = torch.zeros(1, manifest.content_width)
            conditions["metadata"] = torch.zeros(1, 2, len(METADATA_FIELDS))
        time = torch.zeros(
            1, self.time_width * (1 if self.controlnet is None else 2), dtype=self.dtype
        )
        hint = backbone.packed_example(self._hint_shapes(latent.shape[2]), self.dtype)
        step = {"latent": latent, "time": time, "weights": torch.zeros(4), "noise": latent.clone()}
        return {
            "condition": Graph("condition", conditions),
            "time": Graph("time", {"timestep": torch.zeros(1)}),
            "step": Graph("step", step | {"hint": hint, "empty_hint": hint.clone()}),
            "decoder": Graph("picture", {"latent": latent}),
            "latent": Graph("latent", {"image": torch.zeros(1, size_px, size_px, 3).byte()}),
        }

    def _freeze_unused(self) -> None:
        """The local control does the job of the ControlNet's own condition encoder."""
        if self.controlnet is not None:
            self.controlnet.controlnet_cond_embedding.requires_grad_(False)

    def _hints(self, text: Tensor, strengths: Tensor, *controls: Tensor | None) -> list[Tensor]:
        """The tokens, the term of the time embedding, and each level's scale and shift."""
        strengths = strengths.to(self.dtype)
        tokens, time = self.caption(text.to(self.dtype), strengths[:, _CAPTION])
        if self.local_control is None or self.global_control is None:
            return [tokens, time]
        rasters, content, metadata = controls
        assert rasters is not None
        more_tokens, more_time = self.global_control(
            content, metadata, strengths[:, _CAPTION + 1 :]
        )
        levels = self.local_control(rasters.to(self.dtype), strengths[:, : len(LOCAL)])
        return [torch.cat([tokens, more_tokens], dim=1), time + more_time, *levels]

    def _hint_shapes(self, side: int) -> list[Shape]:
        tokens, widths = self.caption.config.tokens, list[int]()
        if self.local_control is not None:
            tokens, widths = tokens + 2 * TOKENS_EACH, self.local_control.config.level_widths
        levels = [(2 * width, side >> level, side >> level) for level, width in enumerate(widths)]
        return [(tokens, self.unet.config.cross_attention_dim), (self.time_width,), *levels]

    def _predict(self, latent: Tensor, time: Tensor, hints: list[Tensor]) -> Tensor:
        tokens, term, *levels = hints
        unet_time = time[:, : self.time_width] + term
        skips = backbone.encode(self.unet, self.unet.conv_in(latent), unet_time, tokens)
        if (net := self.controlnet) is not None:
            control = backbone.encode(
                net,
                net.conv_in(latent),
                time[:, self.time_width :] + term,
                tokens,
                lambda level, hidden: denormalise(hidden, levels[level]),
            )
            skips = backbone.controlled(skips, net, control)
        return backbone.decode(self.unet, skips, unet_time, tokens)

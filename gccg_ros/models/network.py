"""The generator's DRF, ControlNet, UNet and image coding, as one module."""

from typing import ClassVar

import torch
from diffusers import AutoencoderKL, ControlNetModel, UNet2DConditionModel
from torch import Tensor

from gccg_ros.models import backbone
from gccg_ros.models.backbone import DiffusionNetwork, Graph
from gccg_ros.models.caption import CaptionAdapter
from gccg_ros.models.drf import DualFeatureFusion
from gccg_ros.models.land_cover_head import LandCoverHead
from gccg_ros.runtime.manifest import Manifest


class OverheadNetwork(DiffusionNetwork):
    PARTS: ClassVar = {
        "drf": DualFeatureFusion,
        "land_cover": LandCoverHead,
        "controlnet": ControlNetModel,
        "unet": UNet2DConditionModel,
        "vae": AutoencoderKL,
        "caption": CaptionAdapter,
    }
    prompt: Tensor | None

    def __init__(
        self,
        drf: DualFeatureFusion,
        controlnet: ControlNetModel,
        unet: UNet2DConditionModel,
        vae: AutoencoderKL | None = None,
        prompt: Tensor | None = None,
        caption: CaptionAdapter | None = None,
        land_cover: LandCoverHead | None = None,
    ) -> None:
        """`prompt` is the empty prompt's embedding, for a UNet that has cross-attention.

        A user's own prompt goes through `caption` into the time embeddings.
        """
        super().__init__()
        self.drf, self.controlnet, self.unet, self.vae = drf, controlnet, unet, vae
        self.caption, self.land_cover = caption, land_cover
        self.register_buffer("prompt", prompt)

    def forward(
        self, latent: Tensor, timestep: Tensor, control: Tensor, text: Tensor | None = None
    ) -> Tensor:
        time, hint = self.time(timestep, text), self.controlnet.controlnet_cond_embedding(control)
        return self._predict(latent, time, hint, self._skips(latent, time))

    def control(self, layers: Tensor) -> Tensor:
        """The ControlNet's input, from (batch, channels, rows, columns) of 0 to 255."""
        fused, head = self.drf(layers), self.land_cover
        return fused if head is None else head.control(fused, head(fused))

    def condition(self, layers: Tensor) -> Tensor:
        """`layers` is (1, rows, columns, channels) uint8, as the survey makes it."""
        control = self.control(layers.to(self.dtype).permute(0, 3, 1, 2))
        return self.controlnet.controlnet_cond_embedding(control)

    def time(self, timestep: Tensor, prompt: Tensor | None = None) -> Tensor:
        """The UNet's embedding and the ControlNet's, side by side."""
        both = [backbone.embed_time(net, timestep) for net in (self.unet, self.controlnet)]
        time = torch.cat(both, dim=1)
        if self.caption is None or prompt is None:
            return time
        return time + self.caption(prompt.to(self.dtype), time.new_ones(1))[1]

    def encoder(self, latent: Tensor, time: Tensor) -> Tensor:
        """Both branches of the guidance share it, because only the ControlNet sees conditions."""
        return backbone.pack(self._skips(latent.to(self.dtype), time))

    def step(
        self,
        latent: Tensor,
        time: Tensor,
        weights: Tensor,
        skips: Tensor,
        hint: Tensor,
        empty_hint: Tensor | None = None,
    ) -> Tensor:
        hints = hint if empty_hint is None else torch.cat([hint, empty_hint])
        parts = backbone.unpack(skips, backbone.skip_shapes(self.unet, latent.shape[2]))
        prediction = self._predict(latent.to(self.dtype), time, hints, parts)
        return backbone.advance(latent, prediction, weights)

    def graphs(self, manifest: Manifest) -> dict[str, Graph]:
        size_px = manifest.layout.grid.size_px
        latent = torch.zeros(1, *manifest.diffusion.latent_shape)
        shapes = backbone.skip_shapes(self.unet, latent.shape[2])
        layers = torch.zeros(1, size_px, size_px, len(manifest.channels), dtype=torch.uint8)
        text = {} if self.caption is None else {"prompt": torch.zeros(self.caption.empty.shape)}
        now = {"latent": latent, "time": torch.zeros(1, 2 * self.time_width, dtype=self.dtype)}
        hints = ["hint"] if manifest.diffusion.guidance == 1 else ["hint", "empty_hint"]
        step = now | {
            "weights": torch.zeros(4),
            "skips": backbone.packed_example(shapes, self.dtype),
        }
        step |= {name: torch.zeros(1, *shapes[0], dtype=self.dtype) for name in hints}
        return {
            "condition": Graph("condition", {"layers": layers}),
            "time": Graph("time", {"timestep": torch.zeros(1)} | text),
            "encoder": Graph("encoder", now),
            "step": Graph("step", step),
            "decoder": Graph("picture", {"latent": latent}),
        }

    def _skips(self, latent: Tensor, time: Tensor) -> list[Tensor]:
        hidden, own_time = self.unet.conv_in(latent), time[:, : self.time_width]
        return backbone.encode(self.unet, hidden, own_time, self._tokens(len(latent)))

    def _predict(self, latent: Tensor, time: Tensor, hint: Tensor, skips: list[Tensor]) -> Tensor:
        """For a batch of hints. The other inputs have the same batch, or a batch of one."""
        unet_time, control_time = time.chunk(2, dim=1)
        tokens = self._tokens(len(hint))
        hidden = self.controlnet.conv_in(latent) + hint
        control = backbone.encode(self.controlnet, hidden, control_time, tokens)
        skips = backbone.controlled(skips, self.controlnet, control)
        return backbone.decode(self.unet, skips, unet_time, tokens)

    def _tokens(self, batch: int) -> Tensor | None:
        return None if self.prompt is None else self.prompt.expand(batch, -1, -1)

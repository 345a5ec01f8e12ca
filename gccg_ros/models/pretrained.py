"""Other people's encoders, through transformers. Only safetensors weights are read."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch.nn import functional

from gccg_ros.errors import GccgError

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CLIP = (0.4815, 0.4578, 0.4082), (0.2686, 0.2613, 0.2758)
"""The means and deviations by which these networks' inputs are normalised."""


def clip_text_encoder(name: str, tokens: int) -> Callable[[str], tuple[np.ndarray, bool]]:
    """`name` is a CLIP model, or ends in '#pipeline' for Stable Diffusion's own."""
    from transformers import CLIPTextModel, CLIPTokenizer

    source, in_pipeline = name.removesuffix("#pipeline"), name.endswith("#pipeline")
    tokenizer = CLIPTokenizer.from_pretrained(source, subfolder="tokenizer" * in_pipeline)
    model = CLIPTextModel.from_pretrained(
        source, subfolder="text_encoder" * in_pipeline, use_safetensors=True
    ).to(DEVICE, torch.float32)
    length = min(tokens, model.config.max_position_embeddings)

    @torch.no_grad()
    def encode(text: str) -> tuple[np.ndarray, bool]:
        ids = tokenizer(text, padding="max_length", truncation=True, max_length=length).input_ids
        hidden = model(torch.tensor([ids], device=DEVICE))[0][0].cpu().numpy()
        return np.pad(hidden, ((0, tokens - length), (0, 0))), len(
            tokenizer(text).input_ids
        ) <= length

    return encode


def pixel_values(
    images: Sequence[np.ndarray], size_px: int, statistics: Sequence[Sequence[float]]
) -> torch.Tensor:
    """uint8 RGB images of one size, resized and normalised."""
    pixels = torch.from_numpy(np.stack(images)).to(DEVICE).permute(0, 3, 1, 2) / 255
    pixels = functional.interpolate(pixels, (size_px, size_px), mode="bilinear", antialias=True)
    mean, deviation = (pixels.new_tensor(values)[:, None, None] for values in statistics)
    return (pixels - mean) / deviation


class ImageEncoder:
    """One vector for an image: CLIP's embedding, or the pooled features of another network."""

    def __init__(self, name: str) -> None:
        from transformers import AutoModel, logging

        logging.set_verbosity_error()  # It would list the classifier's weights as unused.
        logging.disable_progress_bar()
        try:
            model = AutoModel.from_pretrained(name, use_safetensors=True)
        except (OSError, ValueError) as error:
            raise GccgError(
                f"Cannot load the image encoder '{name}': {error}\nGive the hub name or the folder "
                "of a transformers model with safetensors weights."
            ) from None
        self._model = model.to(DEVICE, torch.float32).eval()
        self._clip = model.config.model_type == "clip"
        config = model.config.vision_config if self._clip else model.config
        self._size_px = getattr(config, "image_size", 128)  # A ResNet takes any size.

    @torch.no_grad()
    def __call__(self, images: Sequence[np.ndarray]) -> np.ndarray:
        pixels = pixel_values(images, self._size_px, CLIP if self._clip else IMAGENET)
        model = self._model
        if self._clip:
            return model.visual_projection(model.vision_model(pixels).pooler_output).cpu().numpy()
        return model(pixels).pooler_output.flatten(1).cpu().numpy()

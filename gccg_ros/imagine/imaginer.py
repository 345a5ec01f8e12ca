"""The Python API of `gccg imagine`."""

import functools
import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from gccg_ros import files
from gccg_ros.errors import GccgError
from gccg_ros.imagine.conditions import ALL, Metadata, Scene, Shape
from gccg_ros.imagine.edit import Edit, read_edit
from gccg_ros.imagine.footprint import Footprint
from gccg_ros.imagine.imagined import Imagined
from gccg_ros.imagine.local_conditions import LocalConditions, Size
from gccg_ros.imagine.manifest import SHIPPED_IMAGINE, read_imagine_manifest
from gccg_ros.imagine.rasters import Given
from gccg_ros.imagine.windows import WindowedSampler
from gccg_ros.imagine.words import unknown_words
from gccg_ros.runtime.manifest import model_folder
from gccg_ros.runtime.select import open_backend
from gccg_ros.runtime.settings import BackendSettings
from gccg_ros.runtime.text import TextEncoder

_log = logging.getLogger(__name__)
_MAX_STRENGTH = 2.0


class ImaginerSettings(BackendSettings):
    model: str = Field(default="", description="A model folder; empty for the shipped model.")
    steps: int = Field(default=0, ge=0, le=1000, description="DDPM steps; 0 for the model's own.")
    guidance: float = Field(
        default=0.0, ge=0, le=30, description="Classifier-free guidance; 0 for the model's own."
    )
    text_encoder: str = Field(
        default="", description="A folder with the model's text encoder; empty to download it."
    )
    image_encoder: str = Field(
        default="", description="A folder with its encoder of `content`; empty to download it."
    )


@dataclass(frozen=True)
class Request:
    """Conditions that have been read and checked, for any number of seeds."""

    scene: Scene
    shape: Shape
    footprint: Footprint | None = None
    edit: Edit | None = None
    unknown_words: tuple[str, ...] = ()
    """Those of the prompt that the model never saw."""


class Imaginer:
    """The same conditions and seed always give the same image."""

    def __init__(self, settings: ImaginerSettings | None = None) -> None:
        self._settings = settings = settings or ImaginerSettings()
        folder = model_folder(settings.model) if settings.model else SHIPPED_IMAGINE
        self.manifest = read_imagine_manifest(folder)
        chosen = settings.model_dump(include={"steps", "guidance"})
        self.diffusion = self.manifest.diffusion.updated({k: v for k, v in chosen.items() if v})
        self._text = TextEncoder.of_model(self.manifest.text_encoder, settings.text_encoder)
        self.backend = open_backend(folder, self.manifest, settings, _log.info)
        self._sampler = functools.lru_cache(2)(
            functools.partial(WindowedSampler, self.backend, self.diffusion, self.manifest.size_px)
        )

    def imagine(
        self,
        prompt: str,
        seed: int = 0,
        content: Given | None = None,
        metadata: Metadata | None = None,
        strengths: Mapping[str, float] | None = None,
        *,
        size: Size | None = None,
        image: Given | None = None,
        mask: Given | None = None,
        amount: float | None = None,
        **local: Given,
    ) -> Imagined:
        """`local` are any of edges, lines, depth, sketch, roads and segmentation.

        `size` is a side, a width and a height, or "extent" for all that the conditions cover.
        An `image` is redrawn by `amount`, from 0 to 1, and only where `mask` is white.
        """
        edit = read_edit(image, mask, amount)
        request = self.request(prompt, local, content, metadata, strengths, size, edit)
        return self.draw(request, seed)

    def request(
        self,
        prompt: str,
        local: Mapping[str, Given],
        content: Given | None = None,
        metadata: Metadata | None = None,
        strengths: Mapping[str, float] | None = None,
        size: Size | None = None,
        edit: Edit | None = None,
    ) -> Request:
        manifest, known = self.manifest, (metadata or Metadata()).known()
        for name in [*local, *["content"] * (content is not None)]:
            if name not in manifest.extractors:
                raise GccgError(
                    f"The model '{manifest.name}' was not trained with '{name}'. "
                    f"It takes: {', '.join(['a prompt', *manifest.extractors])}."
                )
        for name, strength in (strengths or {}).items():
            if name not in ALL or not 0 <= strength <= _MAX_STRENGTH:
                raise GccgError(
                    f"'{name}' cannot have the strength {strength}. Give 0 to {_MAX_STRENGTH:g} "
                    f"for one of {', '.join(ALL)}."
                )
        if edit and "latent" not in self.backend.inputs:
            raise GccgError(
                f"The graphs of '{manifest.name}' cannot read an image. Export the model again "
                "with 'gccg export', or set backend to torch."
            )
        self._text.prompt_features(prompt := prompt.strip())
        usual_gsd_m = math.sqrt(math.prod(manifest.metadata_ranges.get("gsd_m", (0.5, 0.5))))
        sources = LocalConditions(local, edit.photo if edit else None, known, usual_gsd_m)
        rasters, shape, footprint = sources.drawn(size, manifest.size_px)
        scale = {} if footprint is None else {"gsd_m": footprint.gsd_m(shape)}
        embedding = None if content is None else self._embedded(content)
        scene = Scene(rasters, prompt, embedding, self._learned(scale | known), strengths or {})
        if unknown := unknown_words(prompt, manifest.words) if manifest.words else []:
            text = "The model never saw these words, and can only guess at them: %s."
            _log.warning(text, ", ".join(unknown))
        return Request(scene, shape, footprint, edit, tuple(unknown))

    def draw(self, request: Request, seed: int) -> Imagined:
        scene, edit, manifest = request.scene, request.edit, self.manifest
        text = self._text.features(scene.caption)

        def conditions(rasters: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
            window = replace(scene, rasters=rasters)
            return window.arrays(text, manifest.size_px, manifest.content_width)

        sampler = self._sampler(edit.amount if edit else 1.0)
        image = sampler.paint(request.shape, scene.rasters, conditions, seed, edit)
        record = {
            "model": manifest.name,
            "prompt": scene.caption,
            "conditions": ", ".join(name for name in ALL if name in scene.present()),
            "seed": str(seed),
        }
        if request.unknown_words:
            record["unknown_words"] = ", ".join(request.unknown_words)
        if edit is None:
            return Imagined(image, request.footprint, record)
        record["amount"] = f"{edit.amount:g}"
        return Imagined(image, request.footprint, record, edited=True, alpha=edit.photo.alpha)

    def _learned(self, metadata: Mapping[str, float]) -> dict[str, float]:
        """The fields that the model has seen, within the values that it has seen."""
        learned, ranges = {}, self.manifest.metadata_ranges
        if unseen := [name for name in metadata if name not in ranges]:
            _log.warning("No effect: the model was not trained with %s.", ", ".join(unseen))
        for name in metadata.keys() - unseen:
            learned[name] = float(np.clip(metadata[name], *ranges[name]))
            if abs(learned[name] - metadata[name]) > 0.01:
                text = "%s is %.3g, but the model knows %.3g to %.3g, and takes the nearest."
                _log.warning(text, name, metadata[name], *ranges[name])
        return learned

    def _embedded(self, content: Given) -> np.ndarray:
        rgb = content if isinstance(content, np.ndarray) else files.read_rgb(Path(content))
        embedding = self.image_encoder([rgb])[0]
        if len(embedding) != self.manifest.content_width:
            raise GccgError(
                f"Set image_encoder to a copy of '{self.manifest.extractors['content']}'."
            )
        return embedding

    @functools.cached_property
    def image_encoder(self) -> Callable[..., Any]:
        from gccg_ros.models.pretrained import ImageEncoder

        return ImageEncoder(self._settings.image_encoder or self.manifest.extractors["content"])

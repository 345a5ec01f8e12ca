"""The Python API of `gccg imagine`."""

import functools
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from gccg_ros import files
from gccg_ros.errors import GccgError
from gccg_ros.imagine.conditions import ALL, Metadata, Scene
from gccg_ros.imagine.footprint import Footprint
from gccg_ros.imagine.imagined import Imagined
from gccg_ros.imagine.local_conditions import Given, read_local_conditions
from gccg_ros.imagine.manifest import SHIPPED_IMAGINE, read_imagine_manifest
from gccg_ros.runtime.manifest import model_folder
from gccg_ros.runtime.sampler import Sampler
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
    footprint: Footprint | None = None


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
        self._sampler = Sampler(self.backend, self.diffusion, seed=0)

    def imagine(
        self,
        prompt: str,
        seed: int = 0,
        content: Given | None = None,
        metadata: Metadata | None = None,
        strengths: Mapping[str, float] | None = None,
        **local: Given,
    ) -> Imagined:
        """`local` are any of edges, lines, depth, sketch, roads and segmentation."""
        return self.draw(self.request(prompt, local, content, metadata, strengths), seed)

    def request(
        self,
        prompt: str,
        local: Mapping[str, Given],
        content: Given | None = None,
        metadata: Metadata | None = None,
        strengths: Mapping[str, float] | None = None,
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
        self._text.prompt_features(prompt.strip())
        usual_gsd_m = float(np.mean(manifest.metadata_ranges.get("gsd_m", 0.5)))
        rasters, footprint = read_local_conditions(
            local, manifest.size_px, {"gsd_m": usual_gsd_m} | known
        )
        scale = (
            {} if footprint is None else {"gsd_m": footprint.metadata(manifest.size_px)["gsd_m"]}
        )
        embedding = None if content is None else self._embedded(content)
        learned = self._learned(scale | known)
        return Request(
            Scene(rasters, prompt.strip(), embedding, learned, strengths or {}), footprint
        )

    def draw(self, request: Request, seed: int) -> Imagined:
        scene, manifest = request.scene, self.manifest
        self._sampler.reseed(seed)
        text = self._text.features(scene.caption)
        image = self._sampler.sample(**scene.arrays(text, manifest.size_px, manifest.content_width))
        record = {
            "model": manifest.name,
            "prompt": scene.caption,
            "conditions": ", ".join(name for name in ALL if name in scene.present()),
            "seed": str(seed),
        }
        return Imagined(image, request.footprint, record)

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

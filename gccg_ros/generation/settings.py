"""Settings of the generation."""

from pathlib import Path

from pydantic import Field

from gccg_ros.geometry.patch import View
from gccg_ros.runtime.manifest import SHIPPED_MODEL, Manifest, model_folder, read_manifest
from gccg_ros.runtime.settings import BackendSettings
from gccg_ros.settings import Settings


class ModelChoice(Settings):
    model: str = Field(
        default="", description="A model's folder, or a shipped one's name; empty for `compact`."
    )
    view: View = Field(
        default="forward",
        description="The grid of every picture. `forward`: 40 m ahead of the first camera. "
        "`surround`: 80 m by 80 m, centred on the base frame.",
    )

    @property
    def model_folder(self) -> Path:
        return model_folder(self.model) if self.model else SHIPPED_MODEL

    def manifest(self) -> Manifest:
        return read_manifest(self.model_folder).in_view(self.view)


class GenerationSettings(BackendSettings, ModelChoice):
    steps: int = Field(default=0, ge=0, le=1000, description="DDIM steps; 0 for the model's own.")
    guidance: float = Field(
        default=0.0, ge=0, le=30, description="Classifier-free guidance; 0 for the model's own."
    )
    seed: int = Field(
        default=0, ge=0, description="Decides the noise, which is the same for every frame."
    )
    prompt: str = Field(
        default="", description="The look of your map in words, for a model trained with captions."
    )
    text_encoder: str = Field(
        default="", description="A folder with that model's text encoder; empty to download it."
    )

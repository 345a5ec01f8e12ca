"""The manifest of a CRS-Diff model."""

from pathlib import Path

from pydantic import Field

from gccg_ros.errors import GccgError
from gccg_ros.runtime.manifest import (
    SHIPPED_MODEL,
    BaseManifest,
    Diffusion,
    TextEncoderInfo,
    imagines,
    manifest_values,
)

SHIPPED_IMAGINE = SHIPPED_MODEL.with_name("imagine")


class ImagineManifest(BaseManifest):
    GRAPHS = ("condition", "time", "step", "decoder", "latent")
    NETWORK = "gccg_ros.models.imagine.network:ImagineNetwork"

    size_px: int = Field(ge=16)
    diffusion: Diffusion
    text_encoder: TextEncoderInfo
    extractors: dict[str, str]
    """What made each condition that the model was trained with. Empty after stage 1."""
    content_width: int = Field(ge=1)
    metadata_ranges: dict[str, tuple[float, float]]
    """The least and greatest value of each field that the model was trained with."""
    words: tuple[str, ...] = ()
    """Those of all its captions. Empty where they are not known, as with Stable Diffusion."""


def read_imagine_manifest(folder: Path) -> ImagineManifest:
    values = manifest_values(folder)
    if not imagines(values):
        raise GccgError(
            f"{folder} holds a model for the vehicle. Give one for 'gccg imagine' here."
        )
    return ImagineManifest.parse(values, folder / "manifest.json")

"""A model folder's `manifest.json`: what the model is, what it needs, and its files' hashes."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from gccg_ros import files
from gccg_ros.errors import GccgError
from gccg_ros.geometry.patch import Layout, View
from gccg_ros.settings import Settings, read_versioned

FORMAT_VERSION = 2
_SHIPPED = Path(__file__).parents[1] / "weights"
SHIPPED_MODEL = _SHIPPED / "compact"
FEATURE_CELL_M = 0.625
"""The side of a cell of a matcher's features."""
_IMAGINE_PREFIX = "imagine-"
"""Of the presets of CRS-Diff."""
Precision = Literal["fp32", "fp16", "bf16"]


class Diffusion(Settings):
    """What the denoiser was trained to do, and how it is sampled by default."""

    schedule: Literal["cosine", "stable_diffusion"]
    prediction: Literal["sample", "epsilon"]
    latent_shape: tuple[int, int, int]
    steps: int = Field(ge=1, le=1000)
    guidance: float = Field(ge=0)
    max_steps: int = Field(default=1000, ge=1, le=1000)
    """A distilled model knows only the timesteps of its own few steps."""
    eta: float = Field(default=0.0, ge=0, le=1)
    """0 samples by DDIM, and 1 by DDPM."""
    spacing: float = Field(default=1.0, ge=1, le=4)
    """Over 1, the steps crowd near pure noise, where a model in pixel space decides its layout."""


class TextEncoderInfo(Settings):
    name: str
    runtime: Literal["onnx", "clip"]
    tokens: int = Field(ge=2)
    width: int = Field(ge=1)
    probe: tuple[float, ...]
    """Some of its output for one fixed text, by which it is recognised."""


class BaseManifest(Settings):
    GRAPHS: ClassVar[tuple[str, ...]]
    NETWORK: ClassVar[str]
    """The torch module's class, by name because a vehicle need not have torch."""

    format_version: int = FORMAT_VERSION
    name: str
    preset: str
    credits: tuple[str, ...]
    """The training data and its licences."""
    training: tuple[dict[str, Any], ...]
    """The settings and seed of each stage of training, in order."""
    sha256: dict[str, str]

    def fingerprint(self) -> str:
        """One hash of all the model's files."""
        return hashlib.sha256(repr(sorted(self.sha256.items())).encode()).hexdigest()

    def has_graphs(self) -> bool:
        return self.graph_file(self.GRAPHS[0], "fp32") in self.sha256

    def graph_file(self, graph: str, precision: Precision) -> str:
        """bf16 has none of its own."""
        return f"{graph}.{'fp16' if precision == 'fp16' else 'fp32'}.onnx"

    def views(self) -> Sequence["BaseManifest"]:
        """Each has graphs of its own shapes, which read the same weights."""
        return [self]


class VehicleManifest(BaseManifest):
    layout: Layout
    channels: tuple[str, ...]
    """The layers of a patch that the model reads, in order."""


class Manifest(VehicleManifest):
    """A generator's."""

    GRAPHS = ("condition", "time", "encoder", "step", "decoder")
    NETWORK = "gccg_ros.models.network:OverheadNetwork"

    scans: int = Field(ge=1, le=100)
    """How many scans to accumulate by default."""
    coverage_fov_deg: float | None = Field(gt=0, le=360)
    """The wedge that the model was trained to fill; None for the whole grid."""
    diffusion: Diffusion
    text_encoder: TextEncoderInfo | None = None
    """That of the captions, for a model that takes a prompt."""
    reads_survey: bool = False
    """Such a model has a surround view too, and the ground that was seen is laid over its image."""
    view: View = Field(default="forward", exclude=True)

    def coverage(self) -> np.ndarray:
        return self.layout.grid.wedge(self.coverage_fov_deg or 360)

    def graph_file(self, graph: str, precision: Precision) -> str:
        return super().graph_file(
            graph if self.view == "forward" else f"{graph}.{self.view}", precision
        )

    def views(self) -> Sequence["Manifest"]:
        return [self, self.in_view("surround")] if self.reads_survey else [self]

    def in_view(self, view: View) -> "Manifest":
        """The same model on that grid."""
        if view == self.view:
            return self
        if not self.reads_survey:
            raise GccgError(
                f"The model '{self.name}' reads CP-RSI and I-RSI, and draws only its own grid. "
                "For the surround view use one that reads the survey, such as 'compact'."
            )
        channels, rows, columns = self.diffusion.latent_shape
        diffusion = self.diffusion.updated({"latent_shape": (channels, 2 * rows, 2 * columns)})
        changes = {"view": view, "layout": self.layout.in_view(view), "diffusion": diffusion}
        return self.model_copy(update=changes)


class MatcherManifest(VehicleManifest):
    GRAPHS = ("query", "map")
    NETWORK = "gccg_ros.models.matcher:MatcherNetwork"

    map_size_px: int = Field(ge=16)


def model_folder(name: str) -> Path:
    """A folder, or else the shipped model of that name."""
    path, shipped = Path(name).expanduser(), {each.name: each for each in _SHIPPED.iterdir()}
    return (
        path
        if (path / "manifest.json").exists()
        else shipped.get(name.removeprefix("gccg_ros/weights/"), path)
    )


def manifest_values(folder: Path) -> dict[str, Any]:
    path = folder / "manifest.json"
    if not path.is_file():
        raise GccgError(
            f"{folder} has no manifest.json, so nothing tells which grid and channels its weights "
            "expect. Give a model folder that 'gccg train' or 'gccg export' wrote, or the name "
            "of a shipped model: compact, matcher or imagine."
        )
    return read_versioned(path, FORMAT_VERSION)


def imagines(values: dict[str, Any]) -> bool:
    """Whether a manifest's values describe a model of the text-and-map family."""
    return str(values.get("preset")).startswith(_IMAGINE_PREFIX)


def read_vehicle_manifest(folder: Path) -> Manifest | MatcherManifest:
    path, values = folder / "manifest.json", manifest_values(folder)
    if imagines(values):
        raise GccgError(
            f"{folder} holds a model for 'gccg imagine'. Give one for the vehicle here."
        )
    kind = MatcherManifest if values.get("preset") == "matcher" else Manifest
    return kind.parse(values, path)


def read_manifest(folder: Path) -> Manifest:
    if isinstance(manifest := read_vehicle_manifest(folder), Manifest):
        return manifest
    raise GccgError(f"{folder} holds a matcher. Give a generator's folder here.")


def read_matcher_manifest(folder: Path) -> MatcherManifest:
    if isinstance(manifest := read_vehicle_manifest(folder), MatcherManifest):
        return manifest
    raise GccgError(f"{folder} holds a generator. Give a matcher's folder here.")


def weights_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.glob("*/*"))


def verify_files(folder: Path, manifest: BaseManifest) -> None:
    for name, expected in manifest.sha256.items():
        if not (folder / name).is_file():
            raise GccgError(f"{folder / name} is missing. Copy the model's whole folder.")
        if files.sha256(folder / name) != expected:
            raise GccgError(
                f"{folder / name} is not the file that the manifest lists: it is damaged, or from "
                "another model. Copy the model's folder again."
            )


def write_manifest(folder: Path, manifest: BaseManifest, names: list[str]) -> None:
    """Write the manifest with the hashes of the folder's files `names`."""
    hashes = {name: files.sha256(folder / name) for name in sorted(names)}
    text = manifest.model_copy(update={"sha256": hashes}).model_dump_json(indent=2)
    files.write_text(folder / "manifest.json", text + "\n")

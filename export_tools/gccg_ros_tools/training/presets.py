"""The sizes of both model families, each with its recipe and its way of sampling."""

from dataclasses import dataclass

from gccg_ros.geometry.grid import Grid
from gccg_ros.geometry.patch import Layout
from gccg_ros_tools.training.settings import (
    DenoisingSettings,
    Dropout,
    ImagineSettings,
    TrainSettings,
)


@dataclass(frozen=True)
class Preset:
    layout: Layout
    scans: int
    coverage_fov_deg: float | None
    sampling_steps: int
    guidance: float
    training: TrainSettings


_PAPER_RECIPE = TrainSettings(
    base="stable-diffusion-v1-5/stable-diffusion-v1-5",
    reads="projections",
    steps=0,
    epochs=300,
    batch_size=1,
    optimizer="adamw",
    learning_rate=1e-5,
    warmup_steps=0,
    ema_decay=0.9999,
    augment=False,
    condition_dropout=0.1,
    pure_noise_share=0,
    detail_weight=0,
    checkpoint_every=5000,
    validate_every=5000,
)
_PAPER_LAYOUT = Layout(grid=Grid(size_px=512, anchor="robot"), geometry="hand_set")
PRESETS = {
    "compact": Preset(Layout(), 10, None, 8, 1.0, TrainSettings()),
    "paper": Preset(Layout(grid=Grid(size_px=512)), 10, None, 50, 9.0, _PAPER_RECIPE),
    "paper-exact": Preset(_PAPER_LAYOUT, 1, 84.5, 50, 9.0, _PAPER_RECIPE),
}


@dataclass(frozen=True)
class ImaginePreset:
    sampling_steps: int
    guidance: float
    spacing: float
    stages: tuple[ImagineSettings, ImagineSettings]


_COMPACT_TEXT = ImagineSettings(
    widths=(64, 112, 176),
    steps=300,
    batch_size=32,
    crop_px=64,
    augment=False,
    condition_dropout=0.04,
    pure_noise_share=0.05,
    detail_weight=4,
    dropout=Dropout(caption=0),
)
_COMPACT_DROPOUT = {"edges": 0.85, "sketch": 0.8, "lines": 0.8, "depth": 0.5, "roads": 0.3}
_COMPACT_DROPOUT |= {"segmentation": 0.5, "caption": 0.25, "content": 0.7, "metadata": 0.35}
_COMPACT_CONTROLS = _COMPACT_TEXT.updated(
    {"stage": 2, "train_backbone": True, "steps": 2500, "batch_size": 24, "noise_bias": 1.3}
    | {"condition_dropout": 0.07, "clear_by_default": True}
    | {"dropout": _COMPACT_DROPOUT | {"all_local": 0.5}}
)
_PAPER_TEXT = ImagineSettings.model_validate(
    _PAPER_RECIPE.model_dump(include=set(DenoisingSettings.model_fields))
    | {"epochs": 10, "batch_size": 8, "ema_decay": 0.999, "dropout": {"caption": 0}}
)
IMAGINE_PRESETS = {
    "imagine-compact": ImaginePreset(
        sampling_steps=8, guidance=2.0, spacing=2.0, stages=(_COMPACT_TEXT, _COMPACT_CONTROLS)
    ),
    "imagine-paper": ImaginePreset(
        sampling_steps=100,
        guidance=7.5,
        spacing=1.0,
        stages=(
            _PAPER_TEXT,
            _PAPER_TEXT.updated({"stage": 2, "epochs": 5, "dropout": Dropout().model_dump()}),
        ),
    ),
}

"""Settings of training and distillation."""

from typing import Annotated, Literal

from pydantic import Field

from gccg_ros.settings import Settings

_Critic = Annotated[str, Field(description="The critic's frozen ResNet: hub name or folder.")]
_FeatureWeight = Annotated[float, Field(ge=0, description="On the critic's feature error.")]
_AdversarialWeight = Annotated[float, Field(ge=0, description="On looking like a photo.")]
_LatticeWeight = Annotated[
    float, Field(ge=0, description="On patterns that repeat with the latent's cells.")
]


class LoopSettings(Settings):
    steps: int = Field(default=10000, ge=0, description="Optimiser steps; 0 lets `epochs` decide.")
    epochs: int = Field(default=300, ge=1, description="Passes over the pairs, if `steps` is 0.")
    batch_size: int = Field(default=16, ge=1, description="Pairs a step, over all processes.")
    seed: int = Field(default=0, ge=0, description="Decides weights, order and noise.")
    optimizer: Literal["muon", "adamw"] = Field(
        default="muon", description="`muon` updates matrices by Muon and the rest by AdamW."
    )
    learning_rate: float = Field(default=2e-3, gt=0, description="The peak of a cosine schedule.")
    warmup_steps: int = Field(default=50, ge=0, description="Steps of linear warm-up.")
    ema_decay: float = Field(
        default=0.995, ge=0, lt=1, description="Of the moving average that becomes the model."
    )
    augment: bool = Field(default=True, description="Mirror pairs and vary the camera's colours.")
    precision: Literal["auto", "bf16", "fp32"] = Field(
        default="auto", description="`auto` is mixed bf16 on hardware that has it."
    )
    checkpoint_every: int = Field(default=250, ge=1, description="Steps between checkpoints.")
    validate_every: int = Field(default=1000, ge=1, description="Steps between validations.")


class DenoisingSettings(LoopSettings):
    base: str = Field(
        default="", description="Stable Diffusion's hub name or folder; empty for a compact model."
    )
    widths: tuple[int, ...] = Field(
        default=(48, 64, 128, 160), min_length=1, description="A compact UNet's channels by level."
    )
    text_encoder: str = Field(
        default="", description="The captions' encoder, by hub name or folder; empty for the usual."
    )
    condition_dropout: float = Field(
        default=0.0, ge=0, lt=1, description="The share of samples without any condition."
    )
    pure_noise_share: float = Field(
        default=0.5, ge=0, le=1, description="The share of samples at the noisiest timestep."
    )
    noise_bias: float = Field(
        default=1.0, gt=0, description="1 draws timesteps evenly; more favours the noisy ones."
    )
    detail_weight: float = Field(
        default=4.0, ge=0, description="Extra weight on a compact model's fine-scale error."
    )
    critic: _Critic = "microsoft/resnet-18"
    feature_weight: _FeatureWeight = 0.0
    adversarial_weight: _AdversarialWeight = 0.0
    lattice_weight: _LatticeWeight = 0.0
    subject_weight: float = Field(
        default=0.0, ge=0, description="On showing the same things, by the critic's embedding."
    )


class TrainSettings(DenoisingSettings):
    widths: tuple[int, ...] = Field(
        default=(48, 64, 96), min_length=1, description="A compact UNet's channels by level."
    )
    reads: Literal["survey", "projections"] = Field(
        default="survey",
        description="A new model's input: the survey, if the pairs hold it; or CP-RSI and I-RSI.",
    )
    land_cover_only: bool = Field(
        default=False, description="Train only DRF and the land cover, which is far cheaper."
    )
    attention: bool = Field(default=True, description="False replaces DRF by a concatenation.")
    inputs: tuple[Literal["cp_rsi", "i_rsi"], ...] = Field(
        default=("cp_rsi", "i_rsi"),
        description="DRF's branches that are fed: the LiDAR's and the cameras'.",
    )
    captions: bool = Field(
        default=False, description="Learn from the pairs' captions, and so take a `prompt`."
    )


_Share = Annotated[float, Field(ge=0, le=1, description="The share of samples without it.")]


class Dropout(Settings):
    """Each on its own. The defaults are the paper's."""

    edges: _Share = 0.5
    lines: _Share = 0.5
    depth: _Share = 0.5
    sketch: _Share = 0.5
    roads: _Share = 0.5
    segmentation: _Share = 0.5
    caption: _Share = 0.5
    content: _Share = 0.5
    metadata: _Share = 0.5
    all_local: float = Field(
        default=0.0, ge=0, le=1, description="The share of samples without any of the six rasters."
    )


class ImagineSettings(DenoisingSettings):
    stage: Literal[1, 2] = Field(default=1, description="1 is text to image; 2 adds the controls.")
    train_backbone: bool = Field(default=False, description="Let stage 2 train the UNet as well.")
    crop_px: int = Field(default=0, ge=0, description="Train on crops of this side; 0 for none.")
    dropout: Dropout = Dropout()
    invents: bool = Field(
        default=False,
        description="Leave to the critic what neither a raster nor the noisy image shows.",
    )
    clear_by_default: bool = Field(
        default=False, description="Never drop a cloudy scene's cover, so that none comes unasked."
    )


class ClipSettings(LoopSettings):
    base: str = Field(
        default="openai/clip-vit-large-patch14-336", description="CLIP's hub name or folder."
    )
    steps: int = Field(default=0, ge=0, description="Optimiser steps; 0 lets `epochs` decide.")
    epochs: int = Field(default=10, ge=1, description="Passes over the scenes, if `steps` is 0.")
    batch_size: int = Field(default=32, ge=1, description="Scenes a step, over all processes.")
    optimizer: Literal["muon", "adamw"] = Field(default="adamw", description="`adamw` or `muon`.")
    learning_rate: float = Field(default=5e-6, gt=0, description="The peak of a cosine schedule.")


class DistillSettings(LoopSettings):
    steps: int = Field(default=3000, ge=0, description="Optimiser steps; 0 lets `epochs` decide.")
    batch_size: int = Field(default=8, ge=1, description="Pairs a step, over all processes.")
    learning_rate: float = Field(default=4e-4, gt=0, description="The peak of a cosine schedule.")
    sampling_steps: int = Field(default=1, ge=1, le=4, description="The student's DDIM steps.")
    critic: _Critic = "microsoft/resnet-18"
    critic_by_class: bool = Field(
        default=False, description="Judge each patch as a photo of the land cover that it draws."
    )
    teacher_weight: float = Field(default=0.15, ge=0, description="On agreeing with the teacher.")
    pixel_weight: float = Field(default=1.0, ge=0, description="On the error in colour.")
    edge_weight: float = Field(default=2.0, ge=0, description="On the error in edges.")
    feature_weight: _FeatureWeight = 0.3
    sharpness_weight: float = Field(
        default=0.0, ge=0, description="On having as much fine contrast as the target."
    )
    speck_weight: float = Field(default=0.0, ge=0, description="On single pixels that stand out.")
    lattice_weight: _LatticeWeight = 0.0
    fixed_pattern_weight: float = Field(
        default=0.0, ge=0, description="On patterns that every picture has in the same place."
    )
    min_sharpness: float = Field(
        default=0.0,
        ge=0,
        description="The fine contrast asked for where a target is blurrier, in grey levels.",
    )
    adversarial_weight: _AdversarialWeight = 0.13


class MatcherSettings(LoopSettings):
    steps: int = Field(default=3000, ge=0, description="Optimiser steps; 0 lets `epochs` decide.")
    learning_rate: float = Field(default=4e-3, gt=0, description="The peak of a cosine schedule.")
    generator: str = Field(
        default="", description="The model that makes the queries; empty for the shipped one."
    )
    generator_steps: int = Field(default=0, ge=0, description="Its DDIM steps; 0 for its own.")
    features: int = Field(default=8, ge=1, le=64, description="Channels that are correlated.")
    widths: tuple[int, ...] = Field(
        default=(24, 48, 64), min_length=1, max_length=3, description="Channels by level."
    )

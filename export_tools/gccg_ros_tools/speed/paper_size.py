"""The paper preset with random weights of its true size. Its speed is that of trained ones."""

import logging
import tempfile
from pathlib import Path

import torch
from diffusers import AutoencoderKL, UNet2DConditionModel

from gccg_ros.models.build import build_around, zero_convolutions
from gccg_ros.models.folder import save_model
from gccg_ros.runtime.engines import cache_folder
from gccg_ros.runtime.manifest import Diffusion, Manifest
from gccg_ros.survey.layers import CONDITION_LAYERS
from gccg_ros_tools.export import export
from gccg_ros_tools.training.presets import PRESETS

_log = logging.getLogger(__name__)


def random_paper_model() -> Path:
    folder = cache_folder().with_name("random_paper_model")
    if not folder.exists():
        _log.info("Making %s (2.6 GB), once. It takes some minutes.", folder)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            _save(Path(scratch))
            export(Path(scratch), folder)
    return folder


def _save(folder: Path) -> None:
    """Stable Diffusion 1.5's UNet is diffusers' default but for its cross-attention's width."""
    torch.manual_seed(0)
    vae = AutoencoderKL(
        block_out_channels=(128, 256, 512, 512),
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
        layers_per_block=2,
    )
    unet = UNet2DConditionModel(sample_size=64, cross_attention_dim=768)
    network, preset = build_around(unet, vae, torch.randn(1, 77, 768)), PRESETS["paper"]
    for convolution in zero_convolutions(network.controlnet):  # A compiler could drop zeros.
        torch.nn.init.normal_(convolution.weight, std=0.002)
    diffusion = Diffusion(
        schedule="stable_diffusion",
        prediction="epsilon",
        latent_shape=network.latent_shape(preset.layout.grid.size_px),
        steps=preset.sampling_steps,
        guidance=preset.guidance,
    )
    manifest = Manifest(
        name="paper, random weights",
        preset="paper",
        layout=preset.layout,
        channels=CONDITION_LAYERS,
        scans=preset.scans,
        coverage_fov_deg=None,
        diffusion=diffusion,
        credits=(),
        training=(),
        sha256={},
    )
    save_model(folder, network, manifest)

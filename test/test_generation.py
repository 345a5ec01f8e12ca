"""The sampler, the networks and model folders."""

import json
import re
import shutil
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from diffusers import DDIMScheduler
from safetensors.torch import load_file, save_file

from gccg_ros.errors import FrameError, GccgError
from gccg_ros.generation.generator import Generator
from gccg_ros.generation.settings import GenerationSettings
from gccg_ros.geometry.grid import Grid
from gccg_ros.geometry.patch import Layout, Patch
from gccg_ros.models.backbone import Graph, advance
from gccg_ros.models.build import build_on_stable_diffusion
from gccg_ros.models.drf import DualFeatureFusion
from gccg_ros.models.torch_backend import TorchBackend
from gccg_ros.runtime.manifest import SHIPPED_MODEL, Diffusion
from gccg_ros.runtime.sampler import Sampler
from gccg_ros.runtime.schedule import sampling_timesteps
from gccg_ros.survey.layers import CONDITION_LAYERS
from support import gccg, picture, refusal, summary

LAYERS = np.full((4, 4, 10), 9, np.uint8)


class Formula(torch.nn.Module):
    """A network whose parts are simple formulas. It notes which of them run."""

    def __init__(self, broken=""):
        super().__init__()
        self.weight, self.broken, self.calls = torch.nn.Parameter(torch.zeros(1).half()), broken, []

    def graphs(self, _):
        latent, one = torch.zeros(1, 3, 4, 4), torch.zeros(1)
        step = dict.fromkeys(["latent", "hint", "empty_hint", "skips", "noise"], latent)
        inputs = {
            "condition": {"layers": torch.zeros(1, 4, 4, 10, dtype=torch.uint8)},
            "time": {"timestep": one},
            "encoder": {"latent": latent, "time": one},
            "step": step | {"time": one, "weights": torch.zeros(4)},
            "decoder": {"latent": latent},
        }
        return {name: Graph(name, tensors) for name, tensors in inputs.items()}

    def _noted(self, name, output):
        self.calls.append(name)
        return output * np.nan if name == self.broken else output

    def condition(self, layers):
        return self._noted("condition", layers.permute(0, 3, 1, 2)[:, :3] / 100)

    def time(self, timestep):
        return self._noted("time", timestep / 1000)

    def encoder(self, latent, time):
        return self._noted("encoder", 0.6 * latent.tanh())

    def step(self, latent, time, weights, skips, hint, empty_hint, noise):
        prediction = skips + torch.cat([hint, empty_hint]) * time
        return self._noted("step", advance(latent, prediction, weights) + weights[2] * noise)

    def decoder(self, latent):
        self.latent = latent
        return self._noted("decoder", latent)


def diffusion(**changes):
    values = {"schedule": "stable_diffusion", "prediction": "epsilon", "steps": 50, "guidance": 9}
    return Diffusion(latent_shape=(3, 4, 4), **values | changes)


@pytest.mark.parametrize("prediction", ["epsilon", "sample"])
@pytest.mark.parametrize("eta", [0, 1])
def test_the_sampler_is_diffusers_ddim_or_ddpm_with_guidance(prediction, eta):
    network = Formula()
    sampler = Sampler(TorchBackend(network, None), diffusion(prediction=prediction, eta=eta), 1)
    sampler.reseed(3)
    network.calls.clear()
    sampler.sample(layers=LAYERS)
    assert Counter(network.calls) == {"condition": 1, "encoder": 49, "step": 50, "decoder": 1}

    betas = {"beta_schedule": "scaled_linear", "beta_start": 0.00085, "beta_end": 0.012}
    scheduler = DDIMScheduler(
        prediction_type=prediction, clip_sample=False, timestep_spacing="trailing", **betas
    )
    scheduler.set_timesteps(50)
    noises = np.random.default_rng(3).standard_normal((51, 1, 3, 4, 4), np.float32)
    latent, *noises = torch.from_numpy(noises)
    for timestep, noise in zip(scheduler.timesteps, noises, strict=True):
        guided = 0.6 * latent.tanh() + 9 * 0.09 * timestep / 1000
        latent = scheduler.step(guided, timestep, latent, eta, variance_noise=noise).prev_sample
    assert np.allclose(network.latent, latent, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("graph", "stage"),
    [("condition", "condition encoder"), ("step", "denoiser"), ("decoder", "decoder")],
)
def test_nan_gives_an_error_that_names_the_stage_and_no_image(graph, stage):
    sampler = Sampler(TorchBackend(Formula(broken=graph), None), diffusion(steps=2), 0)
    with pytest.raises(FrameError, match=f"The {stage} gave NaN.*fp32"):
        sampler.sample(layers=LAYERS)


@pytest.mark.parametrize(("attention", "far_effect"), [(True, True), (False, False)])
@pytest.mark.parametrize("channels", [slice(0, 6), slice(6, 10)])
def test_drf_carries_each_input_across_the_grid_by_attention(attention, far_effect, channels):
    torch.manual_seed(0)
    drf, before = DualFeatureFusion(4, 8, 32, attention=attention), torch.zeros(1, 10, 64, 64)
    after = before.clone()
    after[:, channels, :8, :8] = 255
    change = (drf(after) - drf(before)).abs()
    assert change[..., 0, 0].max() > 1e-3
    assert bool(change[..., -1, -1].max() > 1e-6) == far_effect


def test_the_paper_recipe_trains_only_the_control_branch_and_the_decoder(base, paper_run):
    before = load_file(base / "unet/diffusion_pytorch_model.safetensors")
    after = load_file(paper_run / "model/unet/diffusion_pytorch_model.safetensors")
    changed = {
        name.partition(".")[0]
        for name in before
        if not torch.equal(before[name].half(), after[name])
    }
    assert changed == {"up_blocks", "conv_norm_out", "conv_out"}


def test_the_paper_preset_samples_inside_its_wedge(paper_model, drive, tmp_path):
    gccg("run", drive, "--model", paper_model, "--frames", ":1", "--out", tmp_path)
    image, mask = picture(tmp_path, "overhead", 0), picture(tmp_path, "mask", 0)
    assert summary(tmp_path)["steps"] == 50
    assert (mask > 0).mean() == pytest.approx(0.23, abs=0.01)
    assert not image[mask == 0].any() and image[mask > 0].std() > 1


def test_a_named_back_end_never_falls_back_and_auto_does(small_model, drive, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    common = ("run", drive, "--frames", ":1", "--out", tmp_path)
    assert "tensorrt on cuda: " in refusal(*common, "--backend", "tensorrt")
    assert "gccg export" in refusal(*common, "--backend", "onnx", "--model", small_model)
    gccg(*common, "--model", small_model)
    assert summary(tmp_path)["backend"] == "torch"


@pytest.fixture
def own_model(paper_model, tmp_path):
    return Path(shutil.copytree(paper_model, tmp_path / "moved model"))


def generator_of(folder):
    return Generator(GenerationSettings(model=str(folder), backend="onnx", steps=1))


def test_graphs_find_their_weights_from_anywhere_and_name_a_missing_file(own_model, monkeypatch):
    """46."""
    weights = own_model / "unet/diffusion_pytorch_model.safetensors"
    graph = onnx.load(own_model / "step.fp32.onnx", load_external_data=False).graph
    locations = {entry.value for tensor in graph.initializer for entry in tensor.external_data}
    assert "unet/diffusion_pytorch_model.safetensors" in locations
    monkeypatch.chdir("/")
    generator = generator_of(own_model)
    conditions = Patch(
        0, generator.manifest.layout, CONDITION_LAYERS, np.zeros((64, 64, 10), np.uint8)
    )
    assert generator.generate(conditions).image.any()
    weights.unlink()
    with pytest.raises(GccgError, match=f"{weights} is missing"):
        generator_of(own_model)


def test_only_known_harmless_buffers_may_differ(base, tmp_path):
    folder = Path(shutil.copytree(base, tmp_path / "base"))
    path = folder / "text_encoder/model.safetensors"
    weights = load_file(path)
    assert not any(name.endswith("position_ids") for name in weights)
    prefix = next(name for name in weights if "position_embedding" in name).partition("position_")[
        0
    ]
    save_file(weights | {f"{prefix}position_ids": torch.arange(77)[None]}, path, {"format": "pt"})
    assert build_on_stable_diffusion(str(folder)).prompt.shape == (1, 77, 16)
    learned = {
        name: value for name, value in weights.items() if "final_layer_norm.bias" not in name
    }
    save_file(learned, path, {"format": "pt"})
    with pytest.raises(GccgError, match=r"lacks weights \S*final_layer_norm\.bias"):
        build_on_stable_diffusion(str(folder))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m["channels"].append("radar"), "reads the channels"),
        (lambda m: m.update(format_version=99), "format version 99.*Upgrade"),
        (lambda m: m.pop("layout"), "layout: Field required"),
        (
            lambda m: m["sha256"].update({"condition.fp32.onnx": "0"}),
            "condition.fp32.onnx is not the file",
        ),
    ],
)
def test_a_model_must_say_what_it_is(own_model, change, message):
    manifest = json.loads((own_model / "manifest.json").read_text())
    change(manifest)
    (own_model / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(GccgError, match=message):
        generator_of(own_model)


def test_conditions_of_another_grid_are_refused():
    layout = Layout(grid=Grid(extent_m=60))
    with pytest.raises(GccgError, match=r"over 40 m.*over 60 m"):
        generator_of(SHIPPED_MODEL).generate(
            Patch(0, layout, CONDITION_LAYERS, np.zeros((192, 192, 10), np.uint8))
        )


def test_shipped_files_keep_to_their_size_and_name_no_path():
    paths = [path for path in SHIPPED_MODEL.parent.rglob("*") if path.is_file()]
    sizes = [path.stat().st_size for path in paths]
    assert max(sizes) <= 15e6 and sum(sizes) <= 40e6
    for path in paths:
        if path.suffix != ".safetensors":
            assert not re.search(rb"/(tmp|home|root|work)/|site-packages", path.read_bytes()), path


@pytest.mark.parametrize("steps", [1, 8, 77, 1000])
@pytest.mark.parametrize(("share", "spacing"), [(1, 2), (0.3, 1), (0.001, 4)])
def test_timesteps_fall_strictly_however_they_are_spaced(steps, share, spacing):
    timesteps = sampling_timesteps(steps, share, spacing)
    assert timesteps[0] == max(round(1000 * share), steps) - 1
    assert (np.diff([*timesteps, -1]) < 0).all()

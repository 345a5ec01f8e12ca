"""What users stored with the first release still opens, and gives what it gave."""

import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file
from skimage.metrics import peak_signal_noise_ratio

from gccg_ros.files import read_rgb
from gccg_ros.generation.generator import Generator
from gccg_ros.generation.settings import GenerationSettings
from gccg_ros.runtime.manifest import read_manifest
from gccg_ros.survey.layers import CONDITION_LAYERS, SURVEYED_LAYERS
from gccg_ros_tools.any_model import read_any_manifest
from gccg_ros_tools.pairs import prepare
from gccg_ros_tools.pairs.store import PairSet
from support import ROOT, SMALL, difference, gccg, picture, refusal, summary
from world import World, houses, surveyed

STORED = ROOT / "test/format_1"


def test_a_stored_model_draws_the_same_picture_of_a_stored_pair():
    pairs, stored = PairSet(STORED / "pairs", "train"), read_rgb(STORED / "model_on_pair_0.png")

    def drawn(precision):
        generator = Generator(GenerationSettings(model=str(STORED / "model"), precision=precision))
        return generator.generate(pairs.conditions(pairs[0])).image

    assert difference(drawn("fp32"), stored).max() <= 1
    assert np.square(difference(drawn("auto"), stored), dtype=float).mean() < 255**2 / 10**4


def test_pairs_and_models_without_the_layers_from_aloft_still_work(drive, tmp_path, monkeypatch):
    source = (drive, "--map", drive / "aerial.tif", "--set", "grid.size_px=32", "--workers", 1)
    with monkeypatch.context() as earlier:
        earlier.setattr(prepare, "ALL_CONDITIONS", CONDITION_LAYERS + SURVEYED_LAYERS)
        gccg("prepare", *source, "--frames", ":2", "--out", tmp_path / "pairs")
    gccg("prepare", *source, "--frames", "2:4", "--out", tmp_path / "pairs")
    gccg("train", tmp_path / "pairs", "--out", tmp_path / "run", "--steps", 1, *SMALL)
    model = tmp_path / "run/model"
    assert read_manifest(model).channels == SURVEYED_LAYERS
    gccg("run", drive, "--model", model, "--frames", ":1", "--out", tmp_path / "out")
    assert picture(tmp_path / "out", "overhead", 0).shape == (32, 32, 3)


def test_stored_pairs_tune_a_stored_model_which_then_runs_on_a_drive(drive, tmp_path):
    gccg(
        "train",
        STORED / "pairs",
        "--model",
        STORED / "model",
        "--out",
        tmp_path / "run",
        "--steps",
        1,
        *SMALL,
    )
    gccg(
        "run", drive, "--model", tmp_path / "run/model", "--frames", ":1", "--out", tmp_path / "out"
    )
    assert picture(tmp_path / "out", "overhead", 0).shape == (32, 32, 3)


def test_stored_pairs_train_a_new_model_on_the_layers_that_they_hold(drive, tmp_path):
    pairs = shutil.copytree(STORED / "pairs", tmp_path / "pairs")
    more = ("--map", drive / "aerial.tif", "--frames", ":2", "--set", "grid.size_px=32")
    gccg("prepare", drive, *more, "--out", pairs)
    assert {pair.layers.shape for pair in PairSet(pairs, "train").spread(9)} == {(32, 32, 10)}
    gccg("train", pairs, "--out", tmp_path / "run", "--steps", 1, *SMALL)
    assert read_manifest(tmp_path / "run/model").channels == CONDITION_LAYERS
    surround = ("--model", tmp_path / "run/model", "--view", "surround", "--out", tmp_path / "out")
    assert "draws only its own grid" in refusal("run", drive, *surround)


def test_a_frame_gives_the_layers_that_a_stored_generator_was_trained_on():
    world = World(houses(), marks=((12, 1), (20, -3)))
    now = surveyed([world.frame(0, world.pose(0))])[0].survey.conditions(CONDITION_LAYERS).layers
    assert peak_signal_noise_ratio(np.load(STORED / "conditions.npz")["layers"], now) > 35


def test_a_stored_mosaic_is_a_map(long_drive, tmp_path):
    gccg("run", long_drive, "--map", STORED / "mosaic.tif", "--frames", "50:", "--out", tmp_path)
    assert summary(tmp_path)["reasons"]["ok"] >= 10 and summary(tmp_path)["error_m"]["max"] < 1


@pytest.mark.parametrize(
    ("run", "data", "preset"),
    [("run", "pairs", "compact"), ("text_run", "scenes", "imagine-compact")],
)
def test_a_stored_run_goes_on_where_it_stopped(run, data, preset, text_encoder, tmp_path):
    out = shutil.copytree(STORED / run, tmp_path / run)
    gccg("train", STORED / data, "--preset", preset, "--out", out)
    before, after = (load_file(folder / "checkpoint.safetensors") for folder in (STORED / run, out))
    assert (
        before.keys() == after.keys() and read_any_manifest(out / "model").training[0]["steps"] == 3
    )
    name = "network/unet.conv_in.weight"
    assert 0 < np.abs(after[name] - before[name]).max() < 1e-3


def test_a_stored_imagine_model_draws_the_same_and_learns_on(text_encoder, tmp_path):
    model = ("--model", STORED / "imagine_model")
    gccg("imagine", "forest", *model, "--steps", 2, "--out", tmp_path / "a.png")
    assert difference(read_rgb(tmp_path / "a.png"), read_rgb(STORED / "imagined.png")).max() <= 1
    short = ("--steps", 1, "--set", "batch_size=2", "--set", "crop_px=0")
    gccg("train", STORED / "scenes", *model, *short, "--out", tmp_path / "run")
    assert len(read_any_manifest(tmp_path / "run/model").training) == 3

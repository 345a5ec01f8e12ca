"""What users stored with the first release still opens, and gives what it gave."""

import pytest
from skimage.metrics import peak_signal_noise_ratio

from gccg_ros.files import read_rgb
from gccg_ros.generation.generator import Generator
from gccg_ros.generation.settings import GenerationSettings
from gccg_ros.survey.conditions import as_conditions
from gccg_ros_tools.pairs.store import PairSet
from support import ROOT, SMALL, difference, gccg, picture, summary

STORED = ROOT / "test/format_1"


def test_a_stored_model_draws_the_same_picture_of_a_stored_pair():
    pairs, generator = (
        PairSet(STORED / "pairs", "train"),
        Generator(GenerationSettings(model=str(STORED / "model"))),
    )
    image = generator.generate(as_conditions(pairs.info.layout, pairs[0].layers)).image
    assert difference(image, read_rgb(STORED / "model_on_pair_0.png")).max() <= 1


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


@pytest.mark.parametrize(("number", "least_db"), [(0, 45), (13, 35)])
def test_the_compact_generator_draws_a_drive_as_it_did(long_drive, tmp_path, number, least_db):
    """Later frames differ by the centimetres that the odometry does."""
    gccg("run", long_drive, "--frames", f":{number + 1}", "--out", tmp_path)
    before = read_rgb(STORED / f"compact_frame_{number}.png")
    assert peak_signal_noise_ratio(before, picture(tmp_path, "overhead", number)) > least_db


def test_a_stored_mosaic_is_a_map(long_drive, tmp_path):
    gccg("run", long_drive, "--map", STORED / "mosaic.tif", "--frames", "50:", "--out", tmp_path)
    assert summary(tmp_path)["reasons"]["ok"] >= 15

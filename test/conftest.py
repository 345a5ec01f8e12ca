import contextlib
import shutil
import signal
from pathlib import Path

import huggingface_hub.constants
import pytest
from hypothesis import settings

from gccg_ros.errors import GccgError
from gccg_ros.runtime.manifest import SHIPPED_MODEL
from gccg_ros.runtime.text import TextEncoder
from manual import write_users_files
from support import DATA, SMALL, gccg

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")
pytest.register_assert_rewrite("ros_harness")
# A background job ignores SIGINT, and so would the processes that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def private_engine_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HF_HOME", huggingface_hub.constants.HF_HOME)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


def shared(relative):
    path = DATA / relative
    if not path.exists():
        pytest.skip(f"the real data {relative} is not at {DATA}")
    return path


@pytest.fixture(scope="session")
def kitti():
    return shared("kitti/2011_09_26/2011_09_26_drive_0002_sync")


@pytest.fixture(scope="session")
def real_data():
    return shared


@pytest.fixture(scope="session")
def text_encoder():
    """Skips where it cannot be downloaded."""
    try:
        TextEncoder.small()
    except GccgError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def long_drive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long") / "drive"
    gccg("simulate", "--out", folder)
    return folder


@pytest.fixture(scope="session")
def drive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("short") / "drive"
    gccg("simulate", "--out", folder, "--count", 8)
    return folder


@pytest.fixture(scope="session")
def drive_run(drive, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    gccg("run", drive, "--out", out, "--backend", "onnx")
    return out


@pytest.fixture(scope="session")
def users_files(long_drive, tmp_path_factory):
    return write_users_files(tmp_path_factory.mktemp("manual"), long_drive)


@pytest.fixture
def users_folder(users_files, text_encoder, tmp_path, monkeypatch):
    """Works in a copy of them."""
    monkeypatch.chdir(shutil.copytree(users_files, tmp_path / "user", symlinks=True))


@pytest.fixture
def own_drive(drive, tmp_path):
    """A copy that a test may damage."""
    return Path(shutil.copytree(drive, tmp_path / "own_drive"))


@pytest.fixture(scope="session")
def small_pairs(drive, tmp_path_factory):
    """Eight pairs of 32 pixels. The four held-out ones overlap them."""
    folder = tmp_path_factory.mktemp("pairs") / "pairs"
    common = ("--map", drive / "aerial.tif", "--out", folder, "--set", "grid.size_px=32")
    gccg("prepare", drive, *common, "--workers", 1)
    gccg("prepare", drive, *common, "--workers", 1, "--split", "validation", "--every", 2)
    return folder


@pytest.fixture(scope="session")
def small_model(small_pairs, tmp_path_factory):
    """Trained for two steps, and not exported."""
    out = tmp_path_factory.mktemp("small") / "small"
    gccg("train", small_pairs, "--out", out, "--steps", 2, *SMALL)
    return out / "model"


@pytest.fixture(scope="session")
def critic_network(tmp_path_factory):
    from transformers import ResNetConfig, ResNetForImageClassification

    sizes = {"embedding_size": 8, "hidden_sizes": [8, 8, 8], "depths": [1, 1, 1]}
    folder = tmp_path_factory.mktemp("critic")
    ResNetForImageClassification(ResNetConfig(layer_type="basic", **sizes)).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    from tiny_stable_diffusion import write_pipeline

    return write_pipeline(tmp_path_factory.mktemp("stable_diffusion"))


@pytest.fixture(scope="session")
def paper_run(base, drive, tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    source = (drive, "--map", drive / "aerial.tif", "--set", "grid.size_px=64")
    gccg("prepare", *source, "--preset", "paper-exact", "--out", folder / "pairs")
    recipe = (
        "--preset",
        "paper-exact",
        "--base",
        base,
        "--steps",
        2,
        "--set",
        "learning_rate=0.01",
    )
    gccg("train", folder / "pairs", *recipe, "--out", folder / "run")
    return folder / "run"


@pytest.fixture(scope="session")
def paper_model(paper_run):
    """Exported with random zero convolutions, without which the control branch is invisible."""
    import torch

    from gccg_ros.models.build import zero_convolutions
    from gccg_ros.models.folder import load_generator, save_model

    network, manifest = load_generator(paper_run / "model")
    for convolution in zero_convolutions(network.controlnet):
        torch.nn.init.normal_(convolution.weight, std=0.1)
    save_model(paper_run / "randomised", network, manifest)
    gccg("export", paper_run / "randomised", "--out", paper_run / "exported")
    return paper_run / "exported"


@pytest.fixture(params=["compact", "matcher", "imagine", "paper"])
def any_model(request):
    if request.param == "paper":
        return request.getfixturevalue("paper_model")
    return SHIPPED_MODEL.with_name(request.param)


@pytest.fixture
def ros(tmp_path, monkeypatch):
    from ros_harness import Ros, loopback_only

    with loopback_only(), contextlib.closing(Ros(tmp_path, monkeypatch)) as harness:
        yield harness

"""`gccg run`, as a user calls it."""

import json
import re
import shutil
import signal
import subprocess
import sys
import time

import cv2
import numpy as np
import pytest

from gccg_ros.runtime.manifest import SHIPPED_MODEL
from support import GCCG, PICTURES, difference, gccg, numbers_in, picture, refusal, summary


def test_the_output_folder_is_as_documented(drive_run):
    for kind in PICTURES:
        assert numbers_in(drive_run / kind) == list(range(8))
    facts = summary(drive_run)
    assert (facts["frames"], facts["skipped"], facts["backend"]) == (8, [], "onnx")
    for stage in ("odometry", "projection", "generation", "total"):
        assert 0 < facts["latency_ms"][stage]["p50"] <= facts["latency_ms"][stage]["p95"]
    mask = picture(drive_run, "mask", 7)
    assert set(np.unique(mask)) == {128, 255}
    assert (mask[120:190, 90:102] == 255).all() and (mask[-30:, :30] == 128).all()


def test_the_surround_view_is_80_m_about_the_vehicle_in_every_picture(drive, drive_run, tmp_path):
    gccg("run", drive, "--view", "surround", "--out", tmp_path)
    assert summary(tmp_path)["grid"] == {"size_px": 384, "extent_m": 80, "anchor": "robot"}
    assert {picture(tmp_path, kind, 7).shape[:2] for kind in PICTURES} == {(384, 384)}
    # The camera is 1.1 m, or 5 pixels, ahead of the base frame.
    for kind, least in (("i_rsi", 0.97), ("overhead", 0.7)):
        forward, same = picture(drive_run, kind, 7)[5:], picture(tmp_path, kind, 7)[:187, 96:288]
        assert np.corrcoef(forward.ravel(), same.ravel())[0, 1] > least


def test_the_report_is_one_file_with_every_frame(drive_run):
    page = (drive_run / "report.html").read_text()
    frames = json.loads(re.search(r'type="application/json">(.*?)</script>', page, re.S)[1])
    assert [frame["number"] for frame in frames] == list(range(8))
    assert all(url.startswith("data:image/") for url in frames[3]["pictures"].values())
    assert set(frames[3]["pictures"]) == {"camera", *PICTURES}
    assert "http:" not in page and "https:" not in page


def test_a_drives_name_stays_text_in_the_report(own_drive, tmp_path):
    named = own_drive.rename(own_drive.with_name("<img src=x onerror=alert(1)>"))
    gccg("run", named, "--out", tmp_path / "out", "--frames", ":1")
    page = (tmp_path / "out/report.html").read_text()
    assert "&lt;img src=x" in page and "<img src=x" not in page


def test_one_seed_gives_one_result(drive, drive_run, tmp_path):
    for seed in (0, 1):
        gccg(
            "run",
            drive,
            "--out",
            tmp_path / str(seed),
            "--frames",
            ":3",
            "--seed",
            seed,
            "--backend",
            "onnx",
        )
    first, same, other = (
        picture(out, "overhead", 2) for out in (drive_run, tmp_path / "0", tmp_path / "1")
    )
    assert np.array_equal(first, same) and not np.array_equal(first, other)


def test_torch_gives_the_pictures_of_the_shipped_graphs(drive, drive_run, tmp_path):
    gccg(
        "run",
        drive,
        "--out",
        tmp_path,
        "--frames",
        ":2",
        "--backend",
        "torch",
        "--set",
        "device=cpu",
    )
    assert summary(tmp_path)["backend"] == "torch"
    assert (
        difference(picture(tmp_path, "overhead", 1), picture(drive_run, "overhead", 1)).max() <= 1
    )


def test_the_shipped_models_run_without_torch_or_diffusers(drive, tmp_path):
    blocked = ("torch", "diffusers", "transformers", "onnx", "safetensors", "rclpy")
    script = f"""
import sys
class Absent:
    def find_spec(self, name, *_):
        if name in {blocked}:
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, Absent())
from gccg_ros.cli.main import main
sys.exit(main())
"""
    arguments = ["run", drive, "--out", tmp_path, "--frames", ":2", "--map", drive / "aerial.tif"]
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert f"on {summary(tmp_path)['backend']}" in done.stderr


def test_the_real_drive_has_road_and_verge_where_the_camera_saw_them(kitti, tmp_path):
    gccg("run", kitti, "--out", tmp_path)
    assert numbers_in(tmp_path / "overhead") == list(range(38))
    contrasts = []
    for number in range(0, 10, 2):  # Later, hardly any grass is in view.
        warp, image = (
            picture(tmp_path, kind, number).astype(float) for kind in ("i_rsi", "overhead")
        )
        clear = (picture(tmp_path, "mask", number) == 255) & (warp.sum(axis=2) > 60)
        seen, made = (
            cv2.blur(2 * p[..., 1] - p[..., 0] - p[..., 2], (3, 3)) for p in (warp, image)
        )
        grass, asphalt = clear & (seen > 30), clear & (np.abs(seen) < 8)
        contrasts.append(made[grass].mean() - made[asphalt].mean())
    assert min(contrasts) > 10


def test_a_second_run_replaces_the_first_and_nothing_else(drive, tmp_path):
    (tmp_path / "overhead").mkdir()
    own_files = [tmp_path / name for name in ("notes.txt", "overhead/mine.png", "poses.csv")]
    for path in own_files:
        path.write_text("mine")
    gccg("run", drive, "--out", tmp_path, "--frames", ":3")
    gccg("run", drive, "--out", tmp_path, "--frames", "5:6")
    assert numbers_in(tmp_path / "mask") == [5]
    assert [path.read_text() for path in own_files] == ["mine"] * 3


@pytest.mark.parametrize("name", ["report.html", "mask/0000000000.png"])
def test_a_users_file_is_never_overwritten(drive, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    assert name in refusal("run", drive, "--out", tmp_path)
    assert (tmp_path / name).read_text() == "mine"


def test_a_run_that_fails_at_once_keeps_the_earlier_one(own_drive, drive_run, tmp_path):
    out = shutil.copytree(drive_run, tmp_path / "out")
    (own_drive / "image_02/data/0000000000.png").write_bytes(b"")
    assert "No frame gave an image" in refusal("run", own_drive, "--out", out, "--frames", ":1")
    assert numbers_in(out / "overhead") == list(range(8))


def interrupt_when(ready, *arguments):
    with subprocess.Popen([*GCCG, *arguments], stderr=subprocess.PIPE, text=True) as process:
        while not ready() and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 130


def test_an_interrupted_run_keeps_whole_frames(long_drive, tmp_path):
    interrupt_when((tmp_path / "mask/0000000002.png").exists, "run", long_drive, "--out", tmp_path)
    facts = summary(tmp_path)
    assert not facts["complete"] and 3 <= facts["frames"] < 80
    assert all(numbers_in(tmp_path / kind) == list(range(facts["frames"])) for kind in PICTURES)
    assert not list(tmp_path.rglob("*.partial"))


def test_an_interrupted_conversion_leaves_a_whole_bag(long_drive, tmp_path):
    def some_written():
        return any(path.stat().st_size > 6e6 for path in tmp_path.rglob("*.db3"))

    interrupt_when(some_written, "convert", long_drive, "--out", tmp_path / "bag")
    assert [path.name for path in tmp_path.iterdir()] == ["bag"]
    gccg("run", tmp_path / "bag", "--out", tmp_path / "out", "--frames", ":2")
    assert summary(tmp_path / "out")["frames"] == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "scan=3"], "nearest valid name is 'scans'"),
        (["--set", "scans=1000"], "scans: Input should be less"),
        (["--set", "body_box_m=[1,0,0,1,0,1]"], "x min, x max"),
        (["--frames", "50:60"], "has the frames 0 to 7"),
        (["--frames", "5"], "Write A:B"),
        (["--model", "/nowhere"], "has no manifest.json"),
        (["--model", SHIPPED_MODEL.with_name("matcher")], "holds a matcher"),
        (["--prior-offset=1,2,3"], "Add --map"),
        (["--set", "guidance=9"], "not trained for guidance"),
    ],
)
def test_bad_options_are_refused_with_their_cause(drive, tmp_path, arguments, message):
    assert message in refusal("run", drive, "--out", tmp_path / "out", *arguments)
    assert not list(tmp_path.rglob("*.png"))


def test_a_settings_file_reads_the_same_however_it_was_saved(drive, tmp_path):
    (tmp_path / "settings.yaml").write_bytes(
        "\ufeff\r\n# Mine\r\nscans: 3 \t\r\n\r\nseed: 4".encode()
    )
    gccg(
        "run",
        drive,
        "--out",
        tmp_path,
        "--frames",
        ":1",
        "--config",
        tmp_path / "settings.yaml",
        "--seed",
        5,
    )
    assert (summary(tmp_path)["settings"]["scans"], summary(tmp_path)["settings"]["seed"]) == (3, 5)

"""Every writer on a full disk, under signals and beside another: no finished work is lost."""

import os
import shutil
import signal
import subprocess
import time

import pytest
import rasterio.shutil

from gccg_ros.api import open_recording
from gccg_ros.claim import claimed
from gccg_ros.files import read_rgb, write_image
from gccg_ros_tools.pairs.store import PairSet
from support import GCCG, SMALL, gccg, numbers_in, poses, refusal, summary
from test_localization import rewritten_map


def on_a_small_disk(tmp_path, kilobytes, *arguments):
    """Runs in `disk`, which then holds a copy of what was left."""
    (disk := tmp_path / "disk").mkdir(exist_ok=True)
    mount = f"mount -t tmpfs -o size={kilobytes}k none /mnt && cd /mnt"
    if subprocess.run(["unshare", "-rm", "sh", "-c", mount], check=False).returncode:
        pytest.skip("a private tmpfs cannot be mounted")
    script = f'{mount} && "$@"; status=$?; cp -a . "$0"; exit $status'
    command = ["unshare", "-rm", "sh", "-c", script, disk, *GCCG, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 1 and "Traceback" not in result.stderr, result.stderr
    assert "Free some space" in result.stderr and not list(disk.rglob("*.partial"))
    return disk


def test_a_mosaic_that_does_not_fit_leaves_no_file(drive, tmp_path, monkeypatch):
    whole, copy = tmp_path / "whole.tif", rasterio.shutil.copy

    def losing_the_last_write(source, target, *arguments, **options):
        copy(source, target, *arguments, **options)
        os.truncate(target, target.stat().st_size - 2000)

    assert not list(on_a_small_disk(tmp_path, 700, "mosaic", drive, "--out", "m.tif").iterdir())
    monkeypatch.setattr("rasterio.shutil.copy", losing_the_last_write)
    assert "could not be written whole" in refusal("mosaic", drive, "--out", whole)
    assert not list(tmp_path.glob("*whole*"))


def test_a_conversion_into_the_current_folder_keeps_what_fitted(drive, tmp_path):
    disk = on_a_small_disk(tmp_path, 12_000, "convert", drive, "--out", ".")
    assert 2 <= len([entry.load() for entry in open_recording(disk)]) < 8


def test_a_run_keeps_the_rows_and_pictures_that_fitted(drive, tmp_path):
    disk = on_a_small_disk(tmp_path, 700, "run", drive, "--map", drive / "aerial.tif", "--out", ".")
    assert len(poses(disk)) >= len(numbers_in(disk / "mask")) >= 2 and poses(disk)[-1]["var_yaw"]


def test_training_on_a_full_disk_says_so(small_pairs, tmp_path):
    on_a_small_disk(tmp_path, 100, "train", small_pairs, "--out", "run", "--steps", 1, *SMALL)


def stopped(number, once, *arguments):
    with subprocess.Popen([*GCCG, *map(str, arguments)], stderr=subprocess.DEVNULL) as process:
        while not once():
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(number)


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGKILL])
def test_a_stopped_run_has_a_row_for_every_finished_frame(long_drive, tmp_path, number):
    run = ("run", long_drive, "--map", long_drive / "aerial.tif", "--out", tmp_path)
    stopped(number, (tmp_path / "mask/0000000003.png").exists, *run)
    assert 80 > len(poses(tmp_path)) >= len(numbers_in(tmp_path / "mask")) >= 4
    assert number == signal.SIGKILL or summary(tmp_path)["complete"] is False
    gccg(*run, "--frames", ":1")
    assert len(poses(tmp_path)) == 1 and not list(tmp_path.rglob("*.partial"))


def test_a_rerun_clears_what_a_killed_conversion_left(long_drive, tmp_path):
    convert = ("convert", long_drive, "--out", tmp_path / "bag")
    stopped(signal.SIGKILL, lambda: list(tmp_path.glob(".*.partial/*/*.db3")), *convert)
    gccg(*convert, "--frames", ":1")
    assert [path.name for path in tmp_path.iterdir()] == ["bag"]


@pytest.mark.parametrize("command", ["run", "mosaic", "convert", "calibrate", "train"])
def test_a_second_writer_is_refused(drive, tmp_path, command):
    with claimed(out := tmp_path / "out.tif"):
        assert "Another command is writing" in refusal(command, drive, "--out", out)
    assert not list(tmp_path.iterdir())


def test_pairs_are_keyed_by_what_they_show_and_training_by_its_pairs(drive, tmp_path):
    def prepare(out, imagery, frames):
        options = ("--frames", frames, "--set", "grid.size_px=32", "--workers", 1)
        gccg("prepare", drive, "--map", imagery, "--out", tmp_path / out, *options)
        return len(PairSet(tmp_path / out, "train"))

    (tmp_path / "2023").mkdir()
    newer = rewritten_map(drive, tmp_path / "2023/aerial.tif", lambda _, values: values // 2 + 1)
    copied = shutil.copy(drive / "aerial.tif", tmp_path / "copy.tif")
    assert [prepare("a", drive / "aerial.tif", ":3"), prepare("a", copied, ":5")] == [3, 5]
    assert prepare("b", newer, ":5") == 5
    train = ("--out", tmp_path / "run", "--steps", 1, *SMALL)
    gccg("train", tmp_path / "a", *train)
    gccg("train", shutil.copytree(tmp_path / "a", tmp_path / "moved"), *train)
    assert "other settings or data" in refusal("train", tmp_path / "b", *train)
    assert prepare("a", newer, "2:4") == 7


def test_a_command_that_can_make_nothing_useful_fails(own_drive, tmp_path):
    images = list((own_drive / "image_02/data").iterdir())
    for path in images:
        write_image(path, read_rgb(path) * 0)
    assert "shows lit ground" in refusal("mosaic", own_drive, "--out", tmp_path / "m.tif")
    for path in images:
        path.write_bytes(b"")
    assert "No frame has an image" in refusal("convert", own_drive, "--out", tmp_path / "bag")
    assert not (tmp_path / "m.tif").exists() and not (tmp_path / "bag").exists()

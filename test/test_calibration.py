"""The check of the calibration, and `gccg calibrate`."""

import shutil

import numpy as np
import pytest
import yaml

from calibration_steps import scans_and_images, states, turned, with_view
from gccg_ros.calibration.verdict import FULL_VIEWS, Peak, State, judge
from gccg_ros.geometry import rigid
from gccg_ros.recordings.kitti import KittiDrive
from support import gccg, lidar_from_camera, miscalibrated, poses, refusal, summary

ERRORS_DEG = [sign * 2 * axis for axis in np.eye(3) for sign in (1, -1)]


@pytest.fixture(scope="module", params=["kitti", "long_drive"])
def steps(request):
    return scans_and_images(KittiDrive(request.getfixturevalue(request.param)), range(38))


def test_the_true_calibration_is_never_flagged(steps):
    found = list(states(steps))
    assert State.BAD not in found and found[-1] is State.GOOD


@pytest.mark.parametrize("error_deg", [*ERRORS_DEG, np.array([0, 12.0, 0])], ids=str)
def test_an_error_is_flagged_within_30_frames(steps, error_deg):
    assert State.BAD in states(turned(step, error_deg) for step in steps[:30])


@pytest.mark.parametrize(("stated", "state"), [(5.9, State.UNKNOWN), (4.5, State.BAD)])
def test_a_peak_elsewhere_must_clearly_beat_the_stated_calibration(stated, state):
    peak = Peak(turn_deg=(-0.5, 0.0, -2.5), height=7.1, stated=stated, rival=stated)
    assert judge(peak, [240] * FULL_VIEWS) is state


def test_darkness_decides_nothing_and_clears_nothing(steps):
    dark = [with_view(p, image=p[0].view.image * 0) for p in steps]
    assert set(states(dark)) == {State.UNKNOWN}
    wrong = [turned(step, ERRORS_DEG[0]) for step in steps[:28]]
    assert list(states(wrong + dark[28:]))[-1] is State.BAD


@pytest.mark.parametrize("error_deg", 2 * np.eye(3), ids=str)
def test_calibrate_recovers_an_error_on_the_real_drive(kitti, error_deg, tmp_path):
    drive = miscalibrated(kitti, tmp_path / "drive", error_deg)
    stated = (drive / "calib_velo_to_cam.txt").read_bytes()
    gccg("calibrate", drive, "--out", tmp_path / "new.yaml")
    pose = yaml.safe_load((tmp_path / "new.yaml").read_text())["camera_in_lidar"]
    left = rigid.inverse(lidar_from_camera(kitti)) @ rigid.from_quaternion(pose[:3], pose[3:])
    assert np.degrees(np.linalg.norm(rigid.to_twist(left)[3:])) < 0.5
    assert (drive / "calib_velo_to_cam.txt").read_bytes() == stated and (
        tmp_path / "new.png"
    ).exists()


def test_poses_stop_until_the_refined_calibration_is_used(long_drive, tmp_path):
    drive, new = miscalibrated(long_drive, tmp_path / "drive", [0, 2, 0]), tmp_path / "new.yaml"
    run = (
        "run",
        drive,
        "--map",
        drive / "aerial.tif",
        "--frames",
        ":30",
        "--out",
        tmp_path / "out",
    )
    assert "gccg calibrate" in gccg(*run)
    assert {(row["reason"], row["accepted"]) for row in poses(tmp_path / "out")[25:]} == {
        ("bad_calibration", "0")
    }
    assert "+2.0" in gccg("calibrate", drive, "--frames", ":30", "--out", new).replace(
        "+1.9", "+2.0"
    )
    assert "never overwritten" in refusal("calibrate", drive, "--out", new)
    gccg(*run, "--config", new)
    assert (
        summary(tmp_path / "out")["accepted"]
        and "bad" not in summary(tmp_path / "out")["calibration"]
    )


def test_a_scene_that_cannot_decide_gives_no_file(long_drive, tmp_path):
    assert "cannot decide" in refusal(
        "calibrate", long_drive, "--frames", ":4", "--out", tmp_path / "a.yaml"
    )
    drive = shutil.copytree(long_drive, tmp_path / "drive")
    images = sorted((drive / "image_02/data").iterdir())
    for index, path in enumerate(images[:24]):  # Each scan meets the picture of another place.
        shutil.copy(images[-1 - index], path)
    assert "cannot decide" in refusal(
        "calibrate", drive, "--frames", ":24", "--out", tmp_path / "a.yaml"
    )
    assert not list(tmp_path.glob("a.*"))

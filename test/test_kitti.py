"""The KITTI reader."""

import logging
import shutil

import numpy as np
import pytest

from gccg_ros.errors import GccgError
from gccg_ros.geometry import rigid
from gccg_ros.recordings.kitti import KittiDrive
from support import gccg, numbers_in, picture, refusal, summary

RESAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "trailing spaces": lambda text: text.replace("\n", " \t\n"),
    "no last newline": str.rstrip,
}


def test_camera_2_projects_as_in_the_development_kit(kitti):
    def numbers(name, key):
        lines = (kitti.parent / name).read_text().splitlines()
        return np.array(next(x for x in lines if x.startswith(f"{key}:")).split()[1:], float)

    rotation, translation = (numbers("calib_velo_to_cam.txt", key) for key in "RT")
    point = np.array([12.0, -3.0, -1.0])

    def pixel(rectification):
        rectified = numbers("calib_cam_to_cam.txt", rectification).reshape(3, 3) @ (
            rotation.reshape(3, 3) @ point + translation
        )
        u, v, w = numbers("calib_cam_to_cam.txt", "P_rect_02").reshape(3, 4) @ [*rectified, 1]
        return np.array([u / w, v / w])

    calibration = KittiDrive(kitti).calibration
    camera_from_lidar = rigid.inverse(calibration.base_from_camera) @ calibration.base_from_lidar
    ours = np.ravel(calibration.camera.project(rigid.apply(camera_from_lidar, point[:, None]))[:2])
    assert ours == pytest.approx(pixel("R_rect_00"), abs=0.01)
    assert np.abs(ours - pixel("R_rect_02")).max() > 1


@pytest.mark.parametrize("how", RESAVED)
def test_text_files_read_the_same_however_they_were_saved(drive, own_drive, how):
    for path in own_drive.rglob("*.txt"):
        path.write_bytes(RESAVED[how](path.read_text()).encode())
    clean, resaved = KittiDrive(drive), KittiDrive(own_drive)
    assert resaved.numbers == clean.numbers
    assert resaved.calibration.camera == clean.calibration.camera
    assert np.array_equal(resaved.calibration.base_from_camera, clean.calibration.base_from_camera)
    stamp_ns = clean.frame(5).stamp_ns
    assert resaved.frame(5).stamp_ns == stamp_ns
    assert resaved.truth().at(stamp_ns) == clean.truth().at(stamp_ns)


def test_missing_scans_cost_their_own_frames_only(drive, own_drive, tmp_path):
    times = own_drive / "velodyne_points/timestamps.txt"
    lines = times.read_text().splitlines()
    for number in (2, 3, 4, 5):
        (own_drive / f"velodyne_points/data/{number:010d}.bin").unlink()
        lines[number] = ""
    times.write_text("\n".join(lines) + "\n")
    gccg("run", own_drive, "--out", tmp_path / "gap", "--scans", 1)
    gccg("run", drive, "--out", tmp_path / "whole", "--scans", 1, "--frames", "6:7")
    assert [skip["frame"] for skip in summary(tmp_path / "gap")["skipped"]] == [2, 3, 4, 5]
    assert numbers_in(tmp_path / "gap/overhead") == [0, 1, 6, 7]
    for kind in ("cp_rsi", "i_rsi"):
        assert np.array_equal(*(picture(tmp_path / run, kind, 6) for run in ("gap", "whole")))


def test_corrupt_files_are_skipped_by_name(own_drive, tmp_path):
    image, scan = (
        own_drive / "image_02/data/0000000001.png",
        own_drive / "velodyne_points/data/0000000003.bin",
    )
    for path in (image, scan):
        path.write_bytes(path.read_bytes()[:5001])
    gccg("run", own_drive, "--out", tmp_path / "out")
    first, second = summary(tmp_path / "out")["skipped"]
    assert f"{image} is corrupt" in first["reason"] and f"{scan} is truncated" in second["reason"]
    assert numbers_in(tmp_path / "out/overhead") == [0, 2, 4, 5, 6, 7]


def test_a_drive_without_scans_fails_early_and_leaves_no_bag(own_drive, tmp_path):
    shutil.rmtree(own_drive / "velodyne_points/data")
    assert "velodyne_points/data is missing" in refusal(
        "convert", own_drive, "--out", tmp_path / "bag"
    )
    assert [path.name for path in tmp_path.iterdir()] == ["own_drive"]


def test_a_jump_in_the_true_track_is_flagged_and_its_frames_counted(own_drive, tmp_path, caplog):
    """27."""
    for number in range(4, 8):
        path = own_drive / f"oxts/data/{number:010d}.txt"
        latitude, rest = path.read_text().split(" ", 1)
        path.write_text(f"{float(latitude) + 20 / 111_400} {rest}")
    with caplog.at_level(logging.WARNING):
        output = gccg(
            "prepare", own_drive, "--map", own_drive / "aerial.tif", "--out", tmp_path / "p"
        )
    assert "jumps 1 times" in caplog.text and "2 with no plausible true pose" in caplog.text
    assert "train: 6 pairs" in output


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("calib_cam_to_cam.txt", "P_rect_02", "P_rect_03", "P_rect_02 is missing"),
        ("calib_velo_to_cam.txt", ".", ",", "R must be 9 numbers"),
        ("calib_imu_to_velo.txt", "R: 1.0", "R: 2.0", "R is not a rotation"),
        ("image_02/timestamps.txt", "2024-05-01", "01/05/2024", "line 1"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(own_drive, name, old, new, message):
    (own_drive / name).write_text((own_drive / name).read_text().replace(old, new))
    with pytest.raises(GccgError, match=f"{name}.*{message}"):
        KittiDrive(own_drive)


def test_a_missing_calibration_is_named(own_drive, tmp_path):
    (own_drive / "calib_velo_to_cam.txt").unlink()
    assert "calib_velo_to_cam.txt is missing" in refusal(
        "run", own_drive, "--out", tmp_path / "out"
    )

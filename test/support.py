"""Helpers that several test files share."""

import contextlib
import csv
import dataclasses
import io
import json
import math
import sys
from pathlib import Path

import cv2
import numpy as np

from gccg_ros.calibration.agreement import turn_of
from gccg_ros.cli.main import main
from gccg_ros.files import read_rgb
from gccg_ros.geometry import rigid
from gccg_ros.geometry.camera import PinholeCamera
from gccg_ros.geometry.geodesy import GeoPose
from gccg_ros.recordings.kitti import KittiDrive
from gccg_ros.sensors.frame import CameraImage, Frame, Scan
from gccg_ros_tools.evaluation.pose_scores import pose_error

ROOT = Path(__file__).parents[1]
DATA = ROOT.parent / "shared" / "data"
GCCG = [sys.executable, "-m", "gccg_ros.cli"]
SMALL = ("--set", "widths=[8,16]", "--set", "batch_size=4", "--set", "precision=fp32")
PICTURES = ("cp_rsi", "i_rsi", "overhead", "mask")


def run_gccg(*arguments):
    """The exit status, and all that the command printed."""
    if "accelerate" in sys.modules:  # It keeps one precision for the life of a process.
        sys.modules["accelerate"].state.AcceleratorState._reset_state(True)
    output = io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
        status = main([str(argument) for argument in arguments])
    return status, output.getvalue()


def gccg(*arguments):
    status, output = run_gccg(*arguments)
    assert status == 0, output
    return output


def refusal(*arguments):
    status, output = run_gccg(*arguments)
    assert status == 1, output
    return output


def picture(out, kind, number):
    pixels = cv2.imread(str(out / kind / f"{number:010d}.png"), cv2.IMREAD_UNCHANGED)
    assert pixels is not None, (kind, number)
    return pixels[..., ::-1] if pixels.ndim == 3 else pixels


def numbers_in(folder):
    return sorted(int(path.stem) for path in folder.glob("*.png"))


def summary(out):
    return json.loads((out / "summary.json").read_text())


def poses(out):
    with (out / "poses.csv").open() as file:
        return list(csv.DictReader(file))


def errors_of(out, drive):
    """By frame: whether it was accepted, its error, and that error in sigmas."""
    truth, results = KittiDrive(drive).truth(), []
    for row in filter(lambda row: row["lat"], poses(out)):
        pose = GeoPose(float(row["lat"]), float(row["lon"]), math.radians(float(row["yaw_deg"])))
        error = pose_error(pose, truth.at(int(row["stamp"].replace(".", ""))))
        ee, en, nn = (float(row[name]) for name in ("cov_ee", "cov_en", "cov_nn"))
        offset_m = np.array([error.east_m, error.north_m])
        sigmas = math.sqrt(offset_m @ np.linalg.solve([[ee, en], [en, nn]], offset_m))
        results.append(dataclasses.replace(error, accepted=row["accepted"] == "1", sigmas=sigmas))
    return results


def difference(a, b):
    return np.abs(a.astype(int) - b.astype(int))


def lidar_from_camera(drive):
    calibration = KittiDrive(drive).calibration
    return rigid.inverse(calibration.base_from_lidar) @ calibration.base_from_camera


def miscalibrated(drive, folder, error_deg):
    """The drive, with a calibration whose camera must be turned by `error_deg` to be right."""
    folder.mkdir()
    for path in [*drive.parent.glob("calib_*.txt"), *drive.iterdir()]:
        if path.name != "calib_velo_to_cam.txt":
            (folder / path.name).symlink_to(path)
            continue
        lines = dict(line.split(":", 1) for line in path.read_text().splitlines())
        turn = turn_of(np.array(error_deg))[:3, :3]
        values = {key: turn @ np.array(lines[key].split(), float).reshape(3, -1) for key in "RT"}
        text = "".join(f"{key}: {' '.join(map(str, v.ravel()))}\n" for key, v in values.items())
        (folder / path.name).write_text(text)
    return folder


def nuscenes_frame(folder):
    calibration = json.loads((folder / "calib.json").read_text())
    images = []
    for entry in calibration["images"].values():
        (fx, _, cx), (_, fy, cy), _ = entry["cam2img"]
        camera = PinholeCamera(1600, 900, fx, fy, cx, cy)
        images.append(
            CameraImage(read_rgb(folder / entry["img_path"]), camera, np.array(entry["cam2ego"]))
        )
    front = calibration["images"]["CAM_FRONT"]
    points = np.fromfile(next(folder.glob("*.bin")), "<f4").reshape(-1, 5)
    base_from_lidar = np.array(front["cam2ego"]) @ np.array(front["lidar2cam"])
    scan = Scan(points[:, :3], base_from_lidar, intensity=points[:, 3], ring=points[:, 4])
    return Frame(0, tuple(images), (scan,))

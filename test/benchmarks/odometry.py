"""LiDAR odometry beside KISS-ICP with its defaults: `odometry.py KITTI_DRIVE...`.

Each has every scan in turn. Drift is the mean error of all stretches of 30 m against the OXTS.
It needs `pip install kiss-icp`.
"""

import sys
import time
from pathlib import Path

import numpy as np
from kiss_icp.config import load_config
from kiss_icp.kiss_icp import KissICP

from gccg_ros.geometry import rigid
from gccg_ros.geometry.geodesy import LocalFrame
from gccg_ros.geometry.patch import Layout
from gccg_ros.recordings.kitti import KittiDrive
from gccg_ros.survey.settings import SurveySettings
from gccg_ros.surveyor import Surveyor, warm_up

STRETCH_M = 30


def drift(poses, truth):
    """Per cent of the way, and degrees in 100 m."""
    way_m = np.cumsum([0, *np.linalg.norm(np.diff(np.array(truth)[:, :2, 3], axis=0), axis=1)])
    errors = []
    for first, last in enumerate(np.searchsorted(way_m, way_m + STRETCH_M)):
        if last < len(poses):
            own, true = (rigid.planar(rigid.inverse(p[first]) @ p[last]) for p in (poses, truth))
            x_m, y_m, yaw_rad = rigid.to_planar(rigid.inverse(true) @ own)
            errors.append([np.hypot(x_m, y_m), abs(np.degrees(yaw_rad))])
    return np.mean(errors, axis=0) * 100 / STRETCH_M


def compare(drive):
    surveyor, kiss = Surveyor(Layout(), SurveySettings()), KissICP(load_config(None))
    track, truth, poses, times_ms = drive.truth(), [], ([], []), ([], [])
    for number in drive.numbers:
        frame = drive.frame(number)
        truth.append(track.at(frame.stamp_ns))
        poses[0].append(surveyor.remember(frame).odom_from_base)
        times_ms[0].append(surveyor.latency_ms["odometry"])
        (scan,) = frame.scans
        points_m = scan.points_lidar_m.astype(float)
        times_s = np.array([]) if scan.times_s is None else scan.times_s.astype(float)
        started_s = time.perf_counter()
        kiss.register_frame(points_m, times_s)
        times_ms[1].append((time.perf_counter() - started_s) * 1e3)
        poses[1].append(kiss.last_pose @ rigid.inverse(scan.base_from_lidar))
    truth = [LocalFrame(truth[0]).to_local(pose) for pose in truth]
    for name, own, own_ms in zip(("ours", "KISS-ICP"), poses, times_ms, strict=True):
        print(
            f"{drive.name}, {name}: mean {np.mean(own_ms):.1f} ms,",
            f"{np.mean(own_ms) / np.mean(times_ms[0]):.1f} times ours;",
            "drift {:.2f}%, {:.2f} degrees in 100 m".format(*drift(own, truth)),
        )


if __name__ == "__main__":
    warm_up(Layout())
    for path in sys.argv[1:]:
        compare(KittiDrive(Path(path)))

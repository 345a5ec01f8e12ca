"""A recorded drive as a vehicle's own bag would hold it, with GNSS, wheels or a gyro."""

import dataclasses

import numpy as np
from rosbags.rosbag2 import Writer

from gccg_ros.api import GnssFix, open_recording
from gccg_ros.recordings import bag_writer
from gccg_ros.recordings.frame_messages import frame_messages


def frames_and_truth(drive, count=None):
    recording = open_recording(drive)
    truth = recording.truth()
    return [(entry.load(), truth.at(entry.stamp_ns)) for entry in list(recording)[:count]]


def with_gnss(frames, numbers, seed=0):
    """Those frames get a fix that is off by 1 m along each axis, anew each time."""
    rng = np.random.default_rng(seed)
    for number, (frame, truth) in enumerate(frames):
        fix = GnssFix(frame.stamp_ns, truth.offset(*rng.normal(0, 1, 2)), np.eye(2))
        yield dataclasses.replace(frame, gnss=fix if number in numbers else None), truth


def write_bag(path, frames, truth=True):
    mounts = {}
    with Writer(path, version=9) as writer:
        for frame, true in frames:
            messages = frame_messages(frame, true if truth else None, mounts)
            bag_writer.write(writer, frame.stamp_ns, messages)
    return path

"""From the sensors' messages through the nodes, to the picture and to the pose.

python test/benchmarks/latency.py KITTI_DRIVE MAP [OTHER_CHECKOUT]

Another checkout's nodes are timed first. 0.1.0 publishes only accepted poses, so the diagnostics
that follow each frame's pose stand for it.
"""

import contextlib
import dataclasses
import itertools
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry
from sensor_msgs.msg import Image

from gccg_ros.nodes.main import use_large_segment
from gccg_ros.recordings.frame_messages import frame_messages
from gccg_ros.recordings.kitti import KittiDrive
from gccg_ros.sensors.messages import stamp_of

sys.path.insert(0, str(Path(__file__).parents[1]))
from ros_harness import Ros, loopback_only

PERIOD_S, WARM_UP_FRAMES = 0.1, 10


def through_nodes_ms(ros, frames, executables):
    """The clock starts before a frame's first message is published. Lost frames are left out."""
    sent_s, came_s = {}, defaultdict(dict)

    def listen(kind, topic, stamps_of):
        def note(message):
            for stamp_ns in stamps_of(message):
                came_s[topic].setdefault(stamp_ns, time.perf_counter())

        ros.node.create_subscription(kind, topic, note, 10)

    listen(Image, "overhead/image", lambda message: [stamp_of(message)])
    listen(Odometry, "odometry/global", lambda message: [stamp_of(message)])
    listen(DiagnosticArray, "/diagnostics", verdicts_of)
    for name, parameters in executables.items():
        ros.start(name, **parameters)
    earlier_ns = itertools.count(frames[0].stamp_ns - 10**11, 10**8)
    ros.until(
        lambda: "/diagnostics" in came_s,
        lambda: ros.send(dataclasses.replace(frames[0], stamp_ns=next(earlier_ns))),
    )
    wait(ros, time.perf_counter() + 3)
    for frame, messages in [(frame, list(frame_messages(frame, None))) for frame in frames[1:]]:
        sent_s[frame.stamp_ns] = time.perf_counter()
        ros.publish(messages)
        wait(ros, sent_s[frame.stamp_ns] + PERIOD_S)
    wait(ros, time.perf_counter() + 1)
    stamps_ns = [frame.stamp_ns for frame in frames[WARM_UP_FRAMES:]]
    return {
        topic: [(own[stamp] - sent_s[stamp]) * 1e3 for stamp in stamps_ns if stamp in own]
        for topic, own in came_s.items()
    }


def verdicts_of(message):
    pairs = (pair for status in message.status for pair in status.values)
    return [int(pair.value) for pair in pairs if pair.key == "stamp (ns)"]


def wait(ros, until_s):
    while (left_s := until_s - time.perf_counter()) > 0:
        ros.executor.spin_once(timeout_sec=left_s)


def report(name, times_ms, frames):
    p50_ms, p95_ms = np.percentile(times_ms, [50, 95])
    lost = len(frames) - WARM_UP_FRAMES - len(times_ms)
    print(f"{name}: p50 {p50_ms:.1f} ms, p95 {p95_ms:.1f} ms, {len(times_ms)} frames, {lost} lost")


def main(drive, imagery, other=""):
    use_large_segment()
    source = KittiDrive(Path(drive))
    frames = [source.frame(number) for number in source.numbers]
    start = source.truth().at(frames[0].stamp_ns).offset(10, -10)
    place = {
        "map": imagery,
        "start": f"{start.lat_deg},{start.lon_deg},{np.degrees(start.yaw_rad)}",
    }
    three = {"synchronizer": {}, "generator": {}, "localizer": place}
    setups = [("the other checkout", other, three)] if other else []
    setups += [("three processes", ".", three), ("one process", ".", {"all_nodes": place})]
    for name, checkout, executables in setups:
        with (
            tempfile.TemporaryDirectory() as folder,
            pytest.MonkeyPatch.context() as patch,
            loopback_only(),
            contextlib.closing(Ros(Path(folder), patch)) as ros,
        ):
            patch.chdir(checkout)
            for topic, times_ms in through_nodes_ms(ros, frames, executables).items():
                report(f"{name}, {topic}", times_ms, frames)


if __name__ == "__main__":
    main(*sys.argv[1:])

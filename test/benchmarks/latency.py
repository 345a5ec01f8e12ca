"""From the sensors' messages to `overhead/image` through the nodes, against the computation alone.

python test/benchmarks/latency.py KITTI_DRIVE [MAP]
"""

import contextlib
import dataclasses
import itertools
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
from sensor_msgs.msg import Image

from gccg_ros.nodes.main import use_large_segment
from gccg_ros.pipeline import Pipeline
from gccg_ros.recordings.frame_messages import frame_messages
from gccg_ros.recordings.kitti import KittiDrive
from gccg_ros.sensors.messages import stamp_of

sys.path.insert(0, str(Path(__file__).parents[1]))
from ros_harness import Ros, loopback_only

PERIOD_S, WARM_UP_FRAMES = 0.1, 10


def alone_ms(frames):
    pipeline, times_ms = Pipeline(), []
    for frame in frames:
        times_ms.append(pipeline.process(frame).latency_ms["total"])
        time.sleep(max(PERIOD_S - times_ms[-1] / 1e3, 0))
    return times_ms[WARM_UP_FRAMES:]


def through_nodes_ms(ros, frames, executables):
    """The clock starts before a frame's first message is published. Lost frames are left out."""
    sent_s, came_s = {}, {}
    ros.node.create_subscription(
        Image, "overhead/image", lambda m: came_s.update({stamp_of(m): time.perf_counter()}), 10
    )
    for name, parameters in executables.items():
        ros.start(name, **parameters)
    earlier_ns = itertools.count(frames[0].stamp_ns - 10**11, 10**8)
    ros.until(
        lambda: came_s, lambda: ros.send(dataclasses.replace(frames[0], stamp_ns=next(earlier_ns)))
    )
    wait(ros, time.perf_counter() + 3)
    for frame, messages in [(frame, list(frame_messages(frame, None))) for frame in frames[1:]]:
        sent_s[frame.stamp_ns] = time.perf_counter()
        ros.publish(messages)
        wait(ros, sent_s[frame.stamp_ns] + PERIOD_S)
    wait(ros, time.perf_counter() + 1)
    stamps_ns = [frame.stamp_ns for frame in frames[WARM_UP_FRAMES:]]
    return [(came_s[stamp] - sent_s[stamp]) * 1e3 for stamp in stamps_ns if stamp in came_s]


def wait(ros, until_s):
    while (left_s := until_s - time.perf_counter()) > 0:
        ros.executor.spin_once(timeout_sec=left_s)


def report(name, times_ms, frames):
    p50_ms, p95_ms = np.percentile(times_ms, [50, 95])
    lost = len(frames) - WARM_UP_FRAMES - len(times_ms)
    print(f"{name}: p50 {p50_ms:.1f} ms, p95 {p95_ms:.1f} ms, {len(times_ms)} frames, {lost} lost")


def main(drive, imagery=""):
    use_large_segment()
    source = KittiDrive(Path(drive))
    frames = [source.frame(number) for number in source.numbers]
    start = source.truth().at(frames[0].stamp_ns).offset(10, -10)
    place = {
        "map": imagery,
        "start": f"{start.lat_deg},{start.lon_deg},{np.degrees(start.yaw_rad)}",
    }
    setups = {
        "two processes": {"synchronizer": {}, "generator": {}},
        "one process": {"overhead": {}},
    }
    if imagery:
        setups["three processes"] = setups["two processes"] | {"localizer": place}
        setups["one process, localizing"] = {"all_nodes": place}
    for name, executables in setups.items():
        report("computation alone", alone_ms(frames), frames)  # Each time: machines drift.
        with (
            tempfile.TemporaryDirectory() as folder,
            pytest.MonkeyPatch.context() as patch,
            loopback_only(),
            contextlib.closing(Ros(Path(folder), patch)) as ros,
        ):
            report(name, through_nodes_ms(ros, frames, executables), frames)


if __name__ == "__main__":
    main(*sys.argv[1:])

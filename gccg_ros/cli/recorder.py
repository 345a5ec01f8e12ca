"""`--record`: a run's results as one MCAP file of ROS 2 messages, for Foxglove or Rerun."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from rosbags.rosbag2 import StoragePlugin, Writer

from gccg_ros import files
from gccg_ros.errors import GccgError
from gccg_ros.geometry.geodesy import GeoPose, LocalFrame
from gccg_ros.pipeline import Result
from gccg_ros.recordings import frame_messages as messages
from gccg_ros.recordings.bag_writer import write
from gccg_ros.sensors.frame import GnssFix

_BASE, _GRID = "base_link", "overhead_grid"


class Recorder:
    """The file appears at `close`, with the frames so far."""

    def __init__(self, path: Path) -> None:
        if path.exists() or path.suffix != ".mcap":
            raise GccgError(f"{path} exists already or is not a .mcap. Choose another --record.")
        self._path, self._open = path, contextlib.ExitStack()
        scratch = self._open.enter_context(files.scratch(path))
        self._writer = Writer(scratch / "run", version=9, storage_plugin=StoragePlugin.MCAP)
        self._writer.open()

    def add(self, result: Result, frame: LocalFrame | None, truth: GeoPose | None) -> None:
        with files.uninterrupted():
            write(self._writer, result.overhead.stamp_ns, _messages(result, frame, truth))

    def close(self) -> None:
        with files.uninterrupted(), self._open:
            empty = not self._writer.connections
            self._writer.close()
            if not empty:
                next(self._writer.path.glob("*.mcap")).replace(self._path)


def _messages(
    result: Result, frame: LocalFrame | None, truth: GeoPose | None
) -> Iterator[messages.Outgoing]:
    """The nodes' topics, where they have one."""
    observation, overhead, stamp_ns = result.observation, result.overhead, result.overhead.stamp_ns
    yield messages.tf_message(stamp_ns, _BASE, _GRID, observation.base_from_grid)
    yield messages.image_message("overhead/image", stamp_ns, _GRID, overhead.image)
    yield messages.image_message("overhead/mask", stamp_ns, _GRID, overhead.mask)
    if (fix := result.fix) is None or frame is None:
        yield messages.tf_message(stamp_ns, "odom", _BASE, observation.odometry.odom_from_base)
        return
    pose, twist = fix.in_frame(frame), (fix.twist, fix.twist_covariance)
    yield messages.tf_message(stamp_ns, "earth", "map", frame.datum.ecef_from_body())
    yield messages.tf_message(stamp_ns, "map", _BASE, pose[0])
    yield messages.odometry_message("odometry/global", stamp_ns, ("map", _BASE), pose, twist)
    if fix.accepted:
        position = GnssFix(stamp_ns, fix.pose, fix.covariance[:2, :2])
        yield messages.fix_message("pose/fix", _BASE, position)
    if truth is not None:
        yield messages.truth_message(stamp_ns, truth)

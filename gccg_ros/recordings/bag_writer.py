"""Write a source as a ROS 2 bag."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Final

import numpy as np
from rosbags import interfaces as qos
from rosbags.rosbag2 import Writer
from tqdm import tqdm

from gccg_ros import files
from gccg_ros.errors import FrameError, GccgError
from gccg_ros.recordings.frame_messages import TF_STATIC, Outgoing, frame_messages
from gccg_ros.recordings.message_types import typestore
from gccg_ros.recordings.source import Source

_VERSION: Final = 8
"""The last whose QoS Humble can parse. SQLite is the one storage that every distribution has."""
_FOREVER = qos.QosTime(9223372036, 854775807)
_LATCHED = qos.Qos(
    qos.QosHistory.KEEP_LAST,
    1,
    qos.QosReliability.RELIABLE,
    qos.QosDurability.TRANSIENT_LOCAL,
    _FOREVER,
    _FOREVER,
    qos.QosLiveliness.AUTOMATIC,
    _FOREVER,
    False,
)


def write_bag(source: Source, frames: range, out: Path) -> tuple[int, int]:
    """How many frames were written and skipped. If interrupted, the bag has the frames so far."""
    files.require_unused(out)
    truth, written, reasons = source.truth(), 0, []
    mounts: dict[str, np.ndarray] = {}
    stopped: BaseException | None = None
    with files.atomic(out) as draft:
        with Writer(draft / out.absolute().name, version=_VERSION) as writer:
            try:
                for entry in tqdm(source.entries(frames), total=source.count(frames), unit="frame"):
                    try:
                        frame = entry.load()
                    except FrameError as error:
                        tqdm.write(f"Frame {entry.number} skipped: {error}", sys.stderr)
                        reasons.append(str(error))
                        continue
                    with files.uninterrupted():
                        write(
                            writer,
                            frame.stamp_ns,
                            frame_messages(frame, truth.at(frame.stamp_ns), mounts),
                        )
                        written += 1
            except (KeyboardInterrupt, GccgError) as error:
                stopped = error
        if not written:
            raise stopped or GccgError(f"No frame could be read. The first cause: {reasons[0]}")
        staging = writer.path.rename(draft / ".staging")
        for path in list(staging.iterdir()):
            path.rename(draft / path.name)
        staging.rmdir()
    if stopped is not None:
        raise stopped
    return written, len(reasons)


def write(writer: Writer, time_ns: int, messages: Iterable[Outgoing]) -> None:
    for topic, kind, data in messages:
        name = "/" + topic.lstrip("/")
        connection = next((each for each in writer.connections if each.topic == name), None)
        writer.write(connection or _connect(writer, name, kind), time_ns, data)


def _connect(writer: Writer, name: str, kind: str) -> Any:
    profiles = [_LATCHED] if name == TF_STATIC else []
    return writer.add_connection(
        name, kind, typestore=typestore(False), offered_qos_profiles=profiles
    )

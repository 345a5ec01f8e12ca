"""Write a source as a ROS 2 bag."""

import errno
import os
import shutil
import sqlite3
import sys
from collections.abc import Iterable, Iterator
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
from gccg_ros.recordings.source import Source, loaded_ahead

_VERSION: Final = 8
"""The last whose QoS Humble can parse. SQLite is the one storage that every distribution has."""
_CLOSING_BYTES = 3 << 20
"""A bag on a full disk could not be closed, and all of it would be lost."""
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
    """How many frames were written and skipped. If it is stopped, the bag has those so far."""
    files.require_unused(out)
    written, reasons = 0, list[str]()
    stopped: BaseException | None = None
    try:
        with files.atomic(out) as draft:
            with Writer(draft / out.resolve().name, version=_VERSION) as writer:
                try:
                    for stamp_ns, messages in _frames(source, frames, reasons):
                        with files.uninterrupted():
                            write(writer, stamp_ns, messages)
                            written += 1
                except (KeyboardInterrupt, GccgError, OSError) as error:
                    stopped = error
            if not written:
                raise stopped or GccgError(f"No frame could be read. The first cause: {reasons[0]}")
            if not stopped and not any(each.topic.endswith("image") for each in writer.connections):
                raise GccgError("No frame has an image, so no bag is written. Run 'gccg doctor'.")
            staging = writer.path.rename(draft / ".staging")
            for path in list(staging.iterdir()):
                path.rename(draft / path.name)
            staging.rmdir()
    except sqlite3.Error as error:
        raise GccgError(f"Cannot write {out}: {error}. Free some space there.") from None
    if stopped is not None:
        raise stopped
    return written, len(reasons)


def _frames(
    source: Source, frames: range, reasons: list[str]
) -> Iterator[tuple[int, Iterable[Outgoing]]]:
    truth, mounts = source.truth(), dict[str, np.ndarray]()
    entries = loaded_ahead(source.entries(frames))
    for entry in tqdm(entries, total=source.count(frames), unit="frame"):
        try:
            frame = entry.load()
        except FrameError as error:
            tqdm.write(f"Frame {entry.number} skipped: {error}", sys.stderr)
            reasons.append(str(error))
            continue
        for fault in frame.faults:
            tqdm.write(f"Frame {entry.number}: {fault}", sys.stderr)
        yield frame.stamp_ns, frame_messages(frame, truth.at(frame.stamp_ns), mounts)


def write(writer: Writer, time_ns: int, messages: Iterable[Outgoing]) -> None:
    """All of them, or none if the disk is nearly full."""
    messages = list(messages)
    needed = 1.05 * sum(len(message.data) for message in messages) + _CLOSING_BYTES
    if shutil.disk_usage(writer.path).free < needed:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    for topic, kind, data in messages:
        name = "/" + topic.lstrip("/")
        connection = next((each for each in writer.connections if each.topic == name), None)
        writer.write(connection or _connect(writer, name, kind), time_ns, data)


def _connect(writer: Writer, name: str, kind: str) -> Any:
    profiles = [_LATCHED] if name == TF_STATIC else []
    return writer.add_connection(
        name, kind, typestore=typestore(False), offered_qos_profiles=profiles
    )

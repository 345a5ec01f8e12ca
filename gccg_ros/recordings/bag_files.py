"""The files of a ROS 1 or ROS 2 bag as one stream of messages, read without ROS."""

import contextlib
import heapq
import logging
import re
import struct
import weakref
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from rosbags import rosbag1, rosbag2
from rosbags.serde import SerdeError

from gccg_ros.errors import FrameError, GccgError
from gccg_ros.recordings import livox, salvage
from gccg_ros.recordings.message_types import CAMERA_INFO, CLOUDS, IMAGES, LIVOX, typestore
from gccg_ros.sensors.messages import Deferred, Message, header_of

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Topic:
    kind: str
    count: int


def bag_files(path: Path) -> list[Path]:
    """The storage files at or in `path`, in the order of their numbers."""
    candidates = [p for p in path.iterdir() if p.name[0] != "."] if path.is_dir() else [path]
    found = [p for p in candidates if re.search(r"\.(bag(\.active)?|(mcap|db3)(\.zstd)?)$", p.name)]
    return sorted(found, key=lambda p: re.sub(r"\d+", lambda m: m[0].zfill(20), p.name))


class Bag:
    """A file that was cut off, or has lost its index or metadata, gives the messages it holds."""

    def __init__(self, path: Path) -> None:
        self.path, paths = path, bag_files(path)
        self.ros1 = ".bag" in paths[0].suffixes
        self._open_files = contextlib.ExitStack()
        weakref.finalize(self, self._open_files.close)
        whole = self._try(rosbag2.Reader, path) if (path / "metadata.yaml").is_file() else None
        self._readers = [whole] if whole is not None else [self._open(part) for part in paths]
        self.topics: dict[str, Topic] = {}
        for connection in (c for reader in self._readers for c in reader.connections):
            earlier = self.topics.get(name := _rooted(connection.topic), Topic("", 0))
            if connection.msgcount:
                kind = connection.msgtype.replace("tf/msg/tfMessage", "tf2_msgs/msg/TFMessage")
                self.topics[name] = Topic(kind, earlier.count + connection.msgcount)
        if not self.topics:
            raise GccgError(f"{path} holds no whole message. Record or copy it again.")

    def topics_of(self, *kinds: str) -> list[str]:
        return sorted(name for name, topic in self.topics.items() if topic.kind in kinds)

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, Message]]:
        return ((topic, message) for topic, message, _ in self.arrivals(topics))

    def arrivals(self, topics: Collection[str]) -> Iterator[tuple[str, Message, int]]:
        """With its time of recording. A damaged reading keeps its place, and fails when loaded."""
        frames: dict[str, str] = {}
        streams = [self._raw(reader, topics) for reader in self._readers]
        for topic, time_ns, data in heapq.merge(*streams, key=lambda record: record[1]):
            kind = self.topics[topic].kind
            try:
                message = self._deserialize(data, kind)
            except (SerdeError, ValueError, struct.error, AssertionError, IndexError):
                if kind in IMAGES + CLOUDS and topic in frames and len(data) >= 12:
                    seconds, nanoseconds = struct.unpack_from("<iI", data, 4)
                    header = header_of(seconds * 10**9 + nanoseconds, frames[topic])
                    yield topic, Deferred(header, _damaged), time_ns
                else:
                    _log.warning("A message on %s is damaged, and is left out.", topic)
                continue
            if kind in IMAGES + CLOUDS:
                frames[topic] = message.header.frame_id
            yield topic, message, time_ns

    def first(self, topic: str) -> Message | None:
        return next((message for _, message in self.messages([topic])), None)

    def _deserialize(self, data: bytes, kind: str) -> Message:
        if kind in LIVOX:
            return livox.cloud_of(data, self.ros1)
        if not self.ros1:
            return typestore(False).deserialize_cdr(data, kind)
        message = typestore(True).deserialize_ros1(data, kind)
        if kind == CAMERA_INFO:  # ROS 1 spells D, K, R and P in capitals.
            return SimpleNamespace(**{name.lower(): value for name, value in vars(message).items()})
        return message

    def _raw(self, reader: Any, topics: Collection[str]) -> Iterator[tuple[str, int, bytes]]:
        wanted = [c for c in reader.connections if _rooted(c.topic) in topics and c.msgcount]
        try:
            for connection, time_ns, data in reader.messages(wanted) if wanted else ():
                yield _rooted(connection.topic), time_ns, data
        except Exception as error:  # Of its reader and decompressors, which raise all kinds.
            raise GccgError(
                f"{self.path} is damaged in the middle ({error!r:.200}). Copy it again, or repair "
                "it with 'rosbag reindex' or 'mcap recover'."
            ) from None

    def _open(self, path: Path) -> Any:
        if path.suffix == ".zstd":
            raise GccgError(f"{path} needs its bag's metadata.yaml. Unpack it with 'zstd -d'.")
        reader = self._try(rosbag1.Reader if self.ros1 else rosbag2.Reader, path)
        if reader is not None:
            return reader
        _log.warning("%s was cut off. Reading the whole messages that it holds.", path)
        return salvage.SalvagedFile(path)

    def _try(self, reader_class: Any, path: Path) -> Any:
        try:
            return self._open_files.enter_context(reader_class(path))
        except PermissionError:
            raise
        except Exception:
            return None


def _rooted(topic: str) -> str:
    return "/" + topic.lstrip("/")


def _damaged() -> Message:
    raise FrameError("The message is damaged in the bag. Copy the bag again.")

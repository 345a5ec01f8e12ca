"""Read a bag file that was cut off, from its start, up to the last whole message.

rosbags needs the index at a file's end, which a recorder that loses power never writes.
"""

import bz2
import contextlib
import io
import sqlite3
import struct
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import lz4.frame
import zstandard
from rosbags.rosbag1.reader import Header, ReaderError
from rosbags.typesys.msg import normalize_msgtype

from gccg_ros.errors import GccgError

Record = tuple[str, str, int, bytes]
"""Topic, type, time of recording in nanoseconds, and the serialised message."""

_MAX_CHUNK_BYTES = 512 << 20
_UNPACK: dict[str, Callable[[bytes], bytes]] = {
    "": bytes,
    "none": bytes,
    "bz2": lambda data: bz2.BZ2Decompressor().decompress(data, _MAX_CHUNK_BYTES),
    "lz4": lambda data: _limited(lz4.frame.LZ4FrameDecompressor().decompress, data),
    "zstd": lambda data: _limited(zstandard.ZstdDecompressor().decompressobj().decompress, data),
}
"""Each gives what it can of a chunk that ends early."""
_CUT = (struct.error, ReaderError, KeyError, OSError, RuntimeError, ValueError, zstandard.ZstdError)


class Connection(NamedTuple):
    topic: str
    msgtype: str
    msgcount: int


class SalvagedFile:
    """Stands in for a rosbags reader."""

    def __init__(self, path: Path) -> None:
        self._path = path
        counts = Counter(record[:2] for record in self._records())
        self.connections = [Connection(*key, count) for key, count in counts.items()]

    def messages(self, wanted: Collection[Connection]) -> Iterator[tuple[Connection, int, bytes]]:
        by_topic = {connection.topic: connection for connection in wanted}
        for topic, _, time_ns, data in self._records():
            if topic in by_topic:
                yield by_topic[topic], time_ns, data

    def _records(self) -> Iterator[Record]:
        with self._path.open("rb") as file, contextlib.suppress(*_CUT, sqlite3.DatabaseError):
            magic = file.read(13)
            if magic == b"#ROSBAG V2.0\n":
                yield from _ros1(file, {})
            elif magic.startswith(b"\x89MCAP0\r\n"):
                file.seek(8)
                yield from _mcap(file, {}, {})
            elif magic == b"SQLite format":
                yield from _sqlite(self._path)
            elif len(magic) == 13:
                raise GccgError(f"{self._path} is not a bag file, whatever its name. Remove it.")


def _ros1(file: BinaryIO, connections: dict[int, tuple[str, str]]) -> Iterator[Record]:
    while _remaining(file):
        header = Header.read(file)
        (size,) = struct.unpack("<I", file.read(4))
        operation = header.get_uint8("op")
        if operation == 5 and not size:  # An open chunk, whose records follow as they came.
            if (compression := header.get_string("compression")) != "none":
                yield from _ros1(io.BytesIO(_UNPACK[compression](file.read())), connections)
            continue
        data = file.read(min(size, _remaining(file)))
        if operation == 5:
            yield from _ros1(
                io.BytesIO(_UNPACK[header.get_string("compression")](data)), connections
            )
        elif len(data) < size:
            return
        elif operation == 7:
            kind = Header.read(io.BytesIO(struct.pack("<I", size) + data)).get_string("type")
            connections[header.get_uint32("conn")] = (
                header.get_string("topic"),
                normalize_msgtype(kind),
            )
        elif operation == 2:
            yield *connections[header.get_uint32("conn")], header.get_time("time"), data


def _mcap(
    file: BinaryIO, schemas: dict[int, str], channels: dict[int, tuple[str, str]]
) -> Iterator[Record]:
    while _remaining(file):
        operation, size = struct.unpack("<BQ", file.read(9))
        data = file.read(min(size, _remaining(file)))
        if operation == 6:
            compression = _string(data, 28)
            records = _UNPACK[compression](data[28 + 4 + len(compression) + 8 :])
            yield from _mcap(io.BytesIO(records), schemas, channels)
        elif len(data) < size:
            return
        elif operation == 3:
            schemas[struct.unpack_from("<H", data)[0]] = _string(data, 2)
        elif operation == 4:
            channel, schema = struct.unpack_from("<HH", data)
            channels[channel] = _string(data, 4), schemas.get(schema, "")
        elif operation == 5:
            channel, _, time_ns = struct.unpack_from("<HIQ", data)
            yield *channels[channel], time_ns, data[22:]


def _sqlite(path: Path) -> Iterator[Record]:
    with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
        # Without this, SQLite refuses a file that is shorter than its header says.
        database.execute("PRAGMA writable_schema = ON")
        topics = {row[0]: row[1:] for row in database.execute("SELECT id, name, type FROM topics")}
        query = (
            "SELECT topic_id, timestamp, data, id FROM messages WHERE id > ? ORDER BY id LIMIT 1"
        )
        row = (0, 0, b"", 0)
        # One row a query: a cursor reads ahead, and would lose the last whole row with the next.
        while row := database.execute(query, row[3:]).fetchone():
            yield *topics[row[0]], row[1], row[2]


def _limited(decompress: Callable[[bytes], bytes], data: bytes) -> bytes:
    """A piece of 4 kB unpacks to at most 140 MB."""
    unpacked = bytearray()
    for first in range(0, len(data), 4096):
        unpacked += decompress(data[first : first + 4096])
        if len(unpacked) > _MAX_CHUNK_BYTES:
            raise ValueError
    return bytes(unpacked)


def _string(data: bytes, offset: int) -> str:
    (length,) = struct.unpack_from("<I", data, offset)
    return data[offset + 4 : offset + 4 + length].decode()


def _remaining(file: BinaryIO) -> int:
    position = file.tell()
    return file.seek(0, io.SEEK_END) - file.seek(position)

"""Livox's CustomMsg as a PointCloud2, straight from its bytes."""

import struct
from types import SimpleNamespace

from gccg_ros.sensors.messages import Message, header_of

_UINT8, _UINT32, _FLOAT32 = 2, 6, 7
_FIELDS = [
    SimpleNamespace(name=name, offset=offset, datatype=datatype)
    for name, offset, datatype in (
        ("offset_time", 0, _UINT32),
        ("x", 4, _FLOAT32),
        ("y", 8, _FLOAT32),
        ("z", 12, _FLOAT32),
        ("reflectivity", 16, _UINT8),
        ("ring", 18, _UINT8),
    )
]


def cloud_of(data: bytes, ros1: bool) -> Message:
    """Raises `struct.error` or `ValueError` if it is damaged."""
    seconds, nanoseconds, length = struct.unpack_from("<iII", data, 4)
    frame, position = bytes(data[16 : 16 + length]).rstrip(b"\0").decode(), 16 + length
    # CDR aligns each field to its size, counted from the end of its own four bytes.
    position, point_step = (position, 19) if ros1 else (position + -(position - 4) % 8, 20)
    *_, count = struct.unpack_from("<QI4sI", data, position)
    return SimpleNamespace(
        header=header_of(seconds * 10**9 + nanoseconds, frame),
        height=1,
        width=count,
        fields=_FIELDS,
        is_bigendian=False,
        point_step=point_step,
        row_step=count * point_step,
        data=(bytes(data[position + 20 :]) + b"\0")[: count * point_step],
    )

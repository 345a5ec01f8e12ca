"""sensor_msgs/PointCloud2 to points, their times, intensities and lasers."""

import contextlib
from collections.abc import Callable, Iterator

import numpy as np

from gccg_ros.errors import FrameError
from gccg_ros.limits import require_point_count
from gccg_ros.sensors.messages import Message, stamp_of

_DATATYPES = dict(enumerate(["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"], start=1))
_TIME_FIELDS = ("time", "t", "timestamp", "time_stamp", "offset_time", "time_offset")
_MIN_SWEEP_S, _MAX_SWEEP_S = 0.002, 0.25
_UNITS_S, _SAMPLES = (1, 1e-3, 1e-6, 1e-9), 4000


def decode_cloud(
    message: Message, warn: Callable[[str], object]
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None, np.ndarray | None]:
    """(N, 3) float32 points, invalid ones too; any seconds after the stamp, intensities, rings."""
    require_point_count(message.width * message.height)
    row_bytes, row_step = message.width * message.point_step, message.row_step
    packed = len(message.data) == message.height * row_bytes
    if packed and (row_step < row_bytes or (row_step > row_bytes and message.height == 1)):
        warn("A cloud's row_step does not fit its data, which is read as packed rows.")
        row_step = row_bytes
    if row_step < row_bytes or len(message.data) < message.height * row_step:
        raise FrameError(
            f"A cloud of {message.height} x {message.width} points with point_step "
            f"{message.point_step} and row_step {message.row_step} needs "
            f"{message.height * max(row_step, row_bytes)} bytes, but has {len(message.data)}. "
            "Check the LiDAR's driver."
        )
    fields = {field.name.lower(): field for field in message.fields}
    if not fields.keys() >= {"x", "y", "z"}:
        raise FrameError(f"The cloud has the fields {list(fields)}, but needs x, y and z.")
    with np.errstate(over="ignore", invalid="ignore"):
        axes = [_read(message, fields[axis], row_step).astype(np.float32) for axis in "xyz"]
    time_field = next((fields[name] for name in _TIME_FIELDS if name in fields), None)
    offsets_s = None
    if time_field is not None and axes[0].size:
        offsets_s = _offsets_s(_read(message, time_field, row_step), stamp_of(message))
        if offsets_s is None:
            warn(f"A cloud's field '{time_field.name}' is in no known unit; it is not deskewed.")

    def optional(*names: str) -> np.ndarray | None:
        with contextlib.suppress(FrameError, StopIteration):  # The points are good without it.
            return _read(message, next(fields[name] for name in names if name in fields), row_step)
        return None

    return (
        np.stack(axes).T,
        offsets_s,
        optional("reflectivity", "intensity"),
        optional("ring", "channel"),
    )


def _read(message: Message, field: Message, row_step: int) -> np.ndarray:
    kind = _DATATYPES.get(field.datatype)
    if kind is None or field.offset + int(kind[1]) > message.point_step:
        raise FrameError(
            f"The cloud's field '{field.name}' (datatype {field.datatype}, offset {field.offset}) "
            f"does not fit a point_step of {message.point_step}. Check the LiDAR's driver."
        )
    dtype = np.dtype((">" if message.is_bigendian else "<") + kind)
    if not message.width * message.height:
        return np.empty(0, dtype)
    shape, strides = (message.height, message.width), (row_step, message.point_step)
    return np.ndarray(shape, dtype, message.data, field.offset, strides).reshape(-1)


def _offsets_s(times: np.ndarray, stamp_ns: int) -> np.ndarray | None:
    """Each point's time after the stamp; None if no unit and origin explain the values."""
    with np.errstate(invalid="ignore", over="ignore"):
        values = times.astype(np.float64)
        some = values[:: len(values) // _SAMPLES + 1]
        if not len(some := np.sort(some[np.isfinite(some) & (some != 0)])):  # 0 may be "no return".
            return np.zeros(len(values), np.float32)
        first, last = some[len(some) // 100], some[-1 - len(some) // 100]
        too_coarse = np.spacing(np.float32(abs(last))) > (last - first) / 20 > 0
        if times.dtype.str[1:] == "f4" and too_coarse:
            return None
        for unit_s, origin_s in _time_scales(values, first, last, stamp_ns * 1e-9):
            if np.abs(np.array([first, last]) * unit_s - origin_s).max() < _MAX_SWEEP_S:
                offsets_s = values * unit_s - origin_s
                return np.where(np.abs(offsets_s) < _MAX_SWEEP_S, offsets_s, 0).astype("f4")
    return None


def _time_scales(
    values: np.ndarray, first: float, last: float, stamp_s: float
) -> Iterator[tuple[float, float]]:
    """The units and origins to try. Only one unit makes a sweep last about a period.

    Times count from the stamp or the epoch; or else from the sensor's own start, and then the
    stamp is taken as that of its first point.
    """
    fitting = [unit for unit in _UNITS_S if _MIN_SWEEP_S < (last - first) * unit < _MAX_SWEEP_S]
    for unit_s in fitting or (_UNITS_S if first == last else (1,)):
        yield unit_s, 0
        yield unit_s, stamp_s
        if fitting:
            yield unit_s, values.min(where=values > 2 * first - last, initial=first) * unit_s

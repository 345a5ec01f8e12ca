"""All that one node hands to the next for a frame, and its bytes. This module needs no ROS."""

import dataclasses
import io
import json
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import lz4.frame
import numpy as np

from gccg_ros.errors import FrameError
from gccg_ros.generation.overhead import Overhead
from gccg_ros.geometry.patch import Layout, Patch
from gccg_ros.motion.trajectory import Odometry
from gccg_ros.surveyor import MotionUpdate, Observation

FORMAT = "gccg_ros handover 2"
_MAX_BYTES = 1 << 28
_PLAIN = ("lit", "calibration_bad", "began_ns", "checksum")
U = TypeVar("U", bound=MotionUpdate)


@dataclass(frozen=True)
class Handover(Generic[U]):
    base_frame: str
    grid_frame: str
    update: U
    """A whole `Observation`, except on `conditions/motion`."""
    overhead: Overhead | None = None


def keeping_the_survey(
    dropped: Handover[Observation], newest: Handover[Observation]
) -> Handover[Observation]:
    """Only some frames carry the survey, so one that is dropped passes it on.

    The survey then counts as the newest frame's, which is true only if nothing slipped between.
    """
    old, new = dropped.update.odometry, newest.update.odometry
    if newest.update.survey or (old.epoch, old.slip_m) != (new.epoch, new.slip_m):
        return newest
    update = dataclasses.replace(newest.update, survey=dropped.update.survey)
    return dataclasses.replace(newest, update=update)


def pack(handover: Handover) -> bytes:
    """One LZ4 frame: a line of JSON, then the uint8 arrays that it describes."""
    observation, overhead = handover.update, handover.overhead
    patches, scans = [], 0
    if isinstance(observation, Observation):
        patches = [patch for patch in (observation.conditions, observation.survey) if patch]
        scans = observation.scans
    description = {
        "frames": [handover.base_frame, handover.grid_frame],
        "odometry": vars(observation.odometry),
        "plain": [getattr(observation, name) for name in _PLAIN],
        "patches": [
            [p.stamp_ns, p.layout.model_dump(), p.names, p.odom_from_grid] for p in patches
        ],
        "scans": scans,
        "generated": overhead is not None,
    }
    arrays = [patch.layers for patch in patches] + (
        [overhead.image, overhead.mask] if overhead else []
    )
    line = json.dumps(description, default=lambda values: values.tolist()) + "\n"
    return lz4.frame.compress(b"".join([line.encode(), *(array.tobytes() for array in arrays)]))


def unpack(format_name: str, data: bytes) -> Handover:
    try:
        if format_name != FORMAT:
            raise ValueError(f"its format is '{format_name}'")
        return _read(io.BytesIO(lz4.frame.LZ4FrameDecompressor().decompress(data, _MAX_BYTES)))
    except (ValueError, RuntimeError, TypeError, LookupError) as error:
        raise FrameError(
            f"A message is not from a node of this release ({error}). Start all nodes from one "
            "installation, and publish nothing else on their topics."
        ) from None


def _read(stream: io.BytesIO) -> Handover:
    def array(*shape: int) -> np.ndarray:
        return np.frombuffer(stream.read(int(np.prod(shape))), np.uint8).reshape(shape)

    def patch(stamp_ns: int, layout_values: Any, names: list[str], pose: Any) -> Patch:
        size_px = (layout := Layout.model_validate(layout_values)).grid.size_px
        layers = array(size_px, size_px, len(names))
        return Patch(stamp_ns, layout, tuple(names), layers, np.reshape(pose, (4, 4)))

    description = json.loads(stream.readline())
    values = description["odometry"]
    matrices = {name: np.array(values[name], float) for name in ("odom_from_base", "covariance")}
    plain = dict(zip(_PLAIN, description["plain"], strict=True))
    plain["odometry"] = Odometry(**values | matrices)
    base_frame, grid_frame = description["frames"]
    if not (patches := [patch(*each) for each in description["patches"]]):
        return Handover(base_frame, grid_frame, MotionUpdate(**plain))
    conditions, survey = patches[0], next(iter(patches[1:]), None)
    observation = Observation(
        **plain, conditions=conditions, survey=survey, scans=description["scans"]
    )
    overhead, grid = None, conditions.grid
    if description["generated"]:
        image, mask = array(grid.size_px, grid.size_px, 3), array(grid.size_px, grid.size_px)
        overhead = Overhead(observation.stamp_ns, grid, image, mask)
    return Handover(base_frame, grid_frame, observation, overhead)

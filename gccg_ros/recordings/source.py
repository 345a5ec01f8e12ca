"""What every recording offers."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Protocol

from gccg_ros.ahead import ahead
from gccg_ros.errors import FrameError, GccgError
from gccg_ros.geometry.geodesy import GeoPose
from gccg_ros.recordings.track import Track
from gccg_ros.sensors.frame import Frame
from gccg_ros.settings import parse_numbers

ALL_FRAMES = range(10**10)
DEFAULT_OFFSET = "10,-10,5"
"""Of a start that is taken from the truth, as in the cross-view benchmark."""


@dataclass(frozen=True)
class Entry:
    number: int
    stamp_ns: int | None
    load: Callable[[], Frame]
    """Raises `FrameError` if this frame is missing or damaged."""


def loaded_ahead(entries: Iterable[Entry]) -> Iterator[Entry]:
    """The same entries, whose frames are decoded on another thread while earlier ones are used."""

    def loaded(entry: Entry) -> Entry:
        outcome: Future[Frame] = Future()
        try:
            outcome.set_result(entry.load())
        except FrameError as error:
            outcome.set_exception(error)
        return Entry(entry.number, entry.stamp_ns, outcome.result)

    return ahead(loaded, entries)


class Source(Protocol):
    name: str
    has_gnss: bool
    """Whether its frames bring fixes."""

    def count(self, frames: range) -> int:
        """How many of these frames there are, at most."""

    def entries(self, frames: range) -> Iterator[Entry]:
        """In order. Raises `GccgError` if there is none."""

    def truth(self) -> Track:
        """Poses of the base frame. They may place a start, a score or a target, and no more."""

    def tile_centres(self) -> Mapping[str, GeoPose]:
        """Where this drive's tiles in the KITTI cross-view benchmark lie."""


def truth_if_any(source: Source, warn: Callable[[str], object]) -> Track:
    """Empty if the source has none, or leaves open which it is."""
    try:
        return source.truth()
    except GccgError as error:
        warn(f"Going on without true poses. {error}")
        return Track([])


def prior_offset(source: Source, text: str, what: str) -> tuple[float, float, float] | None:
    """The error of a start from the truth, for `GeoPose.offset`.

    Unless `text` asks for one, a source with GNSS gets no such start.
    """
    if not text and source.has_gnss:
        return None
    east_m, north_m, yaw_deg = parse_numbers(text or DEFAULT_OFFSET, what, "EAST_M,NORTH_M,YAW_DEG")
    return east_m, north_m, math.radians(yaw_deg)

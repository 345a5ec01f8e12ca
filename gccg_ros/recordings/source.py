"""What every recording offers."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Protocol

from gccg_ros.ahead import ahead
from gccg_ros.errors import FrameError
from gccg_ros.geometry.geodesy import GeoPose
from gccg_ros.recordings.track import Track
from gccg_ros.sensors.frame import Frame

ALL_FRAMES = range(10**10)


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

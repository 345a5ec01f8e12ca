"""What every recording offers."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol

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

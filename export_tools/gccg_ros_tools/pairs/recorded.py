"""Pairs from a recording with true poses, and a map."""

import contextlib
import dataclasses
import functools
import hashlib
import logging
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gccg_ros.errors import FrameError, GccgError
from gccg_ros.geometry import rigid
from gccg_ros.geometry.geodesy import GeoPose, LocalFrame
from gccg_ros.geometry.grid import Grid
from gccg_ros.geometry.patch import Layout
from gccg_ros.maps.aerial_map import AerialMap
from gccg_ros.maps.open_map import open_map
from gccg_ros.recordings.open_source import open_source
from gccg_ros.recordings.settings import SourceSettings
from gccg_ros.recordings.source import Entry, Source
from gccg_ros.recordings.track import Track
from gccg_ros.survey.layers import SURVEYED_LAYERS
from gccg_ros.survey.settings import SurveySettings
from gccg_ros.surveyor import Observation, Surveyor
from gccg_ros_tools.pairs.pair import SURROUNDINGS, Pair
from gccg_ros_tools.prepared import Job

_log = logging.getLogger(__name__)
_JOB_FRAMES = 200
_SAMPLED = Grid(size_px=40, extent_m=40, anchor="robot")
"""The imagery about a frame that tells one map from another, whatever their names."""
_LEAD_IN_FRAMES = 100
"""The most that go into the survey before a wanted one: 50 m at 18 km/h, or all of CP-RSI."""


class PrepareSettings(SourceSettings, SurveySettings, Layout):
    def layout(self) -> Layout:
        return Layout(grid=self.grid, geometry=self.geometry)


@dataclass(frozen=True)
class Selection:
    frames: range
    every: int = 1
    listed: Collection[int] | None = None
    """Frame numbers or stamps; None for all."""

    def wants(self, number: int, stamp_ns: int | None) -> bool:
        in_list = self.listed is None or number in self.listed or stamp_ns in self.listed
        return in_list and number in self.frames and (number - self.frames.start) % self.every == 0


def recording_jobs(
    path: Path,
    map_name: str,
    split: str,
    selection: Selection,
    settings: PrepareSettings,
    channels: tuple[str, ...],
    caption: str,
    done: Collection[str],
) -> dict[str, Job[Pair]]:
    """One job for each stretch of frames, but for the frames whose origins are `done`."""
    source, truth, imagery = _opened(path, map_name, settings)
    if not len(truth):
        raise GccgError(
            f"{source.name} has no true poses, so no target can be placed. "
            "To take its GNSS for them, give --truth-topic."
        )
    shared = repr((str(path.resolve()), caption, settings.model_dump_json())).encode()
    stretches: dict[int, dict[int, str]] = defaultdict(dict)
    covered = False
    for entry in source.entries(selection.frames):
        if selection.wants(entry.number, entry.stamp_ns):
            pose = None if entry.stamp_ns is None else truth.at(entry.stamp_ns)
            under = imagery.crop(LocalFrame(pose), np.eye(4), _SAMPLED).tobytes() if pose else b""
            covered = covered or any(under)
            origin = _digest(shared + repr((entry.stamp_ns, pose)).encode() + under)
            if origin not in done:
                stretches[entry.number // _JOB_FRAMES][entry.number] = origin
    if not covered and selection.listed is None:
        raise GccgError(
            f"No selected frame of {source.name} has a true pose on the map, so none gives a pair. "
            "Check that the map covers the drive."
        )
    job = functools.partial(_job, path, map_name, selection.frames, settings, channels)
    return {
        f"{split}/{_digest(shared)}-{min(own):07d}-{_digest(repr(own).encode())}": (
            functools.partial(job, own)
        )
        for own in stretches.values()
    }


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


@functools.lru_cache(maxsize=1)
def _opened(
    path: Path, map_name: str, settings: PrepareSettings
) -> tuple[Source, Track, AerialMap]:
    source = open_source(path, settings)
    return source, source.truth(), open_map(map_name, source.tile_centres)


class _Cursor:
    """A bag can only be read from its start, so a worker goes on from where its last job ended."""

    def __init__(self, source: Source, frames: range) -> None:
        self._source, self._frames = source, frames
        self._entries = source.entries(frames)
        self._recent: deque[Entry] = deque(maxlen=_LEAD_IN_FRAMES + 1)

    def between(self, start: int, stop: int) -> Iterator[Entry]:
        if self._recent and self._recent[0].number > start:
            self._entries = self._source.entries(self._frames)
            self._recent.clear()
        yield from [entry for entry in self._recent if start <= entry.number < stop]
        for entry in self._entries:
            self._recent.append(entry)
            if entry.number >= stop:
                return
            if entry.number >= start:
                yield entry


@functools.lru_cache(maxsize=1)
def _cursor(path: Path, map_name: str, settings: PrepareSettings, frames: range) -> _Cursor:
    return _Cursor(_opened(path, map_name, settings)[0], frames)


def _job(
    path: Path,
    map_name: str,
    frames: range,
    settings: PrepareSettings,
    channels: tuple[str, ...],
    origins: dict[int, str],
) -> list[Pair]:
    """`origins` are by the numbers of the wanted frames."""
    source, truth, imagery = _opened(path, map_name, settings)
    surveyor = Surveyor(settings.layout(), settings)
    lead_in = _LEAD_IN_FRAMES if set(channels) & set(SURVEYED_LAYERS) else settings.scans - 1
    start = max(min(origins) - lead_in, frames.start)
    pairs: list[Pair] = []
    excluded: Counter[str] = Counter()
    # A frame that is not wanted is loaded only if a wanted one follows soon.
    unwanted: deque[Entry] = deque(maxlen=lead_in)
    cursor = _cursor(path, map_name, settings, frames)
    for entry in cursor.between(start, max(origins) + 1):
        if entry.number not in origins:
            unwanted.append(entry)
            continue
        while unwanted:
            with contextlib.suppress(FrameError):
                surveyor.remember(unwanted.popleft().load())
        try:
            observation = surveyor.observe(entry.load())
        except FrameError as error:
            _log.warning("%s, frame %d: %s", source.name, entry.number, error)
            excluded["unreadable"] += 1
            continue
        if (pose := truth.at(observation.conditions.stamp_ns)) is None:
            excluded["with no plausible true pose"] += 1
        elif (pair := _pair(observation, channels, pose, imagery)) is None:
            excluded["off the map"] += 1
        else:
            pairs.append(dataclasses.replace(pair, origin=origins[entry.number]))
    if excluded:
        counts = ", ".join(f"{count} {reason}" for reason, count in excluded.items())
        _log.warning("%s: frames left out: %s.", source.name, counts)
    return pairs


def _pair(
    observation: Observation, channels: tuple[str, ...], pose: GeoPose, imagery: AerialMap
) -> Pair | None:
    frame, grid = LocalFrame(pose), observation.conditions.layout.grid
    local_from_grid = frame.to_local(pose) @ rigid.planar(observation.base_from_grid)
    target = imagery.crop(frame, local_from_grid, grid)
    if target[..., 3].mean() < 0.99 * 255:
        return None
    local_from_centre = local_from_grid @ grid.grid_from_centre()
    surroundings = imagery.crop(frame, local_from_centre, SURROUNDINGS)
    centre_m = frame.to_earth(local_from_centre).ecef_m()
    layers = observation.conditions.select(channels)
    return Pair(layers, target[..., :3], surroundings[..., :3], "earth", centre_m)

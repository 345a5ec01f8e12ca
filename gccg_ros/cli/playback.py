"""A recording's frames through the pipeline, in order."""

import argparse
import contextlib
import dataclasses
import functools
import logging
import sys
from collections.abc import Callable, Iterable, Iterator

from tqdm import tqdm

from gccg_ros.ahead import ahead
from gccg_ros.cli.options import settings_from
from gccg_ros.errors import FrameError, GccgError
from gccg_ros.localizer import Start
from gccg_ros.maps.open_map import open_map
from gccg_ros.pipeline import Pipeline, PipelineSettings, Result, Surveyed
from gccg_ros.recordings.open_source import open_source
from gccg_ros.recordings.settings import SourceSettings
from gccg_ros.recordings.source import DEFAULT_OFFSET, Entry, prior_offset, truth_if_any
from gccg_ros.recordings.track import Track
from gccg_ros.runtime.select import usable_threads
from gccg_ros.sensors.frame import Frame
from gccg_ros.settings import parse_frames

_log = logging.getLogger(__name__)


class RunSettings(SourceSettings, PipelineSettings):
    pass


@dataclasses.dataclass
class _Step:
    """An entry on its way through the stages."""

    entry: Entry
    frame: Frame | None = None
    surveyed: Surveyed | None = None
    generated: Result | None = None
    error: str = ""

    @contextlib.contextmanager
    def noting_errors(self) -> Iterator[None]:
        try:
            yield
        except FrameError as error:
            self.error = str(error)


class Playback:
    """Opens what the options of `gccg run` name."""

    def __init__(self, arguments: argparse.Namespace, spare_cores: int = 1) -> None:
        """Unless `threads` is set, the network leaves `spare_cores` to the other stages."""
        settings = settings_from(arguments, RunSettings())
        self.frames = parse_frames(arguments.frames)
        if not settings.map and (arguments.start or arguments.prior_offset):
            raise GccgError(
                "A start is for localization, which needs aerial imagery. Add --map PATH."
            )
        self.source = open_source(arguments.source, settings, bool(arguments.prior_offset))
        threads = settings.threads or max(usable_threads() - spare_cores, 1)
        self.pipeline = Pipeline(settings.updated({"threads": threads}))
        self.imagery = open_map(settings.map, self.source.tile_centres) if settings.map else None
        self._given = Start.parse(arguments.start, "--start") if arguments.start else None
        self._offset = None
        if self.imagery and not self._given:
            self._offset = prior_offset(self.source, arguments.prior_offset, "--prior-offset")
        if self._offset:
            self.truth = self.source.truth()
            if not len(self.truth):
                raise GccgError(
                    f"{self.source.name} has no position and heading to start from. "
                    "Give a rough pose with --start LAT,LON,YAW_DEG, or --start LAT,LON."
                )
            error = arguments.prior_offset or DEFAULT_OFFSET
            _log.info("Starting from the source's first pose, with the error %s.", error)

    @functools.cached_property
    def truth(self) -> Track:
        return truth_if_any(self.source, _log.warning)

    def play(
        self,
        skip: Callable[[Entry, str], None] = lambda *_: None,
        entries: Iterable[Entry] | None = None,
        overlap: bool = True,
    ) -> Iterator[tuple[Entry, Frame, Result]]:
        """From the beginning. An unusable frame is reported and given to `skip`.

        With `overlap`, the surveyor and the generator are some frames ahead of what is yielded.
        """
        self.pipeline.reset()
        if self.imagery is not None:
            self.pipeline.localize_on(self.imagery)
        self._started = self._near = False
        pictured, first_reason = False, ""
        told: tuple[str, ...] = ()
        if entries is None:
            entries = self.source.entries(self.frames)
            entries = tqdm(entries, total=self.source.count(self.frames), unit="frame")
        each = ahead if overlap else map
        for step in each(self._generate, each(self._survey, entries)):
            self._start(step.entry.stamp_ns)
            entry, frame, result = step.entry, step.frame, self._locate(step)
            faults = result.faults if result else (step.error,)
            pictured = pictured or bool(result and frame and frame.images)
            self._check_place(result)
            for fault in (fault for fault in faults if fault not in told):
                tqdm.write(
                    f"Frame {entry.number}{'' if result else ' skipped'}: {fault}", sys.stderr
                )
            first_reason, told = first_reason or "".join(faults[:1]), faults
            if result is None or frame is None:
                skip(entry, faults[0])
            else:
                yield entry, frame, result
        if not pictured:
            cause = "No camera's image is of the time of a sweep. Run 'gccg doctor'."
            raise GccgError(f"No frame gave an image. The first cause: {first_reason or cause}")
        self._require_map_reached()

    def _survey(self, entry: Entry) -> _Step:
        step = _Step(entry)
        with step.noting_errors():
            step.frame = entry.load()
            step.surveyed = self.pipeline.survey(step.frame)
            self.pipeline.surveyor.check_calibration()
        return step

    def _generate(self, step: _Step) -> _Step:
        with step.noting_errors():
            step.generated = self.pipeline.generate(step.surveyed) if step.surveyed else None
        return step

    def _locate(self, step: _Step) -> Result | None:
        if step.frame is not None:
            self.pipeline.hear(step.frame)
        with step.noting_errors():
            return self.pipeline.locate(step.generated) if step.generated else None
        return None

    def _check_place(self, result: Result | None) -> None:
        """A drive with GNSS may come onto the map from afar, so it is refused only at its end."""
        localizer = self.pipeline.localizer
        if self._near or not (self.imagery and localizer and (first := localizer.first_place)):
            return
        self._near = self.imagery.is_near(result.fix.pose if result and result.fix else first)
        if not self._near and (self._given or self._offset):
            raise GccgError(self.imagery.why_far(first, "the start"))

    def _require_map_reached(self) -> None:
        if self._near or not (self.imagery and (localizer := self.pipeline.localizer)):
            return
        if localizer.first_place is None:
            raise GccgError("No GNSS fix was usable, so there is no pose. Give --start LAT,LON.")
        raise GccgError(self.imagery.why_far(localizer.first_place, "the drive, which begins"))

    def _start(self, stamp_ns: int | None) -> None:
        """`--start` holds for the first frame, even an unusable one. A start from the truth is
        taken anew at each frame, until one has given a pose."""
        if (localizer := self.pipeline.localizer) is None or stamp_ns is None:
            return
        if self._given is not None and not self._started:
            localizer.start(dataclasses.replace(self._given, stamp_ns=stamp_ns))
            self._started = True
        elif self._offset and localizer.last is None and (true_pose := self.truth.at(stamp_ns)):
            localizer.start(Start(true_pose.offset(*self._offset), stamp_ns))

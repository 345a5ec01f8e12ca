"""A recording's frames through the pipeline, in order."""

import argparse
import logging
import sys
from collections.abc import Callable, Iterable, Iterator

from tqdm import tqdm

from gccg_ros.cli.options import settings_from
from gccg_ros.errors import FrameError, GccgError
from gccg_ros.geometry.geodesy import GeoPose, parse_offset
from gccg_ros.maps.open_map import open_map
from gccg_ros.pipeline import Pipeline, PipelineSettings, Result
from gccg_ros.recordings.open_source import open_source
from gccg_ros.recordings.settings import SourceSettings
from gccg_ros.recordings.source import Entry
from gccg_ros.sensors.frame import Frame
from gccg_ros.settings import parse_frames

_log = logging.getLogger(__name__)
_DEFAULT_OFFSET = "10,-10,5"


class RunSettings(SourceSettings, PipelineSettings):
    pass


class Playback:
    """Opens what the options of `gccg run` name."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        settings, self.frames = (
            settings_from(arguments, RunSettings()),
            parse_frames(arguments.frames),
        )
        if not settings.map and (arguments.start or arguments.prior_offset):
            raise GccgError(
                "A start is for localization, which needs aerial imagery. Add --map PATH."
            )
        self.source, self.pipeline = open_source(arguments.source, settings), Pipeline(settings)
        self._imagery = open_map(settings.map, self.source.tile_centres) if settings.map else None
        self._given = GeoPose.parse(arguments.start, "--start") if arguments.start else None
        if self._imagery and not self._given:
            text = arguments.prior_offset or _DEFAULT_OFFSET
            self._offset, self._truth = parse_offset(text, "--prior-offset"), self.source.truth()
            if not len(self._truth):
                raise GccgError(
                    f"{self.source.name} has no position and heading to start from. "
                    "Give a rough pose with --start LAT,LON,YAW_DEG."
                )
            _log.info("Starting from the source's first pose, with the error %s.", text)

    def play(
        self,
        skip: Callable[[Entry, str], None] = lambda *_: None,
        entries: Iterable[Entry] | None = None,
    ) -> Iterator[tuple[Entry, Frame, Result]]:
        """From the beginning. An unusable frame is reported and given to `skip`."""
        self.pipeline.reset()
        played, first_reason, last_reason = False, "", ""
        if entries is None:
            entries = self.source.entries(self.frames)
            entries = tqdm(entries, total=self.source.count(self.frames), unit="frame")
        for entry in entries:
            try:
                self._start(entry.stamp_ns, played)
                result = self.pipeline.process(frame := entry.load())
            except FrameError as error:
                if str(error) != last_reason:
                    tqdm.write(f"Frame {entry.number} skipped: {error}", sys.stderr)
                first_reason, last_reason = first_reason or str(error), str(error)
                skip(entry, last_reason)
                continue
            played = True
            yield entry, frame, result
        if not played:
            raise GccgError(f"No frame gave an image. The first cause: {first_reason}")

    def _start(self, stamp_ns: int | None, played: bool) -> None:
        """`--start` is the first frame's pose, usable or not. Of the true poses, one is taken
        for the first usable frame, and another only if time goes back and the track is lost."""
        if self._imagery is None or stamp_ns is None:
            return
        localizer = self.pipeline.localizer
        if self._given is not None:
            if localizer is None:
                self.pipeline.localize_from(self._given, self._imagery, stamp_ns)
        elif (localizer is None or localizer.waiting or not played) and (
            true_pose := self._truth.at(stamp_ns)
        ):
            self.pipeline.localize_from(true_pose.offset(*self._offset), self._imagery, stamp_ns)

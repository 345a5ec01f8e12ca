"""The stages in a row. The nodes, the commands and the Python API all run these classes.

Frame -> Surveyor -> Observation -> Generator -> Overhead -> Localizer -> Fix
         motion, survey             generation               matching, fusion
"""

import dataclasses
import functools
from dataclasses import dataclass

from gccg_ros.calibration.monitor import Status
from gccg_ros.fusion.fix import Fix
from gccg_ros.fusion.settings import FusionSettings
from gccg_ros.generation.generator import Generator
from gccg_ros.generation.overhead import Overhead
from gccg_ros.generation.settings import GenerationSettings
from gccg_ros.geometry.geodesy import GeoPose
from gccg_ros.localizer import Localizer, Start
from gccg_ros.maps.aerial_map import Imagery
from gccg_ros.matching.matcher import Matcher
from gccg_ros.matching.settings import MatchingSettings
from gccg_ros.sensors.frame import Frame
from gccg_ros.survey.settings import SurveySettings
from gccg_ros.surveyor import Observation, Surveyor
from gccg_ros.timing import timed


class PipelineSettings(MatchingSettings, FusionSettings, SurveySettings, GenerationSettings):
    pass


@dataclass(frozen=True)
class Result:
    observation: Observation
    overhead: Overhead
    fix: Fix | None
    """None until there is a map, and a start or a GNSS fix."""
    latency_ms: dict[str, float]
    calibration: Status
    faults: tuple[str, ...]
    """Sensors' readings that were damaged or repeated. The frame did without them."""


class Pipeline:
    """Give it the frames of one drive in order."""

    def __init__(self, settings: PipelineSettings | None = None) -> None:
        self.settings = settings or PipelineSettings()
        self.generator = Generator(self.settings)
        manifest = self.generator.manifest
        self.surveyor = Surveyor(manifest.layout, self.settings, manifest.scans)
        self.localizer: Localizer | None = None

    @functools.cached_property
    def matcher(self) -> Matcher:
        matcher = Matcher(self.settings, self.settings)
        if matcher.trained:
            matcher.trained.require_layout(self.generator.manifest.layout)
        return matcher

    def localize_on(self, imagery: Imagery) -> Localizer:
        """Begin at the next frame that has a GNSS fix, unless a start is given first."""
        if self.localizer is None or self.localizer.imagery is not imagery:
            self.localizer = Localizer(self.matcher, imagery, self.settings)
        return self.localizer

    def localize_from(
        self, start: GeoPose | Start, imagery: Imagery, stamp_ns: int | None = None
    ) -> None:
        """Begin, or begin again, with the base frame's rough pose then, or at the next frame."""
        start = start if isinstance(start, Start) else Start(start)
        if stamp_ns is not None:
            start = dataclasses.replace(start, stamp_ns=stamp_ns)
        self.localize_on(imagery).start(start)

    def reset(self) -> None:
        """Forget all earlier frames, and the start."""
        self.surveyor.reset()
        self.localizer = None

    def process(self, frame: Frame) -> Result:
        """Raises `FrameError` for an unusable frame. Go on with the next."""
        latency_ms: dict[str, float] = {}
        if self.localizer is not None and frame.gnss is not None:
            self.localizer.add_gnss(frame.gnss)
        with timed(latency_ms, "total"):
            observation, fix = self.surveyor.observe(frame), None
            latency_ms |= self.surveyor.latency_ms
            with timed(latency_ms, "generation"):
                overhead = self.generator.generate(observation.conditions)
            if self.localizer is not None:
                with timed(latency_ms, "localization"):
                    fix = self.localizer.locate(observation, overhead)
            calibration = self.surveyor.calibration
            self.surveyor.check_calibration()
        return Result(
            observation, overhead, fix, latency_ms, calibration, tuple(self.surveyor.faults)
        )

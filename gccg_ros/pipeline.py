"""The stages in a row. The nodes, the commands and the Python API all run these classes.

Frame -> Surveyor -> Observation -> Generator -> Overhead -> Localizer -> Fix
         motion, survey             generation               matching, fusion
"""

import dataclasses
import functools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from gccg_ros.ahead import give_opencv_one_thread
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
from gccg_ros.surveyor import Observation, Surveyor, warm_up
from gccg_ros.timing import timed


class PipelineSettings(MatchingSettings, FusionSettings, SurveySettings, GenerationSettings):
    pass


@dataclass(frozen=True)
class Surveyed:
    observation: Observation
    latency_ms: dict[str, float]
    calibration: Status
    faults: tuple[str, ...]
    """Sensors' readings that were damaged or repeated. The frame did without them."""
    twist_per_s: np.ndarray
    """Of the base frame, over the last step."""


@dataclass(frozen=True)
class Result(Surveyed):
    overhead: Overhead
    fix: Fix | None = None
    """None until there is a map, and a start or a GNSS fix."""


class Pipeline:
    """Give it the frames of one drive in order.

    `process` is `survey`, `generate` and `locate`. Each of those may have a thread of its own.
    """

    def __init__(self, settings: PipelineSettings | None = None) -> None:
        self.settings = settings or PipelineSettings()
        manifest = self.settings.manifest()
        give_opencv_one_thread()
        with ThreadPoolExecutor(1) as beside:
            beside.submit(warm_up, manifest.layout)
            self.generator = Generator(self.settings)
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
        self.hear(frame)
        result = self.locate(self.generate(self.survey(frame)))
        self.surveyor.check_calibration()
        return result

    def hear(self, frame: Frame) -> None:
        """Take the frame's GNSS fix, which holds even if the rest is unusable."""
        if self.localizer is not None and frame.gnss is not None:
            self.localizer.add_gnss(frame.gnss)

    def survey(self, frame: Frame) -> Surveyed:
        observation, surveyor = self.surveyor.observe(frame), self.surveyor
        state = surveyor.calibration, tuple(surveyor.faults), surveyor.twist_per_s
        return Surveyed(observation, dict(surveyor.latency_ms), *state)

    def generate(self, surveyed: Surveyed) -> Result:
        with timed(surveyed.latency_ms, "generation"):
            overhead = self.generator.generate(surveyed.observation.conditions)
        return Result(**vars(surveyed), overhead=overhead)

    def locate(self, result: Result) -> Result:
        latency_ms, fix = result.latency_ms, None
        if self.localizer is not None:
            with timed(latency_ms, "localization"):
                fix = self.localizer.locate(result.observation, result.overhead)
        latency_ms["total"] = sum(latency_ms.values())
        return dataclasses.replace(result, fix=fix)

"""Score the localizer on a recording: tracked from many starts, and frame by frame."""

import dataclasses
import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from gccg_ros.ahead import ahead
from gccg_ros.errors import FrameError, GccgError
from gccg_ros.fusion.settings import FusionSettings
from gccg_ros.geometry import rigid
from gccg_ros.geometry.geodesy import GeoPose, LocalFrame
from gccg_ros.geometry.grid import Grid
from gccg_ros.geometry.patch import resample
from gccg_ros.localizer import Localizer, Start
from gccg_ros.maps.aerial_map import Imagery
from gccg_ros.matching.map_features import MapFeatures
from gccg_ros.matching.matcher import Matcher
from gccg_ros.matching.search import Search
from gccg_ros.pipeline import Pipeline, PipelineSettings, Result
from gccg_ros.recordings.source import Entry, Source
from gccg_ros_tools.evaluation.pose_scores import PoseError, pose_error, summarise
from gccg_ros_tools.pairs.benchmark import Row

_log = logging.getLogger(__name__)
_LAST_FRAMES = 20
_BENCHMARK_REACH_M, _BENCHMARK_YAW_RAD = 20 * math.sqrt(2), math.radians(10)


class Setup(NamedTuple):
    pipeline: Pipeline
    matchers: Mapping[str, Matcher]
    """By their query."""
    source: Source
    frames: range
    imagery: Imagery


def random_start(rng: np.random.Generator, truth: GeoPose, settings: FusionSettings) -> GeoPose:
    """Uniform within the radius and the angle that the localizer is promised."""
    radius_m = settings.start_radius_m * math.sqrt(rng.random())
    bearing_rad = rng.uniform(0, math.tau)
    turn_rad = math.radians(settings.start_yaw_deg) * rng.uniform(-1, 1)
    return truth.offset(
        radius_m * math.cos(bearing_rad), radius_m * math.sin(bearing_rad), turn_rad
    )


def matchers_for(pipeline: Pipeline, queries: Sequence[str]) -> dict[str, Matcher]:
    settings = pipeline.settings
    return {query: Matcher(settings.updated({"query": query}), settings) for query in queries}


def results(
    pipeline: Pipeline, source: Source, frames: range, alone: bool = False
) -> Iterator[tuple[int, Result]]:
    """`alone` takes each frame as if it were the first."""

    def process(entry: Entry) -> tuple[int, Result] | None:
        try:
            return entry.number, pipeline.process(entry.load())
        except FrameError as error:
            _log.warning("Frame %d skipped: %s", entry.number, error)
            return None
        finally:
            if alone:
                pipeline.reset()

    pipeline.reset()
    entries = tqdm(source.entries(frames), total=source.count(frames), disable=None)
    return filter(None, ahead(process, entries))


def started(
    matcher: Matcher, imagery: Imagery, settings: FusionSettings, start: GeoPose
) -> Localizer:
    localizer = Localizer(matcher, imagery, settings)
    localizer.start(Start(start))
    return localizer


def _starts(
    truth: GeoPose, settings: PipelineSettings, count: int, away_m: float
) -> Iterator[GeoPose]:
    for number in range(count):
        start = random_start(np.random.default_rng([settings.seed, number]), truth, settings)
        if away_m:
            bearing_rad = truth.yaw_rad + math.tau * number / count
            east_m, north_m = away_m * math.cos(bearing_rad), away_m * math.sin(bearing_rad)
            start = truth.offset(east_m, north_m, start.yaw_rad - truth.yaw_rad)
        yield start


def evaluate_tracking(setup: Setup, starts: int, away_m: float) -> dict[str, Any]:
    """`away_m` moves every start that far off, further than the localizer is promised."""
    pipeline, matchers, source, frames, imagery = setup
    truth, settings = source.truth(), pipeline.settings
    localizers: list[tuple[str, Localizer]] = []
    errors: dict[str, list[PoseError]] = defaultdict(list)
    without_truth = 0
    for _, result in results(pipeline, source, frames):
        true_pose = truth.at(result.overhead.stamp_ns)
        without_truth += true_pose is None
        if true_pose is not None and not localizers:
            localizers = [
                (query, started(matcher, imagery, settings, start))
                for start in _starts(true_pose, settings, starts, away_m)
                for query, matcher in matchers.items()
            ]
        for query, localizer in localizers:
            fix = localizer.locate(result.observation, result.overhead)
            if fix is not None and true_pose is not None:
                errors[query].append(pose_error(fix.pose, true_pose, fix))
    if not errors:
        raise GccgError(
            f"No frame of {source.name} has a true pose to be scored against. "
            "To take its GNSS for that, give --truth-topic."
        )
    rows = {f"{query}, all frames": summarise(each) for query, each in errors.items()}
    rows |= {
        f"{query}, last {_LAST_FRAMES}": summarise(each[-_LAST_FRAMES * starts :])
        for query, each in errors.items()
    }
    return {"rows": rows, "frames_without_truth": without_truth}


def single_frame_errors(
    setup: Setup, listed: Mapping[int, Row] | None
) -> Iterator[tuple[str, PoseError]]:
    """The benchmark's protocol: a fresh prior for each frame, its best pose, and no gate."""
    pipeline, matchers, source, frames, imagery = setup
    truth, rng = source.truth(), np.random.default_rng(pipeline.settings.seed)
    for number, result in results(pipeline, source, frames, alone=True):
        stamp_ns = result.overhead.stamp_ns
        row = Row("", number, ()) if listed is None else listed.get(number, listed.get(stamp_ns))
        if row is None or (true_pose := truth.at(stamp_ns)) is None:
            continue
        offsets = row.offsets or tuple(rng.uniform(-1, 1, 3))
        prior = dataclasses.replace(row, offsets=offsets).prior(true_pose)
        for query, matcher in matchers.items():
            yield query, pose_error(_best_pose(matcher, imagery, result, prior), true_pose)
        if "projections" in matchers:
            generated = GeneratedImagery(result, true_pose)
            pose = _best_pose(matchers["projections"], generated, result, prior)
            yield "projections, on the generated image (Table 5)", pose_error(pose, true_pose)


def _best_pose(matcher: Matcher, imagery: Imagery, result: Result, prior: GeoPose) -> GeoPose:
    """The prior itself where the search finds nothing."""
    observation, frame = result.observation, LocalFrame(prior)
    assert observation.survey is not None  # A first frame always has it.
    match = matcher.match(
        observation.survey,
        observation.conditions,
        result.overhead,
        observation.odometry.odom_from_base,
        MapFeatures(imagery, frame),
        Search(frame.to_local(prior), _BENCHMARK_REACH_M, _BENCHMARK_YAW_RAD),
    )
    return frame.to_earth(match.modes[0].map_from_base) if match.modes else prior


class GeneratedImagery:
    """The paper's Table 5 lays a frame's own generated image at its true pose, as the map.

    That tells how well an image keeps its inputs' geometry. It cannot localize a vehicle.
    """

    def __init__(self, result: Result, truth: GeoPose) -> None:
        self._overhead, self._truth = result.overhead, truth
        self._base_from_own = rigid.planar(result.observation.base_from_grid)

    def crop(self, frame: LocalFrame, local_from_grid: np.ndarray, grid: Grid) -> np.ndarray:
        overhead, local_from_own = self._overhead, frame.to_local(self._truth) @ self._base_from_own
        rgba = overhead.as_imagery()
        return resample(rgba, overhead.grid, rigid.inverse(local_from_own) @ local_from_grid, grid)

"""Score the localizer on simulated drives through the held-out areas."""

import contextlib
import dataclasses
import functools
import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from gccg_ros.errors import FrameError
from gccg_ros.geometry import rigid
from gccg_ros.geometry.geodesy import GeoPose, LocalFrame
from gccg_ros.geometry.grid import Grid
from gccg_ros.geometry.patch import SEEN, resample
from gccg_ros.localizer import Localizer
from gccg_ros.matching.matcher import Matcher
from gccg_ros.pipeline import Pipeline, PipelineSettings, Result
from gccg_ros.simulation.drive import LOOKAHEAD_M, PERIOD_S, SimulatedDrive
from gccg_ros.simulation.place import Place
from gccg_ros.simulation.rig import random_rig
from gccg_ros_tools.evaluation.pose_scores import PoseError, pose_error, summarise
from gccg_ros_tools.evaluation.poses import matchers_for, random_start, started
from gccg_ros_tools.orthophotos.catalogue import Catalogue
from gccg_ros_tools.parallel import in_parallel
from gccg_ros_tools.training.map_changes import another_year

_EARTH = LocalFrame(GeoPose(50.0, 15.0))
"""Any place will do to put the simulation on the Earth."""
_FRAMES, _STOP_FRAMES = 66, 15
_MAP_PIXEL_M, _MAP_MARGIN_M = 0.3125, 90.0
_ODOMETRY_SCALE_ERROR = 0.007


class PatchImagery:
    """The photo around a route, as a map. `shown` is where in the place it really comes from."""

    def __init__(
        self,
        place: Place,
        shown: np.ndarray,
        laid: np.ndarray,
        length_m: float,
        rng: np.random.Generator | None,
    ) -> None:
        size_px = 8 * math.ceil((length_m + 2 * _MAP_MARGIN_M) / _MAP_PIXEL_M / 8)
        self._grid = grid = Grid.model_construct(
            size_px=size_px, extent_m=size_px * _MAP_PIXEL_M, anchor="robot"
        )
        photo = place.overhead(grid, shown)
        centres_m = np.dstack([*grid.cell_centres_m()]) @ shown[:2, :2].T + shown[:2, 3]
        photo = photo if rng is None else another_year(rng, photo, grid.cell_m)
        self._rgba = np.dstack([photo, place.holds(centres_m) * np.uint8(SEEN)])
        self._own_from_earth = rigid.inverse(laid)

    def crop(self, frame: LocalFrame, local_from_grid: np.ndarray, grid: Grid) -> np.ndarray:
        own_from_grid = self._own_from_earth @ _EARTH.to_local(frame.to_earth(local_from_grid))
        return resample(self._rgba, self._grid, own_from_grid, grid, cv2.INTER_CUBIC)


@dataclasses.dataclass(frozen=True)
class Trial:
    steps: Iterator[tuple[Result, GeoPose]]
    """Each frame's result and true pose."""
    rng: np.random.Generator
    imagery: PatchImagery
    wrong_imagery: PatchImagery
    """Another road, laid exactly along this one."""
    kinds: list[str]


def simulate_trial(pipeline: Pipeline, catalogue: Catalogue, number: int, way_m: float) -> Trial:
    """Every second drive has a changed map, and every fifth a stop. Each goes at least `way_m`."""
    rng = np.random.default_rng([pipeline.settings.seed, 7, number])
    changed, stops, speed_m_s = number % 2 == 1, number % 5 == 0, rng.uniform(6, 15)
    frames = max(_FRAMES, math.ceil(way_m / speed_m_s / PERIOD_S) + _STOP_FRAMES * stops)
    length_m = speed_m_s * frames * PERIOD_S + LOOKAHEAD_M
    pick = catalogue.random_route
    (place, route_m), (other, other_route_m) = (pick(rng, length_m) for _ in range(2))
    while other.name == place.name and np.linalg.norm(other_route_m[0] - route_m[0]) < 100:
        other, other_route_m = pick(rng, length_m)
    drive = SimulatedDrive(rng, place, route_m, random_rig(rng), speed_m_s)
    steps = _observe(pipeline, drive, frames, stops, 1 + rng.normal(0, _ODOMETRY_SCALE_ERROR))
    middle = _middle(route_m)
    imagery = PatchImagery(place, middle, middle, length_m, rng if changed else None)
    straight = np.abs((route_m - middle[:2, 3]) @ middle[:2, 1]).max() < 1
    kinds = ["changed scenery"] * changed + ["with a stop"] * stops + ["straight"] * bool(straight)
    return Trial(
        steps,
        rng,
        imagery,
        PatchImagery(other, _middle(other_route_m), middle, length_m, None),
        kinds,
    )


def evaluate_simulation(
    settings: PipelineSettings,
    queries: tuple[str, ...],
    orthophotos: Path,
    drives: int,
    workers: int,
    way_m: float = 0.0,
) -> dict[str, Any]:
    errors: dict[str, list[PoseError]] = defaultdict(list)
    job = functools.partial(_score_drive, settings, queries, orthophotos, way_m)
    for own in in_parallel([functools.partial(job, number) for number in range(drives)], workers):
        for name, each in own.items():
            errors[name] += each
    return {"rows": {name: summarise(errors[name]) for name in sorted(errors)}, "drives": drives}


def _score_drive(
    settings: PipelineSettings,
    queries: tuple[str, ...],
    orthophotos: Path,
    way_m: float,
    number: int,
) -> dict[str, list[PoseError]]:
    """The first query is also scored by kind of drive and, on half the drives, on a wrong map."""
    pipeline, matchers, catalogue = _opened(settings, queries, orthophotos)
    trial, main = simulate_trial(pipeline, catalogue, number, way_m), queries[0]
    setups = {query: (matcher, trial.imagery) for query, matcher in matchers.items()}
    if number % 2 == 0:
        setups[f"{main}, wrong map"] = matchers[main], trial.wrong_imagery
    errors: dict[str, list[PoseError]] = {name: [] for name in setups}
    localizers: dict[str, Localizer] = {}
    flagged = False
    for result, truth in trial.steps:
        if not localizers:
            start = random_start(trial.rng, truth, settings)
            localizers = {name: started(*setup, settings, start) for name, setup in setups.items()}
        for name, localizer in localizers.items():
            if fix := localizer.locate(result.observation, result.overhead):
                errors[name].append(pose_error(fix.pose, truth, fix))
        flagged |= result.observation.calibration_bad
    errors |= {f"{query}, last 20": errors[query][-20:] for query in queries}
    kinds = trial.kinds + ["calibration flagged"] * flagged
    return errors | {f"{main}, {kind}": errors[main] for kind in kinds}


@functools.lru_cache(maxsize=1)
def _opened(
    settings: PipelineSettings, queries: tuple[str, ...], orthophotos: Path
) -> tuple[Pipeline, dict[str, Matcher], Catalogue]:
    pipeline = Pipeline(settings)
    return pipeline, matchers_for(pipeline, queries), Catalogue(orthophotos, "validation")


def _observe(
    pipeline: Pipeline, drive: SimulatedDrive, frames: int, stops: bool, scale: float
) -> Iterator[tuple[Result, GeoPose]]:
    pipeline.reset()
    for number in range(frames):
        simulated = drive.step(halted=stops and 0 <= number - frames // 2 < _STOP_FRAMES)
        assert simulated.frame.odom_from_base is not None
        odom_from_base = simulated.frame.odom_from_base.copy()
        odom_from_base[:3, 3] *= scale
        frame = dataclasses.replace(simulated.frame, odom_from_base=odom_from_base)
        with contextlib.suppress(FrameError):
            yield pipeline.process(frame), _EARTH.to_earth(simulated.place_from_base)


def _middle(route_m: np.ndarray) -> np.ndarray:
    east_m, north_m = route_m[-1] - route_m[0]
    return rigid.from_euler([*route_m[len(route_m) // 2], 0], math.atan2(north_m, east_m))

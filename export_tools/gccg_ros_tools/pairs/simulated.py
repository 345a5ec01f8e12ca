"""Pairs from simulated drives, made by the same survey as runs on the vehicle."""

import functools
import math
from pathlib import Path

import numpy as np

from gccg_ros.errors import FrameError
from gccg_ros.motion.trajectory import Odometry
from gccg_ros.sensors.frame import Frame
from gccg_ros.simulation.drive import PERIOD_S, SimulatedDrive
from gccg_ros.simulation.rig import random_rig
from gccg_ros.simulation.route import Route
from gccg_ros.survey.settings import SurveySettings
from gccg_ros.surveyor import Surveyor
from gccg_ros_tools.orthophotos.catalogue import Catalogue
from gccg_ros_tools.pairs.pair import SURROUNDINGS, Pair
from gccg_ros_tools.pairs.store import PairsInfo
from gccg_ros_tools.prepared import SPLITS, Job

_SCANS = {1: 0.14, 4: 0.14, 10: 0.64, 20: 0.05, 30: 0.03}
"""The share of drives with each number of scans in CP-RSI."""
_LENGTH_M, _LEAST_M, _AHEAD_M = 130.0, 65.0, 15.0
_PAIR_SPACING_M = 9.0
_LOOKS = {True: "summer, green trees and grass", False: "early spring, bare trees and brown grass"}
"""Captions, by whether the photo was taken with leaves on the trees."""

_catalogue = functools.lru_cache(maxsize=1)(Catalogue)


class _StatedMotion:
    """A simulated vehicle's odometry errs as registered scans do, and costs nothing."""

    twist_per_s, frozen = np.zeros(6), False

    def __init__(self) -> None:
        self._last: Odometry | None = None

    def step(self, frame: Frame, *_: object) -> Odometry:
        pose, way_m = frame.odom_from_base, 0.0
        assert pose is not None
        if last := self._last:
            way_m = last.distance_m + math.dist(pose[:3, 3], last.odom_from_base[:3, 3])
        self._last = Odometry(frame.stamp_ns, pose, distance_m=way_m)
        return self._last

    def survives_time_going_back(self, *_: object) -> bool:
        return False


def simulation_jobs(
    orthophotos: Path, drives: dict[str, int], info: PairsInfo
) -> dict[str, Job[Pair]]:
    """One job for each drive. `drives` says how many each split gets."""
    return {
        f"{split}/{number:07d}": functools.partial(_job, orthophotos, split, number, info)
        for split, count in drives.items()
        for number in range(count)
    }


def _job(orthophotos: Path, split: str, number: int, info: PairsInfo) -> list[Pair]:
    rng = np.random.default_rng([info.recipe["seed"], SPLITS.index(split), number])
    return simulate_pairs(rng, _catalogue(orthophotos, split), info)


def simulate_pairs(rng: np.random.Generator, catalogue: Catalogue, info: PairsInfo) -> list[Pair]:
    """About ten pairs from one drive, with its own place, rig, weather and traffic."""
    scans = min(int(rng.choice(list(_SCANS), p=list(_SCANS.values()))), info.recipe["max_scans"])
    place, route_m = catalogue.random_route(rng, _LENGTH_M, _LEAST_M)
    rig, grid = random_rig(rng), info.layout.grid
    # A frame of six cameras costs three of one.
    step_m = rng.uniform(1.0, 2.4) + 0.2 * len(rig.more_cameras_rad)
    drive = SimulatedDrive(rng, place, route_m, rig, step_m / PERIOD_S)
    surveyor = Surveyor(info.layout, SurveySettings(scans=scans), motion=_StatedMotion)
    count = int((Route(route_m).length_m - _AHEAD_M) / step_m)
    stride = round(_PAIR_SPACING_M / step_m)
    wanted = range(int(rng.integers(2) * rng.integers(stride)), count, stride)
    pairs = []
    for number in range(wanted[-1] + 1):
        simulated = drive.step()
        try:
            surveyor.remember(simulated.frame)
        except FrameError:  # Boxed in by traffic, with no ground in sight.
            continue
        if number in wanted:
            place_from_grid = simulated.place_from_base @ surveyor.survey.base_from_grid
            place_from_centre = place_from_grid @ grid.grid_from_centre()
            assert place.land_cover is not None
            pair = Pair(
                surveyor.survey.conditions(info.channels).layers,
                place.overhead(grid, place_from_grid),
                place.overhead(SURROUNDINGS, place_from_centre),
                place.name,
                (place_from_centre[0, 3], place_from_centre[1, 3], 0.0),
                _LOOKS[place.leaf_on],
                place.on_grid(place.land_cover, grid, place_from_grid),
                place.pixel_m,
            )
            pairs.append(pair)
    return pairs

"""Pairs from simulated drives, made by the same projection as runs on the vehicle."""

import functools
from pathlib import Path

import numpy as np

from gccg_ros.errors import FrameError
from gccg_ros.geometry.patch import Layout
from gccg_ros.simulation.drive import LOOKAHEAD_M, PERIOD_S, SimulatedDrive
from gccg_ros.simulation.rig import random_rig
from gccg_ros.survey.settings import SurveySettings
from gccg_ros.surveyor import Surveyor
from gccg_ros_tools.orthophotos.catalogue import Catalogue
from gccg_ros_tools.pairs.pair import SURROUNDINGS, Pair
from gccg_ros_tools.prepared import SPLITS, Job

_SCANS = {1: 0.14, 4: 0.14, 10: 0.64, 20: 0.05, 30: 0.03}
"""The share of drives with each number of accumulated scans."""
_MAX_TRAVEL_M = 32.0
_LOOKS = {True: "summer, green trees and grass", False: "early spring, bare trees and brown grass"}
"""Captions, by whether the photo was taken with leaves on the trees."""

_catalogue = functools.lru_cache(maxsize=1)(Catalogue)


def simulation_jobs(
    orthophotos: Path, drives: dict[str, int], layout: Layout, max_scans: int, seed: int
) -> dict[str, Job[Pair]]:
    """One job for each drive. `drives` says how many each split gets."""
    return {
        f"{split}/{n:07d}": functools.partial(_job, orthophotos, split, n, layout, max_scans, seed)
        for split, count in drives.items()
        for n in range(count)
    }


def _job(
    orthophotos: Path, split: str, number: int, layout: Layout, max_scans: int, seed: int
) -> list[Pair]:
    rng = np.random.default_rng([seed, SPLITS.index(split), number])
    return simulate_pairs(rng, _catalogue(orthophotos, split), layout, max_scans)


def simulate_pairs(
    rng: np.random.Generator, catalogue: Catalogue, layout: Layout, max_scans: int
) -> list[Pair]:
    """About four pairs from one short drive, with its own place, rig, weather and traffic."""
    scans = min(int(rng.choice(list(_SCANS), p=list(_SCANS.values()))), max_scans)
    wanted = {int(rng.integers(scans)), scans, scans + 3, scans + 6}
    duration_s = max(wanted) * PERIOD_S
    speed_m_s = min(rng.triangular(0, 10, 24) * (rng.random() > 0.04), _MAX_TRAVEL_M / duration_s)
    place, route_m = catalogue.random_route(rng, speed_m_s * duration_s + LOOKAHEAD_M)
    grid = layout.grid
    span_deg = 230 if grid.anchor == "camera" else 360
    drive = SimulatedDrive(rng, place, route_m, random_rig(rng), speed_m_s, span_deg)
    surveyor = Surveyor(layout, SurveySettings(scans=scans))
    pairs = []
    for number in range(max(wanted) + 1):
        simulated = drive.step()
        try:
            if number not in wanted:
                surveyor.remember(simulated.frame)
                continue
            observation = surveyor.observe(simulated.frame)
        except FrameError:  # Boxed in by traffic, with no ground in sight.
            continue
        place_from_grid = simulated.place_from_base @ observation.base_from_grid
        place_from_centre = place_from_grid @ grid.grid_from_centre()
        aerial = (
            place.overhead(grid, place_from_grid),
            place.overhead(SURROUNDINGS, place_from_centre),
        )
        x_m, y_m = place_from_centre[:2, 3]
        where = place.name, (x_m, y_m, 0.0)
        pairs.append(Pair(observation.conditions.layers, *aerial, *where, _LOOKS[place.leaf_on]))
    return pairs

"""Real drives laid on real roads where they were not recorded: any accepted pose is wrong.

python test/benchmarks/wrong_places.py HALF RUNS_A_DRIVE RECORDING... [NAME=VALUE...]

HALF is `gate` or `report`, and chooses the maps. Give each half its own drives. The roads on the
pictures are model-labelled.
"""

import functools
import math
import sys
from pathlib import Path

import cv2
import numpy as np
import rasterio
import rasterio.warp
import yaml

from gccg_ros.cli.playback import RunSettings
from gccg_ros.files import read_rgb
from gccg_ros.fusion.fix import Reason
from gccg_ros.geometry import rigid
from gccg_ros.geometry.geodesy import GeoPose, LocalFrame
from gccg_ros.pipeline import Pipeline
from gccg_ros.recordings.open_source import open_source
from gccg_ros.recordings.source import ALL_FRAMES
from gccg_ros.simulation.place import Place
from gccg_ros.simulation.route import Route
from gccg_ros_tools.evaluation.poses import random_start, results, started
from gccg_ros_tools.orthophotos import estonia, pardubice

DATA = Path(__file__).parents[3] / "shared/data"
EARTH = LocalFrame(GeoPose(50, 15))
ROADS_PX = {
    "kitti/elsewhere/a.jpg": [
        [(450, 790), (1270, 790)],
        [(430, 965), (1270, 985)],
        [(0, 420), (370, 30)],
        [(520, 120), (1270, 340)],
    ],
    "kitti/elsewhere/b.jpg": [
        [(310, 1230), (440, 930), (620, 720), (900, 440), (1270, 60)],
        [(10, 1000), (200, 600), (390, 260), (410, 20)],
    ],
    "kitti/aerial_0009.tif": [[(470, 1230), (640, 680), (900, 20)], [(10, 520), (630, 660)]],
    "kitti/aerial_0002.tif": [
        [(1270, 420), (820, 590), (150, 890)],
        [(1000, 620), (1060, 940), (1130, 1150)],
        [(190, 980), (320, 1270)],
    ],
    "nuscenes/aerial.tif": [[(50, 520), (630, 880), (1150, 1200)]],
}
HALVES = {
    "gate": ["kitti/elsewhere/a.jpg", "kitti/aerial_0009.tif", "estonia_20cm"],
    "report": [
        "kitti/elsewhere/b.jpg",
        "kitti/aerial_0002.tif",
        "nuscenes/aerial.tif",
        "pardubice",
    ],
}
OUT_OF_REACH_M, OUT_OF_REACH_RAD = 55, math.radians(45)
"""On its own tile, a drive starts at least this far from its true pose, or is turned this far."""


class Photo:
    """A place's photo as a map, with the place's frame at EARTH."""

    def __init__(self, place):
        self._place = place

    def crop(self, frame, local_from_grid, grid):
        place_from_grid = EARTH.to_local(frame.to_earth(local_from_grid))
        centres_m = np.dstack(grid.cell_centres_m()) @ place_from_grid[:2, :2].T
        alpha = self._place.holds(centres_m + place_from_grid[:2, 3]) * np.uint8(255)
        return np.dstack([self._place.overhead(grid, place_from_grid), alpha])


@functools.cache
def roads(name):
    """Each with its place."""
    if name in ROADS_PX:
        pixel_m = 0.3 if "nuscenes" in name else 0.196
        lines_m = [np.multiply(line, [pixel_m, -pixel_m]) for line in ROADS_PX[name]]
        places = [Place(name, read_rgb(DATA / name), pixel_m, lines_m)]
    else:
        reader = pardubice if name == "pardubice" else estonia
        places = [site() for site in reader.sites(DATA / "orthophotos" / name, "train")]
    routes = [(place, Route(line_m)) for place in places for line_m in place.routes_m]
    return [(place, route) for place, route in routes if route.length_m > 50]


def near_the_truth(name, place_from_base, truth):
    if truth is None or not name.endswith(".tif"):
        return False
    with rasterio.open(DATA / name) as file:
        (x,), (y,) = rasterio.warp.transform(
            "EPSG:4326", file.crs, [truth.lon_deg], [truth.lat_deg]
        )
        true_m = np.multiply(~file.transform * (x, y), [0.196, -0.196])
    turn_rad = math.remainder(rigid.yaw_of(place_from_base) - truth.yaw_rad, math.tau)
    near = math.dist(true_m, place_from_base[:2, 3]) < OUT_OF_REACH_M
    return near and abs(turn_rad) < OUT_OF_REACH_RAD


def placement(rng, name, start_from_middle, truth):
    """The middle of the drive on a road, either way along it."""
    while True:
        place, route = roads(name)[rng.integers(len(roads(name)))]
        x_m, y_m, yaw_rad = route.pose(rng.uniform(0.15, 0.85) * route.length_m, rng.uniform(-2, 2))
        place_from_middle = rigid.from_planar(x_m, y_m, yaw_rad + math.pi * rng.integers(2))
        place_from_start = place_from_middle @ rigid.inverse(start_from_middle)
        if not near_the_truth(name, place_from_start, truth):
            return Photo(place), EARTH.to_earth(place_from_start)


def runs(half, count, path, settings):
    """For each run: its map, its accepted and `ok` frames, and its peaks' best figures."""
    pipeline, source = Pipeline(settings), open_source(path, settings)
    steps = [result for _, result in results(pipeline, source, ALL_FRAMES)]
    first, last = (steps[n].observation.odometry for n in (0, -1))
    middle = next(
        s.observation.odometry
        for s in steps
        if s.observation.odometry.distance_m > last.distance_m / 2
    )
    truth, rng = (
        source.truth().at(first.stamp_ns),
        np.random.default_rng([settings.seed, len(steps)]),
    )
    for number in range(count):
        name = HALVES[half][number % len(HALVES[half])]
        imagery, pose = placement(rng, name, middle.since(first)[0], truth)
        localizer = started(pipeline.matcher, imagery, settings, random_start(rng, pose, settings))
        fixes = [localizer.locate(step.observation, step.overhead) for step in steps]
        peaks = np.nan_to_num(
            [(f.findings.height, f.findings.lead, f.findings.evidence) for f in fixes]
        )
        accepted, ok = sum(f.accepted for f in fixes), sum(f.reason is Reason.OK for f in fixes)
        yield name, accepted, ok, *peaks.max(axis=0)


def main(half, count, *words):
    changes = dict(word.split("=") for word in words if "=" in word)
    settings = RunSettings(threads=1, check_calibration=False)
    settings = settings.updated({name: yaml.safe_load(text) for name, text in changes.items()})
    cv2.setNumThreads(1)
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)  # Of GeoTIFF tags.
    for path in (Path(word) for word in words if "=" not in word):
        names, *columns = zip(*runs(half, int(count), path, settings), strict=True)
        accepted, ok, heights, leads, shares = map(np.array, columns)
        print(
            f"{path.name}: {len(names)} runs, {accepted.sum()} frames accepted, {ok.sum()} ok. "
            f"Highest peak {heights.max():.2f}, largest lead {leads.max():.2f}. "
            f"Nearest the gate: "
            f"{np.sort(shares)[:-4:-1].round(2)} of it, first on {names[shares.argmax()]}.",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])

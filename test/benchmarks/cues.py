"""What each cue and each constant is worth, on the real drives that have a tile.

python test/benchmarks/cues.py ablation|constants DRIVE_0002 DRIVE_0009

`constants` halves and doubles each number that is a constant of the stages' modules.
"""

import functools
import importlib
import multiprocessing
import sys
from pathlib import Path

import cv2
import numba
import numpy as np

from gccg_ros.maps.open_map import open_map
from gccg_ros.matching.cues import CUES
from gccg_ros.matching.matcher import WEIGHTS, Matcher
from gccg_ros.pipeline import Pipeline, PipelineSettings
from gccg_ros.recordings.kitti import KittiDrive
from gccg_ros_tools.evaluation.pose_scores import pose_error
from gccg_ros_tools.evaluation.poses import random_start, started

TILES = Path(__file__).parents[3] / "shared/data/kitti"
SETTINGS = PipelineSettings(threads=1, check_calibration=False, query="both")
USUAL = WEIGHTS | {"generated": 0}
EARLY = (
    "motion.registration",
    "motion.estimator",
    "survey.ground",
    "survey.cells",
    "survey.painter",
    "survey.reflectance",
)
LATE = (
    "matching.cues",
    "matching.correlation",
    "matching.modes",
    "fusion.distinctness",
    "fusion.tracker",
)
FIXED = {"CELL_M", "_PLAN_M", "_COLUMN_M", "_NEVER_M", "_TOP_STEP_M", "_FADED", "_SURE"}
"""The sizes of arrays depend on these, or they only stand for infinity or zero."""


def observe(path):
    drive, pipeline = KittiDrive(Path(path)), Pipeline(SETTINGS)
    truth, results = drive.truth(), map(pipeline.process, map(drive.frame, drive.numbers))
    steps = [(r.observation, r.overhead, truth.at(r.overhead.stamp_ns)) for r in results]
    return steps, TILES / f"aerial_{drive.name[17:21]}.tif"


def localize(drive, matcher, seed):
    steps, tile = drive
    start = random_start(np.random.default_rng([0, seed]), steps[0][2], SETTINGS)
    localizer = started(matcher, open_map(str(tile)), SETTINGS, start)
    fixes = [localizer.locate(observation, overhead) for observation, overhead, _ in steps]
    return [
        (pose_error(fix.pose, step[2], fix), fix.findings)
        for fix, step in zip(fixes, steps, strict=True)
    ]


def row(name, drives, starts, weights=USUAL, **changes):
    matcher = Matcher(SETTINGS.updated(changes), SETTINGS, lambda _: None, weights)
    second, ninth = ([localize(drive, matcher, seed) for seed in range(starts)] for drive in drives)
    errors, findings = zip(*(step for run in second for step in run), strict=True)
    worst_m = [max(error.distance_m for error, _ in run[-10:]) for run in ninth]
    sigmas = [max(e.sigmas, e.yaw_sigmas) for run in second + ninth for e, _ in run if e.accepted]
    cells = [
        f"{np.nanmean([each.height for each in findings]):.1f}",
        f"{np.nanmean([each.lead for each in findings]):.1f}",
        f"{np.mean([error.ok for error in errors]):.0%}",
        f"{np.median([error.distance_m for run in second for error, _ in run[-20:]]):.2f} m",
        f"{np.mean(np.less(worst_m, 2)):.0%}",
        f"{max(sigmas, default=0):.1f}",
    ]
    return f"| {name} | {' | '.join(cells)} |"


def ablation(paths):
    drives, trained = [observe(path) for path in paths], "matcher"
    yield row("All", drives, 20)
    yield row("All and generated", drives, 20, WEIGHTS)
    for cue in CUES:
        yield row(f"Without {cue}", drives, 5, USUAL | {cue: 0})
        yield row(f"Only {cue}", drives, 5, {cue: 1})
    yield row("Only generated", drives, 5, {"generated": 1})
    yield row("All and trained", drives, 5, matcher=trained)
    yield row("Only trained", drives, 5, {"trained": 1}, matcher=trained)


def constants(paths):
    jobs = [
        (module, name, factor)
        for module in (*EARLY, *LATE)
        for name, value in vars(importlib.import_module(f"gccg_ros.{module}")).items()
        if isinstance(value, float) and name.isupper() and name not in FIXED
        for factor in (0.5, 2)
    ]
    observed.extend(observe(path) for path in paths)
    with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
        yield from pool.imap(functools.partial(changed, paths), jobs)


observed = []


def changed(paths, job):
    """In a process of its own. Kernels hold their constants, so that module's are compiled anew."""
    module_name, name, factor = job
    module = importlib.import_module(f"gccg_ros.{module_name}")
    setattr(module, name, getattr(module, name) * factor)
    for key, value in list(vars(module).items()):
        if (
            isinstance(value, numba.core.dispatcher.Dispatcher)
            and name in value.py_func.__code__.co_names
        ):
            setattr(module, key, numba.jit(value.py_func, **value.targetoptions))
    drives = [observe(path) for path in paths] if module_name in EARLY else observed
    return row(f"{module_name}.{name} x {factor}", drives, 1)


if __name__ == "__main__":
    cv2.setNumThreads(0)
    print("| | Height | Lead | `ok` | Last 20 | 0009 within 2 m | Worst accepted, sigma |")
    for line in {"ablation": ablation, "constants": constants}[sys.argv[1]](sys.argv[2:]):
        print(line, flush=True)

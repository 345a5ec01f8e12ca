"""`map_from_base` of a mosaic's keyframes, by their numbers. Some may be left out."""

import bisect
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gccg_ros.errors import GccgError
from gccg_ros.fusion import course
from gccg_ros.generation.mosaic import Keyframe
from gccg_ros.geometry import rigid
from gccg_ros.geometry.geodesy import LocalFrame
from gccg_ros.sensors.frame import GnssFix

MAX_CARRY_M = 100.0
"""How far odometry may carry a known pose."""
_MAX_GNSS_YAW_SIGMA_RAD, _MAX_UNSEEN_START_S = math.radians(5), 2.0


class KeyframeFix(NamedTuple):
    """A fix, with the frame that brought it."""

    keyframe: Keyframe
    fix: GnssFix
    twist_per_s: np.ndarray


def on_the_earth(keyframes: Sequence[Keyframe], frame: LocalFrame) -> dict[int, np.ndarray]:
    """A keyframe without a pose borrows a neighbour's, if one is near."""
    known = {n: frame.to_local(s.pose) for n, s in enumerate(keyframes) if s.pose is not None}
    numbers, poses = list(known), {}
    for number, keyframe in enumerate(keyframes):
        after = bisect.bisect_left(numbers, number)
        apart_m = {
            n: abs(keyframes[n].odometry.distance_m - keyframe.odometry.distance_m)
            for n in numbers[max(after - 1, 0) : after + 1]
            if keyframes[n].odometry.lines_up_with(keyframe.odometry)
        }
        if apart_m and apart_m[nearest := min(apart_m, key=apart_m.__getitem__)] <= MAX_CARRY_M:
            poses[number] = known[nearest] @ keyframe.odometry.since(keyframes[nearest].odometry)[0]
    return poses


def by_gnss(
    keyframes: Sequence[Keyframe], fixes: Sequence[KeyframeFix], frame: LocalFrame
) -> dict[int, np.ndarray]:
    """The odometry about each keyframe is laid on the fixes of that stretch, but for the strays."""
    by_epoch, last_ns, poses = defaultdict(list), 0, {}
    for keyframe, fix, twist_per_s in fixes:
        since_s = (fix.stamp_ns - keyframe.odometry.stamp_ns) * 1e-9
        if abs(since_s) < 1:
            then = keyframe.odometry.odom_from_base @ rigid.from_twist(twist_per_s * since_s)
            places_m = frame.to_local(fix.position)[:2, 3], then[:2] @ [*fix.antenna_m, 0, 1]
            share, last_ns = course.independent_share((fix.stamp_ns - last_ns) * 1e-9), fix.stamp_ns
            placed = course.PlacedFix(last_ns, places_m[0], fix.covariance_m2, places_m[1], share)
            by_epoch[keyframe.odometry.epoch].append((keyframe.odometry, placed))
    for number, odometry in enumerate(keyframe.odometry for keyframe in keyframes):
        own = by_epoch[odometry.epoch]
        first, last = (
            bisect.bisect(own, odometry.distance_m + carry_m, key=lambda each: each[0].distance_m)
            for carry_m in (-MAX_CARRY_M, MAX_CARRY_M)
        )
        placed_fixes = [placed for then, placed in own[first:last] if then.lines_up_with(odometry)]
        map_from_odom, sigma_rad = (
            course.robust_fit(placed_fixes) if placed_fixes else (np.eye(4), math.inf)
        )
        if sigma_rad < course.UNKNOWN_YAW_SIGMA_RAD:
            sigma_rad *= course.scatter_share(placed_fixes, map_from_odom)
        if sigma_rad <= _MAX_GNSS_YAW_SIGMA_RAD:
            poses[number] = map_from_odom @ rigid.planar(odometry.odom_from_base)
    return poses


def by_odometry(
    keyframes: Sequence[Keyframe], map_from_start: np.ndarray, start_ns: int | None
) -> dict[int, np.ndarray]:
    """In one unbroken stretch of odometry: the first if the start has a stamp, else the longest."""
    poses = [keyframe.odometry for keyframe in keyframes]
    breaks = [not earlier.lines_up_with(later) for earlier, later in itertools.pairwise(poses)]
    stretches = [0, *itertools.accumulate(breaks)]
    stretch = 0 if start_ns is not None else Counter(stretches).most_common(1)[0][0]
    own = {n: odometry for n, odometry in enumerate(poses) if stretches[n] == stretch}
    first, *later = own.values()
    if start_ns is not None and (unseen_s := (first.stamp_ns - start_ns) * 1e-9) > 0:
        if unseen_s > _MAX_UNSEEN_START_S or not later:
            raise GccgError(
                f"--start is the first frame's pose, but the first {unseen_s:.1f} s are unusable. "
                "Leave them out with --frames, and give the pose there."
            )
        second = later[min(2, len(later) - 1)]  # The vehicle is taken to have kept that pace.
        twist = rigid.planar_log(second.since(first)[0]) / (
            (second.stamp_ns - first.stamp_ns) * 1e-9
        )
        map_from_start = map_from_start @ rigid.planar_exp(twist * unseen_s)
    return {n: map_from_start @ odometry.since(first)[0] for n, odometry in own.items()}

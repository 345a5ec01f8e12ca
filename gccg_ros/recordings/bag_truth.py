"""The true poses in a bag: Earth-fixed poses, or fixes with an IMU's heading or their course."""

import itertools
import math
from collections.abc import Iterator
from types import SimpleNamespace

import numpy as np

from gccg_ros.errors import FrameError
from gccg_ros.geometry import rigid
from gccg_ros.geometry.geodesy import GeoPose, LocalFrame
from gccg_ros.geometry.transform_buffer import TransformBuffer
from gccg_ros.recordings import message_types as kinds
from gccg_ros.recordings.bag_files import Bag
from gccg_ros.recordings.bag_topics import TRUTH_OPTION, choose, truth_topics
from gccg_ros.recordings.settings import SourceSettings
from gccg_ros.recordings.track import Track
from gccg_ros.sensors.ego_motion import gnss_fix
from gccg_ros.sensors.frame import GnssFix
from gccg_ros.sensors.messages import matrix_of, stamp_of

_ORIGIN = SimpleNamespace(x=0, y=0, z=0)
_COURSE_M = 3.0


def read_truth(
    bag: Bag, settings: SourceSettings, transforms: TransformBuffer, base_frame: str
) -> Track:
    candidates = truth_topics(bag, settings)

    def only(kind: str, what: str) -> str:
        return choose(bag, [], [kind], what, TRUTH_OPTION, candidates[kind])[0]

    if not candidates.get(kinds.POSE, candidates.get(kinds.FIX)):
        return Track([])
    if kinds.POSE in candidates:
        return Track(
            (stamp_of(m), GeoPose.from_ecef(matrix_of(m.pose.position, m.pose.orientation, topic)))
            for topic, m in bag.messages([only(kinds.POSE, "true pose")])
        )
    messages = bag.messages([only(kinds.FIX, "true position")])
    found = (gnss_fix(message, transforms, base_frame) for _, message in messages)
    fixes = sorted(filter(None, found), key=lambda fix: fix.stamp_ns)
    headings = {}
    if candidates[kinds.IMU]:
        headings = _imu_headings(bag, only(kinds.IMU, "true heading"), transforms, base_frame)
    return Track(_base_poses(fixes, headings or _courses(fixes)))


def _imu_headings(
    bag: Bag, topic: str, transforms: TransformBuffer, base_frame: str
) -> dict[int, float]:
    """By stamp, taken to be east-north-up (REP 145). One that stays identity is not measured."""
    headings, measured = {}, False
    for _, imu in bag.messages([topic]):
        if imu.orientation_covariance[0] != -1:
            try:
                enu_from_imu = matrix_of(_ORIGIN, imu.orientation, topic)
            except FrameError:  # This IMU gives no orientation.
                continue
            measured = measured or not np.array_equal(enu_from_imu, np.eye(4))
            imu_from_base = transforms.lookup(imu.header.frame_id, base_frame, stamp_of(imu))
            headings[stamp_of(imu)] = rigid.yaw_of(enu_from_imu @ imu_from_base)
    return dict(sorted(headings.items())) if measured else {}


def _courses(fixes: list[GnssFix]) -> dict[int, float]:
    """Of a vehicle that drives forward, from fixes that are some metres apart."""
    kept = fixes[:1]
    for fix in fixes:
        if math.dist(fix.position.ecef_m(), kept[-1].position.ecef_m()) > _COURSE_M:
            kept.append(fix)
    courses = {}
    for before, after in itertools.pairwise(kept):
        east_m, north_m = LocalFrame(before.position).to_local(after.position)[:2, 3]
        courses[(before.stamp_ns + after.stamp_ns) // 2] = math.atan2(north_m, east_m)
    return courses


def _base_poses(fixes: list[GnssFix], headings: dict[int, float]) -> Iterator[tuple[int, GeoPose]]:
    stamps_ns, yaws_rad = np.array(list(headings)), np.unwrap(list(headings.values()))
    for fix in fixes if headings else ():
        turn = rigid.from_planar(0, 0, float(np.interp(fix.stamp_ns, stamps_ns, yaws_rad)))
        base = turn @ rigid.from_planar(*np.negative(fix.antenna_m))
        yield fix.stamp_ns, LocalFrame(fix.position).to_earth(base)

"""The true poses in a bag: Earth-fixed poses, or GNSS fixes with an IMU's heading."""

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
from gccg_ros.sensors.messages import matrix_of, stamp_of

_ORIGIN = SimpleNamespace(x=0, y=0, z=0)


def read_truth(
    bag: Bag, settings: SourceSettings, transforms: TransformBuffer, base_frame: str
) -> Track:
    candidates = truth_topics(bag, settings)

    def only(kind: str, what: str) -> str:
        return choose(bag, [], [kind], what, TRUTH_OPTION, candidates[kind])[0]

    if not all(candidates.values()):
        return Track([])
    if kinds.POSE in candidates:
        return Track(
            (stamp_of(m), GeoPose.from_ecef(matrix_of(m.pose.position, m.pose.orientation, topic)))
            for topic, m in bag.messages([only(kinds.POSE, "true pose")])
        )
    topics = only(kinds.FIX, "true position"), only(kinds.IMU, "true heading")
    return Track(_fused(bag, *topics, transforms, base_frame))


def _fused(
    bag: Bag, fix_topic: str, imu_topic: str, transforms: TransformBuffer, base_frame: str
) -> Iterator[tuple[int, GeoPose]]:
    """The IMU's orientation is taken to be east-north-up (REP 145)."""
    stamps_ns, yaws_rad = [], []
    for _, imu in bag.messages([imu_topic]):
        if imu.orientation_covariance[0] != -1:
            try:
                enu_from_imu = matrix_of(_ORIGIN, imu.orientation, imu_topic)
            except FrameError:  # This IMU gives no orientation.
                continue
            imu_from_base = transforms.lookup(imu.header.frame_id, base_frame, stamp_of(imu))
            stamps_ns.append(stamp_of(imu))
            yaws_rad.append(rigid.yaw_of(enu_from_imu @ imu_from_base))
    if not stamps_ns:
        return
    order = np.argsort(stamps_ns)
    times_ns, headings_rad = np.take(stamps_ns, order), np.unwrap(np.take(yaws_rad, order))
    for _, fix in bag.messages([fix_topic]):
        if fix.status.status >= 0 and math.isfinite(fix.latitude + fix.longitude):
            yaw_rad = float(np.interp(stamp_of(fix), times_ns, headings_rad))
            antenna_m = transforms.lookup(base_frame, fix.header.frame_id, stamp_of(fix))[:3, 3]
            base = rigid.from_euler([0, 0, 0], yaw_rad) @ rigid.from_euler(-antenna_m)
            yield stamp_of(fix), LocalFrame(GeoPose(fix.latitude, fix.longitude)).to_earth(base)

"""The true poses in a bag: Earth-fixed poses, or GNSS fixes with an IMU's heading."""

import math
from collections.abc import Iterator, Sequence
from types import SimpleNamespace

import numpy as np

from gccg_ros.errors import FrameError
from gccg_ros.geometry import rigid
from gccg_ros.geometry.geodesy import GeoPose, LocalFrame
from gccg_ros.geometry.transform_buffer import TransformBuffer
from gccg_ros.recordings import message_types as kinds
from gccg_ros.recordings.bag_files import Bag
from gccg_ros.recordings.bag_topics import choose
from gccg_ros.recordings.track import Track
from gccg_ros.sensors.messages import matrix_of, stamp_of

EARTH_FRAME = "earth"
_OPTION = "--truth-topic"
_ORIGIN = SimpleNamespace(x=0, y=0, z=0)


def read_truth(
    bag: Bag, chosen: Sequence[str], transforms: TransformBuffer, base_frame: str
) -> Track:
    if chosen:
        chosen = choose(bag, chosen, (kinds.POSE, kinds.FIX, kinds.IMU), "truth", _OPTION, [])

    def candidates(kind: str) -> list[str]:
        return [topic for topic in bag.topics_of(kind) if topic in chosen or not chosen]

    def only(kind: str, what: str, topics: list[str]) -> str:
        return choose(bag, [], [kind], what, _OPTION, topics)[0]

    poses = [
        t
        for t in candidates(kinds.POSE)
        if (m := bag.first(t)) and m.header.frame_id == EARTH_FRAME
    ]
    if poses:
        return Track(
            (stamp_of(m), GeoPose.from_ecef(matrix_of(m.pose.position, m.pose.orientation, topic)))
            for topic, m in bag.messages([only(kinds.POSE, "true pose", poses)])
        )
    fixes, imus = candidates(kinds.FIX), candidates(kinds.IMU)
    if not fixes or not imus:
        return Track([])
    fix_topic, imu_topic = (
        only(kinds.FIX, "true position", fixes),
        only(kinds.IMU, "true heading", imus),
    )
    return Track(_fused(bag, fix_topic, imu_topic, transforms, base_frame))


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

"""Write bags the way other tools and drivers do."""

import contextlib
import dataclasses

import numpy as np
from rosbags import rosbag1, rosbag2

from gccg_ros.geometry import rigid
from gccg_ros.recordings.frame_messages import frame_messages
from gccg_ros.recordings.kitti import KittiDrive
from gccg_ros.recordings.message_types import typestore

ROS2 = typestore(False)


def new(kind, *fields):
    return ROS2.types[kind.replace("/", "/msg/")](*fields)


def header(stamp_ns, frame):
    return new("std_msgs/Header", new("builtin_interfaces/Time", *divmod(stamp_ns, 10**9)), frame)


def quaternion(matrix):
    return new("geometry_msgs/Quaternion", *rigid.quaternion_of(matrix))


def pose(matrix):
    return new("geometry_msgs/Pose", new("geometry_msgs/Point", *matrix[:3, 3]), quaternion(matrix))


def tf(stamp_ns, *links):
    def one(parent, child, matrix):
        parts = new("geometry_msgs/Vector3", *matrix[:3, 3]), quaternion(matrix)
        transform = new("geometry_msgs/Transform", *parts)
        return new("geometry_msgs/TransformStamped", header(stamp_ns, parent), child, transform)

    return new("tf2_msgs/TFMessage", [one(*link) for link in links])


def messages_of(drive, count):
    """For each frame: the frame, its true pose, and its standard messages by topic."""
    source = KittiDrive(drive)
    truth = source.truth()
    for frame in map(source.frame, source.numbers[:count]):
        by_topic = {
            "/" + t.lstrip("/"): ROS2.deserialize_cdr(d, k)
            for t, k, d in frame_messages(frame, None)
        }
        yield frame, truth.at(frame.stamp_ns), by_topic


def plain_records(drive, count=4):
    return [
        (f.stamp_ns, *item)
        for f, _, by_topic in messages_of(drive, count)
        for item in by_topic.items()
    ]


def as_ros1(value):
    if isinstance(value, list):
        return [as_ros1(item) for item in value]
    if not dataclasses.is_dataclass(value):
        return value
    kind = typestore(True).types[value.__msgtype__]
    names = [name for name, _ in typestore(True).fielddefs[value.__msgtype__][1]]
    return kind(**{name: as_ros1(getattr(value, name.lower(), 0)) for name in names})


def write(path, records, storage="SQLITE3", compression=None):
    """`records` are times, topics and ROS 2 messages. A path ending in .bag gets a ROS 1 bag."""
    ros1, connections = path.suffix == ".bag", {}
    if ros1:
        writer = rosbag1.Writer(path)
        if compression:
            writer.set_compression(writer.CompressionFormat[compression])
    else:
        writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
        if compression:
            writer.set_compression(
                rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD
            )
    store = typestore(ros1)
    with contextlib.ExitStack() as stack:
        stack.enter_context(writer)
        for time_ns, topic, message, *damage in records:
            kind = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=store)
            data = (
                store.serialize_ros1(as_ros1(message), kind)
                if ros1
                else store.serialize_cdr(message, kind)
            )
            writer.write(connections[topic], time_ns, bytes(data[: damage[0]] if damage else data))
    return path


def gnss(stamp_ns, frame, truth):
    """A NavSatFix and an Imu."""
    head, nine, still = header(stamp_ns, frame), np.zeros(9), new("geometry_msgs/Vector3", 0, 0, 0)
    status = new("sensor_msgs/NavSatStatus", 0, 1)
    orientation = quaternion(rigid.from_euler([0, 0, 0], truth.yaw_rad))
    fix = new("sensor_msgs/NavSatFix", head, status, truth.lat_deg, truth.lon_deg, 0, nine, 0)
    return fix, new("sensor_msgs/Imu", head, orientation, nine, still, nine, still, nine)


def odometry(stamp_ns, frame, x_m, child="base_link"):
    zero, unstated = new("geometry_msgs/Vector3", 0, 0, 0), np.zeros(36)
    twist = new(
        "geometry_msgs/TwistWithCovariance", new("geometry_msgs/Twist", zero, zero), unstated
    )
    place = new("geometry_msgs/PoseWithCovariance", pose(rigid.from_euler([x_m, 0, 0])), unstated)
    return new("nav_msgs/Odometry", header(stamp_ns, frame), child, place, twist)

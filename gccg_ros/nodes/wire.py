"""The messages between the nodes."""

import array
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, Pose, Quaternion, Transform, TransformStamped, Vector3
from nav_msgs.msg import MapMetaData
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import Image, PointCloud2, PointField
from std_msgs.msg import Header

from gccg_ros.geometry import rigid
from gccg_ros.geometry.grid import Grid

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
STAGE_QOS = QoSProfile(depth=2, durability=DurabilityPolicy.TRANSIENT_LOCAL)
"""Reliable and latched, so that the first frame does not race the next node's start."""
_STATIC = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
TF_TOPICS = (("/tf", False, 100), ("/tf_static", True, _STATIC))
"""Each topic, whether it is static, and its QoS."""


def time_message(stamp_ns: int) -> Time:
    seconds, nanoseconds = divmod(stamp_ns, 1_000_000_000)
    return Time(sec=seconds, nanosec=nanoseconds)


def header(stamp_ns: int, frame: str) -> Header:
    return Header(stamp=time_message(stamp_ns), frame_id=frame)


def payload(values: bytes) -> array.array:
    """rclpy takes this type as it is, and checks any other byte by byte."""
    return array.array("B", values)


def image_message(pixels: np.ndarray, head: Header) -> Image:
    """A grey or RGB picture."""
    height, width, channels = np.atleast_3d(pixels).shape
    encoding = {1: "mono8", 3: "rgb8"}[channels]
    message = Image(header=head, height=height, width=width, encoding=encoding)
    message.step, message.data = width * channels, payload(pixels.tobytes())
    return message


def publish_if_wanted(publisher: Any, pixels: np.ndarray, head: Header) -> None:
    if publisher.get_subscription_count():
        publisher.publish(image_message(pixels, head))


def ground_cloud(
    image: np.ndarray,
    covered: np.ndarray,
    grid: Grid,
    head: Header,
    origin_m: tuple[float, ...] = (0, 0, 0),
) -> PointCloud2:
    """The picture as coloured points on the ground, which RViz can show with no plugin."""
    points = np.zeros((np.count_nonzero(covered), 4), "<f4")
    points[:, :2] = np.dstack(grid.cell_centres_m())[covered]
    points[:, :3] += origin_m
    points.view(np.uint8)[:, 12:15] = image[covered][:, ::-1]
    fields = [
        PointField(name=name, offset=4 * column, datatype=PointField.FLOAT32, count=1)
        for column, name in enumerate(("x", "y", "z", "rgb"))
    ]
    message = PointCloud2(header=head, height=1, width=len(points), fields=fields, is_dense=True)
    message.point_step = 16
    message.row_step = points.nbytes
    message.data = payload(points.tobytes())
    return message


def pose_message(frame_from_body: np.ndarray) -> Pose:
    x_m, y_m, z_m = frame_from_body[:3, 3].tolist()
    x, y, z, w = rigid.quaternion_of(frame_from_body).tolist()
    return Pose(position=Point(x=x_m, y=y_m, z=z_m), orientation=Quaternion(x=x, y=y, z=z, w=w))


def transform_message(head: Header, child: str, parent_from_child: np.ndarray) -> TransformStamped:
    pose = pose_message(parent_from_child)
    translation = Vector3(x=pose.position.x, y=pose.position.y, z=pose.position.z)
    transform = Transform(translation=translation, rotation=pose.orientation)
    return TransformStamped(header=head, child_frame_id=child, transform=transform)


def grid_message(grid: Grid) -> MapMetaData:
    """Its origin is the picture's top left corner, with x along the columns and y down the rows."""
    axes = [[0, -1, 0], [-1, 0, 0], [0, 0, -1]]
    origin = pose_message(rigid.rigid(axes, [grid.far_edge_m, grid.extent_m / 2, 0]))
    size_px = grid.size_px
    return MapMetaData(resolution=grid.cell_m, width=size_px, height=size_px, origin=origin)

"""An accepted fix as ROS messages."""

import functools
import math
import threading

import numpy as np
from geometry_msgs.msg import PoseWithCovarianceStamped
from sensor_msgs.msg import NavSatFix, NavSatStatus

from gccg_ros.errors import FrameError
from gccg_ros.fusion.fix import Fix
from gccg_ros.geometry import rigid
from gccg_ros.geometry.geodesy import LocalFrame
from gccg_ros.geometry.transform_buffer import TransformBuffer
from gccg_ros.nodes import wire
from gccg_ros.nodes.base import BaseNode
from gccg_ros.nodes.settings import LocalizerSettings
from gccg_ros.sensors.assembler import add_transforms
from tf2_msgs.msg import TFMessage

UNKNOWN_VARIANCE = 1e6
"""For height, roll and pitch, which a planar fix does not tell."""


class FixOutputs:
    def __init__(self, node: BaseNode[LocalizerSettings]) -> None:
        self._settings = node.settings
        self._pose = node.create_publisher(PoseWithCovarianceStamped, "pose", 10)
        self._fix = node.create_publisher(NavSatFix, "pose/fix", 10)
        self._transforms, self._lock = TransformBuffer(), threading.Lock()
        self._map_from_odom: np.ndarray | None = None
        self.problem = ""
        if node.settings.publish_tf:
            self._tf = node.create_publisher(TFMessage, "/tf", 100)
            self._warn = functools.lru_cache(256)(node.get_logger().warning)
            for topic, static, qos in wire.TF_TOPICS:
                node.create_subscription(
                    TFMessage, topic, functools.partial(self._on_tf, static), qos
                )

    def forget(self) -> None:
        self._map_from_odom = None

    def publish(self, fix: Fix, frame: LocalFrame, base_frame: str) -> None:
        """Call it for every frame: between accepted fixes, the last `map -> odom` is repeated."""
        settings = self._settings
        if fix.accepted:
            map_from_base = frame.to_local(fix.pose)
            self._pose.publish(_pose_message(fix, map_from_base, settings.map_frame))
            self._fix.publish(_fix_message(fix, base_frame))
            if settings.publish_tf:
                self._correct(map_from_base, base_frame, fix.stamp_ns)
        if self._map_from_odom is not None:
            head = wire.header(
                fix.stamp_ns + round(settings.tf_tolerance_s * 1e9), settings.map_frame
            )
            transform = wire.transform_message(head, settings.odom_frame, self._map_from_odom)
            self._tf.publish(TFMessage(transforms=[transform]))

    def _correct(self, map_from_base: np.ndarray, base_frame: str, stamp_ns: int) -> None:
        try:
            with self._lock:
                odom_from_base = self._transforms.lookup(
                    self._settings.odom_frame, base_frame, stamp_ns
                )
        except FrameError as error:
            self.problem = f"{error} Without odometry, set the synchronizer's publish_odometry."
            return
        self._map_from_odom, self.problem = (
            map_from_base @ rigid.inverse(rigid.planar(odom_from_base)),
            "",
        )

    def _on_tf(self, static: bool, message: TFMessage) -> None:
        with self._lock:
            add_transforms(self._transforms, message, static, self._warn)


def _pose_message(fix: Fix, map_from_base: np.ndarray, map_frame: str) -> PoseWithCovarianceStamped:
    message = PoseWithCovarianceStamped(header=wire.header(fix.stamp_ns, map_frame))
    covariance = np.eye(6) * UNKNOWN_VARIANCE
    turn = rigid.from_euler([0, 0, 0], rigid.yaw_of(map_from_base) - fix.pose.yaw_rad)[:3, :3]
    covariance[np.ix_([0, 1, 5], [0, 1, 5])] = turn @ fix.covariance @ turn.T
    message.pose.pose, message.pose.covariance = (
        wire.pose_message(map_from_base),
        covariance.ravel(),
    )
    return message


def _fix_message(fix: Fix, base_frame: str) -> NavSatFix:
    covariance = np.eye(3) * UNKNOWN_VARIANCE
    covariance[:2, :2] = fix.covariance[:2, :2]
    return NavSatFix(
        header=wire.header(fix.stamp_ns, base_frame),
        status=NavSatStatus(status=NavSatStatus.STATUS_FIX),
        latitude=fix.pose.lat_deg,
        longitude=fix.pose.lon_deg,
        altitude=math.nan,
        position_covariance=covariance.ravel(),
        position_covariance_type=NavSatFix.COVARIANCE_TYPE_KNOWN,
    )

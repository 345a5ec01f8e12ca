"""A frame's estimate as ROS messages."""

import math
from collections import deque

import numpy as np
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped
from nav_msgs.msg import Odometry, Path
from sensor_msgs.msg import NavSatFix

from gccg_ros.errors import FrameError
from gccg_ros.fusion.fix import Fix
from gccg_ros.geometry import rigid
from gccg_ros.geometry.geodesy import LocalFrame
from gccg_ros.nodes import wire
from gccg_ros.nodes.base import BaseNode
from gccg_ros.nodes.settings import LocalizerSettings
from gccg_ros.nodes.transform_listener import TransformListener
from gccg_ros.recordings import frame_messages
from gccg_ros.sensors.frame import GnssFix
from tf2_msgs.msg import TFMessage

_PATH_SPACING_M, _PATH_POSES = 2.0, 1000


class FixOutputs:
    def __init__(self, node: BaseNode[LocalizerSettings], transforms: TransformListener) -> None:
        self._settings, self._transforms = node.settings, transforms
        self._pose = node.create_publisher(PoseWithCovarianceStamped, "pose", 10)
        self._fix = node.create_publisher(NavSatFix, "pose/fix", 10)
        self._odometry = node.create_publisher(Odometry, "odometry/global", 10)
        self._path = node.create_publisher(Path, "path", 2)
        self._poses: deque[PoseStamped] = deque(maxlen=_PATH_POSES)
        self._path_end_m = np.full(2, np.inf)
        self.problem = ""
        if node.settings.publish_tf:
            self._tf = node.create_publisher(TFMessage, "/tf", 100)

    def publish(self, fix: Fix, frame: LocalFrame, base_frame: str) -> None:
        """Call it for every frame. Only an accepted fix reaches `pose`."""
        map_frame, stamp_ns = self._settings.map_frame, fix.stamp_ns
        map_from_base, covariance = fix.in_frame(frame)
        head = wire.header(stamp_ns, map_frame)
        parts = (map_from_base, covariance), (fix.twist, fix.twist_covariance)
        odometry = frame_messages.odometry_message("", stamp_ns, (map_frame, base_frame), *parts)
        self._odometry.publish(odometry.data)
        if fix.accepted:
            message = PoseWithCovarianceStamped(header=head)
            message.pose.pose = wire.pose_message(map_from_base)
            message.pose.covariance = frame_messages.spatial_covariance(covariance)
            self._pose.publish(message)
            position = GnssFix(stamp_ns, fix.pose, fix.covariance[:2, :2])
            self._fix.publish(frame_messages.fix_message("", base_frame, position).data)
        if self._settings.publish_tf:
            self._publish_tf(map_from_base, base_frame, stamp_ns)
        if math.dist(map_from_base[:2, 3], self._path_end_m) >= _PATH_SPACING_M:
            self._path_end_m = map_from_base[:2, 3]
            self._poses.append(PoseStamped(header=head, pose=wire.pose_message(map_from_base)))
            if self._path.get_subscription_count():
                self._path.publish(Path(header=head, poses=list(self._poses)))

    def _publish_tf(self, map_from_base: np.ndarray, base_frame: str, stamp_ns: int) -> None:
        """Always from this frame's own estimate and odometry, so it is never an old one."""
        settings = self._settings
        try:
            odom_from_base = self._transforms.awaited(settings.odom_frame, base_frame, stamp_ns)
        except FrameError as error:
            self.problem = f"{error} Without odometry, set the synchronizer's publish_odometry."
            return
        self.problem = ""
        map_from_odom = map_from_base @ rigid.inverse(rigid.planar(odom_from_base))
        map_from_odom[2, 3] = -odom_from_base[2, 3]  # As on `pose`, the base frame has no height.
        head = wire.header(stamp_ns + round(settings.tf_tolerance_s * 1e9), settings.map_frame)
        transform = wire.transform_message(head, settings.odom_frame, map_from_odom)
        self._tf.publish(TFMessage(transforms=[transform]))

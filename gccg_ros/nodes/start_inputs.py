"""The localizer node's start, and its GNSS."""

import dataclasses

import numpy as np
from geometry_msgs.msg import PoseWithCovarianceStamped
from sensor_msgs.msg import NavSatFix
from std_srvs.srv import Trigger

from gccg_ros.errors import GccgError
from gccg_ros.geometry.geodesy import GeoPose
from gccg_ros.localizer import SAME_CLOCK_NS, Localizer, Start
from gccg_ros.nodes.base import BaseNode
from gccg_ros.nodes.map_outputs import MapOutputs
from gccg_ros.nodes.settings import LocalizerSettings
from gccg_ros.nodes.subscription import MatchedSubscription
from gccg_ros.nodes.transform_listener import TransformListener
from gccg_ros.recordings.bag_topics import EARTH_FRAME
from gccg_ros.sensors.ego_motion import gnss_fix
from gccg_ros.sensors.messages import matrix_of, stamp_of


class StartInputs:
    def __init__(
        self,
        node: BaseNode[LocalizerSettings],
        localizer: Localizer,
        map_outputs: MapOutputs,
        transforms: TransformListener,
    ) -> None:
        self._node, self._localizer, self._map = node, localizer, map_outputs
        self._transforms = transforms
        self.base_frame = "base_link"
        """As the newest frame named it."""
        if node.settings.start:
            self._offer(
                dataclasses.replace(Start.parse(node.settings.start, "start"), of_the_drive=True)
            )
        clicks = MatchedSubscription(
            node, "initialpose", [PoseWithCovarianceStamped], self._on_pose
        )
        ours = "pose/fix", "map_datum"
        self.gnss = MatchedSubscription(
            node, "start_fix", [NavSatFix], self._on_fix, others_but=ours
        )
        for subscription in (clicks, self.gnss):
            node.every(0.2, subscription.refresh)
        node.create_service(Trigger, "restart_search", self._on_restart)

    def _on_pose(self, message: PoseWithCovarianceStamped) -> None:
        frame_id, map_frame = message.header.frame_id.lstrip("/"), self._node.settings.map_frame
        try:
            pose = matrix_of(
                message.pose.pose.position, message.pose.pose.orientation, "initialpose"
            )
            if frame_id == EARTH_FRAME:
                start = GeoPose.from_ecef(pose)
                axes = GeoPose(start.lat_deg, start.lon_deg).ecef_from_body()[:3, :3]
            elif frame_id != map_frame:
                raise GccgError(
                    f"initialpose is in '{frame_id}'. Give it in '{map_frame}' or 'earth'."
                )
            elif self._map.frame is None:
                raise GccgError(
                    f"'{map_frame}' has no place on Earth yet. Set the parameter `datum`."
                )
            else:
                start, axes = self._map.frame.to_earth(pose), np.eye(3)
            self._offer(
                Start(start, self._stamp_ns(message), added_covariance=_planar(message, axes))
            )
        except GccgError as error:
            self._node.health.fail(str(error))

    def _on_fix(self, message: NavSatFix) -> None:
        if fix := gnss_fix(message, self._transforms.buffer, self.base_frame):
            self._map.anchor(fix.position)
            self._localizer.add_gnss(fix)

    def _on_restart(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        response.success = self._localizer.search_again()
        response.message = "" if response.success else "There is no pose yet. Publish initialpose."
        return response

    def _stamp_ns(self, message: PoseWithCovarianceStamped) -> int | None:
        """None for a stamp that is unset, or plainly from another clock than the sensors'."""
        stamp_ns, newest_ns = stamp_of(message), self._localizer.newest_ns
        own_clock = newest_ns is None or abs(stamp_ns - newest_ns) < SAME_CLOCK_NS
        return stamp_ns if stamp_ns and own_clock else None

    def _offer(self, start: Start) -> None:
        self._map.anchor(start.pose)
        self._localizer.start(start)


def _planar(message: PoseWithCovarianceStamped, frame_from_enu: np.ndarray) -> np.ndarray:
    """The covariance of east, north and yaw; zeros if it is no covariance."""
    turn = np.kron(np.eye(2), frame_from_enu)[:, [0, 1, 5]]
    covariance = turn.T @ np.reshape(message.pose.covariance, (6, 6)) @ turn
    stated = np.isfinite(covariance).all() and np.linalg.eigvalsh(covariance)[0] > -1e-9
    return covariance if stated else np.zeros((3, 3))

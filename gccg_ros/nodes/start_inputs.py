"""Where the localizer node gets its start and its datum."""

import math

from geometry_msgs.msg import PoseWithCovarianceStamped
from sensor_msgs.msg import NavSatFix, NavSatStatus

from gccg_ros.errors import GccgError
from gccg_ros.geometry.geodesy import GeoPose, LocalFrame
from gccg_ros.localizer import Localizer, Start
from gccg_ros.nodes import wire
from gccg_ros.nodes.base import BaseNode
from gccg_ros.nodes.settings import LocalizerSettings
from gccg_ros.nodes.subscription import MatchedSubscription
from gccg_ros.recordings.bag_truth import EARTH_FRAME
from gccg_ros.sensors.messages import matrix_of, stamp_of
from gccg_ros.settings import parse_numbers

_SAME_CLOCK_NS = 60_000_000_000


class StartInputs:
    """From the parameter, from `initialpose` at any time, or from one fix while there is none."""

    def __init__(self, node: BaseNode[LocalizerSettings], localizer: Localizer) -> None:
        self._node, self._localizer, settings = node, localizer, node.settings
        self.frame: LocalFrame | None = None
        """The map frame."""
        self._datum = node.create_publisher(NavSatFix, "map_datum", wire.LATCHED)
        if settings.datum:
            self._set_datum(GeoPose(*parse_numbers(settings.datum, "datum", "LAT,LON")))
        if settings.start:
            self._offer(Start(GeoPose.parse(settings.start, "start")))
        for topic, kind, callback in (
            ("initialpose", PoseWithCovarianceStamped, self._on_pose),
            ("start_fix", NavSatFix, self._on_fix),
        ):
            node.every(0.2, MatchedSubscription(node, topic, [kind], callback).refresh)

    def _on_pose(self, message: PoseWithCovarianceStamped) -> None:
        frame_id, map_frame = message.header.frame_id.lstrip("/"), self._node.settings.map_frame
        try:
            pose = matrix_of(
                message.pose.pose.position, message.pose.pose.orientation, "initialpose"
            )
            if frame_id == EARTH_FRAME:
                self._offer(Start(GeoPose.from_ecef(pose), self._stamp_ns(message)))
            elif frame_id != map_frame:
                raise GccgError(
                    f"initialpose is in '{frame_id}'. Give it in '{map_frame}' or 'earth'."
                )
            elif self.frame is None:
                raise GccgError(
                    f"'{map_frame}' has no place on Earth yet. Set the parameter `datum`."
                )
            else:
                self._offer(Start(self.frame.to_earth(pose), self._stamp_ns(message)))
        except GccgError as error:
            self._node.health.fail(str(error))

    def _on_fix(self, message: NavSatFix) -> None:
        usable = message.status.status >= NavSatStatus.STATUS_FIX
        if (
            self._localizer.waiting
            and usable
            and abs(message.latitude) <= 90
            and abs(message.longitude) <= 180
        ):
            pose = GeoPose(message.latitude, message.longitude)
            self._offer(Start(pose, self._stamp_ns(message), heading_known=False))

    def _stamp_ns(self, message: PoseWithCovarianceStamped | NavSatFix) -> int | None:
        """None for a stamp that is unset, or plainly from another clock than the sensors'."""
        stamp_ns, newest_ns = stamp_of(message), self._localizer.newest_ns
        own_clock = newest_ns is None or abs(stamp_ns - newest_ns) < _SAME_CLOCK_NS
        return stamp_ns if stamp_ns and own_clock else None

    def _offer(self, start: Start) -> None:
        if self.frame is None:
            self._set_datum(start.pose)
        self._localizer.start(start)

    def _set_datum(self, datum: GeoPose) -> None:
        self.frame = LocalFrame(datum)
        head = wire.header(0, self._node.settings.map_frame)
        self._datum.publish(
            NavSatFix(
                header=head, latitude=datum.lat_deg, longitude=datum.lon_deg, altitude=math.nan
            )
        )

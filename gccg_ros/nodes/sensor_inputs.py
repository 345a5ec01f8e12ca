"""The synchronizer's subscriptions, and what they show about the sensors."""

import functools
import time
from collections.abc import Callable
from typing import Any

from geometry_msgs.msg import TwistStamped, TwistWithCovarianceStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, Imu, PointCloud2

from gccg_ros.nodes import wire
from gccg_ros.nodes.health import Fault
from gccg_ros.nodes.settings import SynchronizerSettings
from gccg_ros.nodes.subscription import MatchedSubscription, is_remapped, published_nearby
from gccg_ros.sensors.assembler import Assembled, FrameAssembler
from gccg_ros.sensors.camera_info import info_topic_beside
from gccg_ros.sensors.cameras import one_for_each_camera
from gccg_ros.sensors.clocks import Clocks
from tf2_msgs.msg import TFMessage

_IMAGES = Image, CompressedImage
_WHEELS = Odometry, TwistWithCovarianceStamped, TwistStamped
_SILENT_S = 1.0
_OUR_CLOUDS = "overhead/cloud", "aerial"
_OUR_IMAGES = "cp_rsi", "i_rsi", "conditions", "overhead/image", "overhead/mask", "overhead/layers"


class SensorInputs:
    """Unless the user has chosen the cameras, every calibrated one that appears is used."""

    def __init__(
        self, node: Node, settings: SynchronizerSettings, deliver: Callable[[Assembled], None]
    ) -> None:
        self._node, self._deliver, self._reliability = node, deliver, settings.reliability
        self._chosen = settings.image_topics != ("image",) or is_remapped(node, "image")
        images, clouds = (
            [node.resolve_topic_name(topic) for topic in topics]
            for topics in (settings.image_topics, settings.cloud_topics)
        )
        if settings.publish_odometry:  # What it publishes itself is no news.
            settings = settings.model_copy(update={"odom_frame": ""})
        warn = node.get_logger().warning
        self.assembler = assembler = FrameAssembler(settings, images, clouds, warn, self._chosen)
        self._clocks, self._heard_s = Clocks(warn), time.monotonic()
        self._counts_then: dict[str, tuple[int, int]] = {}
        self._sensors: dict[str, MatchedSubscription] = {}
        self._infos: list[MatchedSubscription] = []
        for number, topic in enumerate(images):
            own = not number and is_remapped(node, "camera_info")
            self._add_camera(topic, "camera_info" if own else info_topic_beside(topic))
        for name, topic in zip(settings.cloud_topics, clouds, strict=True):
            add = self._restamping(topic, functools.partial(assembler.add_reading, topic))
            others_but = _OUR_CLOUDS if settings.cloud_topics == ("points",) else None
            self._sensors[topic] = self._matched(name, [PointCloud2], add, others_but)
        self._optional = [
            self._matched(
                "odometry", _WHEELS, self._restamping("odometry", assembler.add_odometry)
            ),
            self._matched("imu", [Imu], self._restamping("imu", assembler.add_imu), ()),
        ]
        for topic, static, qos in wire.TF_TOPICS:
            add = functools.partial(assembler.add_transforms, static=static)
            node.create_subscription(TFMessage, topic, functools.partial(self._feed, add), qos)

    def refresh(self) -> None:
        if not self._chosen:
            infos = {*published_nearby(self._node, [CameraInfo])}
            known = {info_topic_beside(topic) for topic in self.assembler.image_topics}
            images = [t for t in published_nearby(self._node, _IMAGES) if "depth" not in t.lower()]
            ours = [self._node.resolve_topic_name(name) for name in _OUR_IMAGES]
            for topic in one_for_each_camera(t for t in images if t not in ours):
                if (info_topic := info_topic_beside(topic)) in infos - known:
                    self.assembler.image_topics.append(topic)
                    self._add_camera(topic, info_topic)
        for subscription in (*self._infos, *self._sensors.values(), *self._optional):
            subscription.refresh()
        if self.assembler.pairer.lead.waiting and time.monotonic() - self._heard_s > _SILENT_S:
            self._feed(FrameAssembler.stop_waiting, self.assembler)

    def inspect(self) -> tuple[dict[str, object], list[str]]:
        pairer, sensors = self.assembler.pairer, dict(self._sensors)
        first, *others = self.assembler.image_topics
        if others and not self._chosen and not sensors[first].received:
            del sensors[first]  # `image` was only the first place to look.
        paired = max(pairer.stream(topic).paired for topic in self.assembler.image_topics)
        values: dict[str, object] = {"paired": paired, "time restarts": pairer.restarts}
        problems: list[str] = [each.problem() for each in self._optional if each.received]
        for key, subscription in sensors.items():
            topic, stream = subscription.topic, pairer.stream(key)
            values |= {f"{topic} received": stream.received, f"{topic} unpaired": stream.unpaired}
            values[f"{topic} rate (Hz)"] = subscription.rate_hz()
            problems.append(subscription.problem())
            received, used = self._counts_then.get(key, (0, 0))
            if (now := min(stream.received, pairer.lead.received)) > received + 2:
                problems += [Fault(pairer.why_unpaired())] * (stream.paired == used)
                self._counts_then[key] = now, stream.paired
        values |= {
            f"{t} offset (s)": round(offset_s, 3) for t, offset_s in pairer.offsets_s().items()
        }
        values |= {f"{t} moved by (s)": ns * 1e-9 for t, ns in self._clocks.shifts_ns.items()}
        values["tolerance (s)"] = pairer.max_gap_s
        return values, [p for p in (*problems, self.assembler.waiting_for) if p]

    def _add_camera(self, topic: str, info_topic: str) -> None:
        add_reading, add_info = self.assembler.add_reading, self.assembler.add_camera_info
        add_image = self._restamping(topic, functools.partial(add_reading, topic))
        self._sensors[topic] = self._matched(topic, _IMAGES, add_image)
        self._infos.append(
            self._matched(info_topic, [CameraInfo], functools.partial(add_info, topic))
        )

    def _restamping(self, topic: str, add: Callable[[Any], None]) -> Callable[[Any], None]:
        def restamp_and_add(message: Any) -> None:
            self._clocks.restamp(topic, message, time.time_ns())
            self._heard_s = time.monotonic()
            add(message)

        return restamp_and_add

    def _matched(
        self,
        topic: str,
        types: Any,
        add: Callable[[Any], None],
        others_but: tuple[str, ...] | None = None,
    ) -> MatchedSubscription:
        callback = functools.partial(self._feed, add)
        return MatchedSubscription(
            self._node, topic, types, callback, self._reliability, others_but
        )

    def _feed(self, add: Callable[[Any], None], message: Any) -> None:
        add(message)
        for assembled in self.assembler.take():
            self._deliver(assembled)

"""A subscription that takes its type and QoS from the topic's publishers."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from gccg_ros.nodes.health import Fault
from gccg_ros.sensors.cameras import is_a_cameras_cloud
from gccg_ros.sensors.ego_motion import named_as_truth

_SILENCE_S = 2.0


def is_remapped(node: Node, topic: str) -> bool:
    return node.resolve_topic_name(topic) != node.resolve_topic_name(topic, only_expand=True)


def published_nearby(node: Node, types: Sequence[type]) -> list[str]:
    """The topics of those types within the node's namespace."""
    wanted, prefix = {_name_of(kind) for kind in types}, node.get_namespace().rstrip("/") + "/"
    return [
        topic
        for topic, kinds in node.get_topic_names_and_types()
        if topic.startswith(prefix) and wanted & {*kinds} and node.count_publishers(topic)
    ]


def _name_of(kind: type) -> str:
    return f"{kind.__module__.partition('.')[0]}/msg/{kind.__name__}"


class MatchedSubscription:
    """Call `refresh` now and then: publishers come, go and change."""

    def __init__(
        self,
        node: Node,
        topic: str,
        types: Sequence[type],
        callback: Callable[[Any], None],
        reliability: str = "auto",
        others_but: Sequence[str] | None = None,
        remedy: str = "Remap it to the sensor's topic.",
    ) -> None:
        """With `others_but`, a topic that is not remapped and has no publisher gives way to the
        only other one of its type, not counting those."""
        self.topic, self.received = node.resolve_topic_name(topic), 0
        self._excluded = None
        if others_but is not None and not is_remapped(node, topic):
            self._excluded = {node.resolve_topic_name(name) for name in others_but}
        self._node, self._callback, self._reliability = node, callback, reliability
        self._types = {_name_of(kind): kind for kind in types}
        self._remedy = remedy
        self._subscription: Any = None
        self._terms: tuple[str, bool, bool] | None = None
        self._mismatch = ""
        self._heard_s = time.monotonic()
        self._count, self._counted_since_s = 0, time.monotonic()

    def refresh(self) -> None:
        if self._excluded is not None and self._subscription is None:
            found = {*published_nearby(self._node, list(self._types.values()))} - self._excluded
            found = {topic for topic in found if not named_as_truth(topic)}
            if "sensor_msgs/msg/PointCloud2" in self._types:
                found = {topic for topic in found if not is_a_cameras_cloud(topic)}
            if len(found) == 1 and not self._node.count_publishers(self.topic):
                (self.topic,) = found
                self._node.get_logger().info(f"Using {self.topic}, the only one of its type.")
        publishers = self._node.get_publishers_info_by_topic(self.topic)
        fitting = [p for p in publishers if p.topic_type in self._types]
        self._mismatch = ""
        if not fitting:
            self._mismatch = f"Nothing publishes {self.topic}. {self._remedy}"
            if publishers:
                expected = " or ".join(self._types)
                self._mismatch = f"{self.topic} is a {publishers[0].topic_type}, not {expected}."
            return
        profiles = [p.qos_profile for p in fitting]
        offered = all(p.reliability == ReliabilityPolicy.RELIABLE for p in profiles)
        reliable = offered if self._reliability == "auto" else self._reliability == "reliable"
        if reliable and not offered:
            self._mismatch = (
                f"{self.topic} is published best-effort, which the reliability policy 'reliable' "
                "cannot receive. Set reliability to auto."
            )
        latched = all(p.durability == DurabilityPolicy.TRANSIENT_LOCAL for p in profiles)
        if (terms := (fitting[0].topic_type, reliable, latched)) != self._terms:
            self._subscribe(*terms)
            self._terms = terms

    def problem(self) -> str:
        return Fault(self.silence())

    def silence(self) -> str:
        silent_s = time.monotonic() - self._heard_s
        if silent_s > _SILENCE_S:
            return self._mismatch or f"{self.topic} is stale: nothing for {silent_s:.0f} s."
        return ""

    def rate_hz(self) -> float:
        """Messages a second since the last call."""
        now_s = time.monotonic()
        rate_hz = self._count / max(now_s - self._counted_since_s, 1e-3)
        self._count, self._counted_since_s = 0, now_s
        return round(rate_hz, 1)

    def _subscribe(self, type_name: str, reliable: bool, latched: bool) -> None:
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
        qos = QoSProfile(
            depth=10,
            reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
        )
        kind = self._types[type_name]
        self._subscription = self._node.create_subscription(kind, self.topic, self._receive, qos)

    def _receive(self, message: Any) -> None:
        self._heard_s = time.monotonic()
        self._count, self.received = self._count + 1, self.received + 1
        self._callback(message)

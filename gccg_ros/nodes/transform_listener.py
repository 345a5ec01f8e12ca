"""TF, for a node whose worker thread looks it up."""

import functools
import threading

import numpy as np
from rclpy.node import Node

from gccg_ros.geometry.transform_buffer import TransformBuffer, TransformError
from gccg_ros.nodes import wire
from gccg_ros.sensors.assembler import add_transforms
from tf2_msgs.msg import TFMessage

_PATIENCE_S = 0.03


class TransformListener:
    def __init__(self, node: Node) -> None:
        self.buffer, self._news = TransformBuffer(), threading.Condition()
        """The node's callbacks, which alone change it, may read it directly."""
        self._warn = functools.lru_cache(256)(node.get_logger().warning)
        for topic, static, qos in wire.TF_TOPICS:
            node.create_subscription(TFMessage, topic, functools.partial(self._add, static), qos)

    def awaited(self, target: str, source: str, stamp_ns: int) -> np.ndarray:
        """A transform that is only a moment late is waited for."""
        with self._news:
            try:
                return self.buffer.lookup(target, source, stamp_ns)
            except TransformError as error:
                if error.late_by_ns is None or not self._news.wait(_PATIENCE_S):
                    raise
                return self.buffer.lookup(target, source, stamp_ns)

    def _add(self, static: bool, message: TFMessage) -> None:
        with self._news:
            add_transforms(self.buffer, message, static, self._warn)
            self._news.notify_all()

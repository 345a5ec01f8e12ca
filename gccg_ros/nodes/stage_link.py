"""The link from one node to the next: one message on a topic, or a call within one process."""

import time
from collections.abc import Callable
from typing import Generic

from sensor_msgs.msg import CompressedImage

from gccg_ros.errors import FrameError
from gccg_ros.geometry.transform_buffer import RESTART_NS
from gccg_ros.nodes import wire
from gccg_ros.nodes.base import BaseNode
from gccg_ros.nodes.handover import FORMAT, Handover, U, pack, unpack
from gccg_ros.nodes.subscription import MatchedSubscription
from gccg_ros.nodes.worker import NewestWorker

_REMEDY = "Start the node that does, or wait: its first start compiles kernels or engines."


class StageInput(Generic[U]):
    """Calls `work` on its own thread, always with the newest frame."""

    def __init__(
        self,
        node: BaseNode,
        topic: str,
        kind: type[U],
        work: Callable[[Handover[U]], None],
        merge: Callable[[Handover[U], Handover[U]], Handover[U]] = lambda _, newest: newest,
    ) -> None:
        """`merge` may save something of a dropped frame in the newest."""
        self._topic, self._kind, self._work, self._fail = topic, kind, work, node.health.fail
        self._newest_ns = self._received = 0
        self._latency_ms = 0.0
        self._worker = NewestWorker(self._process, node.health.fail, merge)
        self._subscription = None
        if not node.shares_process:
            self._subscription = MatchedSubscription(
                node, topic, [CompressedImage], self._on_message, remedy=_REMEDY
            )
            node.every(0.2, self._subscription.refresh)

    def hand_over(self, handover: Handover[U]) -> None:
        self._received, self._newest_ns = self._received + 1, handover.update.stamp_ns
        self._worker.offer(handover)

    def is_obsolete(self, handover: Handover) -> bool:
        """Whether time has restarted since this frame came. If so, it counts as dropped."""
        obsolete = handover.update.stamp_ns > self._newest_ns + RESTART_NS
        self._worker.dropped += obsolete
        return obsolete

    def inspect(self) -> tuple[dict[str, object], list[str]]:
        values = {"received": self._received, "dropped": self._worker.dropped}
        problem = self._subscription.problem() if self._subscription else ""
        return {**values, "latency (ms)": round(self._latency_ms, 1)}, [problem] if problem else []

    def close(self) -> None:
        self._worker.close()

    def _on_message(self, message: CompressedImage) -> None:
        try:
            handover = unpack(message.format, bytes(message.data))
            if not isinstance(handover.update, self._kind):
                raise FrameError(
                    f"{self._topic} carries the motion alone, with no layers. Remap it."
                )
            self.hand_over(handover)
        except FrameError as error:
            self._fail(str(error))

    def _process(self, handover: Handover[U]) -> None:
        started_s = time.perf_counter()
        self._work(handover)
        self._latency_ms = (time.perf_counter() - started_s) * 1e3


class StageOutput:
    def __init__(self, node: BaseNode, topic: str) -> None:
        self._publisher = node.create_publisher(CompressedImage, topic, wire.STAGE_QOS)
        self._node = node
        self.receiver: StageInput | None = None
        """The next node's input, where that node is in this process."""

    def send(self, handover: Handover) -> None:
        if self.receiver is not None:
            self.receiver.hand_over(handover)
        if not self._node.shares_process or self._publisher.get_subscription_count():
            head = wire.header(handover.update.stamp_ns, handover.grid_frame)
            message = CompressedImage(header=head, format=FORMAT)
            message.data = wire.payload(pack(handover))
            self._publisher.publish(message)

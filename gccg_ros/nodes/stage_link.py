"""The link from one node to the next: one message on a topic, or a call within one process."""

import dataclasses
import time
from collections.abc import Callable

from sensor_msgs.msg import CompressedImage

from gccg_ros.errors import FrameError
from gccg_ros.geometry.transform_buffer import RESTART_NS
from gccg_ros.nodes import wire
from gccg_ros.nodes.base import BaseNode
from gccg_ros.nodes.handover import FORMAT, Handover, pack, unpack
from gccg_ros.nodes.subscription import MatchedSubscription
from gccg_ros.nodes.worker import NewestWorker
from gccg_ros.surveyor import Observation

_REMEDY = "Start the node that does, or wait: its first start compiles kernels or engines."


class StageInput:
    """Calls `work` on its own thread, always with the newest frame."""

    def __init__(self, node: BaseNode, topic: str, work: Callable[[Handover], None]) -> None:
        self._work, self._fail = work, node.health.fail
        self._newest_ns = self._received = 0
        self._latency_ms = 0.0
        self._worker = NewestWorker(self._process, node.health.fail, _keeping_the_survey)
        self._subscription = None
        if not node.shares_process:
            self._subscription = MatchedSubscription(
                node, topic, [CompressedImage], self._on_message, remedy=_REMEDY
            )
            node.every(0.2, self._subscription.refresh)

    def hand_over(self, handover: Handover) -> None:
        self._received, self._newest_ns = self._received + 1, handover.observation.stamp_ns
        self._worker.offer(handover)

    def is_obsolete(self, handover: Handover) -> bool:
        """Whether time has restarted since this frame came. If so, it counts as dropped."""
        obsolete = handover.observation.stamp_ns > self._newest_ns + RESTART_NS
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
            self.hand_over(unpack(message.format, bytes(message.data)))
        except FrameError as error:
            self._fail(str(error))

    def _process(self, handover: Handover) -> None:
        started_s = time.perf_counter()
        self._work(handover)
        self._latency_ms = (time.perf_counter() - started_s) * 1e3


def _keeping_the_survey(dropped: Handover, newest: Handover) -> Handover:
    """Only some frames carry the survey. It holds for a later one, unless the odometry slipped."""
    old, new = dropped.observation, newest.observation
    if not (isinstance(old, Observation) and isinstance(new, Observation)):
        return newest
    if new.survey or not new.lines_up_with(old):
        return newest
    return dataclasses.replace(newest, observation=dataclasses.replace(new, survey=old.survey))


class StageOutput:
    def __init__(self, node: BaseNode, topic: str) -> None:
        self._publisher, self._node = (
            node.create_publisher(CompressedImage, topic, wire.STAGE_QOS),
            node,
        )
        self.receiver: StageInput | None = None
        """The next node's input, where that node is in this process."""

    def send(self, handover: Handover) -> None:
        if self.receiver is not None:
            self.receiver.hand_over(handover)
        if not self._node.shares_process or self._publisher.get_subscription_count():
            head = wire.header(handover.observation.stamp_ns, handover.grid_frame)
            message = CompressedImage(header=head, format=FORMAT)
            message.data = wire.payload(pack(handover))
            self._publisher.publish(message)

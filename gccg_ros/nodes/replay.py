"""Publishes a recording as a vehicle's sensors would, with TF and /clock."""

import importlib
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from geometry_msgs.msg import PoseWithCovarianceStamped
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CompressedImage

from gccg_ros.errors import FrameError, GccgError
from gccg_ros.geometry.geodesy import GeoPose
from gccg_ros.nodes import wire
from gccg_ros.nodes.base import BaseNode
from gccg_ros.nodes.settings import ReplaySettings
from gccg_ros.recordings.bag_topics import EARTH_FRAME
from gccg_ros.recordings.frame_messages import TF_STATIC, Outgoing, frame_messages
from gccg_ros.recordings.open_source import open_source
from gccg_ros.recordings.source import prior_offset, truth_if_any
from gccg_ros.sensors.messages import stamp_of
from gccg_ros.settings import parse_frames

_SETTLE_S = 0.5
"""For discovery to reach the other side too, and for the last messages to leave."""


class ReplayNode(BaseNode[ReplaySettings]):
    def __init__(self) -> None:
        super().__init__("replay", ReplaySettings)
        settings = self.settings
        if not settings.source:
            raise GccgError("Set the parameter `source` to a KITTI drive, a Ford log or a bag.")
        self._frames = parse_frames(settings.frames)
        asked = "" if settings.prior_offset in ("auto", "none") else settings.prior_offset
        self._source = open_source(Path(settings.source), settings, bool(asked))
        self._offset = None
        if asked or settings.prior_offset == "auto":
            self._offset = prior_offset(self._source, asked, "prior_offset")
        warn = self.get_logger().warning
        self._truth = self._source.truth() if self._offset else truth_if_any(self._source, warn)
        if not len(self._truth):
            if asked:
                raise GccgError(
                    "The source has no true pose to start from. Give the localizer `start`."
                )
            self._offset = None
        self._mounts: dict[str, Any] = {}
        if self._offset:
            self._start = self.create_publisher(
                PoseWithCovarianceStamped, "initialpose", wire.LATCHED
            )
        self._topics: dict[str, Any] = {}
        self._time = self.create_publisher(Clock, "/clock", 10)
        self._answered_ns: int | None = None
        if settings.lockstep:
            self.create_subscription(
                CompressedImage, "overhead/layers", self._on_answer, wire.STAGE_QOS
            )
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._play, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stop.set()
        self._thread.join()
        self.publish_diagnostics()
        super().close()

    def _on_answer(self, message: CompressedImage) -> None:
        self._answered_ns = stamp_of(message)

    def _play(self) -> None:
        try:
            while self._play_once() and self.settings.loop:
                pass
            if not self.health.counts["published"] and not self._stop.is_set():
                raise GccgError("No frame of the source could be read; the log above says why.")
            self._stop.wait(_SETTLE_S)
        except GccgError as error:
            self.failure = error
        finally:
            self.finished = True

    def _play_once(self) -> bool:
        """Whether it published something and was not stopped."""
        previous_ns, due_s = None, 0.0
        for entry in self._source.entries(self._frames):
            if self._stop.is_set():
                return False
            try:
                frame = entry.load()
            except FrameError as error:
                self.health.fail(f"Frame {entry.number} skipped: {error}")
                continue
            for fault in frame.faults:
                self.health.report(fault)
            stamp_ns, truth = frame.stamp_ns, self._truth.at(frame.stamp_ns)
            messages = list(frame_messages(frame, truth, self._mounts))
            self._advertise(messages)
            if self._offset is not None and truth is not None:
                self._publish_start(stamp_ns, truth, *self._offset)
            gap_s = 0 if previous_ns is None else max(stamp_ns - previous_ns, 0) * 1e-9
            due_s = max(due_s + gap_s / self.settings.rate, time.monotonic())
            if self._stop.wait(due_s - time.monotonic()):
                return False
            previous_ns, self._answered_ns = stamp_ns, None
            self._time.publish(Clock(clock=wire.time_message(stamp_ns)))
            for topic, _, data in messages:
                self._topics[topic].publish(data)
            self.health.counts["published"] += 1
            if self.settings.lockstep:
                answered = lambda stamp_ns=stamp_ns: self._answered_ns == stamp_ns  # noqa: E731
                self._wait_for(answered, f"an overhead image of frame {entry.number}")
        return previous_ns is not None

    def _advertise(self, messages: list[Outgoing]) -> None:
        at_start = not self._topics
        for topic, kind, _ in messages:
            if topic not in self._topics:
                module, _, name = kind.replace("/", ".").rpartition(".")
                qos = wire.LATCHED if topic == TF_STATIC else 10
                message_class = getattr(importlib.import_module(module), name)
                self._topics[topic] = self.create_publisher(message_class, topic, qos)
        if at_start:
            inputs = [
                self._topics[topic]
                for topic in ("image", "camera_info", "points")
                if topic in self._topics
            ]
            inputs += [self._start] if self._offset is not None else []
            self._wait_for(lambda: all(p.get_subscription_count() for p in inputs), "subscribers")
            conditions, layers = map(self.resolve_topic_name, ("conditions", "overhead/layers"))
            if self.count_publishers(conditions):
                self._wait_for(lambda: self.count_publishers(layers) > 0, "a generator")
            self._stop.wait(_SETTLE_S)

    def _publish_start(
        self, stamp_ns: int, truth: GeoPose, east_m: float, north_m: float, yaw_rad: float
    ) -> None:
        message = PoseWithCovarianceStamped(header=wire.header(stamp_ns, EARTH_FRAME))
        start = truth.offset(east_m, north_m, yaw_rad)
        message.pose.pose = wire.pose_message(start.ecef_from_body())
        self._start.publish(message)
        self._offset = None

    def _wait_for(self, condition: Callable[[], bool], what: str) -> None:
        deadline_s = time.monotonic() + self.settings.patience_s
        while not condition() and not self._stop.wait(0.005):
            if time.monotonic() > deadline_s:
                self.get_logger().warning(f"Going on without {what}.")
                return

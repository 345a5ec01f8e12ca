"""Gathers the sensors' readings, surveys the surroundings, and publishes CP-RSI and I-RSI."""

import functools
import time

import numpy as np
from sensor_msgs.msg import Image
from std_msgs.msg import Bool, Header

from gccg_ros.nodes import wire
from gccg_ros.nodes.base import BaseNode
from gccg_ros.nodes.handover import Handover
from gccg_ros.nodes.sensor_inputs import SensorInputs
from gccg_ros.nodes.settings import SynchronizerSettings
from gccg_ros.nodes.stage_link import StageOutput
from gccg_ros.nodes.worker import NewestWorker
from gccg_ros.sensors.assembler import Assembled
from gccg_ros.survey.layers import CP_RGB, I_RGB
from gccg_ros.surveyor import MotionUpdate, Observation, Surveyor, warm_up
from tf2_msgs.msg import TFMessage


class SynchronizerNode(BaseNode[SynchronizerSettings]):
    def __init__(self, shares_process: bool = False) -> None:
        super().__init__("synchronizer", SynchronizerSettings, shares_process)
        manifest = self.settings.manifest()
        warm_up(manifest.layout)
        self._surveyor = Surveyor(
            manifest.layout, self.settings, manifest.scans, check_delay_s=0.04
        )
        self._last: dict[str, object] = {}
        self.output = StageOutput(self, "conditions")
        self.motion = StageOutput(self, "conditions/motion")
        self._cp_rsi = self.create_publisher(Image, "cp_rsi", 2)
        self._i_rsi = self.create_publisher(Image, "i_rsi", 2)
        self._tf = self.create_publisher(TFMessage, "/tf", 100)
        self._told_bad = False
        self._calibration = self.create_publisher(Bool, "calibration_bad", wire.LATCHED)
        self._calibration.publish(Bool(data=False))
        self._worker = NewestWorker(self._observe, self.health.fail)
        self._inputs = SensorInputs(self, self.settings, self._worker.offer)
        self.every(0.2, self._inputs.refresh)

    def inspect(self) -> tuple[dict[str, object], list[str]]:
        values, problems = self._inputs.inspect()
        calibration = self._surveyor.calibration
        values = {"dropped": self._worker.dropped, **self._last, **calibration.values(), **values}
        return values, [*problems, *filter(None, [calibration.problem])]

    def close(self) -> None:
        self._worker.close()
        super().close()

    def _observe(self, assembled: Assembled) -> None:
        started_s = time.perf_counter()
        observation = self._surveyor.observe(
            assembled.decode(), functools.partial(self._publish_motion, assembled)
        )
        if self._is_obsolete(assembled):
            self.health.counts["discarded at a time restart"] += 1
            return
        self._publish(observation, assembled.base_frame)
        self.health.counts["published"] += 1
        if self._surveyor.faults:
            self.health.report(" ".join(self._surveyor.faults))
        latency_ms = round((time.perf_counter() - started_s) * 1e3, 1)
        self._last = {"scans": observation.scans, "latency (ms)": latency_ms}
        if observation.calibration_bad != self._told_bad:
            self._told_bad = observation.calibration_bad
            self._calibration.publish(Bool(data=self._told_bad))
        self._surveyor.check_calibration()

    def _is_obsolete(self, assembled: Assembled) -> bool:
        return assembled.restarts != self._inputs.assembler.pairer.restarts

    def _publish_motion(self, assembled: Assembled, update: MotionUpdate) -> None:
        """At once, so that the pose waits for neither the survey nor the picture."""
        settings, base_frame = self.settings, assembled.base_frame
        if self._is_obsolete(assembled):
            return
        if settings.publish_odometry:
            head = wire.header(update.stamp_ns, settings.odom_frame)
            self._publish_link(head, base_frame, update.odometry.odom_from_base)
        self.motion.send(Handover(base_frame, settings.grid_frame, update))

    def _publish_link(self, head: Header, child: str, parent_from_child: np.ndarray) -> None:
        transform = wire.transform_message(head, child, parent_from_child)
        self._tf.publish(TFMessage(transforms=[transform]))

    def _publish(self, observation: Observation, base_frame: str) -> None:
        settings, stamp_ns = self.settings, observation.stamp_ns
        head = wire.header(stamp_ns, base_frame)
        self._publish_link(head, settings.grid_frame, observation.base_from_grid)
        self.output.send(Handover(base_frame, settings.grid_frame, observation))
        head, layers = wire.header(stamp_ns, settings.grid_frame), observation.conditions.layers
        wire.publish_if_wanted(self._cp_rsi, layers[..., CP_RGB], head)
        wire.publish_if_wanted(self._i_rsi, layers[..., I_RGB], head)

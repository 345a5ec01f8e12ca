"""Turns the survey into the overhead image."""

import dataclasses

from nav_msgs.msg import MapMetaData
from sensor_msgs.msg import Image, PointCloud2

from gccg_ros.generation.generator import Generator
from gccg_ros.nodes import wire
from gccg_ros.nodes.base import BaseNode
from gccg_ros.nodes.handover import Handover, keeping_the_survey
from gccg_ros.nodes.settings import GeneratorSettings
from gccg_ros.nodes.stage_link import StageInput, StageOutput
from gccg_ros.surveyor import Observation


class GeneratorNode(BaseNode[GeneratorSettings]):
    def __init__(self, shares_process: bool = False) -> None:
        super().__init__("generator", GeneratorSettings, shares_process)
        self._generator = Generator(self.settings, self.get_logger().info)
        self.output = StageOutput(self, "overhead/layers")
        self._image = self.create_publisher(Image, "overhead/image", 2)
        self._mask = self.create_publisher(Image, "overhead/mask", 2)
        self._cloud = self.create_publisher(PointCloud2, "overhead/cloud", 2)
        self._grid = self.create_publisher(MapMetaData, "overhead/grid", wire.LATCHED)
        self._grid.publish(wire.grid_message(self._generator.manifest.layout.grid))
        self.input = StageInput(self, "conditions", Observation, self._generate, keeping_the_survey)

    def inspect(self) -> tuple[dict[str, object], list[str]]:
        values, problems = self.input.inspect()
        backend = self._generator.backend
        running = f"{backend.name}, {backend.device}, {backend.precision}"
        return {"backend": running, **values}, problems

    def close(self) -> None:
        self.input.close()
        super().close()

    def _generate(self, handover: Handover[Observation]) -> None:
        overhead = self._generator.generate(handover.update.conditions)
        head = wire.header(overhead.stamp_ns, handover.grid_frame)
        if self.input.is_obsolete(handover):
            return
        wire.publish_if_wanted(self._image, overhead.image, head)
        wire.publish_if_wanted(self._mask, overhead.mask, head)
        self.output.send(dataclasses.replace(handover, overhead=overhead))
        if self._cloud.get_subscription_count():
            covered = overhead.mask > 0
            self._cloud.publish(wire.ground_cloud(overhead.image, covered, overhead.grid, head))
        self.health.counts["published"] += 1

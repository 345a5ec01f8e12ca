"""Matches the survey to aerial imagery, and publishes the poses that it can vouch for."""

import dataclasses

from gccg_ros.errors import FrameError, GccgError
from gccg_ros.fusion.fix import Fix
from gccg_ros.localizer import Localizer
from gccg_ros.maps.open_map import open_map
from gccg_ros.matching.matcher import Matcher
from gccg_ros.nodes.base import BaseNode
from gccg_ros.nodes.fix_outputs import FixOutputs
from gccg_ros.nodes.handover import Handover
from gccg_ros.nodes.hop import HopInput
from gccg_ros.nodes.settings import LocalizerSettings
from gccg_ros.nodes.start_inputs import StartInputs


class LocalizerNode(BaseNode[LocalizerSettings]):
    def __init__(self, shares_process: bool = False) -> None:
        super().__init__("localizer", LocalizerSettings, shares_process)
        if not self.settings.map:
            raise GccgError("Set the parameter `map` to aerial imagery, such as a GeoTIFF.")
        matcher = Matcher(self.settings, self.settings, self.get_logger().info)
        self._localizer = Localizer(matcher, open_map(self.settings.map), self.settings)
        self._last: Fix | None = None
        self._epoch = ""
        self._outputs = FixOutputs(self)
        self._starts = StartInputs(self, self._localizer)
        self.input = HopInput(self, "overhead/layers", self._locate)

    def inspect(self) -> tuple[dict[str, object], list[str]]:
        values, problems = self.input.inspect()
        if self._localizer.waiting:
            problems.append("There is no start. Set `start`, or publish initialpose or start_fix.")
        if (fix := self._last) is not None:
            values |= {"stamp (ns)": fix.stamp_ns, "reason": fix.reason.value}
            values |= dataclasses.asdict(fix.findings)
            problems += [] if fix.accepted else [f"No pose: {fix.reason.value}."]
        return values, [problem for problem in (*problems, self._outputs.problem) if problem]

    def close(self) -> None:
        self.input.close()
        super().close()

    def _locate(self, handover: Handover) -> None:
        try:
            if handover.overhead is None:
                raise FrameError("overhead/layers does not come from a generator. Remap it.")
            tracker, observation = self._localizer.tracker, handover.observation
            self._last = fix = self._localizer.locate(observation, handover.overhead)
            if self._localizer.tracker is not tracker or observation.epoch != self._epoch:
                self._outputs.forget()
            self._epoch = observation.epoch
            if fix is not None and self._starts.frame and not self.input.is_obsolete(handover):
                self._outputs.publish(fix, self._starts.frame, handover.base_frame)
                counts = self.health.counts
                counts["published"] += fix.accepted
                counts["rejected"] += not fix.accepted
                counts["rejected in a row"] = 0 if fix.accepted else counts["rejected in a row"] + 1
        except GccgError as error:
            self._last = None
            self.health.fail(str(error))
        self.publish_diagnostics()

"""Matches the survey to aerial imagery, and publishes the pose and whether it can vouch for it."""

import dataclasses

from gccg_ros.errors import FrameError, GccgError
from gccg_ros.fusion.fix import Fix, Reason
from gccg_ros.localizer import Localizer
from gccg_ros.maps.open_map import open_map
from gccg_ros.matching.matcher import Matcher
from gccg_ros.nodes.base import BaseNode
from gccg_ros.nodes.fix_outputs import FixOutputs
from gccg_ros.nodes.handover import Handover, keeping_the_survey
from gccg_ros.nodes.health import Fault
from gccg_ros.nodes.map_outputs import MapOutputs
from gccg_ros.nodes.settings import LocalizerSettings
from gccg_ros.nodes.stage_link import StageInput
from gccg_ros.nodes.start_inputs import StartInputs
from gccg_ros.nodes.transform_listener import TransformListener
from gccg_ros.surveyor import MotionUpdate, Observation

_FIRST_SEARCH_M = 100.0
"""A pose that has not been found within this way counts as lost."""


class LocalizerNode(BaseNode[LocalizerSettings]):
    def __init__(self, shares_process: bool = False) -> None:
        super().__init__("localizer", LocalizerSettings, shares_process)
        if not self.settings.map:
            raise GccgError("Set the parameter `map` to aerial imagery, such as a GeoTIFF.")
        matcher = Matcher(self.settings, self.settings, self.get_logger().info)
        self._imagery = open_map(self.settings.map)
        self._localizer = Localizer(matcher, self._imagery, self.settings, live=True)
        self._last: Fix | None = None
        transforms = TransformListener(self)
        self._outputs, self._map = FixOutputs(self, transforms), MapOutputs(self, transforms)
        self._starts = StartInputs(self, self._localizer, self._map, transforms)
        self.input = StageInput(
            self, "overhead/layers", Observation, self._offer, keeping_the_survey
        )
        self.motion = StageInput(self, "conditions/motion", MotionUpdate, self._locate)

    def inspect(self) -> tuple[dict[str, object], list[str]]:
        values, problems = self.motion.inspect()
        problems += self.input.inspect()[1]
        if self._localizer.waiting:
            problems.append("There is no start. Set `start`, or publish initialpose or GNSS fixes.")
        if self._starts.gnss.received:  # The map carries on without it, so that is no fault.
            problems.append(self._starts.gnss.silence())
        if (fix := self._last) is not None and (tracker := self._localizer.tracker) is not None:
            values |= {"stamp (ns)": fix.stamp_ns, "reason": fix.reason.value}
            values |= dataclasses.asdict(fix.findings) | {"searching": self._localizer.searching}
            values["map offset east, north (m)"] = fix.map_offset_m.round(2).tolist()
            if not fix.accepted:
                lost = self.health.counts["published"] or tracker.way_m > _FIRST_SEARCH_M
                problems.append((Fault if lost else str)(f"No pose: {fix.reason.value}."))
            if fix.reason is Reason.OFF_THE_MAP and not self._imagery.is_near(fix.pose):
                problems.append(Fault(self._imagery.why_far(fix.pose, "the vehicle")))
        return values, [problem for problem in (*problems, self._outputs.problem) if problem]

    def close(self) -> None:
        self.input.close()
        self.motion.close()
        super().close()

    def _offer(self, handover: Handover[Observation]) -> None:
        if handover.overhead is None:
            raise FrameError("overhead/layers does not come from a generator. Remap it.")
        self._localizer.offer(handover.update, handover.overhead)

    def _locate(self, handover: Handover[MotionUpdate]) -> None:
        try:
            self._starts.base_frame = handover.base_frame
            self._last = fix = self._localizer.follow(handover.update)
            if fix is not None and self._map.frame and not self.motion.is_obsolete(handover):
                self._outputs.publish(fix, self._map.frame, handover.base_frame)
                self._map.vehicle, counts = fix.pose, self.health.counts
                counts["published"] += fix.accepted
                counts["rejected"] += not fix.accepted
                counts["rejected in a row"] = 0 if fix.accepted else counts["rejected in a row"] + 1
        except GccgError as error:
            self._last = None
            self.health.fail(str(error))
        self.publish_diagnostics()

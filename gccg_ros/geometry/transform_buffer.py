"""Transforms over time, as on /tf and /tf_static."""

import bisect
from dataclasses import dataclass, field

import numpy as np

from gccg_ros.errors import FrameError
from gccg_ros.geometry import rigid

RESTART_NS = 500_000_000
"""A stamp this far behind its stream's newest means that time has restarted."""
_HISTORY_NS = 30_000_000_000
_MAX_SAMPLES = 30_000


class TransformError(FrameError):
    """`late_by_ns` is how far the newest transform is behind, where waiting could help."""

    def __init__(self, message: str, late_by_ns: int | None = None) -> None:
        super().__init__(message)
        self.late_by_ns = late_by_ns


@dataclass
class _Link:
    parent: str
    static: bool
    stamps_ns: list[int] = field(default_factory=list)
    parent_from_child: list[np.ndarray] = field(default_factory=list)


class TransformBuffer:
    """Interpolates, never extrapolates, and never stands identity in for a missing link."""

    def __init__(self) -> None:
        self._links: dict[str, _Link] = {}

    def add(
        self, parent: str, child: str, stamp_ns: int, parent_from_child: np.ndarray, static: bool
    ) -> None:
        parent, child = parent.lstrip("/"), child.lstrip("/")
        if not parent or not child or child in self.ancestry(parent):
            raise FrameError(
                f"The transform from '{parent}' to '{child}' would not leave TF a tree. "
                "Correct its publisher."
            )
        link = self._links.get(child)
        restarted = link is not None and stamp_ns < link.stamps_ns[-1] - RESTART_NS
        if link is None or static or link.static or link.parent != parent or restarted:
            link = self._links[child] = _Link(parent, static)
        index = bisect.bisect_right(link.stamps_ns, stamp_ns)
        link.stamps_ns.insert(index, stamp_ns)
        link.parent_from_child.insert(index, parent_from_child)
        expired = bisect.bisect_left(link.stamps_ns, link.stamps_ns[-1] - _HISTORY_NS)
        expired = max(expired, len(link.stamps_ns) - _MAX_SAMPLES)
        del link.stamps_ns[:expired], link.parent_from_child[:expired]

    def ancestry(self, frame: str, static_only: bool = False) -> list[str]:
        """The frame, its parent, and so on up to the root."""
        frames = [frame.lstrip("/")]
        while (link := self._links.get(frames[-1])) and (link.static or not static_only):
            frames.append(link.parent)
        return frames

    def fixed_to(self, frame: str) -> list[str]:
        """The frames that static transforms join to it."""
        root = self.ancestry(frame, static_only=True)[-1]
        return [name for name in self._links if self.ancestry(name, static_only=True)[-1] == root]

    def connects(self, one: str, other: str) -> bool:
        return self.ancestry(one)[-1] == self.ancestry(other)[-1]

    def path(self, target: str, source: str) -> list[str]:
        """The frames from `target` to `source`."""
        up_target, up_source = self._branches(target, source)
        return up_target + up_source[-2::-1]

    def lookup(self, target: str, source: str, stamp_ns: int | None) -> np.ndarray:
        """`target_from_source` at the stamp; or for None, by each link's newest transform."""
        poses = []
        for branch in self._branches(target, source):
            poses.append(np.eye(4))
            for child in branch[:-1]:
                poses[-1] = self._at(child, stamp_ns) @ poses[-1]
        return rigid.inverse(poses[0]) @ poses[1]

    def _branches(self, target: str, source: str) -> tuple[list[str], list[str]]:
        up_target, up_source = self.ancestry(target), self.ancestry(source)
        common = next((frame for frame in up_source if frame in up_target), None)
        if common is None:
            raise TransformError(
                f"No transform connects '{target}' and '{source}': TF leads up from the one to "
                f"'{up_target[-1]}' and from the other to '{up_source[-1]}'. Publish the missing "
                "link on /tf_static. A bag played with --start-offset skips /tf_static."
            )
        return up_target[: up_target.index(common) + 1], up_source[: up_source.index(common) + 1]

    def _at(self, child: str, stamp_ns: int | None) -> np.ndarray:
        link = self._links[child]
        stamps_ns, poses = link.stamps_ns, link.parent_from_child
        if link.static or stamp_ns is None:
            return poses[-1]
        if not stamps_ns[0] <= stamp_ns <= stamps_ns[-1]:
            raise TransformError(
                f"The transform from '{link.parent}' to '{child}' is known from "
                f"{stamps_ns[0] / 1e9:.3f} to {stamps_ns[-1] / 1e9:.3f} s, not at "
                f"{stamp_ns / 1e9:.3f} s. Check that it is published, on the sensors' clock.",
                stamp_ns - stamps_ns[-1] if stamp_ns > stamps_ns[-1] else None,
            )
        after = bisect.bisect_left(stamps_ns, stamp_ns)
        if stamps_ns[after] == stamp_ns:
            return poses[after]
        share = (stamp_ns - stamps_ns[after - 1]) / (stamps_ns[after] - stamps_ns[after - 1])
        return rigid.interpolate(poses[after - 1], poses[after], share)

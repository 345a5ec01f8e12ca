"""Give each message of a leading topic the nearest of the other topics, by their stamps."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

from gccg_ros.geometry.transform_buffer import RESTART_NS

_MAX_DELAY_NS = 350_000_000
"""How much later than the lead's a partner's message may arrive."""


@dataclass
class Stream:
    """One topic's waiting messages, oldest first, and its counts."""

    waiting: deque[tuple[int, Any]] = field(default_factory=deque)
    newest_ns: int | None = None
    period_ns: int | None = None
    received: int = 0
    paired: int = 0
    unpaired: int = 0
    missed: bool = False
    """Whether it was waited for in vain, and has been silent since."""

    def discard(self, count: int) -> None:
        for _ in range(count):
            self.waiting.popleft()
        self.unpaired += count


class Pairer:
    """Every message of the first topic gives a set, with or without partners. None is used twice.

    A set is let out as soon as no nearer message can come, judged by each topic's rate, so an
    image just before its cloud does not wait for the next image. A dead topic is waited for once.
    """

    def __init__(self, topics: list[str], max_gap_s: float, queue_length: int) -> None:
        self.streams = {topic: Stream() for topic in topics}
        self.lead, self._lead_topic = self.streams[topics[0]], topics[0]
        self.restarts = 0
        self.max_gap_s = max_gap_s
        self._max_gap_ns, self._queue_length = round(max_gap_s * 1e9), queue_length

    def stream(self, topic: str) -> Stream:
        """A new topic joins the partners."""
        return self.streams.setdefault(topic, Stream())

    def add(self, topic: str, stamp_ns: int, message: Any) -> list[dict[str, Any]]:
        """The sets that this message completes, by topic."""
        stream, sets = self.stream(topic), []
        stream.received += 1
        if stream.newest_ns is not None:
            if stamp_ns < stream.newest_ns - RESTART_NS:
                sets = self._restart()
            elif stamp_ns <= stream.newest_ns:
                stream.unpaired += 1
                return []
            else:  # The shortest interval, for a lost message must not pass for a slower rate.
                interval_ns = stamp_ns - stream.newest_ns
                stream.period_ns = min(interval_ns, int(1.05 * (stream.period_ns or interval_ns)))
        stream.newest_ns, stream.missed = stamp_ns, False
        stream.waiting.append((stamp_ns, message))
        if stream is not self.lead:
            stream.discard(max(len(stream.waiting) - self._queue_length, 0))
        return sets + self._match(at_end=False)

    def finish(self) -> list[dict[str, Any]]:
        """The sets that were waiting for a nearer message, when no more will come."""
        return self._match(at_end=True)

    def offsets_s(self) -> dict[str, float]:
        """How far each other topic's newest stamp is ahead of the first topic's."""
        return {
            topic: (stream.newest_ns - self.lead.newest_ns) * 1e-9
            for topic, stream in self.streams.items()
            if stream is not self.lead
            if stream.newest_ns is not None and self.lead.newest_ns is not None
        }

    def why_unpaired(self) -> str:
        counts = ", ".join(f"{s.received} on {topic}" for topic, s in self.streams.items())
        offsets = ", ".join(f"{t} by {offset_s:+.3f} s" for t, offset_s in self.offsets_s().items())
        return (
            f"No messages pair ({counts}). Stamps differ from those of {self._lead_topic}: "
            f"{offsets or 'unknown'}; the tolerance is {self.max_gap_s} s. Put the sensors on one "
            "clock, or raise max_pair_gap_s."
        )

    def _match(self, at_end: bool) -> list[dict[str, Any]]:
        lead, sets = self.lead, []
        others = {topic: stream for topic, stream in self.streams.items() if stream is not lead}
        while lead.waiting:
            stamp_ns = lead.waiting[0][0]
            # A message that is nearer to the lead's next belongs to that one.
            ahead_ns = min(self._max_gap_ns, (lead.period_ns or self._max_gap_ns) // 2)
            unsettled = [s for s in others.values() if not self._settled(s, stamp_ns, ahead_ns)]
            if unsettled and not at_end and lead.waiting[-1][0] < stamp_ns + _MAX_DELAY_NS:
                break
            own = {self._lead_topic: lead.waiting.popleft()[1]}
            for topic, stream in others.items():
                gaps_ns = [each_ns - stamp_ns for each_ns, _ in stream.waiting]
                near = [gap_ns for gap_ns in gaps_ns if -self._max_gap_ns <= gap_ns <= ahead_ns]
                limit_ns = min(near, key=abs, default=-self._max_gap_ns)
                stream.discard(sum(gap_ns < limit_ns for gap_ns in gaps_ns))
                stream.missed |= not near and any(stream is each for each in unsettled)
                if near:
                    own[topic] = stream.waiting.popleft()[1]
            for topic in own:
                self.streams[topic].paired += 1
            sets.append(own)
        return sets

    def _settled(self, stream: Stream, stamp_ns: int, ahead_ns: int) -> bool:
        """Whether no message that is nearer to the stamp will come."""
        if stream.missed or stream.newest_ns is None:
            return stream.missed
        behind_ns, period_ns = stamp_ns - stream.newest_ns, stream.period_ns or self._max_gap_ns
        reach_ns = min(behind_ns, ahead_ns) if stream.waiting else ahead_ns
        return behind_ns > RESTART_NS or period_ns - behind_ns >= reach_ns + (not stream.waiting)

    def _restart(self) -> list[dict[str, Any]]:
        self.restarts, sets = self.restarts + 1, self.finish()
        for stream in self.streams.values():
            stream.discard(len(stream.waiting))
            stream.newest_ns = None
        return sets

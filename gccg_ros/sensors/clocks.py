"""Brings a sensor that stamps by a clock of its own onto the computer's, by when its data comes."""

from collections import defaultdict, deque
from collections.abc import Callable

from gccg_ros.sensors.messages import Message, stamp_of

OTHER_CLOCK_NS = 2_000_000_000
_RECENT = 50
_TIME_SCALES_NS = tuple(sign * s * 10**9 for s in (18, 19, 37) for sign in (1, -1))
"""GPS time, TAI and UTC differ by exactly these."""
_LATENCY_NS = 200_000_000


class Clocks:
    """A topic that has ever been on the computer's clock is never moved."""

    def __init__(self, tell: Callable[[str], object]) -> None:
        self._tell = tell
        self._lags_ns: dict[str, deque[int]] = defaultdict(lambda: deque(maxlen=_RECENT))
        self._stamps_ns: dict[str, int] = {}
        self._agreed: set[str] = set()
        self.shifts_ns: dict[str, int] = {}
        """What is added to the stamps of each topic that is moved."""

    def note(self, topic: str, stamp_ns: int, arrival_ns: int) -> None:
        if not stamp_ns and topic not in self._lags_ns:
            return  # Unset, which is no clock.
        self._lags_ns[topic].append(arrival_ns - stamp_ns)
        self._stamps_ns[topic] = stamp_ns
        if topic in self._agreed or len(self._lags_ns) < 2:
            return
        # The quickest message tells the most. A replay makes all lags large, but alike.
        host = min(self._agreed or self._lags_ns, key=lambda each: abs(self._lags_ns[each][-1]))
        if host == topic:
            return
        lag_ns = self._lags_ns[topic][-1] - self._lags_ns[host][-1]
        if min(abs(lag_ns), abs(stamp_ns - self._stamps_ns[host])) < OTHER_CLOCK_NS:
            self._agreed |= {topic, host}
            self.shifts_ns.pop(topic, None)
            return
        shift_ns = round(min(self._lags_ns[topic]) - min(self._lags_ns[host]), -6)
        exact = (each for each in _TIME_SCALES_NS if abs(each - shift_ns) < _LATENCY_NS)
        if topic not in self.shifts_ns:
            self._tell(
                f"{topic} is stamped by another clock than {host}. By their times of arrival, "
                f"{shift_ns * 1e-9:+.3f} s are added to its stamps."
            )
        self.shifts_ns[topic] = next(exact, shift_ns)

    def restamp(self, topic: str, message: Message, arrival_ns: int) -> None:
        self.note(topic, stamp_ns := stamp_of(message), arrival_ns)
        if topic in self.shifts_ns:
            stamp = message.header.stamp
            stamp.sec, stamp.nanosec = divmod(stamp_ns + self.shifts_ns[topic], 10**9)

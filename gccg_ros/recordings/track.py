"""A recorded track of true poses."""

import bisect
import logging
from collections.abc import Iterable

import numpy as np

from gccg_ros.geometry import rigid
from gccg_ros.geometry.geodesy import GeoPose, LocalFrame

_log = logging.getLogger(__name__)
_MAX_SPEED_M_S, _JITTER_M = 70.0, 1.0
_MAX_GAP_NS, _NEAR_NS = 500_000_000, 20_000_000


class Track:
    """The two records of a jump that no vehicle could make are both distrusted."""

    def __init__(self, records: Iterable[tuple[int, GeoPose]]) -> None:
        by_stamp = dict(records)
        self._stamps_ns = sorted(by_stamp)
        self._poses = [by_stamp[stamp_ns] for stamp_ns in self._stamps_ns]
        positions_m = np.reshape([pose.ecef_m() for pose in self._poses], (-1, 3))
        steps_m = np.linalg.norm(np.diff(positions_m, axis=0), axis=1)
        jumps = np.flatnonzero(
            steps_m > _MAX_SPEED_M_S * np.diff(self._stamps_ns) * 1e-9 + _JITTER_M
        )
        self.implausible = {*jumps.tolist(), *(jumps + 1).tolist()}
        if len(jumps):
            _log.warning(
                "The true track jumps %d times, by up to %.0f m. Frames at a jump have no truth.",
                len(jumps),
                steps_m[jumps].max(),
            )

    def __len__(self) -> int:
        return len(self._poses)

    def at(self, stamp_ns: int) -> GeoPose | None:
        """The pose at a time, or None where the track is missing or implausible."""
        stamps_ns = self._stamps_ns
        after = bisect.bisect_left(stamps_ns, stamp_ns)
        around = [i for i in (after - 1, after) if 0 <= i < len(stamps_ns)]
        nearest = min(around, key=lambda i: abs(stamps_ns[i] - stamp_ns), default=None)
        if nearest is None or nearest in self.implausible:
            return None
        spanned = len(around) == 2 and stamps_ns[after] - stamps_ns[after - 1] <= _MAX_GAP_NS
        if not spanned or stamps_ns[nearest] == stamp_ns or self.implausible & {*around}:
            return self._poses[nearest] if abs(stamps_ns[nearest] - stamp_ns) <= _NEAR_NS else None
        frame = LocalFrame(self._poses[nearest])
        share = (stamp_ns - stamps_ns[after - 1]) / (stamps_ns[after] - stamps_ns[after - 1])
        start, end = (frame.to_local(self._poses[i]) for i in around)
        return frame.to_earth(rigid.interpolate(start, end, share))

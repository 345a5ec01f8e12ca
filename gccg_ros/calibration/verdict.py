"""What the agreement of many frames says about the calibration."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gccg_ros.calibration.agreement import Turns

MIN_VIEWS, FULL_VIEWS = 6, 12
_VISIBLE_PEAK, _CLEAR_PEAK, _MIN_LEAD, _NO_AGREEMENT = 5.0, 7.0, 1.5, 2.4
"""In standard deviations over all turns. With sparse LiDARs, false peaks reach about 7, but seldom
lead the true calibration by much more than 1."""
_PLENTY_OF_EDGES = 300
_STATED_DEG, _TOLERATED_DEG, _RIVAL_DEG = 0.55, 1.05, 1.4


class State(str, enum.Enum):
    UNKNOWN = "unknown"
    GOOD = "good"
    BAD = "bad"


@dataclass(frozen=True)
class Peak:
    """Of an agreement that is summed over frames."""

    turn_deg: tuple[float, ...]
    """The best: pitch, yaw and roll of the camera."""
    height: float
    stated: float
    """The agreement at the stated calibration."""
    rival: float
    """The best agreement well away from the peak."""

    @staticmethod
    def of(agreement: np.ndarray, turns: Turns) -> "Peak":
        scores = agreement.ravel() / max(agreement.std(), 1e-9)
        lattice_deg = turns.lattice_deg().reshape(3, -1).T
        best_deg = lattice_deg[scores.argmax()]
        stated = scores[np.linalg.norm(lattice_deg, axis=1) < _STATED_DEG].max()
        rival = scores[np.linalg.norm(lattice_deg - best_deg, axis=1) > _RIVAL_DEG].max(initial=0)
        return Peak(tuple(best_deg.tolist()), float(scores.max()), float(stated), float(rival))

    @property
    def clear(self) -> bool:
        return self.height >= _CLEAR_PEAK


def judge(peak: Peak, edges_by_view: Sequence[int]) -> State:
    if len(edges_by_view) < MIN_VIEWS:
        return State.UNKNOWN
    near = np.linalg.norm(peak.turn_deg) < _TOLERATED_DEG
    if near and peak.height >= _VISIBLE_PEAK:
        return State.GOOD
    if not near and peak.clear and peak.height - peak.stated >= _MIN_LEAD:
        return State.BAD
    # An error too large for the search leaves no peak at all. So can too few edges.
    plenty = len(edges_by_view) >= FULL_VIEWS and np.mean(edges_by_view) >= _PLENTY_OF_EDGES
    return State.BAD if plenty and peak.stated < _NO_AGREEMENT else State.UNKNOWN

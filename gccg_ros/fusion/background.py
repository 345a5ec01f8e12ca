"""One search at a time on a thread of its own, so that no live frame waits for it."""

import dataclasses
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from gccg_ros.fusion.distinctness import distinctness
from gccg_ros.fusion.tracker import Tracker
from gccg_ros.geometry import rigid
from gccg_ros.matching.search import Match
from gccg_ros.motion.trajectory import Odometry

_SCALE_SIGMA = 0.025
"""Of the way driven during a search."""


class BackgroundSearch:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "search")
        self._begun: tuple[Future[Match], Tracker, Odometry] | None = None

    @property
    def busy(self) -> bool:
        return (begun := self._begun) is not None and not begun[0].done()

    def begin(self, find: Callable[[], Match], tracker: Tracker) -> None:
        self._begun = self._thread.submit(_judged, find), tracker, tracker.odometry

    def deliver(self, tracker: Tracker) -> bool:
        """Whether no search is left. One that has ended updates the tracker, if the way since its
        frame is known."""
        if self._begun is None or self.busy:
            return self._begun is None
        future, own_tracker, then = self._begun
        self._begun = None
        match, now = future.result(), tracker.odometry
        if own_tracker is tracker and now.lines_up_with(then):
            tracker.update(_carried(match, *now.since(then)))
        return True


def _judged(find: Callable[[], Match]) -> Match:
    """With what it would otherwise work out when the tracker asks."""
    if (match := find()).modes:
        distinctness(match)
    return match


def _carried(match: Match, motion: np.ndarray, covariance: np.ndarray) -> Match:
    """Its modes after that motion of the base frame."""
    to_now, step = rigid.adjoint(rigid.inverse(motion)), rigid.planar_log(motion) * [1, 1, 0]
    added = covariance + np.outer(step, step) * _SCALE_SIGMA**2
    modes = tuple(
        dataclasses.replace(
            mode,
            map_from_base=mode.map_from_base @ motion,
            covariance=to_now @ mode.covariance @ to_now.T + added,
        )
        for mode in match.modes
    )
    return dataclasses.replace(match, modes=modes)

"""One way to run the generator's network, timed frame by frame."""

import time
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from gccg_ros.generation.finish import Finisher, Sample
from gccg_ros.geometry.patch import Patch
from gccg_ros.runtime.manifest import Manifest
from gccg_ros.timing import timed

_QUIET_S, _MAX_QUIET_WAITS = 0.01, 100


class Contender:
    """The seen ground is laid over each one's image alike."""

    def __init__(self, manifest: Manifest, sample: Sample) -> None:
        self._sample, self._latest_ms, self.retired = sample, dict[str, float](), False
        self._finish = Finisher(manifest, self._timed_sample)
        self.times_ms: dict[str, list[float]] = defaultdict(list)
        """Of the 'whole', and of the 'network' in it."""

    def __call__(self, conditions: Patch) -> np.ndarray:
        wait_for_quiet()
        self._latest_ms = {}
        with timed(self._latest_ms, "whole"):
            image = self._finish(conditions).image
        for part, duration_ms in self._latest_ms.items():
            self.times_ms[part].append(duration_ms)
        return image

    def retire(self, frames: Sequence[Patch]) -> None:
        """Take its last times, and free its network."""
        for conditions in frames:
            self(conditions)
        del self._sample
        self.retired = True

    def _timed_sample(self, **conditions: np.ndarray) -> np.ndarray:
        with timed(self._latest_ms, "network"):
            return self._sample(**conditions)


def wait_for_quiet() -> None:
    """A contender's threads go on spinning after its call, and would slow the next one."""
    for _ in range(_MAX_QUIET_WAITS):
        used_s = time.process_time()
        time.sleep(_QUIET_S)
        if time.process_time() - used_s < _QUIET_S / 10:
            return

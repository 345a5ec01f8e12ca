"""Intensities of the ground's returns, as reflectance that does not depend on the laser."""

import numpy as np

from gccg_ros.compiled import kernel

_MEMORY = 0.8
"""The share of a laser's past returns that is kept at each scan."""
_MIN_RETURNS = 30
GAIN_STRIDE = 7
"""No LiDAR's number of lasers is a multiple of it, so each has its turn in any order of points."""
_BRIGHTEST = 3.0
"""Times the usual. A reflector must not set a laser's gain."""


class LaserGains:
    """Each laser is levelled against what the others found in the same cells, so that one which
    sweeps grass is not made to look like one which sweeps asphalt."""

    def __init__(self) -> None:
        self._sums = np.zeros((0, 3))
        """By laser: of intensities, of their cells' reflectances, and of returns."""

    def level(self, laser: np.ndarray, intensity: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Reflectance, 1 for usual ground; NaN for a laser that has hardly met the ground.

        `known` is that of every GAIN_STRIDE-th return's cell so far, or NaN.
        """
        if (missing := int(laser.max(initial=-1)) + 1 - len(self._sums)) > 0:
            self._sums = np.pad(self._sums, ((0, missing), (0, 0)))
        self._sums *= _MEMORY
        return _level(self._sums, laser, intensity, known)


@kernel
def _level(
    sums: np.ndarray, laser: np.ndarray, intensity: np.ndarray, known: np.ndarray
) -> np.ndarray:
    ceiling = np.where(sums[:, 2] > _MIN_RETURNS, _BRIGHTEST * sums[:, 0] / sums[:, 1], np.inf)
    found = known[np.isfinite(known)]
    usual = found.mean() if len(found) else 1.0  # Holds the scale, which would otherwise wander.
    for sample, value in enumerate(known):
        own = np.uint32(laser[sample * GAIN_STRIDE])
        sums[own, 0] += min(intensity[sample * GAIN_STRIDE], ceiling[own])
        sums[own, 1] += value / usual if np.isfinite(value) else 1.0
        sums[own, 2] += GAIN_STRIDE
    scale = np.where(sums[:, 2] > _MIN_RETURNS, sums[:, 1] / sums[:, 0], np.nan)
    levelled = np.empty(len(laser), np.float32)
    for i in range(len(laser)):
        value = intensity[i] * scale[np.uint32(laser[i])]
        levelled[i] = _BRIGHTEST if value > _BRIGHTEST else value
    return levelled

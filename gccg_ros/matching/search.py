"""What is searched, and what is found."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gccg_ros.geometry import rigid

YAW_STEP_RAD = math.radians(1.25)
"""It moves a thing that is 20 m away by about one cell."""
MIN_REACH_M = 25.0
"""However well the pose is known, a peak is judged against this much of its surroundings."""
MAX_REACH_M = 200.0
_MAX_COST = 3000
_SIGMAS = 2.5


@dataclass(frozen=True)
class Search:
    """For each heading, a square about the position that goes with that heading.

    After a long way on an uncertain heading, the vehicle is somewhere on a thin arc.
    """

    map_from_base: np.ndarray
    reach_m: float = MIN_REACH_M
    yaw_rad: float = YAW_STEP_RAD
    shift_per_rad_m: tuple[float, float] = (0.0, 0.0)

    @staticmethod
    def covering(map_from_base: np.ndarray, covariance: np.ndarray) -> "Search":
        """`covariance` is of x, y and yaw, about the base frame."""
        shift_m = covariance[:2, 2] / covariance[2, 2]
        rest = covariance[:2, :2] - np.outer(shift_m, covariance[:2, 2])
        between_headings_m = np.hypot(*shift_m) * YAW_STEP_RAD / 2
        reach_m = _SIGMAS * math.sqrt(max(np.linalg.eigvalsh(rest)[1], 0)) + between_headings_m
        yaw_rad = min(_SIGMAS * math.sqrt(covariance[2, 2]), math.pi)
        return Search(map_from_base, max(reach_m, MIN_REACH_M), yaw_rad, tuple(shift_m))

    @property
    def turns_rad(self) -> np.ndarray:
        steps = math.ceil(self.yaw_rad / YAW_STEP_RAD)
        return np.arange(-steps, steps + 1) * YAW_STEP_RAD

    @property
    def cost(self) -> float:
        """The work, in the smallest searches of one heading."""
        return len(self.turns_rad) * ((self.reach_m + 50) / (MIN_REACH_M + 50)) ** 2

    @property
    def feasible(self) -> bool:
        return self.reach_m <= MAX_REACH_M and self.cost <= _MAX_COST

    def centre(self, turn_rad: float) -> np.ndarray:
        return self.map_from_base @ rigid.planar_exp(
            np.array([*self.shift_per_rad_m, 1]) * turn_rad
        )


@dataclass(frozen=True)
class Mode:
    map_from_base: np.ndarray
    covariance: np.ndarray
    """Of x, y and yaw about the base frame, from the shape of the peak."""
    height: float
    """In standard deviations of the search's own scores."""
    map_share: float
    """How much of the survey's evidence lies on imagery there."""


@dataclass(frozen=True)
class Match:
    modes: tuple[Mode, ...]
    """The highest first. There is none where nothing was seen, or all is off the map."""
    lead: float = 0.0
    """Of the first mode over the best score anywhere else, in the same deviations."""
    stretch_lead: Callable[[], float] = lambda: 0.0
    """The lesser of the leads that the survey's front and its rear, each alone, give that mode.
    A chance likeness rarely holds for both. It is worked out when asked for."""
    at_rim: bool = False
    """Whether the best score lay at the rim of the search, as the flank of a peak beyond it may."""

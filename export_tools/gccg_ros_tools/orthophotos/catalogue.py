"""All the orthophoto sets under one folder, and random routes through them."""

from pathlib import Path

import numpy as np

from gccg_ros.errors import GccgError
from gccg_ros.simulation.place import Place
from gccg_ros.simulation.route import Route
from gccg_ros_tools.orthophotos import estonia, pardubice, tartu

_SETS = {"estonia_20cm": (estonia, 0.38), "tartu": (tartu, 0.14), "pardubice": (pardubice, 0.48)}
"""Each set's reader and its share of the drives."""
_JUNCTION_M, _MAX_TURN_RAD = 6.0, np.radians(100)
_MAX_JOURNEY_AREA_M2 = 300_000
"""Of the box about a journey, which is simulated as one scene."""


def credits(folder: Path) -> tuple[str, ...]:
    """The credit of each set that `folder` holds."""
    found = tuple(reader.CREDIT for name, (reader, _) in _SETS.items() if (folder / name).is_dir())
    if not found:
        raise GccgError(
            f"{folder} holds none of the folders {', '.join(_SETS)}. "
            "The model card says where these orthophotos are published."
        )
    return found


class Catalogue:
    def __init__(self, folder: Path, split: str) -> None:
        self._routes: list[tuple[Place, Route]] = []
        weights: list[float] = []
        for name, (reader, share) in _SETS.items():
            places = reader.load(folder / name, split) if (folder / name).is_dir() else []
            routes = [(place, Route(line_m)) for place in places for line_m in place.routes_m]
            total_m = sum(route.length_m for _, route in routes)
            weights += [share * route.length_m / total_m for _, route in routes]
            self._routes += routes
        if not self._routes:
            raise GccgError(f"{folder} has no roads for '{split}'. Add tartu or pardubice to it.")
        self._weights = np.array(weights)
        self._lengths_m = np.array([route.length_m for _, route in self._routes])

    def random_route(self, rng: np.random.Generator, length_m: float) -> tuple[Place, np.ndarray]:
        """A stretch of road, in either direction, that keeps 21 m from its photo's edges."""
        weights = self._weights * (self._lengths_m > length_m)
        for _ in range(1000 if weights.any() else 0):
            place, route = self._routes[rng.choice(len(weights), p=weights / weights.sum())]
            start_m = rng.uniform(0, route.length_m - length_m)
            part_m = route.part(start_m, length_m, rng.uniform(-1.6, 1.6))[:: rng.choice([1, -1])]
            if place.holds(part_m, margin_m=21).all():
                return place, part_m
        raise GccgError(f"The orthophotos have no road of {length_m:.0f} m. Ask for fewer scans.")

    def random_journey(self, rng: np.random.Generator, length_m: float) -> tuple[Place, np.ndarray]:
        """Roads joined at their junctions, for a way that is longer than any one of them."""
        ways = {
            id(line_m): (place, line_m) for place, _ in self._routes for line_m in place.routes_m
        }
        for _ in range(1000):
            place, first_m = list(ways.values())[rng.integers(len(ways))]
            lines_m = [
                line_m for own, line_m in ways.values() if own is place and line_m is not first_m
            ]
            journey_m = first_m[:: rng.choice([1, -1])]
            while len(journey_m) < length_m + 20 and (onward := _onward(journey_m, lines_m)):
                number, part_m = onward[rng.integers(len(onward))]
                journey_m = np.vstack([journey_m, part_m])
                del lines_m[number]
            if (route := Route(journey_m)).length_m > length_m:
                part_m = route.part(0, length_m, rng.uniform(-1.6, 1.6))
                (east, north), across = (
                    part_m[-1] - part_m[0],
                    np.linalg.norm(part_m[-1] - part_m[0]),
                )
                sides_m = np.ptp(part_m @ [[east, -north], [north, east]], axis=0) / across
                if sides_m.prod() < _MAX_JOURNEY_AREA_M2:
                    return place, part_m
        raise GccgError(f"The orthophotos have no way of {length_m:.0f} m. Ask for a shorter one.")


def _onward(journey_m: np.ndarray, lines_m: list[np.ndarray]) -> list[tuple[int, np.ndarray]]:
    """The lines that pass its end, by number, each from there on, if the turn is possible."""
    heading, found = journey_m[-1] - journey_m[-6:][0], []
    for number, line_m in enumerate(lines_m):
        apart_m = np.linalg.norm(line_m - journey_m[-1], axis=1)
        if apart_m[at := apart_m.argmin()] < _JUNCTION_M:
            for part_m in (line_m[at + 1 :], line_m[:at][::-1]):
                if len(part_m) > 8:
                    onward = part_m[8] - journey_m[-1]
                    if onward @ heading > np.cos(_MAX_TURN_RAD) * np.linalg.norm(
                        onward
                    ) * np.linalg.norm(heading):
                        found.append((number, part_m))
    return found

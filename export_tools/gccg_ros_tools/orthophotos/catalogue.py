"""All the orthophoto sets under one folder, and random routes through them."""

import functools
from pathlib import Path

import numpy as np

from gccg_ros.errors import GccgError
from gccg_ros.simulation.place import Place, Site
from gccg_ros.simulation.route import Route
from gccg_ros_tools.orthophotos import estonia, labelled, naip, pardubice, tartu, uc_merced

_SETS = {
    "pardubice": (pardubice, 0.68),
    "estonia_20cm": (estonia, 0.14),
    "tartu": (tartu, 0.07),
    "uc_merced": (uc_merced, 0.08),
    "naip": (naip, 0.03),
}
"""Each set's reader and its share of the drives."""
_JUNCTION_M, _MAX_TURN_RAD = 6.0, np.radians(100)
_MAX_AREA_M2 = 300_000
"""Of the box about a route, which is simulated as one scene."""
_TRIES_A_SET, _KEPT_PLACES = 60, 64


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
        found = [
            (reader.sites(folder / name, split), share)
            for name, (reader, share) in _SETS.items()
            if (folder / name).is_dir()
        ]
        self._sets = [(sites, share) for sites, share in found if sites]
        if not self._sets:
            raise GccgError(f"{folder} has no roads for '{split}'. Add tartu or pardubice to it.")

    def random_route(
        self, rng: np.random.Generator, length_m: float, least_m: float | None = None
    ) -> tuple[Place, np.ndarray]:
        """A way along roads and through their junctions, and its place, labelled all about it.

        Where the roads end sooner, it may be as short as `least_m`.
        """
        shares = np.array([share for _, share in self._sets])
        for number in rng.choice(len(shares), len(shares), False, shares / shares.sum()):
            sites = self._sets[number][0]
            for _ in range(_TRIES_A_SET):
                place = _opened(sites[rng.integers(len(sites))])
                route = Route(_journey(rng, place.routes_m, length_m)) if place.routes_m else None
                if route and route.length_m > (least_m or length_m):
                    part_m = route.part(0, length_m, rng.uniform(-1.6, 1.6))
                    if _area_m2(part_m) < _MAX_AREA_M2:
                        return labelled.around(place, part_m), part_m
        raise GccgError(f"The orthophotos have no way of {length_m:.0f} m. Ask for a shorter one.")


@functools.lru_cache(_KEPT_PLACES)
def _opened(site: Site) -> Place:
    return site()


def _journey(rng: np.random.Generator, lines_m: list[np.ndarray], length_m: float) -> np.ndarray:
    """The lines have a point about every metre."""
    lengths = np.array([len(line_m) for line_m in lines_m])
    first_m = lines_m[rng.choice(len(lines_m), p=lengths / lengths.sum())]
    journey_m = first_m[:: rng.choice([1, -1])][
        rng.integers(int(max(len(first_m) - length_m, 1))) :
    ]
    unused_m = list({id(line_m): line_m for line_m in lines_m if line_m is not first_m}.values())
    while len(journey_m) < length_m + 20 and (onward := _onward(journey_m, unused_m)):
        number, part_m = onward[rng.integers(len(onward))]
        journey_m = np.vstack([journey_m, part_m])
        del unused_m[number]
    return journey_m


def _onward(journey_m: np.ndarray, lines_m: list[np.ndarray]) -> list[tuple[int, np.ndarray]]:
    """The lines that pass its end, by number, each from there on, if the turn is possible."""
    heading, found = journey_m[-1] - journey_m[-6:][0], []
    for number, line_m in enumerate(lines_m):
        apart_m = np.linalg.norm(line_m - journey_m[-1], axis=1)
        if apart_m[at := apart_m.argmin()] < _JUNCTION_M:
            for part_m in (line_m[at + 1 :], line_m[:at][::-1]):
                if len(part_m) > 8:
                    onward = part_m[8] - journey_m[-1]
                    least = np.cos(_MAX_TURN_RAD) * np.hypot(*onward) * np.hypot(*heading)
                    if onward @ heading > least:
                        found.append((number, part_m))
    return found


def _area_m2(route_m: np.ndarray) -> float:
    east, north = route_m[-1] - route_m[0]
    return np.ptp(route_m @ [[east, -north], [north, east]], axis=0).prod() / (east**2 + north**2)

"""Gives a place its land cover, and what follows from that: buildings, and roads to drive on."""

import dataclasses

import cv2
import numpy as np

from gccg_ros.geometry.land_cover import BUILDING
from gccg_ros.simulation.place import Place
from gccg_ros.simulation.rasters import opened
from gccg_ros_tools.orthophotos.find_roads import find_routes

_REACH_M = 64.0
"""From a route to the farthest corner of a surround view."""
_MIN_BUILDING_M2, _MIN_SIDE_M, _STRAIGHT_M = 20.0, 3.0, 1.5


def with_roads(place: Place) -> Place:
    """For a small photo without vectors, which is labelled whole."""
    place = _labelled(place, (slice(None), slice(None)))
    return dataclasses.replace(place, routes_m=find_routes(place))


def around(place: Place, route_m: np.ndarray) -> Place:
    """Labelled as far as can be seen from the route."""
    if place.land_cover is not None:
        return place
    route_px = route_m[:, ::-1] * [-1, 1] / place.pixel_m
    first, last = route_px.min(axis=0), route_px.max(axis=0)
    reach_px = _REACH_M / place.pixel_m
    window = (
        slice(max(int(a - reach_px), 0), int(b + reach_px))
        for a, b in zip(first, last, strict=True)
    )
    return _labelled(place, tuple(window))


def _labelled(place: Place, window: tuple[slice, ...]) -> Place:
    from gccg_ros_tools.orthophotos.labeller import label

    land_cover, heights_m = (np.zeros(place.photo.shape[:2], np.uint8) for _ in range(2))
    land_cover[window] = label(place.photo[window], place.pixel_m, place.building_height_m is None)
    if place.building_height_m is None:
        heights_m[window] = _heights_m(land_cover[window] == BUILDING, place.pixel_m)
    else:
        heights_m[window] = place.building_height_m[window]
    land_cover[window][heights_m[window] > 0] = BUILDING
    return dataclasses.replace(place, land_cover=land_cover, building_height_m=heights_m)


def _heights_m(roofs: np.ndarray, pixel_m: float) -> np.ndarray:
    """With straight walls, and the higher the larger."""
    heights_m = np.zeros(roofs.shape, np.uint8)
    solid = opened(roofs, round(_MIN_SIDE_M / pixel_m) | 1).view(np.uint8)
    for outline in cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        if (area_m2 := cv2.contourArea(outline) * pixel_m**2) < _MIN_BUILDING_M2:
            continue
        centre, sides_px, angle_deg = cv2.minAreaRect(outline)
        filled = area_m2 / (sides_px[0] * sides_px[1] * pixel_m**2)
        corners = cv2.approxPolyDP(outline, _STRAIGHT_M / pixel_m, True)
        if filled > 0.72:
            corners = cv2.boxPoints((centre, np.multiply(sides_px, filled**0.3), angle_deg))
        height_m = int(np.clip(area_m2**0.5 / 2.5, 3, 15))
        cv2.fillPoly(heights_m, [np.rint(corners).astype(np.int32)], height_m)
    return heights_m

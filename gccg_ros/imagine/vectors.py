"""Roads, buildings and land cover as vectors, and as the rasters that a model takes."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pyproj

from gccg_ros import files
from gccg_ros.errors import GccgError
from gccg_ros.imagine.conditions import CLASSES, FULL_HEIGHT_M, Shape
from gccg_ros.imagine.footprint import Footprint

DRAWN = ("roads", "depth", "segmentation")
SUFFIXES = (".geojson", ".json")
_BOTTOM_FIRST = ("other", "field", "forest", "water", "paved", "railway", "road", "building")
_DEFAULT_M = {"width": 6.0, "height": 8.0}
_FINER = 4
"""Cells that are drawn along a pixel's side."""
_STRIP_PX, _WIDEST_M = 256, 100.0
"""A raster is drawn strip by strip, from the features that come so near."""


@dataclass(frozen=True)
class Feature:
    kind: str
    """One of CLASSES."""
    parts: list[np.ndarray]
    """(N, 2) each: a line, or a polygon's rings."""
    closed: bool
    width_m: float = 0.0
    height_m: float = 0.0


def draw(features: Sequence[Feature], shape: Shape, pixel_m: float) -> dict[str, np.ndarray]:
    """The rasters DRAWN, from features whose coordinates are pixels from the top left corner."""
    rasters = {name: np.zeros(shape, np.uint8) for name in DRAWN}
    for feature in sorted(features, key=lambda f: (_BOTTOM_FIRST.index(f.kind), f.height_m)):
        values = {"segmentation": list(CLASSES).index(feature.kind)}
        if feature.kind == "road":
            values["roads"] = 255
        if feature.kind == "building":
            values["depth"] = round(255 * min(feature.height_m / FULL_HEIGHT_M, 1))
        parts = [np.rint(np.clip(p - 0.5, -1e7, 1e7)).astype(np.int32) for p in feature.parts]
        for name, value in values.items():
            if feature.closed:
                cv2.fillPoly(rasters[name], parts, value)
            else:
                thickness_px = int(np.clip(round(feature.width_m / pixel_m), 1, 10_000))
                cv2.polylines(rasters[name], parts, False, value, thickness_px)
    return rasters


class Vectors:
    """A GeoJSON file. A line is a road and a polygon a building, unless its `class` says else."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            document = json.loads(files.read_text(path))
            crs = (document.get("crs") or {}).get("properties", {}).get("name", "OGC:CRS84")
            to_earth = pyproj.Transformer.from_crs(crs, "OGC:CRS84", always_xy=True)
            entries = document.get("features", [document])
            self._features = [f for entry in entries for f in _features(entry, to_earth, path)]
        except (ValueError, KeyError, TypeError, AttributeError, IndexError, RuntimeError) as error:
            raise GccgError(f"{path} is not valid GeoJSON ({error!r}). Export it again.") from None
        if not self._features:
            raise GccgError(f"{path} holds no line and no polygon. Export the roads or buildings.")
        corners = [np.vstack(feature.parts) for feature in self._features]
        self._least, self._most = (
            np.array([f(c, axis=0) for c in corners]) for f in (np.min, np.max)
        )
        if not (np.abs([self._least, self._most]) <= [180, 90]).all():
            raise GccgError(
                f"The coordinates in {path} are not longitude and latitude. Export it in EPSG:4326."
            )

    def bounds(self) -> np.ndarray:
        """The least longitude and latitude, then the greatest."""
        return np.array([self._least.min(axis=0), self._most.max(axis=0)])

    def raster(self, name: str, footprint: Footprint, shape: Shape) -> np.ndarray:
        """`name` is one of DRAWN."""
        rows, columns = shape
        gsd_m = footprint.gsd_m(shape)
        margin = _WIDEST_M / footprint.sides_m()[::-1]
        corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])
        outline = footprint.lon_lat(corners + (2 * corners - 1) * margin)
        overlaps = (self._most >= outline.min(axis=0)) & (self._least <= outline.max(axis=0))
        near = [self._features[index] for index in np.flatnonzero(overlaps.all(axis=1))]
        parts = [part for feature in near for part in feature.parts]
        placed = footprint.unit(np.vstack([*parts, np.empty((0, 2))])) * [columns, rows]
        pieces = iter(np.split(placed, np.cumsum([len(part) for part in parts], dtype=int)))
        features = [replace(f, parts=[next(pieces) for _ in f.parts]) for f in near]
        spans = [(f.parts[0][:, 1].min(), f.parts[0][:, 1].max()) for f in features]
        raster, reach_px = np.empty(shape, np.uint8), _WIDEST_M / gsd_m
        for top in range(0, rows, _STRIP_PX):
            strip = raster[top : top + _STRIP_PX]
            own = [
                replace(feature, parts=[(part - [0, top]) * _FINER for part in feature.parts])
                for feature, (first, last) in zip(features, spans, strict=True)
                if first - reach_px < top + len(strip) and last + reach_px > top
            ]
            fine = draw(own, (len(strip) * _FINER, columns * _FINER), gsd_m / _FINER)[name]
            strip[:] = resized(name, fine, strip.shape)
        return raster


def resized(name: str, raster: np.ndarray, shape: Shape) -> np.ndarray:
    """Classes are never blended."""
    blending = cv2.INTER_AREA if len(raster) >= shape[0] else cv2.INTER_LINEAR
    interpolation = cv2.INTER_NEAREST_EXACT if name == "segmentation" else blending
    return cv2.resize(raster, shape[::-1], interpolation=interpolation)


def _features(entry: dict[str, Any], to_earth: pyproj.Transformer, path: Path) -> Iterator[Feature]:
    geometry = entry.get("geometry", entry) or {"type": "none"}
    properties = {k.strip().lower(): v for k, v in (entry.get("properties") or {}).items()}
    if geometry["type"] == "GeometryCollection":
        for member in geometry["geometries"]:
            yield from _features({"geometry": member, "properties": properties}, to_earth, path)
    shape = geometry["type"].removeprefix("Multi")
    if shape not in ("LineString", "Polygon"):
        return
    closed = shape == "Polygon"
    kind = str(properties.get("class") or ("building" if closed else "road")).strip().lower()
    if kind not in CLASSES:
        raise GccgError(f"{path} has the unknown class '{kind}'. Use {', '.join(CLASSES)}.")
    width_m, height_m = (_metres(properties, name, path) for name in _DEFAULT_M)
    members = geometry["coordinates"] if geometry["type"] != shape else [geometry["coordinates"]]
    for member in filter(None, members):
        rings = [np.array(ring, float)[:, :2].T for ring in (member if closed else [member])]
        parts = [np.column_stack(to_earth.transform(*ring)) for ring in rings]
        yield Feature(kind, parts, closed, width_m, height_m)


def _metres(properties: dict[str, Any], name: str, path: Path) -> float:
    if (value := properties.get(name)) in (None, ""):
        return _DEFAULT_M[name]
    try:
        metres = float(str(value).lower().strip().removesuffix("m").replace(",", "."))
    except ValueError:
        metres = math.nan
    if not 0 <= metres < 1000:
        raise GccgError(f"{path} has the {name} '{value}'. Give it in metres, such as 6.5.")
    return metres

"""Lays the whole survey on the map, by a sum of cues."""

import dataclasses
import functools
import logging
import math
from collections.abc import Callable, Iterator, Mapping

import cv2
import numpy as np

from gccg_ros.generation.overhead import Overhead
from gccg_ros.geometry import rigid
from gccg_ros.geometry.patch import Patch, resample
from gccg_ros.matching import cues
from gccg_ros.matching.correlation import TEMPLATE_CELLS, Template, correlate, whitened
from gccg_ros.matching.map_features import MapFeatures, cell_grid
from gccg_ros.matching.modes import lead_at, search_map
from gccg_ros.matching.search import Match, Search
from gccg_ros.matching.settings import MatchingSettings
from gccg_ros.matching.trained import TrainedCue
from gccg_ros.runtime.manifest import model_folder
from gccg_ros.runtime.settings import BackendSettings
from gccg_ros.survey.layers import sure

_log = logging.getLogger(__name__)
WEIGHTS = dict.fromkeys(cues.CUES, 1.0) | {"paint": 0.6, "generated": 0.2, "trained": 1.0}
"""Of each cue's scores, in their own standard deviations."""
_MIN_ENERGY = 4.0
"""That of a few cells of plain contrast. With less, a cue has seen nothing."""


class Matcher:
    def __init__(
        self,
        settings: MatchingSettings,
        backend: BackendSettings,
        report: Callable[[str], object] = _log.info,
        weights: Mapping[str, float] = WEIGHTS,
    ) -> None:
        unused = {"generated": cues.CUES, "projections": ["generated"], "both": []}[settings.query]
        self._weights = {cue: w for cue, w in weights.items() if w and cue not in unused}
        if settings.query == "generated":
            self._weights["generated"] = 1.0
        self.trained = None
        if settings.matcher:
            folder = model_folder(settings.matcher)
            self.trained = TrainedCue(folder, settings.query, backend, report)
        self._described: tuple[Patch, np.ndarray, list[tuple[slice, float]]] | None = None

    def match(
        self,
        survey: Patch,
        conditions: Patch,
        overhead: Overhead,
        odom_from_base: np.ndarray,
        map_features: MapFeatures,
        search: Search,
    ) -> Match:
        """The poses of the base in the map at which those patches fit best."""
        if self._described is None or self._described[0] is not survey:
            self._described = survey, *self._describe(survey, conditions, overhead)
        _, features, groups = self._described
        base_from_odom, window_at = rigid.inverse(rigid.planar(odom_from_base)), map_features.window
        if self.trained and self.trained.covers(search):
            own = self.trained.describe(
                overhead, conditions, survey.odom_from_grid, cell_grid(TEMPLATE_CELLS)
            )
            groups = [*groups, (slice(len(features), None), self._weights["trained"])]
            features = np.vstack([features, own / max(np.linalg.norm(own), 1e-6)])
            odom_from_centre = conditions.odom_from_grid @ conditions.grid.grid_from_centre()
            map_from_centre = search.map_from_base @ base_from_odom @ rigid.planar(odom_from_centre)
            trained_at = self.trained.map_window(map_features, map_from_centre)

            def window_at(corner: np.ndarray, size: int) -> np.ndarray:
                plain = map_features.window(corner, size)
                return np.vstack([plain[:-1], trained_at(corner, size), plain[-1:]])

        if not groups:
            return Match(())
        template = Template(features, base_from_odom @ survey.odom_from_grid, groups)
        match = search_map(template, window_at, search)

        @functools.cache
        def stretch_lead() -> float:
            pose = match.modes[0].map_from_base
            forward = (base_from_odom @ conditions.odom_from_grid)[:2, 0]
            surfaces = [
                next(correlate(half, window_at, Search(pose, yaw_rad=0)))
                for half in template.halves(forward)
            ]
            return min(lead_at(surface, pose) for surface in surfaces)

        return dataclasses.replace(match, stretch_lead=stretch_lead)

    def _describe(
        self, survey: Patch, conditions: Patch, overhead: Overhead
    ) -> tuple[np.ndarray, list[tuple[slice, float]]]:
        """Cues that are laid on the same feature of the map share its channels."""
        features = np.zeros((cues.CHANNEL_COUNT, TEMPLATE_CELLS, TEMPLATE_CELLS), np.float32)
        squares = dict.fromkeys(cues.CHANNELS, 0.0)
        for weight, name, values in self._cues(survey, conditions, overhead):
            if (energy := cv2.norm(values.ravel(), cv2.NORM_L2SQR)) > _MIN_ENERGY:
                features[cues.CHANNELS[name]] += values * (weight / energy**0.5)
                squares[name] += weight**2
        groups = [(cues.CHANNELS[name], square**0.5) for name, square in squares.items() if square]
        for group, _ in groups:
            features[group] = whitened(features[group])
            features[group] /= cv2.norm(features[group].ravel())
        return features, groups

    def _cues(
        self, survey: Patch, conditions: Patch, overhead: Overhead
    ) -> Iterator[tuple[float, str, np.ndarray]]:
        if self._weights.keys() & cues.CUES:
            for cue, values in cues.survey_features(sure(survey)).items():
                if cue in self._weights:
                    yield self._weights[cue], cues.CUES[cue], values
        if "generated" in self._weights:
            features = _generated_features(
                overhead, conditions.odom_from_grid, survey.odom_from_grid
            )
            for name, group in cues.CHANNELS.items():
                yield self._weights["generated"], name, features[group]


def _generated_features(
    overhead: Overhead, odom_from_grid: np.ndarray, odom_from_survey: np.ndarray
) -> np.ndarray:
    """The picture, described as the map is, on the cells of the survey that it can reach."""
    rgba = overhead.as_imagery()
    own_from_survey = rigid.inverse(rigid.planar(odom_from_grid)) @ odom_from_survey
    centre_m = (rigid.inverse(own_from_survey) @ overhead.grid.grid_from_centre())[:2, 3]
    size = min(
        4 * math.ceil(overhead.grid.extent_m * math.sqrt(2) / cues.CELL_M / 4), TEMPLATE_CELLS
    )
    spare = TEMPLATE_CELLS - size
    top, left = corner = np.clip(np.rint(spare / 2 - centre_m / cues.CELL_M).astype(int), 0, spare)
    own_from_part = own_from_survey @ rigid.from_planar(*(spare / 2 - corner) * cues.CELL_M)
    part = resample(rgba, overhead.grid, own_from_part, cell_grid(size, cues.PIXELS_A_CELL))
    return np.pad(cues.map_features(part), ((0, 0), (top, spare - top), (left, spare - left)))

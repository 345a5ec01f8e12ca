"""A trained matcher as a cue: two networks, one for the generated image and one for the map."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from gccg_ros.errors import FrameError, GccgError
from gccg_ros.generation.overhead import Overhead
from gccg_ros.geometry import rigid
from gccg_ros.geometry.grid import Grid
from gccg_ros.geometry.patch import SEEN, Layout, Patch, resample
from gccg_ros.matching.cues import CELL_M
from gccg_ros.matching.map_features import MapFeatures, cell_grid
from gccg_ros.matching.search import Search
from gccg_ros.matching.settings import Query
from gccg_ros.runtime.backend import HostGraph
from gccg_ros.runtime.manifest import FEATURE_CELL_M, read_matcher_manifest
from gccg_ros.runtime.select import open_backend
from gccg_ros.runtime.settings import BackendSettings

MAP_PATCH_PX = 344
_MAP_PIXELS_A_CELL = 2
_MAX_REACH_M, _MAX_YAW_RAD = 30.0, np.radians(15)
"""Its features depend on the heading, and its map's graph has one size."""


class TrainedCue:
    def __init__(
        self, folder: Path, query: Query, backend: BackendSettings, report: Callable[[str], object]
    ) -> None:
        self.manifest, self._query = read_matcher_manifest(folder), query
        opened = open_backend(folder, self.manifest, backend, report)
        self._graphs = {graph: HostGraph(opened, graph) for graph in self.manifest.GRAPHS}

    def require_layout(self, layout: Layout) -> None:
        own = self.manifest.layout
        if layout.updated({"grid": {"size_px": own.grid.size_px}}) != own:
            raise GccgError(
                f"The matcher is for the grid {own}, but the generator's is {layout}. "
                "Train a matcher for that generator, with 'gccg train --preset matcher'."
            )

    def covers(self, search: Search) -> bool:
        sway_m = np.hypot(*search.shift_per_rad_m) * search.yaw_rad
        return search.reach_m <= _MAX_REACH_M and search.yaw_rad <= _MAX_YAW_RAD and sway_m < 10

    def describe(
        self, overhead: Overhead, conditions: Patch, odom_from_target: np.ndarray, target: Grid
    ) -> np.ndarray:
        """The query's features on that grid, as (channels, rows, columns)."""
        self.require_layout(conditions.layout)
        layers = conditions.select(self.manifest.channels)
        layers = query_layers(overhead.image, overhead.mask, layers, self._query)
        size = (self.manifest.layout.grid.size_px,) * 2
        features = self._run(
            "query", cv2.resize(layers, size, interpolation=cv2.INTER_NEAREST_EXACT)
        )
        own = conditions.grid.model_copy(update={"size_px": features.shape[1]})
        own_from_target = rigid.inverse(rigid.planar(conditions.odom_from_grid)) @ odom_from_target
        return np.stack([resample(layer, own, own_from_target, target) for layer in features])

    def map_window(
        self, features: MapFeatures, map_from_centre: np.ndarray
    ) -> Callable[[np.ndarray, int], np.ndarray]:
        """Like `MapFeatures.window`, for a query whose centre is near that pose."""
        size_px = self.manifest.map_size_px
        grid = Grid(
            size_px=size_px, extent_m=size_px * FEATURE_CELL_M / _MAP_PIXELS_A_CELL, anchor="robot"
        )
        rgba = features.imagery.crop(features.frame, map_from_centre, grid)
        rgba[..., 3] *= rgba[..., 3] == SEEN
        described = self._run("map", rgba)
        own = grid.model_copy(update={"size_px": described.shape[1]})

        def window(corner: np.ndarray, size: int) -> np.ndarray:
            map_from_window = rigid.from_planar(*-(corner + size / 2) * CELL_M)
            own_from_window = rigid.inverse(map_from_centre) @ map_from_window
            return np.stack([resample(x, own, own_from_window, cell_grid(size)) for x in described])

        return window

    def _run(self, graph: str, pixels: np.ndarray) -> np.ndarray:
        features = self._graphs[graph](layers=pixels[None])[0]
        if not np.isfinite(features).all():
            raise FrameError(f"The matcher's {graph} graph gave NaN. Set precision to fp32.")
        return features


def query_layers(
    image: np.ndarray, mask: np.ndarray, layers: np.ndarray, query: Query
) -> np.ndarray:
    """The generated image, its mask and the conditions, with the unused part blanked."""
    return np.dstack([image * (query != "projections"), mask, layers * (query != "generated")])

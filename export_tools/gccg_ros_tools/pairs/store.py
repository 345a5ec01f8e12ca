"""A folder of prepared pairs.

    pairs.json                      format version, layout, credits and what made the pairs
    <split>/<job>/index.json        each pair's site, centre, caption, resolution and origin
    <split>/<job>/<n>.npz           the arrays `layers`, `target`, `surroundings` (JPEG bytes) and,
                                    if simulated, `land_cover`

A job's folder appears whole or not at all, so an interrupted preparation can go on.
"""

import json
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from gccg_ros import files
from gccg_ros.errors import GccgError
from gccg_ros.geometry.patch import Layout, Patch, View
from gccg_ros.runtime.manifest import Manifest
from gccg_ros.settings import Settings, read_versioned
from gccg_ros_tools.pairs.pair import Pair
from gccg_ros_tools.prepared import content_digest, read_arrays, read_index, spread_indices

FORMAT_VERSION = 2
INFO_FILE = "pairs.json"
_INDEXED = ("site", "centre_m", "caption", "source_pixel_m", "origin")


class PairsInfo(Settings):
    format_version: int = FORMAT_VERSION
    layout: Layout
    channels: tuple[str, ...]
    simulated: bool
    credits: tuple[str, ...]
    recipe: dict[str, Any]
    """The options that decide what a job yields."""


def read_info(folder: Path) -> PairsInfo:
    path = folder / INFO_FILE
    if not path.is_file():
        raise GccgError(f"{folder} has no pairs.json. Give a folder that 'gccg prepare' wrote.")
    return PairsInfo.parse(read_versioned(path, FORMAT_VERSION), path)


def write_job(job_folder: Path, pairs: list[Pair]) -> None:
    with files.atomic(job_folder) as draft:
        draft.mkdir()
        for number, pair in enumerate(pairs):
            jpeg = np.frombuffer(files.encode_image(pair.surroundings, ".jpg"), np.uint8)
            arrays: dict[str, Any] = {"layers": pair.layers, "target": pair.target}
            if pair.land_cover is not None:
                arrays["land_cover"] = pair.land_cover
            np.savez_compressed(draft / f"{number}.npz", **arrays, surroundings=jpeg)
        index = [{name: getattr(pair, name) for name in _INDEXED} for pair in pairs]
        (draft / "index.json").write_text(json.dumps(index))


class PairSet:
    """One split, read from disk pair by pair."""

    def __init__(self, folder: Path, split: str) -> None:
        self.folder, self.info = folder, read_info(folder)
        self._paths, entries = read_index(folder / split)
        self._pixels_m: list[float] = [entry.get("source_pixel_m", 0.0) for entry in entries]
        self.origins: set[str] = {entry.get("origin", "") for entry in entries}
        self.sites: list[str] = [entry["site"] for entry in entries]
        self.centres_m = [tuple(entry["centre_m"]) for entry in entries]
        self.captions: list[str] = [entry["caption"] for entry in entries]

    def digest(self) -> str:
        return content_digest(self._paths)

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: int) -> Pair:
        arrays = read_arrays(self._paths[index])
        bgr = cv2.imdecode(arrays["surroundings"], cv2.IMREAD_COLOR)
        pictures = arrays["layers"], arrays["target"], cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)
        facts = self.sites[index], self.centres_m[index], self.captions[index]
        return Pair(*pictures, *facts, arrays.get("land_cover"), self._pixels_m[index])

    @property
    def labelled(self) -> bool:
        return bool(self._paths) and self[0].land_cover is not None

    def view_of(self, manifest: Manifest) -> View:
        """The model's view whose grid the pairs have."""
        for each in manifest.views():
            if each.layout == self.info.layout:
                return each.view
        raise GccgError(
            f"The model's grid is {manifest.layout}, but the pairs in {self.folder} have "
            f"{self.info.layout}. Prepare pairs with the model's preset."
        )

    def conditions(self, pair: Pair) -> Patch:
        """Stored layers have no time and no place."""
        return Patch(0, self.info.layout, self.info.channels, pair.layers)

    def spread(self, count: int) -> list[Pair]:
        """At most `count` pairs, evenly spaced."""
        return [self[index] for index in spread_indices(len(self), count)]

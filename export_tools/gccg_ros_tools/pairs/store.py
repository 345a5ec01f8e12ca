"""A folder of prepared pairs.

    pairs.json                      format version, layout, credits and what made the pairs
    <split>/<job>/index.json        each pair's site, centre and caption
    <split>/<job>/<n>.npz           the arrays `layers`, `target` and `surroundings` (JPEG bytes)

A job's folder appears whole or not at all, so an interrupted preparation can go on.
"""

import json
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from gccg_ros import files
from gccg_ros.errors import GccgError
from gccg_ros.geometry.patch import Layout
from gccg_ros.settings import Settings, read_versioned
from gccg_ros.survey.layers import CONDITION_LAYERS
from gccg_ros_tools.pairs.pair import Pair
from gccg_ros_tools.prepared import read_arrays, read_index, spread_indices

FORMAT_VERSION = 1
INFO_FILE = "pairs.json"


class PairsInfo(Settings):
    format_version: int = FORMAT_VERSION
    layout: Layout
    channels: tuple[str, ...] = CONDITION_LAYERS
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
            path = draft / f"{number}.npz"
            np.savez_compressed(path, layers=pair.layers, target=pair.target, surroundings=jpeg)
        index = [
            {"site": pair.site, "centre_m": pair.centre_m, "caption": pair.caption}
            for pair in pairs
        ]
        (draft / "index.json").write_text(json.dumps(index))


class PairSet:
    """One split, read from disk pair by pair."""

    def __init__(self, folder: Path, split: str) -> None:
        self.folder, self.info = folder, read_info(folder)
        self._paths, entries = read_index(folder / split)
        self.sites: list[str] = [entry["site"] for entry in entries]
        self.centres_m = [tuple(entry["centre_m"]) for entry in entries]
        self.captions: list[str] = [entry["caption"] for entry in entries]

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: int) -> Pair:
        arrays = read_arrays(self._paths[index])
        bgr = cv2.imdecode(arrays["surroundings"], cv2.IMREAD_COLOR)
        pictures = arrays["layers"], arrays["target"], cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)
        return Pair(*pictures, self.sites[index], self.centres_m[index], self.captions[index])

    def spread(self, count: int) -> list[Pair]:
        """At most `count` pairs, evenly spaced."""
        return [self[index] for index in spread_indices(len(self), count)]

"""A folder of prepared scenes.

    scenes.json                     format version, size, credits and what made each condition
    <split>/<job>/index.json        each scene's name, captions, label and metadata
    <split>/<job>/<n>.npz           the arrays `image`, `content` and one for each local condition

A job's folder appears whole or not at all, so an interrupted preparation can go on.
"""

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gccg_ros import files
from gccg_ros.errors import GccgError
from gccg_ros.imagine.conditions import Scene
from gccg_ros.imagine.footprint import Footprint
from gccg_ros.settings import Settings, read_versioned
from gccg_ros_tools.prepared import content_digest, read_arrays, read_index, spread_indices

FORMAT_VERSION = 1
INFO_FILE = "scenes.json"


@dataclass(frozen=True)
class Example:
    name: str
    image: np.ndarray
    """uint8 RGB."""
    captions: tuple[str, ...]
    label: str
    """The scene's class; empty if it has none."""
    scene: Scene
    """Without a caption."""
    footprint: Footprint | None = None
    """Known only while the scene is prepared."""

    def captioned(self, number: int = 0) -> Scene:
        return dataclasses.replace(self.scene, caption=self.captions[number % len(self.captions)])


class ScenesInfo(Settings):
    format_version: int = FORMAT_VERSION
    size_px: int
    extractors: dict[str, str]
    credits: tuple[str, ...]
    recipe: dict[str, Any]
    """The options that decide what a job yields."""


def write_job(job_folder: Path, examples: list[Example]) -> None:
    with files.atomic(job_folder) as draft:
        draft.mkdir()
        for number, example in enumerate(examples):
            arrays: dict[str, Any] = {"image": example.image, **example.scene.rasters}
            if example.scene.content is not None:
                arrays["content"] = example.scene.content
            np.savez_compressed(draft / f"{number}.npz", **arrays)
        index = [
            {"name": e.name, "captions": e.captions, "label": e.label, "metadata": e.scene.metadata}
            for e in examples
        ]
        (draft / "index.json").write_text(json.dumps(index))


class SceneSet:
    """One split, read from disk scene by scene."""

    def __init__(self, folder: Path, split: str) -> None:
        if not (path := folder / INFO_FILE).is_file():
            raise GccgError(
                f"{folder} has no {INFO_FILE}. Give a folder that 'gccg prepare' wrote with the "
                "preset imagine-compact or imagine-paper."
            )
        self.folder = folder
        self.info = ScenesInfo.parse(read_versioned(path, FORMAT_VERSION), path)
        self._paths, self.entries = read_index(folder / split)

    def digest(self) -> str:
        return content_digest(self._paths)

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: int) -> Example:
        arrays, entry = read_arrays(self._paths[index]), self.entries[index]
        image, content = arrays.pop("image"), arrays.pop("content", None)
        scene = Scene(arrays, content=content, metadata=entry["metadata"])
        return Example(entry["name"], image, tuple(entry["captions"]), entry["label"], scene)

    def spread(self, count: int) -> list[Example]:
        """At most `count` scenes, evenly spaced."""
        return [self[index] for index in spread_indices(len(self), count)]

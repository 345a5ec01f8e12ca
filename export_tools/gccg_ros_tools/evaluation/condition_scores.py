"""Whether an image agrees with the condition that it was made from, more than with another's."""

import textwrap
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from gccg_ros import files
from gccg_ros.imagine.conditions import ALL, LOCAL, METADATA_FIELDS
from gccg_ros.imagine.imaginer import Imaginer
from gccg_ros.imagine.rasters import picture_of
from gccg_ros.imagine.sheet import sheet
from gccg_ros_tools.evaluation.condition_readings import has, reading
from gccg_ros_tools.evaluation.imagined_sets import generated, training_and_held_out
from gccg_ros_tools.prepared import spread_indices
from gccg_ros_tools.scenes.store import Example

COLUMNS = {"measure": "Measure", "own": "Own condition", "shuffled": "Shuffled"}
COLUMNS |= {"shuffled_best": "Best shuffle", "real": "Real photo"}
_SHUFFLES, _SHOWN, _PROBE_SCENES = 200, 4, 3000


def evaluate_conditions(
    imaginer: Imaginer, folder: Path, limit: int, probe_steps: int, grid: Path | None
) -> dict[str, dict[str, Any]]:
    """Each condition and each field of the metadata alone, on held-out scenes."""
    training, held_out = training_and_held_out(folder, imaginer)
    real, candidates = training.spread(_PROBE_SCENES), held_out.spread(20 * limit)
    manifest, rows, tiles = imaginer.manifest, {}, []
    trained = {"caption", *manifest.extractors, *manifest.metadata_ranges}
    for name in (name for name in (*ALL, *METADATA_FIELDS) if name in trained):
        examples = [example for example in candidates if has(example, name)]
        examples = [examples[index] for index in spread_indices(len(examples), limit)]
        if len(examples) < 2 or not (own := reading(name, imaginer, real, examples, probe_steps)):
            continue
        measure, read, wanted = own
        images = generated(imaginer, examples, [name])
        shown, score = read(images), _share_equal if wanted.dtype.kind in "iu" else _correlation
        orders = np.random.default_rng(0).permuted([range(len(images))] * _SHUFFLES, axis=1)
        shuffled = [score(shown[order], wanted) for order in orders]
        rows[name] = {
            "measure": measure,
            "own": score(shown, wanted),
            "shuffled": float(np.mean(shuffled)),
            "shuffled_best": max(shuffled),
            "real": score(read([example.image for example in examples]), wanted),
        }
        for index in np.linspace(0, len(images) - 1, _SHOWN).astype(int) if name in ALL else ():
            tiles += [_condition_tile(name, examples[index]), images[index]]
    if grid is not None and tiles:
        files.write_image(grid, sheet(tiles, 2 * _SHOWN))
    return rows


def _share_equal(shown: np.ndarray, wanted: np.ndarray) -> float:
    return float((shown == wanted).mean())


def _correlation(shown: np.ndarray, wanted: np.ndarray) -> float:
    """What all images have in common is taken out first, so that a shuffle scores 0."""
    a, b = (values - values.mean(axis=0, dtype=np.float32) for values in (shown, wanted))
    return float(np.vdot(a, b) / max(np.linalg.norm(a) * np.linalg.norm(b), 1e-12))


def _condition_tile(name: str, example: Example) -> np.ndarray:
    tile, lines = example.image.copy(), [name]
    if name in LOCAL:
        tile = picture_of(name, example.scene.rasters[name])
    elif name == "caption":
        tile[:], lines = 60, textwrap.wrap(example.captions[0], 17)
    for number, line in enumerate(lines):
        for colour, thickness in (((0, 0, 0), 3), ((0, 255, 255), 1)):
            cv2.putText(
                tile, line, (3, 13 + 15 * number), cv2.FONT_HERSHEY_SIMPLEX, 0.42, colour, thickness
            )
    return tile

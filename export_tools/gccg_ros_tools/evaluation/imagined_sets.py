"""Prepared scenes, and images generated from some of their conditions."""

import dataclasses
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from gccg_ros.errors import GccgError
from gccg_ros.imagine.conditions import ALL
from gccg_ros.imagine.imaginer import Imaginer, Request
from gccg_ros_tools.prepared import spread_indices
from gccg_ros_tools.scenes.clouds import is_drawn_over
from gccg_ros_tools.scenes.store import Example, SceneSet


def training_and_held_out(
    folder: Path, imaginer: Imaginer, least_training: int = 2
) -> tuple[SceneSet, SceneSet]:
    """Held out is the test split if there is one, else the validation split."""
    training = SceneSet(folder, "train")
    held_out = SceneSet(folder, "test") or SceneSet(folder, "validation")
    if len(training) < least_training or len(held_out) < 2:
        raise GccgError(
            f"{folder} needs training scenes, and test or validation ones. Prepare both."
        )
    if training.info.size_px != imaginer.manifest.size_px:
        raise GccgError(
            f"Prepare the scenes with the model's size_px, {imaginer.manifest.size_px}."
        )
    return training, held_out


def photographed(scenes: SceneSet, count: int) -> list[Example]:
    """At most `count`, evenly spaced, and none with procedural cloud."""
    clear = [example for example in scenes.spread(2 * count) if not is_drawn_over(example)]
    return [clear[index] for index in spread_indices(len(clear), count)]


def generated(
    imaginer: Imaginer, examples: Sequence[Example], names: Collection[str]
) -> list[np.ndarray]:
    """One image for each scene, each with its own seed, from those conditions or fields alone."""
    strengths, images = {name: float(name in (*names, "metadata")) for name in ALL}, []
    for seed, example in enumerate(tqdm(examples, " + ".join(names), leave=False, disable=None)):
        scene = dataclasses.replace(
            example.captioned(),
            strengths=strengths,
            content=example.scene.content if "content" in names else None,
            metadata={name: v for name, v in example.scene.metadata.items() if name in names},
        )
        images.append(imaginer.draw(Request(scene, example.image.shape[:2]), seed).image)
    return images

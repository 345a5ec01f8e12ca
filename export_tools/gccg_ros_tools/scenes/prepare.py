"""The work of `gccg prepare` for CRS-Diff."""

import argparse
import dataclasses
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from gccg_ros import files
from gccg_ros.cli.options import settings_from
from gccg_ros.errors import GccgError
from gccg_ros.imagine.conditions import LOCAL
from gccg_ros_tools.prepared import SPLITS, Job, run_jobs, start_or_resume
from gccg_ros_tools.scenes import open_photos, store
from gccg_ros_tools.scenes.clouds import with_weather
from gccg_ros_tools.scenes.contact_sheet import contact_sheet
from gccg_ros_tools.scenes.datasets import Photo, find_photos
from gccg_ros_tools.scenes.extractors import open_extractor, recorded
from gccg_ros_tools.scenes.settings import SCENE_PRESETS, SceneSettings
from gccg_ros_tools.scenes.store import Example

_JOB_SCENES = 50


def prepare_scenes(arguments: argparse.Namespace) -> None:
    source, settings = arguments.source, settings_from(arguments, SCENE_PRESETS[arguments.preset])
    specs = {n: getattr(settings, n) for n in (*LOCAL, "content") if getattr(settings, n)}
    for name in specs.keys() & LOCAL:
        open_extractor(name, specs[name])  # A mistake shows before anything is written.
    extractors = {name: recorded(spec) for name, spec in specs.items()}
    if open_photos.sets_in(source):
        jobs, credits = _orthophoto_jobs(arguments, settings), open_photos.credits(source)
        extractors, recipe = open_photos.extractors(source) | extractors, {"seed": arguments.seed}
    else:
        photos, credit = find_photos(source, arguments.split)
        jobs, credits, recipe = _photo_jobs(source, photos, settings), (credit,), {}
    info = store.ScenesInfo(
        size_px=settings.size_px, extractors=extractors, credits=credits, recipe=recipe
    )
    if settings.content:
        _image_encoder(settings.content)
    start_or_resume(arguments.out / store.INFO_FILE, info)
    for split in {name.partition("/")[0] for name in jobs}:
        if any(f"{split}/{job.name}" not in jobs for job in arguments.out.glob(f"{split}/[!.]*")):
            raise GccgError(
                f"The {split} split has changed since {arguments.out} was begun. "
                "Choose another --out."
            )
    run_jobs(arguments.out, jobs, store.write_job, arguments.workers)
    for split in SPLITS:
        if scenes := store.SceneSet(arguments.out, split):
            files.write_image(
                sheet := arguments.out / f"{split}.jpg", contact_sheet(scenes.spread(12))
            )
            print(f"{split}: {len(scenes)} scenes. Check their conditions in {sheet}")


def _orthophoto_jobs(
    arguments: argparse.Namespace, settings: SceneSettings
) -> dict[str, Job[Example]]:
    cut = functools.partial(_cut, arguments.source, settings)
    jobs: dict[str, Job[Example]] = {}
    for number, (split, count) in enumerate(
        [("train", arguments.scenes), ("validation", arguments.validation_scenes)]
    ):
        for first in range(0, count, _JOB_SCENES):
            seed, size = (arguments.seed, number, first), min(_JOB_SCENES, count - first)
            name = f"{split}/{first:08d}-{size}"
            jobs[name] = functools.partial(cut, split, seed, size)
    return jobs


def _photo_jobs(
    source: Path, photos: list[Photo], settings: SceneSettings
) -> dict[str, Job[Example]]:
    """A job is named after its photos, so that a changed data set is noticed."""
    if missing := [photo.path for photo in photos if not photo.path.is_file()]:
        raise GccgError(
            f"{missing[0]} is listed but missing, as are {len(missing) - 1} more. Restore them."
        )
    jobs: dict[str, Job[Example]] = {}
    for split in SPLITS:
        own = [photo for photo in photos if photo.split == split]
        for first in range(0, len(own), _JOB_SCENES):
            part = own[first : first + _JOB_SCENES]
            listing = repr([(photo.path.relative_to(source), photo.captions) for photo in part])
            name = f"{split}/{first:08d}-{hashlib.sha256(listing.encode()).hexdigest()[:8]}"
            jobs[name] = functools.partial(_load, part, settings)
    return jobs


def _cut(
    source: Path, settings: SceneSettings, split: str, seed: tuple[int, ...], count: int
) -> list[Example]:
    examples = open_photos.cut_scenes(source, split, settings.size_px, seed, count)
    rng = np.random.default_rng([*seed, 1])
    return [with_weather(rng, example) for example in _with_conditions(examples, settings)]


def _load(photos: list[Photo], settings: SceneSettings) -> list[Example]:
    return _with_conditions([photo.load(settings.size_px) for photo in photos], settings)


@functools.cache
def _image_encoder(name: str) -> Callable[..., Any]:
    from gccg_ros.models.pretrained import ImageEncoder

    return ImageEncoder(name)


def _with_conditions(examples: list[Example], settings: SceneSettings) -> list[Example]:
    specs = {n: getattr(settings, n) for n in LOCAL if getattr(settings, n)}
    contents = [None] * len(examples)
    if settings.content:
        contents = _image_encoder(settings.content)([example.image for example in examples])
    done = []
    for example, content in zip(examples, contents, strict=True):
        rasters = {name: open_extractor(name, spec)(example) for name, spec in specs.items()}
        scene = dataclasses.replace(
            example.scene, rasters={**example.scene.rasters, **rasters}, content=content
        )
        done.append(dataclasses.replace(example, scene=scene))
    return done

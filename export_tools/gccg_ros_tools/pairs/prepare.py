"""The work of `gccg prepare`."""

import argparse
import dataclasses
import functools
from pathlib import Path

from gccg_ros import files
from gccg_ros.cli.options import settings_from
from gccg_ros.errors import GccgError
from gccg_ros.geometry.patch import Layout, View
from gccg_ros.settings import parse_frames
from gccg_ros.survey.layers import ALL_CONDITIONS, CONDITION_LAYERS, GENERATOR_LAYERS
from gccg_ros_tools.orthophotos.catalogue import credits
from gccg_ros_tools.pairs import store
from gccg_ros_tools.pairs.benchmark import by_source, read_split_list
from gccg_ros_tools.pairs.contact_sheet import contact_sheet
from gccg_ros_tools.pairs.overlap import overlapping
from gccg_ros_tools.pairs.pair import Pair
from gccg_ros_tools.pairs.recorded import PrepareSettings, Selection, recording_jobs
from gccg_ros_tools.pairs.simulated import simulation_jobs
from gccg_ros_tools.prepared import SPLITS, Job, run_jobs, start_or_resume
from gccg_ros_tools.training.presets import PRESETS

_MOST_SIMULATED_SCANS = 30


def prepare(arguments: argparse.Namespace) -> None:
    preset, simulated = PRESETS[arguments.preset], arguments.map is None
    scans = _MOST_SIMULATED_SCANS if simulated and preset.scans > 1 else preset.scans
    settings = settings_from(arguments, PrepareSettings(**dict(preset.layout)))
    settings = settings.updated({"scans": settings.scans or scans})
    if arguments.view == "surround" and settings.geometry != "calibrated":
        raise GccgError("Only pairs with calibrated geometry have a surround view.")
    origins = ("Recordings and aerial imagery that the user supplied, under their own terms",)
    info = store.PairsInfo(
        layout=settings.layout().in_view(arguments.view),
        channels=_channels(settings, arguments.view),
        simulated=simulated,
        credits=credits(arguments.source) if simulated else origins,
        recipe={"seed": arguments.seed, "max_scans": settings.scans},
    )
    if (arguments.out / store.INFO_FILE).exists():  # New pairs must be like those beside them.
        own = store.read_info(arguments.out)
        info = info.updated(own.model_dump(include={"format_version", "channels"}))
    if simulated:
        drives = {"validation": arguments.validation_drives, "train": arguments.simulate}
        jobs = simulation_jobs(arguments.source, drives, info)
    else:
        jobs = _recordings_jobs(
            arguments, settings.updated(info.layout.model_dump()), info.channels
        )
    start_or_resume(arguments.out / store.INFO_FILE, info)
    if caption := arguments.caption.strip():
        jobs = {name: functools.partial(_captioned, job, caption) for name, job in jobs.items()}
    run_jobs(arguments.out, jobs, store.write_job, arguments.workers)
    _report(arguments.out, {name.partition("/")[0] for name in jobs} or {arguments.split})


def _channels(layout: Layout, view: View) -> tuple[str, ...]:
    if layout.geometry != "calibrated":
        return CONDITION_LAYERS
    return GENERATOR_LAYERS if view == "surround" else ALL_CONDITIONS


def _recordings_jobs(
    arguments: argparse.Namespace, settings: PrepareSettings, channels: tuple[str, ...]
) -> dict[str, Job[Pair]]:
    frames = parse_frames(arguments.frames)
    selections = {arguments.source: Selection(frames, arguments.every)}
    if arguments.list:
        drives = by_source(arguments.source, read_split_list(arguments.list))
        selections = {
            path: Selection(frames, arguments.every, {*rows}) for path, rows in drives.items()
        }
    jobs: dict[str, Job[Pair]] = {}
    begun = (arguments.out / store.INFO_FILE).exists()
    done = store.PairSet(arguments.out, arguments.split).origins if begun else set()
    rest = settings, channels, arguments.caption.strip(), done
    for path, selection in selections.items():
        jobs |= recording_jobs(path, arguments.map, arguments.split, selection, *rest)
    return jobs


def _captioned(job: Job[Pair], caption: str) -> list[Pair]:
    return [dataclasses.replace(pair, caption=caption) for pair in job()]


def _report(folder: Path, prepared: set[str]) -> None:
    splits = {split: store.PairSet(folder, split) for split in SPLITS}
    for split, pairs in splits.items():
        if not len(pairs):
            if split in prepared:
                raise GccgError(
                    f"No frame gave a {split} pair. Check that the map covers the drive."
                )
            continue
        files.write_image(sheet := folder / f"{split}.jpg", contact_sheet(pairs))
        print(f"{split}: {len(pairs)} pairs. Check their alignment in {sheet}")
        if split != "train" and (count := overlapping(pairs, splits["train"]).sum()):
            print(f"  {count} of them overlap training places. 'gccg evaluate' leaves those out.")

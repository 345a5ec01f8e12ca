"""The work of `gccg benchmark`."""

import argparse
import contextlib
import dataclasses
import functools
import gc
import itertools
import json
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from gccg_ros import files
from gccg_ros.cli.options import settings_from
from gccg_ros.cli.playback import Playback, RunSettings
from gccg_ros.errors import FrameError, GccgError
from gccg_ros.geometry.patch import Patch
from gccg_ros.pipeline import Result
from gccg_ros.recordings.source import Entry
from gccg_ros.runtime.manifest import weights_bytes
from gccg_ros_tools.evaluation.table import markdown
from gccg_ros_tools.speed import machine
from gccg_ros_tools.speed.baselines import TITLES, Setup, open_baseline
from gccg_ros_tools.speed.cold_start import cold_start
from gccg_ros_tools.speed.contender import Contender, wait_for_quiet

_COLUMNS = {"p50_ms": "p50, ms", "p95_ms": "p95, ms", "mean_ms": "Mean, ms"}
_COLUMNS |= {
    "times_ours": "Times ours",
    "network_times_ours": "The network alone",
    "psnr_db": "dB to float32",
}
_WARM_UP_FRAMES, _COMPARED_FRAMES = 3, 5
_MAX_PAIRED_BYTES = 500_000_000
"""Of the weights. Two contenders of the paper's size would need over 20 GB."""


def benchmark(arguments: argparse.Namespace) -> None:
    if arguments.out.exists():
        raise GccgError(f"{arguments.out} exists already. Choose another --out.")
    if arguments.preset == "paper" and not arguments.model:
        from gccg_ros_tools.speed.paper_size import random_paper_model

        arguments.model = str(random_paper_model())
    # Before this process holds a model too. The first start fills the engines' cache.
    settings_json = settings_from(arguments, RunSettings()).model_dump_json()
    _, start = (cold_start(arguments.source, settings_json, arguments.frames) for _ in range(2))
    setup, ours, results, figures = _own_figures(arguments)
    frames, rows = [result.observation.conditions for result in results], figures["rows"]
    compared, missing = slice(None, None, -(-len(frames) // _COMPARED_FRAMES)), {}
    kept = {"generation": [result.overhead.image for result in results[compared]]}
    if weights_bytes(setup.folder) > _MAX_PAIRED_BYTES:
        ours.retire(frames * arguments.rounds)
    for name in arguments.baselines:
        gc.collect()
        try:
            row, images = _beside(ours, setup, name, frames, arguments.rounds)
            rows[TITLES[name]], kept[TITLES[name]] = row, images[compared]
        except Exception as error:  # Other people's code, which fails in its own ways.
            missing[TITLES[name]] = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
    gc.collect()
    try:
        arithmetic = _compare(setup, frames[compared], kept, rows, arguments.peak_tflops)
    except ImportError as error:
        arithmetic, missing["the float32 output"] = {}, f"it needs {error.name}"
    figures |= {"cold_start": start, "arithmetic": arithmetic, "not_measured": missing}
    figures["machine"] = machine.describe()
    files.write_text(arguments.out, json.dumps(figures, indent=2) + "\n")
    print(_text(figures), f"Figures: {arguments.out}", sep="\n")


def _own_figures(
    arguments: argparse.Namespace,
) -> tuple[Setup, Contender, list[Result], dict[str, Any]]:
    playback = Playback(arguments, spare_cores=0)
    generator, settings = playback.pipeline.generator, playback.pipeline.settings
    manifest, backend = generator.manifest, generator.backend
    if manifest.text_encoder is not None:
        raise GccgError("A prompt costs no time a frame. Time the model that this was tuned from.")
    entries = list(itertools.islice(_in_memory(playback), arguments.limit))
    _frames_per_s(playback, entries[:_WARM_UP_FRAMES])
    frames_per_s = _frames_per_s(playback, entries)
    times_ms, results = _stage_times(playback, entries, arguments.rounds)
    figures = {
        "model": manifest.name,
        "steps": generator.diffusion.steps,
        "backend": f"{backend.name}, {backend.device}, {backend.precision}",
        "source": playback.source.name,
        "frames": len(entries),
        "rounds": arguments.rounds,
        "rows": {name: _statistics(each_ms) for name, each_ms in times_ms.items()},
        "frames_per_s": frames_per_s,
    }
    running = generator.diffusion, backend.device, backend.precision, settings.seed
    setup = Setup(settings.model_folder, manifest, *running)
    return setup, Contender(manifest, generator.sample), results, figures


def _in_memory(playback: Playback) -> Iterator[Entry]:
    for entry in playback.source.entries(playback.frames):
        with contextlib.suppress(FrameError):
            yield dataclasses.replace(
                entry, load=functools.partial(lambda frame: frame, entry.load())
            )


def _frames_per_s(playback: Playback, entries: Sequence[Entry]) -> float:
    started_s = time.perf_counter()
    return sum(1 for _ in playback.play(entries=entries)) / (time.perf_counter() - started_s)


def _stage_times(
    playback: Playback, entries: Sequence[Entry], rounds: int
) -> tuple[dict[str, list[float]], list[Result]]:
    """Of one frame at a time. Also the last round's results."""
    times_ms, results = defaultdict(list), list[Result]()
    for _ in range(rounds):
        results = []
        for *_, result in playback.play(entries=entries, overlap=False):
            for stage, duration_ms in result.latency_ms.items():
                times_ms[stage].append(duration_ms)
            results.append(result)
            wait_for_quiet()
    return times_ms, results


def _beside(
    ours: Contender, setup: Setup, name: str, frames: Sequence[Patch], rounds: int
) -> tuple[dict[str, float], list[np.ndarray]]:
    """The two have each frame in turn, unless ours is retired. Returns a row and its images."""
    theirs, images = Contender(setup.manifest, open_baseline(name, setup)), []
    for conditions in frames[:_WARM_UP_FRAMES]:
        theirs(conditions)
    for conditions in tqdm([*frames] * rounds, unit="frame", disable=None):
        if not ours.retired:
            ours(conditions)
        images.append(theirs(conditions))
    last = slice(-len(images), None)
    row = _statistics(theirs.times_ms["whole"][last])
    for column, part in (("times_ours", "whole"), ("network_times_ours", "network")):
        their_ms, our_ms = (np.median(each.times_ms[part][last]) for each in (theirs, ours))
        row[column] = float(their_ms / our_ms)
    return row, images[: len(frames)]


def _statistics(times_ms: Sequence[float]) -> dict[str, float]:
    p50_ms, p95_ms = np.percentile(times_ms, [50, 95]).tolist()
    return {"p50_ms": p50_ms, "p95_ms": p95_ms, "mean_ms": float(np.mean(times_ms))}


def _compare(
    setup: Setup,
    frames: Sequence[Patch],
    kept: dict[str, list[np.ndarray]],
    rows: dict[str, dict[str, float]],
    peak_tflops: float | None,
) -> dict[str, float]:
    """Adds each row's worst PSNR. Returns how near the device's limit our generation gets."""
    from gccg_ros_tools.speed.reference import float32_images

    references, gflop = float32_images(setup, frames)
    covered = setup.manifest.coverage()
    for name, images in kept.items():
        errors = np.subtract(images, references, dtype=np.float32)[:, covered]
        worst = max(float(np.square(errors).mean(axis=(1, 2)).max()), 1 / errors[0].size)
        rows[name]["psnr_db"] = 10 * float(np.log10(255**2 / worst))
    figures = {"gflop": gflop, "tflops": gflop / rows["generation"]["p50_ms"]}
    if peak_tflops is None and setup.device == "cuda":
        peak_tflops = machine.gpu_tflops(setup.precision)
    if peak_tflops:
        figures |= {"peak_tflops": peak_tflops, "share_of_peak": figures["tflops"] / peak_tflops}
    return figures


def _text(results: Mapping[str, Any]) -> str:
    start, hardware, arithmetic = results["cold_start"], results["machine"], results["arithmetic"]
    lines = [
        f"{results['model']}, steps: {results['steps']}, on {results['backend']}. "
        f"{hardware['cpu']}, {hardware['cores']} cores, {hardware['gpu'] or 'no GPU'}.\n",
        markdown("Stage", results["rows"], _COLUMNS) + "\n",
        f"{results['frames_per_s']:.1f} frames a second, with the stages overlapped.",
        f"A new process has its first image after {start['first_image_s']:.1f} s, and peaks at "
        f"{start['host_peak_mib']} MiB"
        + f", with {start['gpu_mib']} MiB on the GPU" * bool(start["gpu_mib"])
        + ".",
    ]
    if "share_of_peak" in arithmetic:
        lines.append(
            f"Generation is {arithmetic['gflop']:.1f} GFLOP, at {arithmetic['share_of_peak']:.0%} "
            f"of the device's {arithmetic['peak_tflops']:.2f} TFLOP/s."
        )
    lines += [f"Not measured, {name}: {why}" for name, why in results["not_measured"].items()]
    return "\n".join(lines)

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
from gccg_ros.generation.finish import Finisher, Sample
from gccg_ros.generation.generator import Generator
from gccg_ros.geometry.patch import Patch
from gccg_ros.pipeline import Result
from gccg_ros.recordings.source import Entry
from gccg_ros.runtime.manifest import Manifest
from gccg_ros.timing import timed
from gccg_ros_tools.evaluation.table import markdown
from gccg_ros_tools.speed import machine
from gccg_ros_tools.speed.baselines import TITLES, open_baseline
from gccg_ros_tools.speed.cold_start import cold_start

_COLUMNS = {"p50_ms": "p50, ms", "p95_ms": "p95, ms", "mean_ms": "Mean, ms"}
_COLUMNS |= {
    "times_ours": "Times ours",
    "network_times_ours": "The network alone",
    "psnr_db": "dB to float32",
}
_WARM_UP_FRAMES, _COMPARED_FRAMES = 3, 5
_QUIET_S, _MAX_QUIET_WAITS = 0.01, 100


def benchmark(arguments: argparse.Namespace) -> None:
    if arguments.out.exists():
        raise GccgError(f"{arguments.out} exists already. Choose another --out.")
    if arguments.preset == "paper" and not arguments.model:
        from gccg_ros_tools.speed.paper_size import random_paper_model

        arguments.model = str(random_paper_model())
    # Before this process holds a model too. The first start fills the engines' cache.
    settings_json = settings_from(arguments, RunSettings()).model_dump_json()
    _, start = (cold_start(arguments.source, settings_json, arguments.frames) for _ in range(2))
    playback = Playback(arguments, spare_cores=0)
    generator, settings = playback.pipeline.generator, playback.pipeline.settings
    if generator.manifest.text_encoder is not None:
        raise GccgError("A prompt costs no time a frame. Time the model that this was tuned from.")
    entries = list(itertools.islice(_in_memory(playback), arguments.limit))
    _frames_per_s(playback, entries[:_WARM_UP_FRAMES])
    frames_per_s = _frames_per_s(playback, entries)
    times_ms, results = _stage_times(playback, entries, arguments.rounds)
    rows = {name: _statistics(each_ms) for name, each_ms in times_ms.items()}
    frames, missing = [result.observation.conditions for result in results], {}
    compared = slice(None, None, -(-len(frames) // _COMPARED_FRAMES))
    kept = {"generation": [result.overhead.image for result in results[compared]]}
    for name in arguments.baselines:  # One at a time: at the paper's size each holds 5 GB or more.
        try:
            sample = open_baseline(name, generator, settings.model_folder, settings.seed)
            rows[TITLES[name]], images = _beside_ours(generator, sample, frames, arguments.rounds)
            kept[TITLES[name]] = images[compared]
            del sample
        except Exception as error:  # Other people's code, which fails in its own ways.
            missing[TITLES[name]] = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
        gc.collect()
    try:
        arithmetic = _compare(playback, frames[compared], kept, rows, arguments.peak_tflops)
    except ImportError as error:
        arithmetic, missing["the float32 output"] = {}, f"it needs {error.name}"

    backend = generator.backend
    figures = {
        "model": generator.manifest.name,
        "steps": generator.diffusion.steps,
        "backend": f"{backend.name}, {backend.device}, {backend.precision}",
        "source": playback.source.name,
        "frames": len(entries),
        "rounds": arguments.rounds,
        "rows": rows,
        "frames_per_s": frames_per_s,
        "cold_start": start,
        "arithmetic": arithmetic,
        "not_measured": missing,
        "machine": machine.describe(),
    }
    files.write_text(arguments.out, json.dumps(figures, indent=2) + "\n")
    print(_text(figures), f"Figures: {arguments.out}", sep="\n")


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
            _wait_for_quiet()
    return times_ms, results


class _Contender:
    """A way to run the network, with the seen ground laid over its image as it is over ours."""

    def __init__(self, manifest: Manifest, sample: Sample, first: Sequence[Patch]) -> None:
        self._sample, self._latest_ms = sample, dict[str, float]()
        self._finish = Finisher(manifest, self._timed_sample)
        self.times_ms: dict[str, list[float]] = defaultdict(list)
        for conditions in first:
            self._finish(conditions)

    def __call__(self, conditions: Patch) -> np.ndarray:
        _wait_for_quiet()
        self._latest_ms = {}
        with timed(self._latest_ms, "whole"):
            image = self._finish(conditions).image
        for part, duration_ms in self._latest_ms.items():
            self.times_ms[part].append(duration_ms)
        return image

    def _timed_sample(self, **conditions: np.ndarray) -> np.ndarray:
        with timed(self._latest_ms, "network"):
            return self._sample(**conditions)


def _beside_ours(
    generator: Generator, sample: Sample, frames: Sequence[Patch], rounds: int
) -> tuple[dict[str, float], list[np.ndarray]]:
    """The two have each frame in turn. Returns the baseline's row and its images."""
    theirs = _Contender(generator.manifest, sample, frames[:_WARM_UP_FRAMES])
    ours, images = _Contender(generator.manifest, generator.sample, ()), []
    for conditions in tqdm([*frames] * rounds, unit="frame", disable=None):
        ours(conditions)
        images.append(theirs(conditions))
    row = _statistics(theirs.times_ms["whole"])
    for column, part in (("times_ours", "whole"), ("network_times_ours", "network")):
        row[column] = float(np.median(theirs.times_ms[part]) / np.median(ours.times_ms[part]))
    return row, images[: len(frames)]


def _wait_for_quiet() -> None:
    """A contender's threads go on spinning after its call, and would slow the next one."""
    for _ in range(_MAX_QUIET_WAITS):
        used_s = time.process_time()
        time.sleep(_QUIET_S)
        if time.process_time() - used_s < _QUIET_S / 10:
            return


def _statistics(times_ms: Sequence[float]) -> dict[str, float]:
    p50_ms, p95_ms = np.percentile(times_ms, [50, 95]).tolist()
    return {"p50_ms": p50_ms, "p95_ms": p95_ms, "mean_ms": float(np.mean(times_ms))}


def _compare(
    playback: Playback,
    frames: Sequence[Patch],
    kept: dict[str, list[np.ndarray]],
    rows: dict[str, dict[str, float]],
    peak_tflops: float | None,
) -> dict[str, float]:
    """Adds each row's worst PSNR. Returns how near the device's limit our generation gets."""
    from gccg_ros_tools.speed.reference import float32_images

    generator, settings = playback.pipeline.generator, playback.pipeline.settings
    references, gflop = float32_images(generator, settings.model_folder, settings.seed, frames)
    covered = generator.manifest.coverage()
    for name, images in kept.items():
        errors = np.subtract(images, references, dtype=np.float32)[:, covered]
        worst = max(float(np.square(errors).mean(axis=(1, 2)).max()), 1 / errors[0].size)
        rows[name]["psnr_db"] = 10 * float(np.log10(255**2 / worst))
    figures = {"gflop": gflop, "tflops": gflop / rows["generation"]["p50_ms"]}
    if peak_tflops is None and generator.backend.device == "cuda":
        peak_tflops = machine.gpu_tflops(generator.backend.precision)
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

"""The work of `gccg benchmark`."""

import argparse
import contextlib
import dataclasses
import functools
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
from gccg_ros.recordings.source import Entry
from gccg_ros_tools.evaluation.table import markdown
from gccg_ros_tools.speed import machine
from gccg_ros_tools.speed.baselines import Generate, open_baseline
from gccg_ros_tools.speed.cold_start import cold_start

_TITLES = {
    "diffusers": "generation by stock diffusers",
    "compiled": "the same under torch.compile",
    "onnxruntime": "generation by plain ONNX Runtime",
}
_COLUMNS = {"p50_ms": "p50, ms", "p95_ms": "p95, ms", "mean_ms": "Mean, ms"}
_COLUMNS |= {"times_ours": "Times ours", "psnr_db": "dB to float32"}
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
    playback = Playback(arguments)
    generator, settings = playback.pipeline.generator, playback.pipeline.settings
    if generator.manifest.text_encoder is not None:
        raise GccgError("A prompt costs no time a frame. Time the model that this was tuned from.")
    entries = list(itertools.islice(_in_memory(playback), arguments.limit))
    warm = [result for _, _, result in playback.play(entries=entries[:_WARM_UP_FRAMES])]
    started_s = time.perf_counter()
    frames_per_s = sum(1 for _ in playback.play(entries=entries)) / (
        time.perf_counter() - started_s
    )

    baselines, missing = {}, {}
    for name in arguments.baselines:
        try:
            generate = open_baseline(name, generator, settings.model_folder, settings.seed)
            for result in warm:
                generate(result.observation.conditions)
            baselines[_TITLES[name]] = generate
        except Exception as error:  # Other people's code, which fails in its own ways.
            missing[_TITLES[name]] = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
    times_ms, kept = _timed(playback, entries, baselines, arguments.rounds)
    del baselines
    rows = {name: _statistics(each_ms) for name, each_ms in times_ms.items()}
    for name in rows.keys() & _TITLES.values():
        rows[name]["times_ours"] = rows[name]["p50_ms"] / rows["generation"]["p50_ms"]
    try:
        arithmetic = _compare(playback, kept, rows, arguments.peak_tflops)
    except ImportError as error:
        arithmetic, missing["the float32 output"] = {}, f"it needs {error.name}"

    backend = generator.backend
    results = {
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
    files.write_text(arguments.out, json.dumps(results, indent=2) + "\n")
    print(_text(results), f"Figures: {arguments.out}", sep="\n")


def _in_memory(playback: Playback) -> Iterator[Entry]:
    for entry in playback.source.entries(playback.frames):
        with contextlib.suppress(FrameError):
            yield dataclasses.replace(
                entry, load=functools.partial(lambda frame: frame, entry.load())
            )


def _timed(
    playback: Playback, entries: Sequence[Entry], baselines: Mapping[str, Generate], rounds: int
) -> tuple[dict[str, list[float]], dict[str, list[Any]]]:
    """Every contender has each frame in turn. Also the first round's inputs and images of a few."""
    times_ms, kept = defaultdict(list), defaultdict(list)
    compared = {entry.number for entry in entries[:: -(-len(entries) // _COMPARED_FRAMES)]}
    plays = itertools.chain.from_iterable(playback.play(entries=entries) for _ in range(rounds))
    for entry, _, result in tqdm(plays, total=rounds * len(entries), unit="frame", disable=None):
        for stage, duration_ms in result.latency_ms.items():
            times_ms[stage].append(duration_ms)
        conditions = result.observation.conditions
        arrays: dict[str, Any] = {"conditions": conditions, "generation": result.overhead.image}
        for name, generate in baselines.items():
            _wait_for_quiet()
            started_s = time.perf_counter()
            arrays[name] = generate(conditions)
            times_ms[name].append((time.perf_counter() - started_s) * 1e3)
        _wait_for_quiet()
        if entry.number in compared:
            compared.remove(entry.number)
            for name, array in arrays.items():
                kept[name].append(array)
    return times_ms, kept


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
    kept: dict[str, list[Any]],
    rows: dict[str, dict[str, float]],
    peak_tflops: float | None,
) -> dict[str, float]:
    """Adds each row's worst PSNR. Returns how near the device's limit our generation gets."""
    from gccg_ros_tools.speed.reference import float32_images

    generator, settings = playback.pipeline.generator, playback.pipeline.settings
    references, gflop = float32_images(
        generator, settings.model_folder, settings.seed, kept.pop("conditions")
    )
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
        f"{results['frames_per_s']:.1f} frames a second, back to back with no baseline between.",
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

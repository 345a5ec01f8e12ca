"""A new process that makes one image, for the time of a start and for the product's own memory."""

import json
import logging
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from gccg_ros.errors import GccgError


def cold_start(source: Path, settings_json: str, frames: str) -> dict[str, Any]:
    """From before the interpreter starts until the first image is in memory."""
    command = [sys.executable, "-m", __name__, str(source), frames]
    started_s = time.time()
    child = subprocess.run(command, input=settings_json, stdout=subprocess.PIPE, text=True)
    if child.returncode:
        raise GccgError("A new process could not make the first image. Its reason is above.")
    figures = json.loads(child.stdout.splitlines()[-1])
    return {"first_image_s": round(figures.pop("ready_at_s") - started_s, 2), **figures}


def _gpu_used_mib() -> float | None:
    """Of the whole GPU. The first call makes this process's context, which so is not counted."""
    try:
        from cuda.bindings import runtime

        status, free_bytes, total_bytes = runtime.cudaMemGetInfo()
    except (ImportError, RuntimeError):
        return None
    return None if int(status) else (total_bytes - free_bytes) / 2**20


def _first_image() -> None:
    from gccg_ros.cli.playback import RunSettings
    from gccg_ros.geometry.geodesy import GeoPose
    from gccg_ros.maps.open_map import open_map
    from gccg_ros.pipeline import Pipeline
    from gccg_ros.recordings.open_source import open_source
    from gccg_ros.runtime.select import has_cuda_driver
    from gccg_ros.settings import parse_frames

    settings, frames = RunSettings.model_validate_json(sys.stdin.read()), parse_frames(sys.argv[2])
    before_mib = _gpu_used_mib() if has_cuda_driver() else None
    source = open_source(Path(sys.argv[1]), settings)
    entry = next(source.entries(frames))
    (pipeline := Pipeline(settings)).process(frame := entry.load())
    ready_at_s = time.time()
    if settings.map:
        start = source.truth().at(frame.stamp_ns) or GeoPose(0, 0)
        pipeline.localize_from(start, open_map(settings.map, source.tile_centres))
        pipeline.process(frame)
    # Not getrusage, whose peak is inherited from the parent.
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    gpu_mib = None if before_mib is None else round((_gpu_used_mib() or 0) - before_mib)
    host_mib = int(status["VmHWM"].split()[0]) // 1024
    print(json.dumps({"ready_at_s": ready_at_s, "host_peak_mib": host_mib, "gpu_mib": gpu_mib}))


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("gccg_ros").setLevel(logging.INFO)  # Engines may take minutes to build.
    try:
        _first_image()
    except GccgError as error:
        sys.exit(str(error))

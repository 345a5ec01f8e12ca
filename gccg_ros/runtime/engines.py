"""Build TensorRT engines from ONNX graphs, and keep them in a cache."""

import hashlib
import json
import os
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from gccg_ros import files
from gccg_ros.errors import GccgError

_REPORT_EVERY_S = 10


@dataclass(frozen=True)
class EngineIdentity:
    """Everything that an engine is tied to."""

    model: str
    """A hash of the graphs and of the weights that they read."""
    graph: str
    precision: str
    tensorrt: str
    gpu: str
    compute_capability: str


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gccg_ros/engines"


def cached_engine(
    trt: ModuleType,
    logger: Any,
    path: Path,
    identity: EngineIdentity,
    report: Callable[[str], object],
) -> tuple[Path, bytes]:
    """The engine's file and its bytes. It is built from the graph at `path` on first use."""
    wanted = asdict(identity)
    key = hashlib.sha256(json.dumps(wanted).encode()).hexdigest()[:16]
    engine_path = cache_folder() / f"{identity.graph}-{key}.engine"
    record_path = engine_path.with_suffix(".json")
    if not (engine_path.exists() and record_path.exists()):
        report(f"Building the TensorRT engine of {path.name}, once for this GPU.")
        machine = f"{identity.tensorrt} {identity.gpu} {identity.compute_capability}"
        timings = cache_folder() / f"{hashlib.sha256(machine.encode()).hexdigest()[:16]}.timings"
        plan = build_engine(trt, logger, path, timings, report)
        with files.atomic(engine_path) as draft:
            draft.write_bytes(plan)
        record = {"built_for": wanted, "sha256": hashlib.sha256(plan).hexdigest()}
        files.write_text(record_path, json.dumps(record, indent=2))
        return engine_path, plan

    plan = engine_path.read_bytes()
    try:
        record = json.loads(record_path.read_text())
        built_for = record["built_for"]
        intact = record["sha256"] == hashlib.sha256(plan).hexdigest()
    except (ValueError, KeyError, TypeError):
        built_for, intact = "an unknown machine", False
    if built_for != wanted or not intact:
        problem = "is for another machine" if intact else "is damaged"
        raise unusable(engine_path, f"{problem}. Built for {built_for}; running on {wanted}")
    return engine_path, plan


def unusable(engine_path: Path, problem: str) -> GccgError:
    return GccgError(
        f"The engine {engine_path} {problem}. To rebuild it, run: rm '{engine_path}' "
        "and start again."
    )


def build_engine(
    trt: ModuleType, logger: Any, path: Path, timings: Path, report: Callable[[str], object]
) -> bytes:
    """Strongly typed, so the graph's own types decide the precision in TensorRT 10 and 11 alike.

    `timings` keeps what the builder has measured of its kernels, for the next build.
    """
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse_from_file(str(path)):  # By path, because the weights lie beside it.
        errors = "; ".join(str(parser.get_error(i)) for i in range(parser.num_errors))
        raise GccgError(f"TensorRT cannot read {path}: {errors}. Export the model again.")
    config = builder.create_builder_config()
    known = config.create_timing_cache(timings.read_bytes() if timings.exists() else b"")
    if known is None or not config.set_timing_cache(known, False):  # Damaged: measure again.
        config.set_timing_cache(known := config.create_timing_cache(b""), False)
    config.progress_monitor = monitor = _progress_monitor(trt, path.name, report)
    plan = builder.build_serialized_network(network, config)
    del monitor  # The builder holds only a pointer to it.
    if plan is None:
        raise GccgError(
            f"TensorRT could not build {path}; its log above says why. "
            "Free some GPU memory, or set backend to onnx."
        )
    with files.atomic(timings) as draft:
        draft.write_bytes(bytes(known.serialize()))
    return bytes(plan)


def _progress_monitor(trt: Any, name: str, report: Callable[[str], object]) -> Any:
    started_s = time.monotonic()

    class Monitor(trt.IProgressMonitor):
        def __init__(self) -> None:
            trt.IProgressMonitor.__init__(self)
            self._steps: dict[str, int] = {}
            self._reported_s = started_s

        def phase_start(self, phase: str, parent: str | None, steps: int) -> None:
            self._steps[phase] = steps

        def step_complete(self, phase: str, step: int) -> bool:
            if (now_s := time.monotonic()) - self._reported_s > _REPORT_EVERY_S:
                self._reported_s, steps = now_s, self._steps.get(phase, "?")
                report(f"{name}: {phase}, step {step + 1} of {steps}, {now_s - started_s:.0f} s")
            return True

        def phase_finish(self, phase: str) -> None:
            self._steps.pop(phase, None)

    return Monitor()

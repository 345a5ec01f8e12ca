"""The hardware, the versions, and how much arithmetic the device can do."""

import contextlib
import os
import platform
import re
import time
from importlib import metadata
from pathlib import Path
from typing import Any

from gccg_ros.runtime.select import has_cuda_driver

_PACKAGES = (
    "gccg_ros",
    "numpy",
    "onnxruntime",
    "onnxruntime-gpu",
    "openvino",
    "tensorrt",
    "torch",
    "diffusers",
)


def describe() -> dict[str, Any]:
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return {
        "cpu": name[1] if name else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "gpu": _gpu_name() if has_cuda_driver() else None,
        "versions": versions,
    }


def _gpu_name() -> str:
    with contextlib.suppress(ImportError, RuntimeError):
        from cuda.bindings import runtime

        status, properties = runtime.cudaGetDeviceProperties(0)
        if not int(status):
            return properties.name.decode().rstrip("\0")
    return "an NVIDIA GPU; install cuda-python for its name"


def gpu_tflops(precision: str) -> float | None:
    """The best rate of a large matrix product: as near to its limit as a GPU gets."""
    import torch

    if not torch.cuda.is_available():
        return None
    dtype, best_s = torch.float16 if precision == "fp16" else torch.float32, float("inf")
    matrix = torch.randn(8192, 8192, device="cuda", dtype=dtype)
    for _ in range(10):
        started_s = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        best_s = min(best_s, time.perf_counter() - started_s)
    return 2 * len(matrix) ** 3 / best_s / 1e12

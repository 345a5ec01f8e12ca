"""Choose and open a back end."""

import ctypes
import importlib
import os
import pkgutil
import platform
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

from gccg_ros.errors import GccgError
from gccg_ros.runtime.backend import Backend, BackendUnavailableError
from gccg_ros.runtime.manifest import BaseManifest, Precision, verify_files
from gccg_ros.runtime.openvino_backend import OpenVinoBackend
from gccg_ros.runtime.settings import BackendSettings
from gccg_ros.runtime.tensorrt_backend import TensorRtBackend

_TORCH_BACKEND = "gccg_ros.models.torch_backend:open_model"
"""By name, like a manifest's network: a vehicle need not have torch."""
_FASTEST_FIRST = (
    ("tensorrt", "cuda"),
    ("onnx", "cuda"),
    ("torch", "cuda"),
    *[("openvino", "cpu"), ("onnx", "cpu")][:: 1 if platform.machine() == "x86_64" else -1],
    ("torch", "cpu"),
)
_MAX_THREADS = 8


def open_backend(
    folder: Path, manifest: BaseManifest, settings: BackendSettings, report: Callable[[str], object]
) -> Backend:
    """`report` is told of progress, such as an engine being built."""
    verify_files(folder, manifest)
    reasons = []
    for name, device in _FASTEST_FIRST:
        if settings.backend not in ("auto", name) or settings.device not in ("auto", device):
            continue
        try:
            return _open(name, device, folder, manifest, settings, report)
        except BackendUnavailableError as reason:
            reasons.append(f"{name} on {device}: {reason}.")
    raise GccgError(
        f"Cannot run with backend '{settings.backend}' and device '{settings.device}'. "
        + (" ".join(reasons) or "TensorRT needs the device cuda, and OpenVINO the device cpu.")
    )


def _open(
    name: str,
    device: str,
    folder: Path,
    manifest: BaseManifest,
    settings: BackendSettings,
    report: Callable[[str], object],
) -> Backend:
    chosen = None if settings.precision == "auto" else settings.precision
    precision: Precision = chosen or ("fp16" if device == "cuda" else "fp32")
    if device == "cuda" and not has_cuda_driver():  # Found out without the cost of importing.
        raise BackendUnavailableError("there is no NVIDIA driver")
    if precision == "bf16" and name != "openvino":
        raise BackendUnavailableError("only OpenVINO computes in bf16")
    if name == "torch":
        return _open_torch(folder, manifest, device, precision)
    if not manifest.has_graphs():
        raise BackendUnavailableError(
            f"the model has no ONNX graphs; run 'gccg export {folder} --out DIR'"
        )
    names = {graph: manifest.graph_file(graph, precision) for graph in manifest.GRAPHS}
    graphs = {g: folder.resolve() / name for g, name in names.items() if name in manifest.sha256}
    threads = settings.threads or usable_threads()
    if name == "openvino":
        return OpenVinoBackend(graphs, manifest.fingerprint(), chosen, threads)
    if name == "onnx":  # Some builds abort on import, which must not cost TensorRT its turn.
        from gccg_ros.runtime.onnx_backend import OnnxBackend

        return OnnxBackend(graphs, device, precision, threads)
    trt, cuda = _module("tensorrt", "gpu"), _module("cuda.bindings.runtime", "gpu")
    return TensorRtBackend(trt, cuda, graphs, manifest.fingerprint(), precision, report)


def usable_threads() -> int:
    return min(len(os.sched_getaffinity(0)), _MAX_THREADS)


def _open_torch(folder: Path, manifest: BaseManifest, device: str, precision: Precision) -> Backend:
    torch = _module("torch", "train")
    _module("diffusers", "train")
    if device == "cuda" and not torch.cuda.is_available():
        raise BackendUnavailableError("torch finds no GPU")
    return pkgutil.resolve_name(_TORCH_BACKEND)(folder, manifest, device, precision)


def has_cuda_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def _module(name: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise BackendUnavailableError(
            f"{sys.executable} cannot import {name} ({error}); install gccg_ros's '{extra}' extra"
        ) from None

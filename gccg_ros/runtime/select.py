"""Choose and open a back end."""

import ctypes
import importlib
import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

from gccg_ros.errors import GccgError
from gccg_ros.runtime.backend import Backend, BackendUnavailableError
from gccg_ros.runtime.manifest import BaseManifest, Precision, verify_files
from gccg_ros.runtime.settings import BackendSettings
from gccg_ros.runtime.tensorrt_backend import TensorRtBackend

_TORCH_BACKEND = "gccg_ros.models.torch_backend:open_model"
"""By name, like a manifest's network: a vehicle need not have torch."""
_FASTEST_FIRST = (
    ("tensorrt", "cuda"),
    ("onnx", "cuda"),
    ("torch", "cuda"),
    ("onnx", "cpu"),
    ("torch", "cpu"),
)


def open_backend(
    folder: Path, manifest: BaseManifest, settings: BackendSettings, report: Callable[[str], object]
) -> Backend:
    """`report` is told of progress, such as an engine being built."""
    verify_files(folder, manifest)
    reasons = []
    for name, device in _FASTEST_FIRST:
        if settings.backend not in ("auto", name) or settings.device not in ("auto", device):
            continue
        natural: Precision = "fp16" if device == "cuda" else "fp32"
        precision = natural if settings.precision == "auto" else settings.precision
        try:
            if name == "torch":
                return _open_torch(folder, manifest, device, precision)
            if not manifest.has_graphs():
                raise BackendUnavailableError(
                    f"the model has no ONNX graphs; run 'gccg export {folder} --out DIR'"
                )
            graphs = {
                g: folder.resolve() / manifest.graph_file(g, precision) for g in manifest.GRAPHS
            }
            if (
                name == "onnx"
            ):  # Some builds abort on import, which must not cost TensorRT its turn.
                from gccg_ros.runtime.onnx_backend import OnnxBackend

                return OnnxBackend(graphs, device, precision, settings.threads)
            trt, cuda = _module("tensorrt", "gpu"), _module("cuda.bindings.runtime", "gpu")
            return TensorRtBackend(trt, cuda, graphs, manifest.fingerprint(), precision, report)
        except BackendUnavailableError as reason:
            reasons.append(f"{name} on {device}: {reason}.")
    raise GccgError(
        f"Cannot run with backend '{settings.backend}' and device '{settings.device}'. "
        + (" ".join(reasons) or "TensorRT needs the device cuda.")
    )


def _open_torch(folder: Path, manifest: BaseManifest, device: str, precision: Precision) -> Backend:
    if device == "cuda" and not has_cuda_driver():  # Found out without the cost of importing.
        raise BackendUnavailableError("there is no NVIDIA driver")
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

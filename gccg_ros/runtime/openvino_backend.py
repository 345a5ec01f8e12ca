"""The OpenVINO back end, on the CPU. It reads the float32 graphs, and may compute in bfloat16."""

import contextlib
import functools
import hashlib
import importlib
import sys
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gccg_ros import files
from gccg_ros.runtime.backend import BackendUnavailableError, Call, TensorType
from gccg_ros.runtime.engines import cache_folder
from gccg_ros.runtime.manifest import Precision, weights_bytes

_CONVERTER = "openvino.tools.ovc"
_MAX_KEPT_BYTES = 100_000_000
"""Of a model's weights. A larger one is compiled at each start."""
_IN_FLOAT32 = ("time", "decoder", "latent")
"""A timestep's sines need all of its digits, and the picture's bytes all of theirs."""


class OpenVinoBackend:
    name, device = "openvino", "cpu"

    def __init__(
        self, graphs: Mapping[str, Path], model_hash: str, precision: Precision | None, threads: int
    ) -> None:
        """Without a `precision` it takes bf16 where the processor computes in it."""
        self._openvino = _import_without_telemetry()
        core = self._openvino.Core()
        native = "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        self.precision: Precision = precision or ("bf16" if native else "fp32")
        if self.precision != "fp32" and not (self.precision == "bf16" and native):
            raise BackendUnavailableError(f"it does not compute in {precision} on this processor")
        self._compile: dict[str, Callable[[], Any]] = {}
        for graph, path in graphs.items():
            narrow = self.precision == "bf16" and graph not in _IN_FLOAT32
            options = {
                "INFERENCE_PRECISION_HINT": "bf16" if narrow else "f32",
                "INFERENCE_NUM_THREADS": threads,
                "ENABLE_CPU_PINNING": False,
            }
            self._compile[graph] = functools.partial(_compiled, core, path, model_hash, options)
        self._requests: dict[str, Any] = {}
        self._ran: set[str] = set()
        self._recorded: set[str] = set()
        models = {graph: self._request(graph).get_compiled_model() for graph in graphs}
        self._outputs = {graph: _type_of(model.output()) for graph, model in models.items()}
        self.inputs: Mapping[str, Mapping[str, TensorType]] = {
            graph: {port.any_name: _type_of(port) for port in model.inputs}
            for graph, model in models.items()
        }

    def buffer(self, kind: TensorType) -> "_Buffer":
        array = np.zeros(*kind)
        return _Buffer(array, self._openvino.Tensor(array, shared_memory=True))

    def output(self, graph: str) -> "_Buffer":
        return self.buffer(self._outputs[graph])

    def run(self, call: Call) -> None:
        request = self._request(call.graph)
        self._ran.add(call.graph)
        for name in self.inputs[call.graph]:
            request.set_tensor(name, call.inputs[name].tensor)
        request.set_output_tensor(call.output.tensor)
        request.infer(share_outputs=True)

    def record(self, calls: Sequence[Call]) -> Callable[[], object]:
        """A graph that has run and is not recorded served only the start. Its memory is freed."""

        def run_all() -> None:
            for call in calls:
                self.run(call)

        self._recorded |= {call.graph for call in calls}
        for graph in self._ran - self._recorded:
            self._requests.pop(graph, None)
        return run_all

    def _request(self, graph: str) -> Any:
        if graph not in self._requests:
            try:
                self._requests[graph] = self._compile[graph]().create_infer_request()
            except RuntimeError as error:
                raise BackendUnavailableError(f"it cannot compile '{graph}' ({error})") from None
        return self._requests[graph]


class _Buffer:
    def __init__(self, array: np.ndarray, tensor: Any) -> None:
        self._array, self.tensor = array, tensor

    def write(self, array: np.ndarray) -> None:
        self._array[...] = array

    def read(self) -> np.ndarray:
        return self._array.copy()


def _compiled(core: Any, path: Path, model_hash: str, options: Mapping[str, object]) -> Any:
    """From the cache, which halves the time. OpenVINO's own would load a file that was cut off."""
    machine = (
        core.get_versions("CPU")["CPU"].build_number,
        core.get_property("CPU", "FULL_DEVICE_NAME"),
    )
    features = core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    key = hashlib.sha256(repr((model_hash, path.name, options, machine, features)).encode())
    kept = cache_folder() / f"{path.stem}-{key.hexdigest()[:16]}.openvino"
    with contextlib.suppress(OSError, RuntimeError):
        blob = kept.read_bytes()
        if blob[:4] == zlib.crc32(blob[4:]).to_bytes(4, "little"):
            return core.import_model(blob[4:], "CPU", options)
    model = core.compile_model(path, "CPU", options)
    if weights_bytes(path.parent) < _MAX_KEPT_BYTES:
        blob = model.export_model().getvalue()
        with contextlib.suppress(OSError), files.atomic(kept) as draft:
            draft.write_bytes(zlib.crc32(blob).to_bytes(4, "little") + blob)
    return model


def _type_of(port: Any) -> TensorType:
    return TensorType(tuple(port.shape), np.dtype(port.element_type.to_dtype()))


def _import_without_telemetry() -> Any:
    """OpenVINO's package imports its model converter, which reports that to its makers' server.

    It does without the converter if that cannot be imported.
    """
    barred = sys.modules.setdefault(_CONVERTER, None) is None  # type: ignore[arg-type]
    try:
        return importlib.import_module("openvino")
    except ImportError as error:
        raise BackendUnavailableError(f"{sys.executable} cannot import it ({error})") from None
    finally:
        if barred:
            del sys.modules[_CONVERTER]

"""The ONNX Runtime back end, on the CPU or on CUDA. Tensors stay on the device between graphs."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from gccg_ros.runtime.backend import BackendUnavailableError, Call, TensorType
from gccg_ros.runtime.manifest import Precision

_PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
_DTYPES = {"tensor(float)": "float32", "tensor(float16)": "float16", "tensor(uint8)": "uint8"}


class OnnxBackend:
    name = "onnx"

    def __init__(
        self,
        graphs: Mapping[str, Path],
        device: str,
        precision: Precision,
        threads: int,
    ) -> None:
        self.device, self.precision = device, precision
        provider = _PROVIDERS[device]
        if provider not in onnxruntime.get_available_providers():
            raise BackendUnavailableError(
                f"this build has no {provider}; swap onnxruntime for onnxruntime-gpu"
            )
        if device == "cuda":  # Or it would miss the CUDA and cuDNN that pip has installed.
            onnxruntime.preload_dlls()
        options = onnxruntime.SessionOptions()
        # Left at 0, it pins its workers to cores, and the caller may then share one with them.
        options.intra_op_num_threads = threads
        # Each graph has its own threads, which would go on spinning while the next one runs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._sessions = {}
        for graph, path in graphs.items():
            session = onnxruntime.InferenceSession(str(path), options, providers=[provider])
            if session.get_providers()[0] != provider:  # It has fallen back to the CPU by itself.
                raise BackendUnavailableError(f"{provider} did not start; check CUDA and cuDNN")
            session.disable_fallback()
            self._sessions[graph] = session
        self.inputs: Mapping[str, Mapping[str, TensorType]] = {
            graph: {value.name: _type_of(value) for value in session.get_inputs()}
            for graph, session in self._sessions.items()
        }

    def buffer(self, kind: TensorType) -> "_Buffer":
        value = onnxruntime.OrtValue.ortvalue_from_shape_and_type(*kind, self.device)
        buffer = _Buffer(value, kind.dtype)
        buffer.write(np.zeros(*kind))
        return buffer

    def output(self, graph: str) -> "_Buffer":
        return self.buffer(_type_of(self._sessions[graph].get_outputs()[0]))

    def run(self, call: Call) -> None:
        self._bound(call)()

    def record(self, calls: Sequence[Call]) -> Callable[[], object]:
        runs = [self._bound(call) for call in calls]
        return lambda: [run() for run in runs]

    def _bound(self, call: Call) -> Callable[[], None]:
        session = self._sessions[call.graph]
        binding = session.io_binding()
        for name in self.inputs[call.graph]:
            binding.bind_ortvalue_input(name, call.inputs[name].value)
        binding.bind_ortvalue_output("output", call.output.value)
        return functools.partial(session.run_with_iobinding, binding)


class _Buffer:
    def __init__(self, value: Any, dtype: np.dtype) -> None:
        self.value, self._dtype = value, dtype

    def write(self, array: np.ndarray) -> None:
        self.value.update_inplace(np.ascontiguousarray(array, self._dtype))

    def read(self) -> np.ndarray:
        return self.value.numpy().copy()


def _type_of(value: Any) -> TensorType:
    return TensorType(tuple(value.shape), np.dtype(_DTYPES[value.type]))

"""The TensorRT back end, for versions 10.3 and later. A recorded sequence is one CUDA graph."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from gccg_ros.errors import GccgError
from gccg_ros.runtime.backend import BackendUnavailableError, Call, TensorType
from gccg_ros.runtime.cuda import DeviceBuffer, Stream, checked
from gccg_ros.runtime.engines import EngineIdentity, cached_engine, unusable
from gccg_ros.runtime.manifest import Precision


@functools.cache
def _logger(trt: ModuleType) -> Any:
    """TensorRT keeps the first that it is given, for the life of the process."""
    return trt.Logger(trt.Logger.WARNING)


class TensorRtBackend:
    name, device = "tensorrt", "cuda"

    def __init__(
        self,
        trt: ModuleType,
        cuda: ModuleType,
        graphs: Mapping[str, Path],
        fingerprint: str,
        precision: Precision,
        report: Callable[[str], object],
    ) -> None:
        """`trt` is TensorRT's module, and `cuda` that of cuda-python's runtime API."""
        require_supported(trt.__name__, trt.__version__)
        try:
            gpu = checked(cuda.cudaGetDeviceProperties(0))
        except (GccgError, RuntimeError) as error:
            raise BackendUnavailableError(f"there is no usable GPU ({error})") from None
        self.precision, self._report, self._stream = precision, report, Stream(cuda)
        self._logger = _logger(trt)
        self._runtime = trt.Runtime(self._logger)
        machine = (trt.__version__, gpu.name.decode().rstrip("\0"), f"{gpu.major}.{gpu.minor}")
        self._engines = {}
        for graph, path in graphs.items():
            identity = EngineIdentity(fingerprint, graph, precision, *machine)
            engine_path, plan = cached_engine(trt, self._logger, path, identity, report)
            engine = self._runtime.deserialize_cuda_engine(plan)
            if engine is None:
                raise unusable(engine_path, f"does not load on {identity}")
            self._engines[graph] = _Engine(trt, engine, self._stream)
        self.inputs: Mapping[str, Mapping[str, TensorType]] = {
            graph: engine.inputs for graph, engine in self._engines.items()
        }

    def buffer(self, kind: TensorType) -> DeviceBuffer:
        return DeviceBuffer(self._stream, kind)

    def output(self, graph: str) -> DeviceBuffer:
        return self.buffer(self._engines[graph].output)

    def run(self, call: Call) -> None:
        self._engines[call.graph].enqueue(call)

    def record(self, calls: Sequence[Call]) -> Callable[[], object]:
        def enqueue() -> None:
            for call in calls:
                self.run(call)

        enqueue()  # An engine's first run sets things up, which a capture forbids.
        self._stream.wait()
        try:
            return self._stream.capture(enqueue)
        except GccgError as error:
            self._report(f"Running without a CUDA graph, which is slower. {error}")
            return enqueue


def require_supported(module_name: str, version: str) -> None:
    major_minor = tuple(int(part) for part in version.split(".")[:2])
    if module_name == "tensorrt" and major_minor < (10, 3):  # TensorRT-RTX counts from 1.
        raise BackendUnavailableError(f"TensorRT {version} is too old; install 10.3 or later")


class _Engine:
    """An engine with its context, bound once to buffers of its own.

    TensorRT leaves a captured graph undefined if its context changes. So addresses stay as they
    are, and a call's tensors are copied in and out on the device.
    """

    def __init__(self, trt: ModuleType, engine: Any, stream: Stream) -> None:
        self._engine, self._stream = engine, stream
        self._context = engine.create_execution_context()
        if self._context is None:
            raise GccgError("TensorRT could not create a context. Free some GPU memory.")
        self.inputs: dict[str, TensorType] = {}
        self._bound: dict[str, DeviceBuffer] = {}
        for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
            dtype = np.dtype(trt.nptype(engine.get_tensor_dtype(name)))
            self.inputs[name] = TensorType(tuple(engine.get_tensor_shape(name)), dtype)
            self._bound[name] = DeviceBuffer(stream, self.inputs[name])
            if not self._context.set_tensor_address(name, self._bound[name].address):
                raise GccgError(f"TensorRT refused a buffer for '{name}'; its log says why.")
        self.output = self.inputs.pop("output")

    def enqueue(self, call: Call) -> None:
        for name in self.inputs:
            self._copy(self._bound[name], call.inputs[name])
        if not self._context.execute_async_v3(int(self._stream.handle)):
            raise GccgError("TensorRT failed to run an engine; its log says why.")
        self._copy(call.output, self._bound["output"])

    def _copy(self, destination: DeviceBuffer, source: DeviceBuffer) -> None:
        if destination.size_bytes != source.size_bytes:
            raise GccgError("The model's graphs do not fit each other. Export it again.")
        self._stream.copy(destination.address, source.address, source.size_bytes)

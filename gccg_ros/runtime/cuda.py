"""A CUDA stream with its buffers and graphs, over cuda-python's runtime API."""

import ctypes
import functools
import math
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from gccg_ros.errors import GccgError
from gccg_ros.runtime.backend import TensorType


class Stream:
    """Work is queued, and the host waits only where it touches a buffer."""

    def __init__(self, cuda: ModuleType) -> None:
        self.cuda = cuda
        # Not tied to the default stream, whose use by another thread would spoil a capture.
        self.handle = checked(cuda.cudaStreamCreateWithFlags(cuda.cudaStreamNonBlocking))
        weakref.finalize(self, cuda.cudaStreamDestroy, self.handle)

    def copy(self, destination: int, source: int, size_bytes: int) -> None:
        by_address = self.cuda.cudaMemcpyKind.cudaMemcpyDefault
        checked(self.cuda.cudaMemcpyAsync(destination, source, size_bytes, by_address, self.handle))

    def wait(self) -> None:
        checked(self.cuda.cudaStreamSynchronize(self.handle))

    def release(self, free: Callable[[int], object], address: int) -> None:
        """Queued work may still use the memory, and CUDA does not promise to wait for it."""
        self.cuda.cudaStreamSynchronize(self.handle)
        free(address)

    def capture(self, enqueue: Callable[[], None]) -> Callable[[], None]:
        """What `enqueue` queues, as one CUDA graph. After a failure the stream is still usable."""
        cuda, mode = self.cuda, self.cuda.cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal
        checked(cuda.cudaStreamBeginCapture(self.handle, mode))
        try:
            enqueue()
        finally:
            ended = cuda.cudaStreamEndCapture(self.handle)
            cuda.cudaGetLastError()  # Or a failed capture would be blamed on the next call.
        graph = checked(ended)
        try:
            executable = checked(cuda.cudaGraphInstantiate(graph, 0))
        finally:
            cuda.cudaGraphDestroy(graph)

        def launch(memory_owner: object = enqueue) -> None:
            """Holds on to `enqueue`, because the graph knows its buffers only by address."""
            checked(cuda.cudaGraphLaunch(executable, self.handle))

        weakref.finalize(launch, cuda.cudaGraphExecDestroy, executable)
        return launch


class DeviceBuffer:
    def __init__(self, stream: Stream, kind: TensorType) -> None:
        self._stream, self._kind, cuda = stream, kind, stream.cuda
        self.size_bytes = math.prod(kind.shape) * kind.dtype.itemsize
        self.address = checked(cuda.cudaMalloc(self.size_bytes))  # Aligned to 256, as is needed.
        weakref.finalize(self, stream.release, cuda.cudaFree, self.address)
        checked(cuda.cudaMemsetAsync(self.address, 0, self.size_bytes, stream.handle))

    def write(self, array: np.ndarray) -> None:
        self._stream.wait()  # An earlier copy may still be reading the pinned memory.
        self._pinned[...] = array
        self._stream.copy(self.address, self._pinned.ctypes.data, self.size_bytes)

    def read(self) -> np.ndarray:
        self._stream.copy(self._pinned.ctypes.data, self.address, self.size_bytes)
        self._stream.wait()
        return self._pinned.copy()

    @functools.cached_property
    def _pinned(self) -> np.ndarray:
        address = checked(self._stream.cuda.cudaMallocHost(self.size_bytes))
        weakref.finalize(self, self._stream.release, self._stream.cuda.cudaFreeHost, address)
        memory = (ctypes.c_ubyte * self.size_bytes).from_address(address)
        return np.ctypeslib.as_array(memory).view(self._kind.dtype).reshape(self._kind.shape)


def checked(result: tuple[Any, ...]) -> Any:
    """cuda-python returns the status, and then the value if there is one."""
    if int(result[0]) != 0:
        raise GccgError(f"CUDA reported {result[0].name}. Check the driver and the GPU's memory.")
    return result[-1]

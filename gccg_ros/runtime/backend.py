"""What the sampler and the matcher need from a back end."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from gccg_ros.errors import GccgError
from gccg_ros.runtime.manifest import Precision


class TensorType(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype


class Buffer(Protocol):
    """Memory on the back end's device, at an address that never changes."""

    def write(self, array: np.ndarray) -> None: ...

    def read(self) -> np.ndarray:
        """A copy on the host, once all the work that was started before has ended."""


@dataclass(frozen=True)
class Call:
    """One run of a graph. Every graph has named inputs of fixed shapes, and one output."""

    graph: str
    inputs: Mapping[str, Any]
    output: Any


class Backend(Protocol):
    """Use one from one thread at a time."""

    name: str
    """'torch', 'onnx', 'openvino' or 'tensorrt'."""
    device: str
    precision: Precision
    inputs: Mapping[str, Mapping[str, TensorType]]
    """By graph, and then by the input's name."""

    def buffer(self, kind: TensorType) -> Buffer:
        """Filled with zeros."""

    def output(self, graph: str) -> Buffer:
        """A new buffer for the graph's output."""

    def run(self, call: Call) -> None: ...

    def record(self, calls: Sequence[Call]) -> Callable[[], object]:
        """The fastest way to run the calls again and again, in order. It may run them now."""


class BackendUnavailableError(GccgError):
    """This machine or this model lacks what the back end needs. `auto` tries the next one."""


class HostGraph:
    """One graph as a function from arrays to an array."""

    def __init__(self, backend: Backend, graph: str) -> None:
        self._inputs = {name: backend.buffer(kind) for name, kind in backend.inputs[graph].items()}
        self._output = backend.output(graph)
        self._run = backend.record([Call(graph, self._inputs, self._output)])

    def __call__(self, **inputs: np.ndarray) -> np.ndarray:
        for name, buffer in self._inputs.items():
            buffer.write(inputs[name])
        self._run()
        return self._output.read()

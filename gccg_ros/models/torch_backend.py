"""The torch back end. On a GPU, a recorded sequence is one CUDA graph."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gccg_ros.models.folder import read_network
from gccg_ros.runtime.backend import Call, TensorType
from gccg_ros.runtime.manifest import BaseManifest, Precision

_WARM_UPS = 2
"""Libraries choose kernels and allocate in their first runs, which a capture forbids."""


def open_model(
    folder: Path, manifest: BaseManifest, device: str, precision: Precision
) -> "TorchBackend":
    dtype = torch.float16 if precision == "fp16" else torch.float32
    network = read_network(folder, manifest).to(device, dtype, memory_format=torch.channels_last)
    return TorchBackend(network, manifest)


class TorchBackend:
    """Runs the network where, and in the precision in which, its weights are."""

    name, graphed = "torch", True

    def __init__(self, network: Any, manifest: BaseManifest) -> None:
        weight = next(network.parameters())
        self._device, self.device = weight.device, weight.device.type
        self.precision: Precision = "fp16" if weight.dtype == torch.float16 else "fp32"
        graphs = network.graphs(manifest)
        self._methods = {name: getattr(network, graph.method) for name, graph in graphs.items()}
        self.inputs: Mapping[str, Mapping[str, TensorType]] = {
            name: {n: TensorType(tuple(x.shape), x.numpy().dtype) for n, x in graph.inputs.items()}
            for name, graph in graphs.items()
        }

    def buffer(self, kind: TensorType) -> "_Buffer":
        return _Buffer(torch.from_numpy(np.zeros(kind.shape, kind.dtype)).to(self._device))

    def output(self, graph: str) -> "_Buffer":
        return _Buffer(torch.empty(0))  # It gets its shape and its memory from the first run.

    @torch.no_grad()
    def run(self, call: Call) -> None:
        result = self._methods[call.graph](**{n: b.tensor for n, b in call.inputs.items()})
        if call.output.tensor.numel():
            call.output.tensor.copy_(result)
        else:
            call.output.tensor = result.clone()

    def record(self, calls: Sequence[Call]) -> Callable[[], object]:
        def run_all() -> None:
            for call in calls:
                self.run(call)

        if self.device != "cuda" or not self.graphed:
            return run_all
        side, main = torch.cuda.Stream(self._device), torch.cuda.current_stream(self._device)
        side.wait_stream(main)
        with torch.cuda.stream(side):
            for _ in range(_WARM_UPS):
                run_all()
        main.wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"):
            run_all()

        def replay(buffers: Sequence[Call] = calls) -> None:
            """Holds on to the buffers, of which the graph knows only the addresses."""
            graph.replay()

        return replay


class _Buffer:
    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    def write(self, array: np.ndarray) -> None:
        self.tensor.copy_(torch.tensor(np.ascontiguousarray(array)))

    def read(self) -> np.ndarray:
        return self.tensor.to("cpu", copy=True).numpy()

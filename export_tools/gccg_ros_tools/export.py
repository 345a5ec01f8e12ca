"""Write a model's ONNX graphs, in float32 and float16.

The graphs hold no copy of the weights: they read them from the model's safetensors files, as
ONNX external data. That also keeps a graph of any size under protobuf's 2 GB.
"""

import itertools
import json
import logging
import shutil
import struct
import warnings
from collections.abc import Mapping
from pathlib import Path

import onnx
import onnx_ir
import onnxscript.optimizer
import torch
from torch import Tensor, nn
from tqdm import tqdm

from gccg_ros import files
from gccg_ros.models.folder import load_network
from gccg_ros.runtime.manifest import Precision, write_manifest
from gccg_ros_tools.any_model import read_any_manifest

_OPSET, _HALF = 18, onnx_ir.DataType.FLOAT16
_DTYPES: dict[Precision, torch.dtype] = {"fp32": torch.float32, "fp16": torch.float16}

Stored = Mapping[str, tuple[str, int, int]]
"""By a weight's name in the network: its file, offset and length."""


def export(model: Path, out: Path) -> None:
    """Copy the model folder to `out`, with graphs."""
    files.require_unused(out)
    manifest = read_any_manifest(model)
    network = load_network(model, manifest)
    with files.atomic(out) as draft:
        names = [name for name in manifest.sha256 if not name.endswith(".onnx")]
        for name in names:
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(model / name, draft / name)
        stored = _stored_weights(draft)
        wanted = list(itertools.product(_DTYPES, manifest.views(), manifest.GRAPHS))
        for precision, view, name in tqdm(wanted, disable=None):
            names.append(view.graph_file(name, precision))
            graph = network.to(_DTYPES[precision]).graphs(view)[name]
            _write_graph(draft / names[-1], _Method(network, graph.method), graph.inputs, stored)
        write_manifest(draft, manifest, names)


class _Method(nn.Module):
    def __init__(self, network: nn.Module, method: str) -> None:
        super().__init__()
        self.network, self._method = network, method

    def forward(self, *inputs: Tensor) -> Tensor:
        return getattr(self.network, self._method)(*inputs)


def _stored_weights(folder: Path) -> Stored:
    """Where each tensor lies. A safetensors file is a header's length, the header, the data."""
    stored = {}
    for path in folder.glob("*/*.safetensors"):
        with path.open("rb") as file:
            (header_bytes,) = struct.unpack("<Q", file.read(8))
            header = json.loads(file.read(header_bytes))
        header.pop("__metadata__", None)
        part, location = path.parent.name, path.relative_to(folder).as_posix()
        for name, entry in header.items():
            start, stop = entry["data_offsets"]
            key = name if name == part else f"{part}.{name}"
            stored[f"network.{key}"] = (location, 8 + header_bytes + start, stop - start)
    return stored


def _write_graph(path: Path, module: _Method, inputs: Mapping[str, Tensor], stored: Stored) -> None:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=["output"],
            opset_version=_OPSET,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    model = program.model

    def should_fold(node: onnx_ir.Node) -> bool | None:
        """A transposed weight would be stored in the graph a second time."""
        return False if any(value and value.name in stored for value in node.inputs) else None

    onnxscript.optimizer.optimize_ir(model, should_fold=should_fold)
    for value in list(model.graph.initializers.values()):
        if value.name is not None and value.name in stored:
            _point_at_file(model.graph, value, *stored[value.name])
    for node in list(model.graph):
        if node.op_type.endswith("Normalization") and any(
            v and v.dtype == _HALF for v in node.inputs
        ):
            _in_float32(model.graph, node)
    # The exporter notes source files and lines, which are paths of this machine.
    onnx_ir.passes.common.ClearMetadataAndDocStringPass()(model)
    onnx.save(onnx_ir.to_proto(model), path)
    onnx.checker.check_model(path)


def _in_float32(graph: onnx_ir.Graph, node: onnx_ir.Node) -> None:
    """Its sums of squares overflow float16, and TensorRT computes in the types that it is given."""
    result = node.outputs[0]
    if result.is_graph_output():
        graph.append(last := onnx_ir.node("Identity", [result]))
        graph.outputs[0] = last.outputs[0]
        last.outputs[0].type, last.outputs[0].shape = onnx_ir.TensorType(_HALF), result.shape
        last.outputs[0].name, result.name = result.name, "normalised"
    for index, value in enumerate(node.inputs):
        if value is not None:
            wide = onnx_ir.node("Cast", [value], {"to": int(onnx_ir.DataType.FLOAT)})
            wide.outputs[0].name = f"{result.name}.input{index}"
            graph.insert_before(node, wide)
            node.replace_input_with(index, wide.outputs[0])
    uses, narrow = list(result.uses()), onnx_ir.node("Cast", [result], {"to": int(_HALF)})
    result.type = onnx_ir.TensorType(onnx_ir.DataType.FLOAT)
    narrow.outputs[0].name = f"{result.name}.half"
    graph.insert_after(node, narrow)
    for user, index in uses:
        user.replace_input_with(index, narrow.outputs[0])


def _point_at_file(
    graph: onnx_ir.Graph, value: onnx_ir.Value, location: str, offset: int, length: int
) -> None:
    assert value.shape is not None and value.dtype is not None
    half, name = onnx_ir.DataType.FLOAT16, f"{value.name}.stored"
    tensor = onnx_ir.ExternalTensor(location, offset, length, half, shape=value.shape, name=name)
    replacement = onnx_ir.val(name, half, value.shape, const_value=tensor)
    graph.register_initializer(replacement)
    if value.dtype != half:
        cast = onnx_ir.node("Cast", [replacement], {"to": int(value.dtype)})
        cast.outputs[0].name = f"{value.name}.cast"
        graph.insert_before(graph[0], cast)
        replacement = cast.outputs[0]
    value.replace_all_uses_with(replacement)
    del graph.initializers[str(value.name)]

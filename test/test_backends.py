"""Export, and the back ends that run its graphs."""

import dataclasses
import gc
import json
import platform
import subprocess
import sys

import numpy as np
import onnx
import pytest
import tensorrt_rtx
from cuda.bindings import runtime as real_cuda

from fake_gpu import FakeCuda, FakeTensorRt
from gccg_ros.errors import GccgError
from gccg_ros.runtime import engines
from gccg_ros.runtime.backend import HostGraph
from gccg_ros.runtime.manifest import SHIPPED_MODEL
from gccg_ros.runtime.sampler import Sampler
from gccg_ros.runtime.select import has_cuda_driver, open_backend
from gccg_ros.runtime.settings import BackendSettings
from gccg_ros.runtime.tensorrt_backend import TensorRtBackend, require_supported
from gccg_ros_tools.any_model import read_any_manifest
from support import difference, gccg

needs_gpu = pytest.mark.skipif(not has_cuda_driver(), reason="there is no NVIDIA GPU")
needs_openvino = pytest.mark.skipif(platform.machine() != "x86_64", reason="it is for x86-64")
HALF = onnx.TensorProto.FLOAT16


def graph_differences(folder, tested):
    """By graph: the largest difference from torch in float32, and the output's deviation."""
    reference, rng = opened(folder, backend="torch", device="cpu"), np.random.default_rng(0)
    for graph, kinds in reference.inputs.items():
        inputs = {name: rng.standard_normal(kind.shape, np.float32) for name, kind in kinds.items()}
        for name in kinds.keys() & {"layers", "rasters", "image"}:
            inputs[name] = np.uint8(rng.choice([0, 2, 90, 128, 255], kinds[name].shape))
        if "timestep" in inputs:
            inputs["timestep"] = np.float32([731])
        if "weights" in inputs:
            inputs["weights"] = np.float32([0.1, 1, 0.1, 2])
        run = HostGraph(reference, graph)
        expected = run(**inputs)
        if "hint" in inputs:
            assert np.abs(run(**inputs | {"hint": inputs["hint"] * 0}) - expected).max() > 0.02
        yield np.abs(HostGraph(tested, graph)(**inputs) - expected).max(), expected.std()


def opened(folder, **settings):
    return open_backend(folder, read_any_manifest(folder), BackendSettings(**settings), print)


def test_onnx_runtime_matches_torch_in_float32(any_model):
    backend = opened(any_model, backend="onnx", device="cpu")
    for worst, deviation in graph_differences(any_model, backend):
        assert worst < 1e-3 * deviation


@needs_openvino
@pytest.mark.parametrize(("precision", "share"), [("fp32", 1e-3), ("auto", 0.3)])
def test_openvino_matches_torch(any_model, precision, share):
    backend = opened(any_model, backend="openvino", precision=precision)
    for worst, deviation in graph_differences(any_model, backend):
        assert worst < share * deviation


@needs_openvino
def test_openvino_gives_one_image_from_a_cached_a_damaged_and_no_compiled_model(monkeypatch):
    manifest = read_any_manifest(SHIPPED_MODEL)
    layers = np.random.default_rng(0).integers(0, 255, (192, 192, len(manifest.channels)), np.uint8)

    def image():
        backend = opened(SHIPPED_MODEL, backend="openvino")
        return Sampler(backend, manifest.diffusion, 0).sample(layers=layers)

    first, kept = image(), list(engines.cache_folder().glob("*.openvino"))
    assert len(kept) >= len(manifest.GRAPHS) and np.array_equal(image(), first)
    for path in kept:
        path.write_bytes(path.read_bytes()[:-999])
    assert np.array_equal(image(), first)
    monkeypatch.setenv("XDG_CACHE_HOME", str(kept[0]))  # A file, so nothing can be written there.
    assert np.array_equal(image(), first)


@needs_openvino
def test_openvino_loads_no_telemetry_and_opens_no_socket():
    check = """if True:
        import sys
        events = []
        sys.addaudithook(lambda name, _: name.startswith("socket.") and events.append(name))
        from gccg_ros import api
        assert api.Pipeline().generator.backend.name == "openvino"
        assert not events and not [name for name in sys.modules if "telemetry" in name], events
    """
    subprocess.run([sys.executable, "-c", check], check=True)


def test_the_float16_graphs_are_float16_and_close(any_model):
    backend = opened(any_model, backend="onnx", device="cpu", precision="fp16")
    for worst, deviation in graph_differences(any_model, backend):
        assert worst < 0.1 * deviation
    for path in any_model.glob("*.fp16.onnx"):
        graph = onnx.shape_inference.infer_shapes(onnx.load(path, load_external_data=False)).graph
        types = {value.name: value.type.tensor_type.elem_type for value in graph.value_info}
        in_patches = path.name.startswith(("decoder", "latent"))
        outputs = [node.output[0] for node in graph.node if node.op_type in ("Conv", "Gemm")]
        assert {types.get(name, HALF) for name in outputs} == {HALF} or in_patches


@pytest.mark.parametrize("precision", ["fp16", "fp32"])
def test_tensorrt_builds_an_engine_from_every_graph(any_model, precision, tmp_path):
    logger = tensorrt_rtx.Logger(tensorrt_rtx.Logger.ERROR)
    for path in any_model.glob(f"*.{precision}.onnx"):
        assert (
            len(engines.build_engine(tensorrt_rtx, logger, path, tmp_path / "timings", print)) > 500
        )


@needs_gpu
@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["onnx", "torch", "tensorrt", "tensorrt_rtx"])
def test_gpu_back_ends_match_torch(any_model, backend):
    manifest = read_any_manifest(any_model)
    if backend == "tensorrt_rtx":
        graphs = {graph: any_model / f"{graph}.fp16.onnx" for graph in manifest.GRAPHS}
        tested = TensorRtBackend(
            tensorrt_rtx, real_cuda, graphs, manifest.fingerprint(), "fp16", print
        )
    else:
        try:
            tested = opened(any_model, backend=backend, device="cuda")
        except GccgError as error:
            pytest.skip(str(error))
    for worst, deviation in graph_differences(any_model, tested):
        assert worst < 0.2 * deviation


def test_old_versions_of_tensorrt_are_refused():
    for version in ("10.3.0", "10.16.1.11", "11.0.0"):
        require_supported("tensorrt", version)
    with pytest.raises(GccgError, match=r"8\.6\.1 is too old; install 10\.3"):
        require_supported("tensorrt", "8.6.1")


def test_engines_are_cached_and_a_foreign_or_cut_one_stops_the_start():
    identity = engines.EngineIdentity("hash", "decoder", "fp16", "10.3.0", "Orin", "8.7")
    logger, reports = tensorrt_rtx.Logger(tensorrt_rtx.Logger.ERROR), []

    def cached(identity=identity):
        graph = SHIPPED_MODEL / "decoder.fp16.onnx"
        return engines.cached_engine(tensorrt_rtx, logger, graph, identity, reports.append)

    path, plan = cached()
    assert cached() == (path, plan) and len(reports) == 1
    assert cached(dataclasses.replace(identity, gpu="H100"))[0] != path

    record = path.with_suffix(".json").read_text()
    path.with_suffix(".json").write_text(record.replace('"8.7"', '"9.0"'))
    with pytest.raises(
        GccgError, match=rf"another machine.*'9\.0'.*running on.*'8\.7'.*rm '{path}'"
    ):
        cached()
    path.with_suffix(".json").write_text(record)
    path.write_bytes(plan[:100])
    with pytest.raises(GccgError, match="is damaged"):
        cached()


def test_a_damaged_timing_cache_is_made_again(tmp_path):
    logger, timings = tensorrt_rtx.Logger(tensorrt_rtx.Logger.INTERNAL_ERROR), tmp_path / "timings"
    timings.write_bytes(b"cut off")
    engines.build_engine(tensorrt_rtx, logger, SHIPPED_MODEL / "time.fp16.onnx", timings, print)
    assert timings.read_bytes() != b"cut off"


def on_fake_gpu(folder, cuda, monkeypatch, reports=None, **faults):
    monkeypatch.setattr(engines, "build_engine", lambda _trt, _log, path, *_: str(path).encode())
    manifest = read_any_manifest(folder)
    graphs = {graph: folder / f"{graph}.fp16.onnx" for graph in manifest.GRAPHS}
    report = print if reports is None else reports.append
    return TensorRtBackend(FakeTensorRt(cuda, **faults), cuda, graphs, "hash", "fp16", report)


def frames(count):
    return np.random.default_rng(0).integers(0, 255, (count, 64, 64, 10), np.uint8)


def test_tensorrt_samples_in_one_graph_launch_and_frees_everything(paper_model, monkeypatch):
    cuda, diffusion = FakeCuda(), read_any_manifest(paper_model).diffusion.updated({"steps": 4})
    sampler = Sampler(on_fake_gpu(paper_model, cuda, monkeypatch), diffusion, 0)
    reference = Sampler(
        opened(paper_model, backend="onnx", device="cpu", precision="fp16"), diffusion, 0
    )
    for seed, layers in enumerate(frames(3)):
        sampler.reseed(seed)
        reference.reseed(seed)
        cuda.calls.clear()
        assert not difference(sampler.sample(layers=layers), reference.sample(layers=layers)).any()
    wait, copy = "cudaStreamSynchronize", "cudaMemcpyAsync"
    assert cuda.calls == [wait, copy, "cudaGraphLaunch", copy, wait]
    assert cuda.alive
    del sampler
    gc.collect()
    assert not cuda.alive


def test_a_failed_capture_leaves_the_stream_usable(paper_model, monkeypatch):
    reports, diffusion = [], read_any_manifest(paper_model).diffusion.updated({"steps": 2})
    plain = on_fake_gpu(paper_model, FakeCuda(), monkeypatch, reports, capturable=False)
    graphed = on_fake_gpu(paper_model, FakeCuda(), monkeypatch)
    images = [Sampler(each, diffusion, 0).sample(layers=frames(1)[0]) for each in (plain, graphed)]
    assert np.array_equal(*images) and "without a CUDA graph" in reports[-1]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("deserialize_cuda_engine", "does not load.*rm '"),
        ("create_execution_context", "could not create a context"),
        ("set_tensor_address", "refused a buffer"),
        ("execute_async_v3", "failed to run an engine"),
        ("cudaMalloc", "CUDA reported cudaErrorUnknown"),
        ("cudaMallocHost", "CUDA reported cudaErrorUnknown"),
        ("cudaGraphLaunch", "CUDA reported cudaErrorUnknown"),
        ("cudaStreamSynchronize", "CUDA reported cudaErrorUnknown"),
        ("cudaGetDeviceProperties", "no usable GPU"),
    ],
)
def test_every_failure_of_tensorrt_or_cuda_is_an_error(paper_model, monkeypatch, fault, message):
    diffusion = read_any_manifest(paper_model).diffusion.updated({"steps": 1})
    with pytest.raises(GccgError, match=message):
        backend = on_fake_gpu(paper_model, FakeCuda(fault), monkeypatch, failing=fault)
        Sampler(backend, diffusion, 0).sample(layers=frames(1)[0])


@pytest.mark.parametrize("model", ["compact", "paper"])
def test_the_benchmarks_baselines_make_the_same_image_as_we_do(model, request, drive, tmp_path):
    options = ("--limit", 2, "--rounds", 1, "--baselines", "diffusers", "onnxruntime")
    if model == "paper":
        options += ("--model", request.getfixturevalue("paper_model"), "--steps", 5)
    else:
        options += ("--map", drive / "aerial.tif")
    output = gccg("benchmark", drive, *options, "--out", tmp_path / "figures.json")
    figures = json.loads((tmp_path / "figures.json").read_text())
    compared = [row["psnr_db"] for name, row in figures["rows"].items() if "generation" in name]
    assert len(compared) == 3 and min(compared) > 35 and not figures["not_measured"]
    assert min(compared[1:]) > 50
    assert ("localization" in figures["rows"]) == (model == "compact")
    assert figures["arithmetic"]["gflop"] > 0 and figures["cold_start"]["host_peak_mib"] > 50
    assert (
        "| generation by stock diffusers |" in output and "numpy" in figures["machine"]["versions"]
    )


def test_half_precision_graphs_normalise_in_float32():
    types = []
    for path in SHIPPED_MODEL.parent.glob("*/*.fp16.onnx"):
        nodes = (graph := onnx.load(path, load_external_data=False).graph).node
        casts = {n.output[0]: n.attribute[0].i for n in nodes if n.op_type == "Cast"}
        casts |= {value.name: value.type.tensor_type.elem_type for value in graph.input}
        types += [casts.get(n.input[0]) for n in nodes if n.op_type.endswith("Normalization")]
    assert set(types) == {onnx.TensorProto.FLOAT}


def test_choosing_a_back_end_does_not_import_onnx_runtime():
    check = "import sys, gccg_ros.api; sys.exit('onnxruntime' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)

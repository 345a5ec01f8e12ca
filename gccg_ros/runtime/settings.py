"""Which back end runs a model."""

from typing import Literal, get_args

from pydantic import Field

from gccg_ros.settings import Settings

BackendName = Literal["auto", "tensorrt", "openvino", "onnx", "torch"]
BACKEND_NAMES = get_args(BackendName)


class BackendSettings(Settings):
    backend: BackendName = Field(
        default="auto",
        description="`auto` takes the fastest that is present. One that is named never falls back.",
    )
    device: Literal["auto", "cuda", "cpu"] = Field(
        default="auto", description="`auto` takes a GPU if the back end can use one."
    )
    precision: Literal["auto", "fp16", "bf16", "fp32"] = Field(
        default="auto",
        description="`auto` is fp16 on a GPU; on a CPU bf16 where OpenVINO finds it, or else fp32.",
    )
    threads: int = Field(
        default=0,
        ge=0,
        le=256,
        description="CPU threads of OpenVINO and ONNX Runtime; 0 for one a core, up to 8. "
        "`gccg run` then leaves one core to its other stages.",
    )

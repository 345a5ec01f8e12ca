"""Which back end runs a model."""

from typing import Literal

from pydantic import Field

from gccg_ros.settings import Settings


class BackendSettings(Settings):
    backend: Literal["auto", "tensorrt", "onnx", "torch"] = Field(
        default="auto",
        description="`auto` takes the fastest that is present. One that is named never falls back.",
    )
    device: Literal["auto", "cuda", "cpu"] = Field(
        default="auto", description="`auto` takes a GPU if the back end can use one."
    )
    precision: Literal["auto", "fp16", "fp32"] = Field(
        default="auto", description="`auto` is fp16 on a GPU and fp32 on a CPU."
    )
    threads: int = Field(
        default=0,
        ge=0,
        le=256,
        description="ONNX Runtime's CPU threads; 0 for one a core, up to 8.",
    )

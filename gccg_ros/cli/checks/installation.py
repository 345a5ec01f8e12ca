"""Checks of the machine: GPU, TensorRT, ROS and the models."""

import importlib
import shutil
import subprocess
import sys
from collections.abc import Iterator

from gccg_ros.cli.checks.finding import FAULT, NOTE, OK, Finding
from gccg_ros.errors import GccgError
from gccg_ros.generation.generator import Generator
from gccg_ros.matching.matcher import Matcher
from gccg_ros.pipeline import PipelineSettings
from gccg_ros.runtime.select import has_cuda_driver
from gccg_ros.runtime.tensorrt_backend import require_supported

_ROS_MODULES = ("rclpy", "sensor_msgs.msg", "nav_msgs.msg", "diagnostic_msgs.msg", "tf2_msgs.msg")


def check(settings: PipelineSettings) -> Iterator[Finding]:
    yield _gpu()
    yield _tensorrt()
    yield _ros()
    try:
        generator = Generator(settings, report=lambda _: None)
        backend = generator.backend
        text = f"'{generator.manifest.name}' opens on {backend.name} ({backend.device})"
        yield Finding(OK, "Model", text)
    except GccgError as error:
        yield Finding(FAULT, "Model", str(error))
        return
    try:
        if trained := Matcher(settings, settings, report=lambda _: None).trained:
            trained.require_layout(generator.manifest.layout)
            yield Finding(OK, "Matcher", f"'{trained.manifest.name}' fits the model")
    except GccgError as error:
        yield Finding(NOTE, "Matcher", str(error))


def _gpu() -> Finding:
    if not has_cuda_driver():
        return Finding(
            NOTE, "GPU", "no NVIDIA driver, so the CPU is used. With a GPU, install one."
        )
    if shutil.which("nvidia-smi") is None:
        return Finding(OK, "GPU", "an NVIDIA driver is installed")
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    if answer.returncode:
        return Finding(NOTE, "GPU", "nvidia-smi fails. Reboot, or install the driver again.")
    return Finding(OK, "GPU", "; ".join(answer.stdout.splitlines()))


def _tensorrt() -> Finding:
    try:
        version = importlib.import_module("tensorrt").__version__
        require_supported("tensorrt", version)
        importlib.import_module("cuda.bindings.runtime")
    except ImportError as error:
        return Finding(NOTE, "TensorRT", f"{error.name} is missing. For a GPU, install '.[gpu]'.")
    except GccgError as error:
        return Finding(NOTE, "TensorRT", f"{error}.")
    return Finding(OK, "TensorRT", version)


def _ros() -> Finding:
    try:
        for name in _ROS_MODULES:
            importlib.import_module(name)
    except ImportError as error:
        remedy = "Only the nodes need it: source ROS 2's setup.bash."
        return Finding(NOTE, "ROS 2", f"{sys.executable} cannot import {error.name}. {remedy}")
    return Finding(OK, "ROS 2", "rclpy and the message packages import")

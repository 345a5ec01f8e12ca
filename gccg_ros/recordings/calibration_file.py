"""A YAML file that stands in for a bag's TF or camera info."""

from pathlib import Path
from types import SimpleNamespace
from typing import Annotated

import numpy as np
from pydantic import Field, field_validator

from gccg_ros.errors import GccgError
from gccg_ros.files import read_yaml
from gccg_ros.geometry import rigid
from gccg_ros.sensors.messages import Message
from gccg_ros.settings import Settings

_CALIBRATORS_NAMES = {
    "image_width": "width",
    "image_height": "height",
    "distortion_model": "distortion_model",
    "distortion_coefficients": "d",
    "camera_matrix": "k",
    "rectification_matrix": "r",
    "projection_matrix": "p",
}
Matrix3 = Annotated[tuple[float, ...], Field(min_length=9, max_length=9)]
Matrix34 = Annotated[tuple[float, ...], Field(min_length=12, max_length=12)]


class CameraEntry(Settings):
    """The fields of sensor_msgs/CameraInfo. With `k` alone the images are raw."""

    topic: str = ""
    """Of the images; empty for the first camera."""
    width: int = Field(ge=1)
    height: int = Field(ge=1)
    distortion_model: str = "plumb_bob"
    d: tuple[float, ...] = ()
    k: Matrix3 = (0.0,) * 9
    r: Matrix3 = (0.0,) * 9
    p: Matrix34 = (0.0,) * 12

    def info(self) -> Message:
        whole = SimpleNamespace(x_offset=0, y_offset=0, width=0, height=0)
        return SimpleNamespace(**self.model_dump(), binning_x=0, binning_y=0, roi=whole)


class TransformEntry(Settings):
    """The child's pose in the parent."""

    parent: str
    child: str
    translation_m: tuple[float, float, float]
    quaternion_xyzw: tuple[float, float, float, float]

    @field_validator("quaternion_xyzw")
    @classmethod
    def _unit(cls, quaternion: tuple[float, ...]) -> tuple[float, ...]:
        if abs(np.linalg.norm(quaternion) - 1) > 0.01:
            raise ValueError("must have length 1")
        return quaternion

    def parent_from_child(self) -> np.ndarray:
        return rigid.from_quaternion(self.translation_m, self.quaternion_xyzw)


class CalibrationFile(Settings):
    cameras: tuple[CameraEntry, ...] = ()
    transforms: tuple[TransformEntry, ...] = ()


def read_calibration_file(path: Path) -> CalibrationFile:
    """Ours, or the one that ROS's camera calibrator saves, which is for the first camera."""
    if not (values := read_yaml(path)):
        raise GccgError(f"{path} is empty. Save the calibration again.")
    if "camera_matrix" in values:
        own = {ours: values[name] for name, ours in _CALIBRATORS_NAMES.items() if name in values}
        camera = {name: v.get("data") if isinstance(v, dict) else v for name, v in own.items()}
        values = {"cameras": [camera], "transforms": values.get("transforms", [])}
    return CalibrationFile.parse(values, path)

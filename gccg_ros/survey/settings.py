"""Settings of the survey."""

import dataclasses
import math

from pydantic import Field, field_validator

from gccg_ros.geometry import rigid
from gccg_ros.sensors.frame import Frame
from gccg_ros.settings import Settings


class SurveySettings(Settings):
    """What depends on the vehicle."""

    scans: int = Field(
        default=0,
        ge=0,
        le=100,
        description="How many recent scans CP-RSI accumulates; 0 for the model's own number.",
    )
    min_range_m: float = Field(
        default=2.0, gt=0, le=20, description="Returns nearer to the LiDAR than this are dropped."
    )
    body_box_m: tuple[float, float, float, float, float, float] = Field(
        default=(0.0, 0.0, 0.0, 0.0, 0.0, 0.0),
        description="The vehicle's body in the base frame: x min, x max, y min, y max, z min, "
        "z max. Returns inside it are dropped.",
    )
    body_mask: str = Field(
        default="",
        description="An image file of the first camera's size, white where the camera sees the "
        "vehicle itself. Those pixels colour nothing. Without it, the body is found while driving.",
    )
    camera_in_lidar: tuple[float, float, float, float, float, float, float] = Field(
        default=(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0),
        description="The first camera's optical frame in the first LiDAR's, as `gccg calibrate` "
        "writes it: x, y, z, qx, qy, qz, qw. It replaces the stated pose, unless it is all zeros.",
    )
    check_calibration: bool = Field(
        default=True, description="Compare the LiDAR's edges with the camera's while driving."
    )

    def calibrated(self, frame: Frame) -> Frame:
        if not any(pose := self.camera_in_lidar) or 0 not in frame.cameras:
            return frame
        base_from_camera = frame.scans[0].base_from_lidar @ rigid.from_quaternion(
            pose[:3], pose[3:]
        )
        first = dataclasses.replace(frame.images[0], base_from_camera=base_from_camera)
        return dataclasses.replace(frame, images=(first, *frame.images[1:]))

    @field_validator("camera_in_lidar")
    @classmethod
    def _rigid(cls, pose: tuple[float, ...]) -> tuple[float, ...]:
        if any(pose) and abs(math.hypot(*pose[3:]) - 1) > 0.01:
            raise ValueError("its last four numbers must be a quaternion of length 1")
        return pose

    @field_validator("body_box_m")
    @classmethod
    def _ordered(cls, box_m: tuple[float, ...]) -> tuple[float, ...]:
        if any(low > high for low, high in zip(box_m[::2], box_m[1::2], strict=True)):
            raise ValueError("the order is x min, x max, y min, y max, z min, z max")
        return box_m

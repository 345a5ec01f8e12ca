"""Settings for turning messages into frames."""

from typing import Literal

from pydantic import Field

from gccg_ros.settings import Settings


class SensorSettings(Settings):
    base_frame: str = Field(
        default="",
        description="The vehicle's frame, with z up. Empty: `base_link` if TF connects it to the "
        "LiDAR, else the root of the LiDAR's static transforms.",
    )
    odom_frame: str = Field(
        default="odom",
        description="Motion is read from this frame where TF has it and there is no odometry "
        "topic. Empty: never read motion from TF.",
    )
    max_pair_gap_s: float = Field(
        default=0.125,
        gt=0,
        le=1,
        description="How far another reading's stamp may be from a sweep's.",
    )
    queue_length: int = Field(
        default=20, ge=2, le=500, description="Messages of each topic that may wait for a partner."
    )
    images: Literal["auto", "raw", "rectified"] = Field(
        default="auto",
        description="Raw images use K and D, rectified ones P. `auto` tells from the topic's name "
        "and the camera info, and asks where they leave it open.",
    )
    baseline_in_tf: Literal["auto", "always", "never"] = Field(
        default="auto",
        description="Whether TF already holds the stereo baseline of P's fourth column. `auto`: "
        "only in bags like kitti2bag's.",
    )

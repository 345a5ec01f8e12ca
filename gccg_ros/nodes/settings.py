"""The nodes' parameters. This module needs no ROS, so the manual is generated from it."""

from typing import Literal

from pydantic import Field

from gccg_ros.fusion.settings import FusionSettings
from gccg_ros.generation.settings import GenerationSettings, ModelChoice
from gccg_ros.matching.settings import MatchingSettings
from gccg_ros.recordings.settings import SourceSettings
from gccg_ros.runtime.settings import BackendSettings
from gccg_ros.sensors.settings import SensorSettings
from gccg_ros.survey.settings import SurveySettings


class SynchronizerSettings(SensorSettings, SurveySettings, ModelChoice):
    image_topics: tuple[str, ...] = Field(
        default=("image",),
        min_length=1,
        description="Cameras. The first anchors the grid. Each one's info is the `camera_info` "
        "beside it, unless that name is remapped. If this is left alone and `image` is not "
        "remapped, every calibrated camera in the namespace is used.",
    )
    cloud_topics: tuple[str, ...] = Field(default=("points",), min_length=1, description="LiDARs.")
    reliability: Literal["auto", "reliable", "best_effort"] = Field(
        default="auto", description="Of the sensor subscriptions. `auto` follows the publishers."
    )
    grid_frame: str = Field(
        default="overhead_grid", min_length=1, description="The name of the grid's frame on TF."
    )
    publish_odometry: bool = Field(
        default=False,
        description="Publish `odom_frame` to the base frame on TF. Only where nothing else does.",
    )


class GeneratorSettings(GenerationSettings):
    pass


class LocalizerSettings(BackendSettings, FusionSettings, MatchingSettings):
    start: str = Field(
        default="",
        description="`LAT,LON,YAW_DEG` of the base frame, with yaw from true east; or `LAT,LON`.",
    )
    map_frame: str = Field(default="map", min_length=1, description="East-north-up at the datum.")
    odom_frame: str = Field(default="odom", min_length=1, description="The odometry's frame.")
    publish_tf: bool = Field(
        default=False, description="Publish `map_frame` to `odom_frame`. Only where no filter does."
    )
    tf_tolerance_s: float = Field(
        default=0.5, ge=0, le=10, description="How far that transform is dated ahead."
    )


SHARED_PROCESS_NAMES = {
    name
    for kind in (SynchronizerSettings, GeneratorSettings, LocalizerSettings)
    for name in kind.model_fields
}


class ReplaySettings(SourceSettings):
    source: str = Field(default="", description="A KITTI drive, a Ford log or a bag.")
    prior_offset: str = Field(
        default="",
        description="`EAST_M,NORTH_M,YAW_DEG`: publish the first true pose plus this error on "
        "`initialpose`. `auto`: `10,-10,5` unless the source has GNSS. Empty or `none`: no start.",
    )
    frames: str = Field(default=":", description="`A:B`: from frame A up to before frame B.")
    rate: float = Field(default=1.0, gt=0, description="The speed, as a multiple of real time.")
    loop: bool = Field(default=False, description="Start again at the end, instead of exiting.")
    lockstep: bool = Field(
        default=False, description="Send a frame only when the last one's overhead image is out."
    )
    patience_s: float = Field(
        default=30.0,
        ge=0,
        description="How long to wait for the other nodes, and for an image in lockstep.",
    )

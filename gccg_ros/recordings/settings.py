"""Settings for reading a recording."""

from pydantic import Field, field_validator

from gccg_ros.sensors.settings import SensorSettings


class SourceSettings(SensorSettings):
    image_topics: tuple[str, ...] = Field(
        default=(),
        description="A bag's cameras; the first anchors the grid. Empty: all that are "
        "calibrated, led by the front one.",
    )
    cloud_topics: tuple[str, ...] = Field(
        default=(), description="A bag's LiDARs, which are merged. Empty: its only one."
    )
    info_topics: tuple[str, ...] = Field(
        default=(), description="Each camera's info. Empty: the topic beside its images."
    )
    odometry_topic: str = Field(
        default="",
        description="A bag's wheel odometry or twist. Empty: the only one in `odom_frame`, if "
        "there is one. `none`: use TF or the scans.",
    )
    imu_topic: str = Field(
        default="", description="A bag's gyro. Empty: its first. `none`: no gyro."
    )
    gnss_topic: str = Field(
        default="", description="A bag's NavSatFix. Empty: its only one. `none`: no GNSS."
    )
    truth_topics: tuple[str, ...] = Field(
        default=(),
        description="A bag's true poses: a PoseStamped in `earth`, or a NavSatFix and an Imu. "
        "Empty: its only such PoseStamped, or the topics named for OXTS or truth. They are no "
        "sensors.",
    )
    calibration: str = Field(
        default="",
        description="For a bag, a file that stands in for TF or camera info. For Ford, the "
        "calibration's folder.",
    )
    image_folder: str = Field(default="", description="Ford's folder of front left images.")

    @field_validator("image_topics", "cloud_topics", "info_topics", "truth_topics", mode="before")
    @classmethod
    def _one_or_more(cls, topics: object) -> object:
        return (topics,) if isinstance(topics, str) else topics

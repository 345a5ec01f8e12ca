"""Settings of the fusion."""

from pydantic import Field

from gccg_ros.geometry.geodesy import GeoPose, LocalFrame
from gccg_ros.settings import Settings, parse_numbers


class FusionSettings(Settings):
    map_error_m: float = Field(
        default=1.0,
        ge=0,
        le=50,
        description="The standard deviation of the imagery's own position, along each axis. "
        "It is part of every covariance.",
    )
    start_radius_m: float = Field(
        default=20.0, ge=0, le=150, description="How far the start may be from the truth."
    )
    start_yaw_deg: float = Field(
        default=10.0, ge=0, le=180, description="How far the start's heading may be from the truth."
    )
    datum: str = Field(
        default="", description="`LAT,LON` of the map frame's origin. Empty: the first start."
    )

    def map_frame_on_earth(self) -> LocalFrame | None:
        return (
            LocalFrame(GeoPose(*parse_numbers(self.datum, "datum", "LAT,LON")))
            if self.datum
            else None
        )

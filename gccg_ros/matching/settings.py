"""Settings of the matching."""

from typing import Literal

from pydantic import Field

from gccg_ros.settings import Settings

Query = Literal["both", "generated", "projections"]


class MatchingSettings(Settings):
    map: str = Field(default="", description="Aerial imagery: a file, a folder or a URL.")
    matcher: str = Field(
        default="",
        description="A trained matcher's folder or shipped name, as one more cue. Empty: none.",
    )
    query: Query = Field(
        default="projections",
        description="What is matched: the generated image, the survey (`projections`), or both.",
    )

"""The conditions of CRS-Diff, and the arrays in which a network takes them."""

import contextlib
import datetime
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from pydantic import Field, field_validator

from gccg_ros.settings import Settings

Shape = tuple[int, int]
"""Rows and columns."""
LOCAL = ("edges", "lines", "depth", "sketch", "roads", "segmentation")
"""uint8 rasters. The paper's edges are HED's, and its lines MLSD's."""
GLOBAL = ("caption", "content", "metadata")
ALL = LOCAL + GLOBAL
CLASSES = {
    "other": (0, 0, 0),
    "building": (255, 0, 0),
    "road": (255, 255, 255),
    "paved": (128, 128, 128),
    "water": (0, 0, 255),
    "forest": (0, 128, 0),
    "field": (255, 255, 0),
    "railway": (255, 0, 255),
}
"""A segmentation holds a class's position in this table. A picture of one has these colours."""
FULL_HEIGHT_M = 32.0
"""What stands this high above the ground is white in a depth raster that is made from heights."""
METADATA_FIELDS = ("year", "month", "day", "gsd_m", "lat_deg", "lon_deg", "cloud_percent")
_DATE_FORMS = (
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d %b %Y",
    "%d %B %Y",
    "%b %d %Y",
    "%B %d %Y",
)
"""Not 01/02/2024, which is two different days."""


class Metadata(Settings):
    date: datetime.date | None = None
    gsd_m: float | None = Field(default=None, ge=0.01, le=100)
    """A pixel's side on the ground."""
    lat_deg: float | None = Field(default=None, ge=-90, le=90)
    lon_deg: float | None = Field(default=None, ge=-180, le=180)
    cloud_percent: float | None = Field(default=None, ge=0, le=100)

    @field_validator("date", mode="before")
    @classmethod
    def _calendar_day(cls, date: object) -> object:
        if not isinstance(date, str):
            return date
        day = " ".join(re.sub(r"[T ]\d+:.*", "", date).replace(",", " ").split())
        for form in _DATE_FORMS:
            with contextlib.suppress(ValueError):
                if (parsed := datetime.datetime.strptime(day, form).date()).year >= 1900:
                    return parsed
        raise ValueError(f"'{date}' is no day since 1900. Write it year first, as YYYY-MM-DD")

    def known(self) -> dict[str, float]:
        """By the names in METADATA_FIELDS."""
        date = {n: getattr(self.date, n) for n in METADATA_FIELDS[:3]} if self.date else {}
        return date | self.model_dump(exclude={"date"}, exclude_none=True)


@dataclass(frozen=True)
class Scene:
    """What is known of one image. Anything may be absent."""

    rasters: Mapping[str, np.ndarray] = field(default_factory=dict)
    """By the names in LOCAL, in the image's size."""
    caption: str = ""
    content: np.ndarray | None = None
    """The embedding of a reference image."""
    metadata: Mapping[str, float] = field(default_factory=dict)
    strengths: Mapping[str, float] = field(default_factory=dict)
    """By the names in ALL. A condition that is there has 1 unless it is listed."""

    def present(self) -> set[str]:
        given = (bool(self.caption), self.content is not None, bool(self.metadata))
        return {*self.rasters, *(name for name, on in zip(GLOBAL, given, strict=True) if on)}

    def arrays(self, text: np.ndarray, size_px: int, content_width: int) -> dict[str, np.ndarray]:
        """The network's inputs. `text` is the caption, encoded."""
        blank, present = np.zeros((size_px, size_px), np.uint8), self.present()
        strengths = [self.strengths.get(name, 1.0) * (name in present) for name in ALL]
        values = [_unit(n, self.metadata[n]) if n in self.metadata else 0 for n in METADATA_FIELDS]
        known = [name in self.metadata for name in METADATA_FIELDS]
        content = np.zeros(content_width) if self.content is None else self.content
        return {
            "text": text,
            "strengths": np.array(strengths, np.float32),
            "rasters": np.stack([self.rasters.get(name, blank) for name in LOCAL]),
            "content": content.astype(np.float32),
            "metadata": np.array([values, known], np.float32),
        }


def _unit(name: str, value: float) -> float:
    """About 0 to 1 over the field's range."""
    if name == "gsd_m":
        return (math.log10(value) + 2) / 4
    low, high = {
        "year": (1980, 2060),
        "month": (0, 12),
        "day": (0, 31),
        "lat_deg": (-90, 90),
        "lon_deg": (-180, 180),
        "cloud_percent": (0, 100),
    }[name]
    return (value - low) / (high - low)

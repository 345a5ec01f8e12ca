"""`report.html`: one file that works offline."""

import base64
import math
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cv2
import jinja2
import numpy as np
from jinja2.utils import htmlsafe_json_dumps

from gccg_ros.files import atomic, encode_image

_MAX_FRAMES = 300
"""A longer drive is shown at every n-th frame, which bounds the page. Frames wait on disk."""
_MAX_WIDTH_PX = 828


class Report:
    def __init__(self, expected_frames: int) -> None:
        self.stride = max(math.ceil(expected_frames / _MAX_FRAMES), 1)
        self._frames = tempfile.TemporaryFile("w+")  # noqa: SIM115

    def add(self, number: int, caption: str, pictures: Mapping[str, np.ndarray]) -> None:
        sources = {name: data_url(picture) for name, picture in pictures.items()}
        frame = {"number": number, "caption": caption, "pictures": sources}
        print(htmlsafe_json_dumps(frame), file=self._frames)

    def write(
        self, path: Path, summary: Mapping[str, Any], route: Mapping[str, Any] | None = None
    ) -> None:
        loader = jinja2.PackageLoader("gccg_ros.cli", "")
        template = jinja2.Environment(loader=loader, autoescape=True).get_template("report.html")
        self._frames.seek(0)
        with self._frames, atomic(path) as draft:
            page = template.stream(
                summary=summary, frames_json=self._frames, stride=self.stride, route=route
            )
            page.dump(str(draft), "utf-8")


def data_url(picture: np.ndarray) -> str:
    if (times := math.ceil(picture.shape[1] / _MAX_WIDTH_PX)) > 1:  # Whole steps are quickest.
        picture = cv2.resize(
            picture, None, fx=1 / times, fy=1 / times, interpolation=cv2.INTER_AREA
        )
    kind = "png" if picture.ndim == 2 else "jpeg"
    quality = () if picture.ndim == 2 else (cv2.IMWRITE_JPEG_QUALITY, 88)
    encoded = base64.b64encode(encode_image(picture, f".{kind}", *quality)).decode()
    return f"data:image/{kind};base64,{encoded}"

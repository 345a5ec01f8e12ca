"""All that a program needs to turn arrays and calibration into an overhead image and a fix."""

from collections.abc import Iterator
from pathlib import Path

from gccg_ros.errors import FrameError, GccgError
from gccg_ros.fusion.fix import Fix
from gccg_ros.geometry.camera import EquirectangularCamera, FisheyeCamera, PinholeCamera
from gccg_ros.geometry.geodesy import GeoPose
from gccg_ros.localizer import Start
from gccg_ros.maps.open_map import open_map
from gccg_ros.pipeline import Pipeline, PipelineSettings, Result
from gccg_ros.recordings.open_source import open_source
from gccg_ros.recordings.settings import SourceSettings
from gccg_ros.recordings.source import ALL_FRAMES, Entry, Source
from gccg_ros.sensors.frame import CameraImage, Frame, GnssFix, Gyro, Scan

__all__ = [
    "CameraImage",
    "EquirectangularCamera",
    "FisheyeCamera",
    "Fix",
    "Frame",
    "FrameError",
    "GccgError",
    "GeoPose",
    "GnssFix",
    "Gyro",
    "PinholeCamera",
    "Pipeline",
    "PipelineSettings",
    "Result",
    "Scan",
    "SourceSettings",
    "Start",
    "open_map",
    "open_recording",
]


class Recording:
    """Iterating gives an entry for each sweep, with `number`, `stamp_ns` and `load()`."""

    def __init__(self, source: Source) -> None:
        self.name, self.truth, self._source = source.name, source.truth, source

    def __iter__(self) -> Iterator[Entry]:
        return self._source.entries(ALL_FRAMES)


def open_recording(path: str | Path, settings: SourceSettings | None = None) -> Recording:
    """A KITTI drive, a Ford log, or a ROS 1 or ROS 2 bag."""
    return Recording(open_source(Path(path), settings or SourceSettings()))

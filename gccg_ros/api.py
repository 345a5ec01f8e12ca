"""All that a program needs to turn arrays and calibration into an overhead image and a fix."""

from gccg_ros.errors import FrameError, GccgError
from gccg_ros.fusion.fix import Fix
from gccg_ros.geometry.camera import EquirectangularCamera, FisheyeCamera, PinholeCamera
from gccg_ros.geometry.geodesy import GeoPose
from gccg_ros.maps.open_map import open_map
from gccg_ros.pipeline import Pipeline, PipelineSettings, Result
from gccg_ros.sensors.frame import CameraImage, Frame, Scan

__all__ = [
    "CameraImage",
    "EquirectangularCamera",
    "FisheyeCamera",
    "Fix",
    "Frame",
    "FrameError",
    "GccgError",
    "GeoPose",
    "PinholeCamera",
    "Pipeline",
    "PipelineSettings",
    "Result",
    "Scan",
    "open_map",
]

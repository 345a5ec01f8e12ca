"""Which of a vehicle's image topics are its cameras, and which of those is the first."""

import math
import re
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from gccg_ros.sensors.camera_info import info_topic_beside
from gccg_ros.sensors.frame import CameraImage
from gccg_ros.sensors.messages import Message

_SAME_WAY_DEG = 20.0

LIDAR_NAMES = r"lidar|laser|velo|livox|ouster|os\d?_|hesai|pandar"
_DEPTH_NAMES = "depth|stereo|optical|realsense|kinect|zed"


def one_for_each_camera(image_topics: Iterable[str]) -> list[str]:
    """Of the topics that share a camera info: in colour, then rectified, then uncompressed."""

    def merit(topic: str) -> tuple[bool, ...]:
        name = topic.removesuffix("/compressed").rpartition("/")[2]
        grey = "mono" in name or name == "image_rect"  # So image_proc names them.
        return "color" not in name, grey, "rect" not in name, topic.endswith("/compressed")

    best = {info_topic_beside(topic): topic for topic in sorted(image_topics, key=merit)[::-1]}
    return sorted(best.values())


def front_first(mounts: Mapping[str, np.ndarray], infos: Mapping[str, Message]) -> list[str]:
    """The topics, led by the widest colour camera of those that look most nearly ahead."""

    def merit(topic: str) -> tuple[float, bool, float, str]:
        aside_deg = abs(math.degrees(math.atan2(mounts[topic][1, 2], mounts[topic][0, 2])))
        zoom = max(infos[topic].k[0], infos[topic].p[0]) / max(infos[topic].width, 1)
        grey = bool(re.search("gr[ae]y|mono", topic))
        return aside_deg // _SAME_WAY_DEG, grey, round(zoom, 1), topic

    first = min(mounts, key=merit, default=None)
    return sorted(mounts, key=lambda topic: (topic != first, topic))


def without_grey_twins(images: list[CameraImage]) -> list[CameraImage]:
    """A grey camera would only bleach the ground that a colour camera beside it sees."""
    grey = [not np.ptp(image.rgb[::16, ::16], axis=2).any() for image in images]
    axes = [image.base_from_camera[:3, 2] for image in images]
    coloured = [axis for axis, is_grey in zip(axes, grey, strict=True) if not is_grey]
    alike = math.cos(math.radians(_SAME_WAY_DEG))
    return [
        image
        for image, axis, is_grey in zip(images, axes, grey, strict=True)
        if not (is_grey and image.number and any(axis @ other > alike for other in coloured))
    ]


def is_a_cameras_cloud(topic: str, frame: str = "", camera_frames: Collection[str] = ()) -> bool:
    if re.search(LIDAR_NAMES, f"{topic} {frame}".lower()):
        return False
    return frame in camera_frames or bool(re.search(_DEPTH_NAMES, f"{topic} {frame}".lower()))

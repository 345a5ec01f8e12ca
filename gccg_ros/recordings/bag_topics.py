"""Find a bag's sensors by their types, and ask where there are several."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from gccg_ros.errors import GccgError
from gccg_ros.recordings import message_types as kinds
from gccg_ros.recordings.bag_files import Bag
from gccg_ros.recordings.settings import SourceSettings
from gccg_ros.sensors.camera_info import info_topic_beside


@dataclass(frozen=True)
class SensorTopics:
    images: list[str]
    clouds: list[str]
    infos: dict[str, str]
    """By image topic, for those that have one."""
    odometry: str | None


def find_sensor_topics(bag: Bag, settings: SourceSettings) -> SensorTopics:
    cameras = [topic for topic in bag.topics_of(*kinds.IMAGES) if not _is_depth(bag, topic)]
    cameras = [t for t in cameras if t.removesuffix("/compressed") not in {*cameras} - {t}]
    images = choose(bag, settings.image_topics, kinds.IMAGES, "camera", "--image-topic", cameras)
    lidars = bag.topics_of(kinds.CLOUDS[0]) or bag.topics_of(kinds.PACKETS)
    clouds = choose(bag, settings.cloud_topics, kinds.CLOUDS, "LiDAR", "--cloud-topic", lidars)
    return SensorTopics(images, clouds, _infos(bag, images, settings), _odometry(bag, settings))


def choose(
    bag: Bag,
    chosen: Sequence[str],
    types: Sequence[str],
    what: str,
    option: str,
    candidates: Sequence[str],
) -> list[str]:
    """The user's topics, checked, or else the only candidate."""
    topics = list(dict.fromkeys("/" + topic.lstrip("/") for topic in chosen))
    fitting = bag.topics_of(*types)
    if not fitting:
        present = ", ".join(f"{name} ({topic.kind})" for name, topic in sorted(bag.topics.items()))
        raise GccgError(
            f"{bag.path.name} has no {what}: no topic is a {' or '.join(types)}. It has {present}. "
            f"Record the {what} too."
        )
    if unknown := [topic for topic in topics if topic not in fitting]:
        raise GccgError(
            f"{bag.path.name} has no {what} on {unknown[0]}. Give {option} one of: "
            f"{', '.join(fitting)}."
        )
    if not topics and len(candidates) != 1:
        raise GccgError(
            f"{bag.path.name} has several topics that could be the {what}: "
            f"{', '.join(candidates or fitting)}. Choose with {option} TOPIC."
        )
    return topics or list(candidates)


def _is_depth(bag: Bag, topic: str) -> bool:
    """Only matters among several: a bag's one image topic gets the decoder's own refusal."""
    if len(bag.topics_of(*kinds.IMAGES)) == 1:
        return False
    message = bag.first(topic)
    encoding = getattr(message, "encoding", None) or getattr(message, "format", "")
    return encoding.upper().startswith(("16UC1", "32FC1"))


def _infos(bag: Bag, images: list[str], settings: SourceSettings) -> dict[str, str]:
    if settings.info_topics:
        chosen = choose(
            bag, settings.info_topics, [kinds.CAMERA_INFO], "camera info", "info_topics", []
        )
        if len(chosen) != len(images):
            raise GccgError("info_topics needs one topic for each camera, in the same order.")
        return dict(zip(images, chosen, strict=True))
    infos, found = bag.topics_of(kinds.CAMERA_INFO), {}
    for image in images:
        if info_topic_beside(image) in infos:
            found[image] = info_topic_beside(image)
        elif (message := bag.first(image)) is not None:
            frame = message.header.frame_id
            same = [t for t in infos if (m := bag.first(t)) and m.header.frame_id == frame]
            found |= {image: same[0]} if len(same) == 1 else {}
    return found


def _odometry(bag: Bag, settings: SourceSettings) -> str | None:
    """Poses in any other frame than the odometry's are likely ground truth, and are left alone."""
    if settings.odometry_topic == "none":
        return None
    candidates = [
        topic
        for topic in bag.topics_of(kinds.ODOMETRY)
        if (message := bag.first(topic))
        and message.header.frame_id.rpartition("/")[2] == settings.odom_frame.rpartition("/")[2]
        and not re.search(r"truth|\bgt\b", topic.lower().replace("_", "/"))
    ]
    if not settings.odometry_topic and not candidates:
        return None
    chosen = [settings.odometry_topic] if settings.odometry_topic else []
    return choose(bag, chosen, [kinds.ODOMETRY], "odometry", "--odometry-topic", candidates)[0]

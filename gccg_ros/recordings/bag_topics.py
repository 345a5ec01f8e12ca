"""Find a bag's sensors by their types, and ask where there are several."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from gccg_ros.errors import GccgError
from gccg_ros.recordings import message_types as kinds
from gccg_ros.recordings.bag_files import Bag
from gccg_ros.recordings.settings import SourceSettings
from gccg_ros.sensors.camera_info import info_topic_beside
from gccg_ros.sensors.cameras import is_a_cameras_cloud, one_for_each_camera
from gccg_ros.sensors.ego_motion import named_as_truth

EARTH_FRAME, TRUTH_OPTION = "earth", "--truth-topic"
_NO_WHEELS = "cmd|command|setpoint|target|gps|gnss|fix"


@dataclass(frozen=True)
class SensorTopics:
    images: list[str]
    clouds: list[str]
    infos: dict[str, str]
    """By image topic, for those that have one."""
    odometry: str | None = None
    imu: str | None = None
    gnss: str | None = None


def find_sensor_topics(
    bag: Bag, settings: SourceSettings, calibrated: Collection[str]
) -> SensorTopics:
    """`calibrated` are the image topics that a calibration file names."""
    cameras = [topic for topic in bag.topics_of(*kinds.IMAGES) if not _is_depth(bag, topic)]
    cameras = [t for t in cameras if t.removesuffix("/compressed") not in {*cameras} - {t}]
    if not settings.image_topics and not settings.info_topics and len(cameras) > 1:
        infos = _infos(bag, cameras, settings)
        named = [t for t in cameras if t in calibrated]
        chosen = named + _distinct([t for t in infos if t not in named], infos)
    else:
        chosen = list(settings.image_topics)
    images = choose(bag, chosen, kinds.IMAGES, "camera", "--image-topic", cameras)
    lidars = [] if settings.cloud_topics else _lidars(bag)
    clouds = choose(bag, settings.cloud_topics, kinds.CLOUDS, "LiDAR", "--cloud-topic", lidars)
    truth = {topic for topics in truth_topics(bag, settings).values() for topic in topics}
    fixes, imus = (
        [t for t in bag.topics_of(kind) if t not in truth and not named_as_truth(t)]
        for kind in (kinds.FIX, kinds.IMU)
    )
    if twice := truth & {f"/{t.lstrip('/')}" for t in (settings.gnss_topic, settings.imu_topic)}:
        raise GccgError(f"{twice.pop()} cannot be both a sensor and the truth. Choose one.")
    return SensorTopics(
        images,
        clouds,
        _infos(bag, images, settings),
        _optional(
            bag, settings.odometry_topic, kinds.WHEELS, "odometry", _odometries(bag, settings)
        ),
        _optional(bag, settings.imu_topic, [kinds.IMU], "imu", imus[:1]),
        _optional(bag, settings.gnss_topic, [kinds.FIX], "gnss", fixes),
    )


def truth_topics(bag: Bag, settings: SourceSettings) -> dict[str, list[str]]:
    """The candidates by type: for an Earth-fixed pose, or else for a fix and its heading."""
    types = kinds.POSE, kinds.FIX, kinds.IMU
    chosen = settings.truth_topics and choose(
        bag, settings.truth_topics, types, "truth", TRUTH_OPTION, []
    )
    poses, fixes, imus = (
        [
            t
            for t in bag.topics_of(kind)
            if (t in chosen if chosen else kind == kinds.POSE or named_as_truth(t))
        ]
        for kind in types
    )
    poses = [t for t in poses if (m := bag.first(t)) and m.header.frame_id == EARTH_FRAME]
    if poses or not fixes:
        return {kinds.POSE: poses}
    return {kinds.FIX: fixes, kinds.IMU: imus or bag.topics_of(kinds.IMU)}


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


def _lidars(bag: Bag) -> list[str]:
    """Decoded clouds before raw ones, but never a depth or stereo camera's."""
    frames = {m.header.frame_id for m in map(bag.first, bag.topics_of(kinds.CAMERA_INFO)) if m}
    clouds = {topic: bag.first(topic) for topic in bag.topics_of(kinds.CLOUDS[0])}
    own = [
        topic
        for topic, cloud in clouds.items()
        if not (cloud and is_a_cameras_cloud(topic, cloud.header.frame_id, frames))
    ]
    own = own or bag.topics_of(*kinds.CLOUDS[1:])
    if clouds and not own:
        raise GccgError(
            f"{bag.path.name} has no LiDAR: {', '.join(clouds)} seems to be a camera's cloud. "
            "If it is a LiDAR's, name it with --cloud-topic."
        )
    return own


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


def _distinct(images: list[str], infos: dict[str, str]) -> list[str]:
    """One topic for each camera info. An image that borrows another's info comes second."""
    beside = one_for_each_camera(t for t in images if infos[t] == info_topic_beside(t))
    return sorted({infos[topic]: topic for topic in [*reversed(images), *beside]}.values())


def _odometries(bag: Bag, settings: SourceSettings) -> list[str]:
    """Poses in any other frame than the odometry's are likely ground truth, and are left alone.

    So are twists that are named as commands or as a receiver's, whose axes are not the vehicle's.
    """
    odom_frame = settings.odom_frame.rpartition("/")[2]
    poses = [
        topic
        for topic in bag.topics_of(kinds.ODOMETRY)
        if (message := bag.first(topic))
        and message.header.frame_id.rpartition("/")[2] == odom_frame
    ]
    twists = [t for t in bag.topics_of(*kinds.WHEELS[1:]) if not re.search(_NO_WHEELS, t.lower())]
    poses, twists = ([t for t in each if not named_as_truth(t)] for each in (poses, twists))
    return poses or (twists if len(twists) == 1 else [])


def _optional(
    bag: Bag, chosen: str, types: Sequence[str], what: str, candidates: Sequence[str]
) -> str | None:
    if chosen == "none" or not (chosen or candidates):
        return None
    return choose(bag, [chosen] if chosen else [], types, what, f"--{what}-topic", candidates)[0]

"""From a stream of ROS messages to frames. The synchronizer and the bag reader share it."""

import functools
import re
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gccg_ros.errors import FrameError
from gccg_ros.geometry.transform_buffer import RESTART_NS, TransformBuffer, TransformError
from gccg_ros.sensors.camera_info import camera_from_info
from gccg_ros.sensors.cameras import LIDAR_NAMES, front_first, without_grey_twins
from gccg_ros.sensors.clocks import OTHER_CLOCK_NS
from gccg_ros.sensors.clouds import decode_cloud
from gccg_ros.sensors.ego_motion import Gyroscope, Wheels, gnss_fix
from gccg_ros.sensors.frame import CameraImage, Frame, Scan
from gccg_ros.sensors.images import BitDepth, decode_image
from gccg_ros.sensors.messages import Deferred, Message, matrix_of, stamp_of
from gccg_ros.sensors.pairing import Pairer
from gccg_ros.sensors.settings import SensorSettings

_PATIENCE = 5
"""How many sets may wait for calibration or odometry before the oldest gives up."""
_TRIGGERED_NS = 50_000_000
"""A frame has the stamp of its first camera's image if that is so near to the sweep's."""


@dataclass(frozen=True)
class Assembled:
    stamp_ns: int
    restarts: int
    """How often time had restarted when it was paired."""
    base_frame: str
    decode: Callable[[], Frame]
    """Does the heavy work, on any thread. It raises `FrameError` if there is no frame to be had."""


class FrameAssembler:
    """Add messages in any order, and call `take` after each. Each sweep of the first LiDAR gives a
    frame, with whatever the other sensors had to offer then."""

    def __init__(
        self,
        settings: SensorSettings,
        image_topics: Sequence[str],
        cloud_topics: Sequence[str],
        warn: Callable[[str], object],
        chosen: bool = True,
    ) -> None:
        """Unless the cameras are `chosen`, and so in order, the front one is the first."""
        self._settings, self._warn_once = settings, functools.lru_cache(256)(warn)
        self.image_topics, self._cloud_topics = list(image_topics), list(cloud_topics)
        topics, self._chosen = [*cloud_topics, *image_topics], chosen
        self.pairer = Pairer(topics, settings.max_pair_gap_s, settings.queue_length)
        self.transforms, self._wheels, self._gyroscope = TransformBuffer(), Wheels(), Gyroscope()
        self._infos: dict[str, Message] = {}
        self._depths: dict[str, BitDepth] = defaultdict(BitDepth)
        self._fixes: deque[Message] = deque(maxlen=100)
        self._sets: deque[dict[str, Message]] = deque()
        self._last_ns: int | None = None
        self.frames: dict[str, str] = {}
        """Each sensor topic's frame."""
        self.waiting_for = ""
        """What the oldest set lacks, if anything."""

    def add_reading(self, topic: str, message: Message) -> None:
        self.frames[topic] = message.header.frame_id
        self._sets.extend(self.pairer.add(topic, stamp_of(message), message))

    def add_camera_info(self, image_topic: str, info: Message) -> None:
        self._infos[image_topic] = info

    def add_transforms(self, message: Message, static: bool) -> None:
        add_transforms(self.transforms, message, static, self._warn_once)

    def add_odometry(self, message: Message) -> None:
        try:
            self._wheels.add(message)
        except FrameError as error:
            self._warn_once(f"{error} They are ignored.")

    def add_imu(self, message: Message) -> None:
        self._gyroscope.add(message)

    def add_fix(self, message: Message) -> None:
        self._fixes.append(message)

    def stop_waiting(self) -> None:
        """For nearer partners, when the sensors have fallen silent."""
        self._sets.extend(self.pairer.finish())

    def take(self, at_end: bool = False) -> list[Assembled]:
        """Every set whose calibration has come, or that has waited too long for it."""
        if at_end:
            self.stop_waiting()
        taken = []
        while self._sets:
            messages, last_chance = self._sets[0], at_end or len(self._sets) > _PATIENCE
            sweep = messages[self._cloud_topics[0]]
            base_frame = self.base_frame(sweep.header.frame_id)
            try:
                stamp_ns, decode = self._resolve(messages, base_frame, last_chance)
                self.waiting_for = ""
            except FrameError as error:
                self.waiting_for = str(error)
                if not last_chance:
                    break
                stamp_ns, decode = stamp_of(sweep), functools.partial(_fail, str(error))
            self._sets.popleft()
            self._last_ns = stamp_ns
            taken.append(Assembled(stamp_ns, self.pairer.restarts, base_frame, decode))
        return taken

    def base_frame(self, lidar_frame: str) -> str:
        if self._settings.base_frame:
            return self._settings.base_frame.lstrip("/")
        if self.transforms.connects("base_link", lidar_frame):
            return "base_link"
        root = self.transforms.ancestry(lidar_frame, static_only=True)[-1]
        for topic in filter(self.frames.__contains__, self.image_topics):
            if root in self.transforms.ancestry(self.frames[topic]):  # The cloud's may be `odom`.
                return self.transforms.ancestry(self.frames[topic], static_only=True)[-1]
        return root

    def _resolve(
        self, messages: dict[str, Message], base_frame: str, last_chance: bool
    ) -> tuple[int, Callable[[], Frame]]:
        mounts, faults = self._mounts(messages, base_frame)
        order, stamp_ns = self._order(base_frame), stamp_of(messages[self._cloud_topics[0]])
        if order and order[0] in mounts:
            image_ns = stamp_of(messages[order[0]])
            repeats = self._last_ns is not None and 0 <= self._last_ns - image_ns < RESTART_NS
            if abs(image_ns - stamp_ns) <= _TRIGGERED_NS and not repeats:
                stamp_ns = image_ns
        try:
            odom_from_base = self._odom_from_base(base_frame, stamp_ns)
        except TransformError as error:
            if not last_chance and error.late_by_ns is not None and error.late_by_ns < RESTART_NS:
                raise
            odom_from_base = None
        rest = self._gyro_and_gnss(base_frame, stamp_ns)
        rest |= {"odom_from_base": odom_from_base, "odometry_sigma": self._wheels.sigma}
        readings = {topic: (messages[topic], mount) for topic, mount in mounts.items()}
        cameras = {
            topic: (n, self._infos[topic]) for n, topic in enumerate(order) if topic in mounts
        }
        origins = {
            topic: origin
            for topic in filter(mounts.__contains__, self._cloud_topics)
            if (origin := self._origin(messages[topic].header.frame_id, base_frame))
        }
        parts = readings, cameras, origins, faults, rest
        return stamp_ns, functools.partial(self._decode, stamp_ns, *parts)

    def _origin(self, frame: str, base_frame: str) -> tuple[np.ndarray, bool] | None:
        """For a cloud that was moved out of its LiDAR's frame: `base_from_lidar`, as far as TF's
        names tell; and whether it was moved into the world, which has deskewed it."""
        transforms, frame = self.transforms, frame.lstrip("/")
        fixed = transforms.ancestry(base_frame, static_only=True)
        if frame not in transforms.ancestry(base_frame) or re.search(LIDAR_NAMES, frame.lower()):
            return None
        mounts = [
            transforms.lookup(base_frame, name, None)
            for name in transforms.fixed_to(base_frame)
            if re.search(LIDAR_NAMES, name.lower())
        ]
        if not mounts and frame in fixed:
            return None
        return max(mounts, key=lambda mount: mount[2, 3], default=np.eye(4)), frame not in fixed

    def _mounts(
        self, messages: dict[str, Message], base_frame: str
    ) -> tuple[dict[str, np.ndarray], list[str]]:
        """`base_from_sensor` of those that are calibrated, and what the others lack.

        A rig on which no camera has ever worked is set up wrongly, and gives no frames.
        """
        mounts, faults = {}, []
        for topic, message in messages.items():
            try:
                if topic in self.image_topics and topic not in self._infos:
                    raise FrameError(f"No camera info has come for {topic}. Check its topic.")
                frame = message.header.frame_id
                mounts[topic] = self.transforms.lookup(base_frame, frame, stamp_of(message))
            except FrameError as error:
                if topic == self._cloud_topics[0]:
                    raise
                faults.append(str(error))
        if faults and mounts.keys().isdisjoint(self.image_topics):
            raise FrameError(faults[0])
        streams, offsets_s = self.pairer.streams, self.pairer.offsets_s()
        heard = [topic for topic in self.image_topics if topic in offsets_s]
        apart = all(abs(offsets_s[topic]) * 1e9 > OTHER_CLOCK_NS for topic in heard)
        if heard and apart and not any(streams[topic].paired for topic in heard):
            raise FrameError(self.pairer.why_unpaired())
        return mounts, faults

    def _order(self, base_frame: str) -> list[str]:
        if self._chosen:
            return self.image_topics
        mounts = {}
        for topic, info in self._infos.items():
            frame = self.frames.get(topic, info.header.frame_id)
            if self.transforms.connects(base_frame, frame):
                mounts[topic] = self.transforms.lookup(base_frame, frame, None)
        return front_first(mounts, self._infos)

    def _odom_from_base(self, base_frame: str, stamp_ns: int) -> np.ndarray | None:
        if (frame := self._wheels.frame) is not None:
            frame_from_base = self.transforms.lookup(frame or base_frame, base_frame, stamp_ns)
            return self._wheels.odom_from_frame(stamp_ns) @ frame_from_base
        odom_frame = self._settings.odom_frame.lstrip("/")
        # A frame that is fixed to the vehicle tells nothing of its motion, whatever its name.
        moving = self.transforms.ancestry(base_frame, static_only=True)[-1]
        if odom_frame in self.transforms.ancestry(moving)[1:]:
            return self.transforms.lookup(odom_frame, base_frame, stamp_ns)
        return None

    def _gyro_and_gnss(self, base_frame: str, stamp_ns: int) -> dict[str, Any]:
        gyro, imu_frame = None, self._gyroscope.frame
        if imu_frame and not self.transforms.connects(base_frame, imu_frame):
            self._warn_once(f"TF does not place the IMU's frame '{imu_frame}', so it is not used.")
        elif imu_frame and self._last_ns is not None and self._last_ns < stamp_ns:
            base_from_imu = self.transforms.lookup(base_frame, imu_frame, None)
            gyro = self._gyroscope.mean(self._last_ns, stamp_ns, base_from_imu)
        fix = None
        while self._fixes and not 0 < stamp_of(self._fixes[0]) - stamp_ns < RESTART_NS:
            fix = gnss_fix(self._fixes.popleft(), self.transforms, base_frame) or fix
        return {"gyro": gyro, "gnss": fix}

    def _decode(
        self,
        stamp_ns: int,
        readings: dict[str, tuple[Message, np.ndarray]],
        cameras: dict[str, tuple[int, Message]],
        origins: dict[str, tuple[np.ndarray, bool]],
        faults: list[str],
        rest: dict[str, Any],
    ) -> Frame:
        images, scans, faults = [], [], list(faults)
        for topic in [*filter(readings.__contains__, self._cloud_topics), *cameras]:
            message, mount = readings[topic]
            offset_s = (stamp_of(message) - stamp_ns) * 1e-9
            try:
                if topic in cameras:
                    number, info = cameras[topic]
                    rgb = decode_image(_content(message), self._depths[topic])
                    camera, lens = camera_from_info(info, rgb.shape[1::-1], topic, self._settings)
                    images.append(CameraImage(rgb, camera, mount @ lens, offset_s, number))
                else:
                    points_m, *per_point = decode_cloud(_content(message), self._warn_once)
                    scans.append(Scan(points_m, mount, offset_s, *per_point))
                    if topic in origins:
                        scans[-1] = scans[-1].seen_from(*origins[topic])
            except FrameError as error:
                named = f"{topic} (frame '{message.header.frame_id}'): {error}"
                faults.append(str(error) if topic in str(error) else named)
                if topic == self._cloud_topics[0]:
                    raise FrameError(faults[-1]) from None
        images = images if self._chosen else without_grey_twins(images)
        return Frame(stamp_ns, tuple(images), tuple(scans), faults=tuple(faults), **rest)


def add_transforms(
    buffer: TransformBuffer, message: Message, static: bool, warn: Callable[[str], object]
) -> None:
    """Add a TFMessage. An invalid transform is reported, and costs none of the others."""
    for item in message.transforms:
        parent, child, parts = item.header.frame_id, item.child_frame_id, item.transform
        try:
            what = f"The transform from '{parent}' to '{child}'"
            matrix = matrix_of(parts.translation, parts.rotation, what)
            buffer.add(parent, child, stamp_of(item), matrix, static)
        except FrameError as error:
            warn(str(error))


def _content(message: Message) -> Message:
    return message.load() if isinstance(message, Deferred) else message


def _fail(reason: str) -> Frame:
    raise FrameError(reason)

"""A user's bag. Its frames are its first LiDAR's sweeps, numbered from 0."""

import itertools
import logging
from collections.abc import Iterator
from pathlib import Path

from gccg_ros.errors import GccgError
from gccg_ros.geometry.geodesy import GeoPose
from gccg_ros.geometry.transform_buffer import TransformBuffer
from gccg_ros.recordings import message_types as kinds
from gccg_ros.recordings.bag_files import Bag
from gccg_ros.recordings.bag_topics import SensorTopics, find_sensor_topics
from gccg_ros.recordings.bag_truth import read_truth
from gccg_ros.recordings.calibration_file import CalibrationFile, read_calibration_file
from gccg_ros.recordings.settings import SourceSettings
from gccg_ros.recordings.source import Entry
from gccg_ros.recordings.track import Track
from gccg_ros.recordings.velodyne import PacketDecoder
from gccg_ros.sensors.assembler import Assembled, FrameAssembler
from gccg_ros.sensors.clocks import Clocks
from gccg_ros.sensors.messages import Message, stamp_of

_log = logging.getLogger(__name__)


class BagSource:
    def __init__(self, bag: Bag, settings: SourceSettings) -> None:
        self.bag, self.name, self._settings = bag, bag.path.name, settings
        self._calibration = self._read_calibration()
        self.topics = self._find_topics()
        self.has_gnss = self.topics.gnss is not None
        self._infos = self._given_infos()
        for image in self.topics.images:
            if image not in self._infos and image not in self.topics.infos:
                raise GccgError(
                    f"{self.name} has no camera info for {image}. Give its calibration with "
                    "--calibration FILE, or name its topic with --set info_topics=TOPIC."
                )

    def count(self, frames: range) -> int:
        most = self.bag.topics[self.topics.clouds[0]].count
        return len(range(frames.start, min(frames.stop, most)))

    def entries(self, frames: range) -> Iterator[Entry]:
        assembler, total = self.assembler(), 0
        for number, pair in enumerate(itertools.islice(self.assemble(assembler), frames.stop)):
            total += 1
            if number in frames:
                yield Entry(number, pair.stamp_ns, pair.decode)
        if not total and frames.stop:
            raise GccgError(f"{self.name}: {assembler.pairer.why_unpaired()}")
        if total <= frames.start:
            raise GccgError(
                f"No frame is selected: a bag's frames count from 0, and {self.name} has "
                f"{total if total < frames.stop else 'more'}. A:B means from A up to before B."
            )
        streams = assembler.pairer.streams.items()
        if unpaired := ", ".join(f"{s.unpaired} on {topic}" for topic, s in streams if s.unpaired):
            _log.info("Messages without a partner: %s.", unpaired)

    def truth(self) -> Track:
        assembler = self.assembler()
        cloud = self.bag.first(self.topics.clouds[0])
        base_frame = assembler.base_frame(cloud.header.frame_id if cloud else "")
        return read_truth(self.bag, self._settings, assembler.transforms, base_frame)

    def tile_centres(self) -> dict[str, GeoPose]:
        return {}

    def assembler(self) -> FrameAssembler:
        """A fresh one that knows the static calibration, wherever in the bag that was recorded."""
        topics = self.topics
        chosen = bool(self._settings.image_topics) or len(topics.images) == 1
        assembler = FrameAssembler(
            self._settings, topics.images, topics.clouds, _log.warning, chosen
        )
        for _, message in self.bag.messages(self._tf_topics(static=True)):
            assembler.add_transforms(message, static=True)
        self._add_given_transforms(assembler.transforms)
        for image in topics.images:
            info = self._infos.get(image) or self.bag.first(topics.infos[image])
            if info is not None:
                assembler.add_camera_info(image, info)
        return assembler

    def assemble(self, assembler: FrameAssembler) -> Iterator[Assembled]:
        topics, given = self.topics, {entry.child for entry in self._calibration.transforms}
        adders = {topics.odometry: assembler.add_odometry, topics.imu: assembler.add_imu}
        adders[topics.gnss] = assembler.add_fix
        for topic, message in self._messages():
            if topic in topics.images or topic in topics.clouds:
                assembler.add_reading(topic, message)
            elif topic in adders:
                adders[topic](message)
            elif hasattr(message, "transforms"):
                message.transforms = [
                    t for t in message.transforms if t.child_frame_id not in given
                ]
                assembler.add_transforms(message, static=False)
            for image, info_topic in topics.infos.items():
                if topic == info_topic and image not in self._infos:
                    assembler.add_camera_info(image, message)
            yield from assembler.take()
        yield from assembler.take(at_end=True)

    def _messages(self) -> Iterator[tuple[str, Message]]:
        topics = self.topics
        sensors = {*topics.images, *topics.clouds, topics.odometry, topics.imu, topics.gnss}
        stamped = sorted(topic for topic in sensors if topic in self.bag.topics)
        wanted = {*stamped, *topics.infos.values(), *self._tf_topics(static=False)}
        decoders = {topic: self._packet_decoder() for topic in self.bag.topics_of(kinds.PACKETS)}
        clocks, firsts = Clocks(_log.warning), [next(self.bag.arrivals([t]), None) for t in stamped]
        # Twice, because a clock is judged against those that were noted before it.
        for topic, message, arrival_ns in [*filter(None, firsts)] * 2:
            clocks.note(topic, stamp_of(message), arrival_ns)
        for topic, message, arrival_ns in self.bag.arrivals(wanted):
            if topic in stamped:
                clocks.restamp(topic, message, arrival_ns)
            yield topic, decoders[topic].cloud(message) if topic in decoders else message

    def _find_topics(self) -> SensorTopics:
        named = [f"/{camera.topic.lstrip('/')}" for camera in self._calibration.cameras]
        return find_sensor_topics(self.bag, self._settings, named)

    def _read_calibration(self) -> CalibrationFile:
        path = self._settings.calibration
        return read_calibration_file(Path(path).expanduser()) if path else CalibrationFile()

    def _packet_decoder(self) -> PacketDecoder:
        return PacketDecoder()

    def _given_infos(self) -> dict[str, Message]:
        cameras = self._calibration.cameras
        return {f"/{(c.topic or self.topics.images[0]).lstrip('/')}": c.info() for c in cameras}

    def _add_given_transforms(self, transforms: TransformBuffer) -> None:
        for entry in self._calibration.transforms:
            transforms.add(entry.parent, entry.child, 0, entry.parent_from_child(), static=True)

    def _tf_topics(self, static: bool) -> list[str]:
        return [t for t in self.bag.topics_of(kinds.TF) if t.endswith("tf_static") == static]

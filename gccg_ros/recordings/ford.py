"""A log of the Ford Multi-AV Seasonal data set: a bag, an image folder and a calibration folder.

Ford's body frame is forward-right-down and its map north-east-down. Both are turned to REP 103.
The four LiDARs are merged. Images are taken to be rectified and described by K, as in the
cross-view benchmark. `/pose_ground_truth` is the truth; `/pose_raw` and `/tf` are not read.
"""

import functools
import heapq
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import velodyne_decoder

from gccg_ros.errors import FrameError, GccgError
from gccg_ros.files import read_yaml
from gccg_ros.geometry import rigid
from gccg_ros.geometry.geodesy import GeoPose, LocalFrame
from gccg_ros.recordings.bag import BagSource
from gccg_ros.recordings.bag_files import Bag
from gccg_ros.recordings.bag_topics import SensorTopics
from gccg_ros.recordings.calibration_file import CalibrationFile
from gccg_ros.recordings.settings import SourceSettings
from gccg_ros.recordings.track import Track
from gccg_ros.recordings.velodyne import PacketDecoder
from gccg_ros.sensors.messages import Deferred, Message, header_of, matrix_of, stamp_of

_log = logging.getLogger(__name__)
ORIGIN = GeoPose(42.294319, -83.223275)
_COLOURS = ("red", "yellow", "blue", "green")
LIDAR_TOPICS = [f"/lidar_{colour}_scan" for colour in _COLOURS]
_TRUTH_TOPIC = "/pose_ground_truth"
_CAMERA = "/camera_front_left"
"""Stands for the image folder, as its topic and its frame."""
_INTRINSICS = "cameraFrontLeftIntrinsics.yaml"
_BASE_FROM_BODY = rigid.rigid(np.diag([1, -1, -1]), [0, 0, 0])
_ENU_FROM_NED = rigid.rigid([[0, 1, 0], [1, 0, 0], [0, 0, -1]], [0, 0, 0])


def enu_from_base(ned_from_body: np.ndarray) -> np.ndarray:
    return _ENU_FROM_NED @ ned_from_body @ rigid.inverse(_BASE_FROM_BODY)


class FordLog(BagSource):
    """Its /tf and /pose_raw are not odometry, and are not read."""

    def __init__(self, bag: Bag, settings: SourceSettings) -> None:
        self._folder = bag.path if bag.path.is_dir() else bag.path.parent
        self._images = self._find_images(settings.image_folder)
        super().__init__(bag, settings.updated({"base_frame": "base_link"}))
        first_scan = bag.first(self.topics.clouds[0])
        if first_scan is not None:
            start_ns = stamp_of(first_scan)
            end_ns = start_ns + bag.topics[self.topics.clouds[0]].count * 100_000_000
            during = sum(start_ns <= stamp_ns <= end_ns for stamp_ns in self._images)
            _log.info("%d of %d images fall in the time of the bag.", during, len(self._images))

    def truth(self) -> Track:
        frame = LocalFrame(ORIGIN)

        def pose(message: Message) -> GeoPose:
            ned_from_body = matrix_of(message.pose.position, message.pose.orientation, _TRUTH_TOPIC)
            return frame.to_earth(enu_from_base(ned_from_body))

        return Track((stamp_of(m), pose(m)) for _, m in self.bag.messages([_TRUTH_TOPIC]))

    def _find_topics(self) -> SensorTopics:
        return SensorTopics([_CAMERA], self._lidars(), {})

    def _lidars(self) -> list[str]:
        return [topic for topic in LIDAR_TOPICS if topic in self.bag.topics]

    def _tf_topics(self, static: bool) -> list[str]:
        return []

    def _packet_decoder(self) -> PacketDecoder:
        return PacketDecoder(velodyne_decoder.Model.HDL32E)

    def _messages(self) -> Iterator[tuple[str, Message]]:
        images = (
            (_CAMERA, Deferred(header_of(stamp_ns, _CAMERA), functools.partial(_image, path)))
            for stamp_ns, path in sorted(self._images.items())
        )
        scans = (
            (topic, Deferred(header_of(stamp_of(scan), topic), scan.load))
            for topic, scan in super()._messages()
        )
        return heapq.merge(images, scans, key=lambda item: stamp_of(item[1]))

    def _find_images(self, given: str) -> dict[int, Path]:
        """By stamp. A file's name is its time in microseconds."""
        folders = [Path(given).expanduser()] if given else sorted(self._folder.glob("*FL"))
        if len(folders) != 1 or not folders[0].is_dir():
            raise GccgError(
                "Ford's images are a separate download. Unpack the log's front left images "
                f"('...-FL') into {self._folder}, or give their folder with --image-folder DIR."
            )
        paths = [p for p in folders[0].rglob("*.png") if p.stem.isdecimal() and len(p.stem) == 16]
        if not paths:
            raise GccgError(f"{folders[0]} has no images named by their time, as Ford's are.")
        return {int(path.stem) * 1000: path for path in paths}

    def _read_calibration(self) -> CalibrationFile:
        folder = self._find_calibration()
        files = {_CAMERA: "cameraFrontLeft_body.yaml"}
        files |= {t: f"lidar{t.split('_')[1].title()}_body.yaml" for t in self._lidars()}
        transforms = [_transform(folder / name, frame) for frame, name in files.items()]
        values = {name.lower(): value for name, value in read_yaml(folder / _INTRINSICS).items()}
        # The published images are rectified. As in the cross-view benchmark, K describes them.
        camera = {"width": values.get("width", 1656), "height": values.get("height", 860)}
        camera |= {
            "k": values.get("k"),
            "d": values.get("d", ()) * (self._settings.images == "raw"),
        }
        return CalibrationFile.parse(
            {"cameras": [camera], "transforms": transforms}, folder / _INTRINSICS
        )

    def _find_calibration(self) -> Path:
        given = self._settings.calibration
        roots = (
            [Path(given).expanduser()] if given else [self._folder, *list(self._folder.parents)[:3]]
        )
        for root in roots:
            patterns = ("", "*/") if given else ("", "[Cc]alibration*/", "[Cc]alibration*/*/")
            found = [path.parent for p in patterns for path in root.glob(p + _INTRINSICS)]
            if len(found) > 1:  # One for each vehicle: V1, V2 or V3, which the log's path names.
                found = [f for f in found if f.name[-2:] in re.findall(r"V\d", str(self.bag.path))]
            if len(found) == 1:
                return found[0]
        raise GccgError(
            f"Ford's calibration is a separate download, and no one {_INTRINSICS} is at "
            f"{roots[0]}. Give this vehicle's calibration folder with --calibration DIR."
        )


def _transform(path: Path, frame: str) -> dict[str, Any]:
    """The file holds the sensor's pose in the body frame."""
    try:
        parts = read_yaml(path)["transform"]
        position, orientation = (
            SimpleNamespace(**{axis: float(parts[part][axis]) for axis in axes})
            for part, axes in (("translation", "xyz"), ("rotation", "xyzw"))
        )
    except (KeyError, TypeError, ValueError):
        raise GccgError(
            f"{path} needs the numbers transform.translation.x, y, z and transform.rotation.x, "
            "y, z, w. Restore it from the download."
        ) from None
    base_from_sensor = _BASE_FROM_BODY @ matrix_of(position, orientation, str(path))
    return {
        "parent": "base_link",
        "child": frame,
        "translation_m": base_from_sensor[:3, 3].tolist(),
        "quaternion_xyzw": rigid.quaternion_of(base_from_sensor).tolist(),
    }


def _image(path: Path) -> Message:
    try:
        return SimpleNamespace(format=path.name, data=path.read_bytes())
    except OSError as error:
        raise FrameError(f"{path} cannot be read ({error.strerror}). Restore it.") from None

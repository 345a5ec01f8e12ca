"""A drive of the KITTI raw data set, in its synced and rectified form."""

import functools
import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gccg_ros.errors import FrameError, GccgError
from gccg_ros.files import read_rgb, read_text
from gccg_ros.geometry.geodesy import GeoPose
from gccg_ros.limits import require_point_count
from gccg_ros.recordings.kitti_text import read_calibration, read_stamps_ns
from gccg_ros.recordings.source import Entry
from gccg_ros.recordings.track import Track
from gccg_ros.sensors.frame import CameraImage, Frame, Scan

_log = logging.getLogger(__name__)
_POINT_BYTES = 16
_SWEEP_S, _LASERS = 0.1036, 64


class KittiDrive:
    """Images and scans are joined by frame number."""

    has_gnss = False

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        if ".." in folder.parts:
            self.folder = folder.resolve()
        self.name = self.folder.name
        images, scans = self._numbers("image_02", "png"), self._numbers("velodyne_points", "bin")
        own_calibration = (folder / "calib_cam_to_cam.txt").exists()
        self.calibration = read_calibration(folder if own_calibration else self.folder.parent)
        self._stamps_ns = read_stamps_ns(folder / "image_02/timestamps.txt", images)
        self._scan_stamps_ns = read_stamps_ns(folder / "velodyne_points/timestamps.txt", scans)
        self._swept = (folder / "velodyne_points/timestamps_start.txt").exists()
        first, last = min(images + scans), max(images + scans)
        self.numbers = sorted(
            {*images, *scans, *(n for n in self._stamps_ns if first <= n <= last)}
        )
        """Every frame of the drive, also those that have lost their files."""

    def count(self, frames: range) -> int:
        return sum(number in frames for number in self.numbers)

    def entries(self, frames: range) -> Iterator[Entry]:
        if not self.count(frames):
            raise GccgError(
                f"No frame is selected: {self.name} has the frames {self.numbers[0]} to "
                f"{self.numbers[-1]}. A:B means from A up to before B."
            )
        for number in filter(frames.__contains__, self.numbers):
            yield Entry(number, self._stamps_ns.get(number), functools.partial(self.frame, number))

    def frame(self, number: int) -> Frame:
        """Raises `FrameError` if its scan is missing or corrupt. It can do without its image."""
        calibration, images, faults = self.calibration, [], []
        try:
            rgb = read_rgb(self.folder / f"image_02/data/{number:010d}.png")
            images.append(CameraImage(rgb, calibration.camera, calibration.base_from_camera))
        except GccgError as error:
            faults.append(str(error))
        if number not in self._stamps_ns:
            raise FrameError(
                f"{self.folder / 'image_02/timestamps.txt'} has no time on line {number + 1}. "
                "Restore the file from the download."
            )
        stamp_ns, points = self._stamps_ns[number], self._scan(number)
        offset_s = (self._scan_stamps_ns.get(number, stamp_ns) - stamp_ns) * 1e-9
        azimuth_rad, times_s = np.arctan2(points[:, 1], points[:, 0]), None
        if self._swept:  # Clockwise from behind, and straight ahead at its stamp.
            times_s = azimuth_rad * np.float32(-_SWEEP_S / (2 * np.pi))
        lidar = calibration.base_from_lidar, offset_s, times_s, points[:, 3], _rings(azimuth_rad)
        return Frame(stamp_ns, tuple(images), (Scan(points[:, :3], *lidar),), faults=tuple(faults))

    def truth(self) -> Track:
        poses = self._oxts()
        return Track(
            (self._stamps_ns[n], pose) for n, pose in poses.items() if n in self._stamps_ns
        )

    def tile_centres(self) -> dict[str, GeoPose]:
        return {f"{self.name[:10]}/{self.name}/{n:010d}.png": p for n, p in self._oxts().items()}

    def _oxts(self) -> dict[int, GeoPose]:
        """A record that cannot be read leaves its frame without truth."""
        poses = {}
        for path in (self.folder / "oxts/data").glob(f"{'[0-9]' * 10}.txt"):
            try:
                lat_deg, lon_deg, _, _, _, yaw_rad = map(float, read_text(path).split()[:6])
                poses[int(path.stem)] = GeoPose(lat_deg, lon_deg, yaw_rad)
            except (ValueError, GccgError):
                _log.warning("%s does not start with six numbers. Its frame has no truth.", path)
        return poses

    def _scan(self, number: int) -> np.ndarray:
        """(N, 4) float32: x, y, z and reflectance."""
        path = self.folder / f"velodyne_points/data/{number:010d}.bin"
        if not path.is_file():
            raise FrameError(f"{path} is missing. Restore it, if the recording has it.")
        size = path.stat().st_size
        if size == 0 or size % _POINT_BYTES:
            raise FrameError(
                f"{path} is truncated: {size} bytes are not a whole scan of "
                f"{_POINT_BYTES}-byte points. Copy it again from the download."
            )
        require_point_count(size // _POINT_BYTES)
        return np.fromfile(path, "<f4").reshape(-1, 4)

    def _numbers(self, sensor: str, suffix: str) -> list[int]:
        data = self.folder / sensor / "data"
        numbers = sorted(int(path.stem) for path in data.glob(f"{'[0-9]' * 10}.{suffix}"))
        if not numbers:
            raise GccgError(
                f"{data} is missing or has no .{suffix} files. Give a drive's '..._sync' folder "
                "from KITTI's 'synced+rectified' download."
            )
        return numbers


def _rings(azimuth_rad: np.ndarray) -> np.ndarray | None:
    """KITTI stores one laser after the other, each from straight ahead once round to the left."""
    before, after = azimuth_rad[:-1], azimuth_rad[1:]
    rings = np.zeros(len(azimuth_rad), np.uint16)
    np.cumsum((before < 0) & (after >= 0) & (after - before < np.pi), out=rings[1:])
    return rings if _LASERS / 2 <= rings[-1] <= _LASERS * 2 else None

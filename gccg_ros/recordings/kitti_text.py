"""KITTI's calibration and timestamp files."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from gccg_ros.errors import GccgError
from gccg_ros.files import read_text
from gccg_ros.geometry import rigid
from gccg_ros.geometry.camera import PinholeCamera

_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d\.\d{1,9}")


@dataclass(frozen=True)
class KittiCalibration:
    """Camera 2, rectified, and the Velodyne. The base frame is the GPS/IMU."""

    camera: PinholeCamera
    base_from_camera: np.ndarray
    base_from_lidar: np.ndarray


def read_calibration(folder: Path) -> KittiCalibration:
    cameras = _Entries(folder / "calib_cam_to_cam.txt")
    camera0_from_lidar = _Entries(folder / "calib_velo_to_cam.txt").transform()
    base_from_lidar = rigid.inverse(_Entries(folder / "calib_imu_to_velo.txt").transform())

    # The development kit projects by P_rect_02 R_rect_00 Tr_velo_to_cam, and P = K [I | t].
    projection = cameras.numbers("P_rect_02", 12).reshape(3, 4)
    (fx, _, cx, _), (_, fy, cy, _), _ = projection.tolist()
    width_px, height_px = cameras.numbers("S_rect_02", 2)
    try:
        camera = PinholeCamera(round(width_px), round(height_px), fx, fy, cx, cy)
        offset_m = np.linalg.solve(projection[:, :3], projection[:, 3])
    except (GccgError, np.linalg.LinAlgError):
        raise cameras.problem("P_rect_02 is not a camera matrix") from None
    camera_from_lidar = rigid.rigid(cameras.rotation("R_rect_00"), offset_m) @ camera0_from_lidar
    base_from_camera = base_from_lidar @ rigid.inverse(camera_from_lidar)
    return KittiCalibration(camera, base_from_camera, base_from_lidar)


def read_stamps_ns(path: Path, numbers: list[int]) -> dict[int, int]:
    """Stamps by frame number, for a sensor that has files for the frames `numbers`.

    Line n belongs to frame n, and KITTI leaves it blank where a sensor lost that frame. Where
    blank lines fall on frames that do exist, they are mere spacing.
    """
    stamps_ns = {}
    for index, line in enumerate(read_text(path).splitlines()):
        if text := " ".join(line.split()):
            try:
                if not _TIMESTAMP.fullmatch(text):
                    raise ValueError
                stamps_ns[index] = int(np.datetime64(text, "ns").astype(np.int64))
            except ValueError:
                raise GccgError(
                    f"{path}, line {index + 1}: '{text[:60]}' is not a time of the form "
                    "2011-09-26 13:02:44.327963904. Restore the file from the download."
                ) from None
    if len(stamps_ns) == len(numbers) and not stamps_ns.keys() >= set(numbers):
        return dict(zip(numbers, stamps_ns.values(), strict=True))
    return stamps_ns


class _Entries:
    """The `name: numbers` lines of one calibration file."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise GccgError(
                f"The calibration file {path} is missing. Unpack KITTI's calibration download "
                "for that date beside the drive's folder."
            )
        self._path = path
        lines = (line.partition(":") for line in read_text(path).splitlines())
        self._entries = [(name.strip().lower(), text.split()) for name, _, text in lines]

    def problem(self, text: str) -> GccgError:
        return GccgError(f"{self._path}: {text}. Restore the file from the download.")

    def numbers(self, name: str, count: int) -> np.ndarray:
        found = {tuple(words) for key, words in self._entries if key == name.lower()}
        if len(found) != 1:
            raise self.problem(f"{name} is {'given twice' if found else 'missing'}")
        try:
            values = np.array(found.pop(), float).reshape(count)
            return np.asarray_chkfinite(values)
        except ValueError:
            raise self.problem(f"{name} must be {count} numbers with decimal points") from None

    def rotation(self, name: str) -> np.ndarray:
        matrix = self.numbers(name, 9).reshape(3, 3)
        if np.linalg.det(matrix) < 0 or not np.allclose(matrix @ matrix.T, np.eye(3), atol=1e-3):
            raise self.problem(f"{name} is not a rotation")
        return Rotation.from_matrix(matrix).as_matrix()

    def transform(self) -> np.ndarray:
        return rigid.rigid(self.rotation("R"), self.numbers("T", 3))

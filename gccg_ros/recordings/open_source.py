"""Tell what kind of recording a path holds."""

from pathlib import Path

from gccg_ros.errors import GccgError
from gccg_ros.recordings.bag import BagSource
from gccg_ros.recordings.bag_files import Bag, bag_files
from gccg_ros.recordings.ford import LIDAR_TOPICS, FordLog
from gccg_ros.recordings.kitti import KittiDrive
from gccg_ros.recordings.settings import SourceSettings
from gccg_ros.recordings.source import Source


def open_source(path: Path, settings: SourceSettings) -> Source:
    path = path.expanduser().absolute()
    if not path.exists():
        raise GccgError(f"{path} does not exist. Give a KITTI drive, a Ford log or a bag.")
    if any((path / sensor).exists() for sensor in ("image_02", "velodyne_points")):
        return KittiDrive(path)
    if bag_files(path):
        bag = Bag(path)
        return FordLog(bag, settings) if LIDAR_TOPICS[0] in bag.topics else BagSource(bag, settings)
    drives = sorted(path.glob("*_sync")) + sorted(path.glob("*/*_sync"))
    raise GccgError(
        f"{path} is neither a KITTI drive (a folder with image_02 and velodyne_points) nor a bag "
        "(.bag, .mcap, .db3, or a folder of them)."
        + (f" Did you mean {drives[0]}?" if drives else "")
    )

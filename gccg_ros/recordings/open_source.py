"""Tell what kind of recording a path holds."""

from pathlib import Path

from gccg_ros.errors import GccgError
from gccg_ros.recordings.kitti import KittiDrive
from gccg_ros.recordings.settings import SourceSettings
from gccg_ros.recordings.source import Source


def open_source(path: Path, settings: SourceSettings, fix_as_truth: bool = False) -> Source:
    """With `fix_as_truth`, the GNSS of a bag that has no other truth is that, and no sensor."""
    path = path.expanduser().absolute()
    if not path.exists():
        raise GccgError(f"{path} does not exist. Give a KITTI drive, a Ford log or a bag.")
    if any((path / sensor).exists() for sensor in ("image_02", "velodyne_points")):
        return KittiDrive(path)
    # Their libraries take a tenth of a second to import.
    from gccg_ros.recordings.bag import BagSource
    from gccg_ros.recordings.bag_files import Bag, bag_files
    from gccg_ros.recordings.ford import LIDAR_TOPICS, FordLog

    if bag_files(path):
        bag = Bag(path)
        if LIDAR_TOPICS[0] in bag.topics:
            return FordLog(bag, settings)
        source = BagSource(bag, settings)
        if fix_as_truth and source.has_gnss and not len(source.truth()):
            return BagSource(bag, settings.updated({"truth_topics": source.topics.gnss}))
        return source
    drives = sorted(path.glob("*_sync")) + sorted(path.glob("*/*_sync"))
    raise GccgError(
        f"{path} is neither a KITTI drive (a folder with image_02 and velodyne_points) nor a bag "
        "(.bag, .mcap, .db3, or a folder of them)."
        + (f" Did you mean {drives[0]}?" if drives else "")
    )

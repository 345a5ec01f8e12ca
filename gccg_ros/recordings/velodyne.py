"""Raw Velodyne packets as point clouds."""

from types import SimpleNamespace

import numpy as np
import velodyne_decoder

from gccg_ros.errors import FrameError
from gccg_ros.sensors.messages import Deferred, Message, stamp_of

_FLOAT32 = 7
_FIELDS = [
    SimpleNamespace(name=name, offset=4 * column, datatype=_FLOAT32)
    for name, column in (("x", 0), ("y", 1), ("z", 2), ("intensity", 3), ("time", 4), ("ring", 6))
]


class PacketDecoder:
    """For one LiDAR, with its model's stock calibration. The packets tell the model."""

    def __init__(self, model: velodyne_decoder.Model | None = None) -> None:
        self._decoder = velodyne_decoder.ScanDecoder(velodyne_decoder.Config(model=model))

    def cloud(self, scan: Message) -> Deferred:
        """A velodyne_msgs/VelodyneScan as a PointCloud2 with per-point times."""
        return (
            scan if isinstance(scan, Deferred) else Deferred(scan.header, lambda: self._load(scan))
        )

    def _load(self, scan: Message) -> Message:
        packets = velodyne_decoder.PacketVector()
        for packet in scan.packets:
            stamp_s = packet.stamp.sec + packet.stamp.nanosec * 1e-9
            packets.append(velodyne_decoder.VelodynePacket(stamp_s, packet.data.tolist()))
        try:
            stamp, points = self._decoder.decode(packets)
        except (RuntimeError, ValueError, IndexError) as error:
            raise FrameError(
                f"The Velodyne packets cannot be decoded ({error}). Convert them to PointCloud2 "
                "with velodyne_pointcloud, and record that."
            ) from None
        points = np.ascontiguousarray(points, np.float32)
        points[:, 4] += stamp.host - stamp_of(scan) * 1e-9
        return SimpleNamespace(
            header=scan.header,
            height=1,
            width=len(points),
            fields=_FIELDS,
            is_bigendian=False,
            point_step=points.shape[1] * 4,
            row_step=points.nbytes,
            data=points.tobytes(),
        )

"""A frame as serialised ROS 2 messages, for `gccg convert` and for the replay node alike."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gccg_ros.geometry import rigid
from gccg_ros.geometry.camera import Camera, EquirectangularCamera, FisheyeCamera
from gccg_ros.geometry.geodesy import GeoPose
from gccg_ros.recordings import message_types as kinds
from gccg_ros.recordings.bag_truth import EARTH_FRAME
from gccg_ros.sensors.frame import Frame, Scan
from gccg_ros.sensors.sweep import point_offsets_s

TF_STATIC = "/tf_static"
_FLOAT32, _MAX_RINGS = 7, 128.0


class Outgoing(NamedTuple):
    topic: str
    """Relative, but for TF."""
    kind: str
    data: bytes


def frame_messages(frame: Frame, truth: GeoPose | None) -> Iterator[Outgoing]:
    """All static transforms come in one message with every frame, so playing can start anywhere.

    The truth has its own topic and is not on TF, where it could be taken for odometry.
    """
    stamp_ns, scan = frame.stamp_ns, _merged(frame.scans)
    cameras = {f"camera{i or ''}_optical": image for i, image in enumerate(frame.images)}
    mounts = {name: image.base_from_camera for name, image in cameras.items()}
    mounts["lidar"] = scan.base_from_lidar
    transforms = [_transform(stamp_ns, "base_link", *mount) for mount in mounts.items()]
    yield _outgoing(TF_STATIC, _new(kinds.TF, transforms))
    if frame.odom_from_base is not None:
        odometry = _transform(stamp_ns, "odom", "base_link", frame.odom_from_base)
        yield _outgoing("/tf", _new(kinds.TF, [odometry]))
    if truth is not None:
        position, orientation = _parts(truth.ecef_from_body(), "Point")
        pose = _new("geometry_msgs/msg/Pose", position, orientation)
        yield _outgoing("ground_truth", _new(kinds.POSE, _header(stamp_ns, EARTH_FRAME), pose))
    for index, (name, image) in enumerate(cameras.items()):
        header = _header(stamp_ns + round(image.offset_s * 1e9), name)
        (height, width, _), prefix = image.rgb.shape, f"camera{index}/" * (index > 0)
        yield _outgoing(f"{prefix}camera_info", _camera_info(header, image.camera))
        message = _new(
            kinds.IMAGES[0], header, height, width, "rgb8", 0, 3 * width, image.rgb.ravel()
        )
        yield _outgoing(f"{prefix}image", message)
    yield _outgoing("points", _cloud(_header(stamp_ns + round(scan.offset_s * 1e9), "lidar"), scan))


def _merged(scans: tuple[Scan, ...]) -> Scan:
    """Several scans as one, in the first's frame, with a time on every point."""
    first = scans[0]
    if len(scans) == 1:
        return first
    first_from_base, parts, times_s = rigid.inverse(first.base_from_lidar), [], []
    extras: list[list[np.ndarray]] = []
    for scan in scans:
        real = np.isfinite(scan.points_lidar_m).all(axis=1) & scan.points_lidar_m.any(axis=1)
        parts.append(
            rigid.apply(first_from_base @ scan.base_from_lidar, scan.points_lidar_m[real].T)
        )
        times_s.append(point_offsets_s(scan, first)[real] - first.offset_s)
        if scan.intensity is not None and scan.ring is not None:
            extras.append([scan.intensity[real], scan.ring[real] + len(extras) * _MAX_RINGS])
    intensity, ring = np.hstack(extras) if len(extras) == len(scans) else (None, None)
    return Scan(
        np.hstack(parts).T,
        first.base_from_lidar,
        first.offset_s,
        np.hstack(times_s),
        intensity,
        ring,
    )


def _cloud(header: Any, scan: Scan) -> Any:
    columns = dict(zip("xyz", scan.points_lidar_m.T, strict=True))
    extras = {"intensity": scan.intensity, "time": scan.times_s, "ring": scan.ring}
    columns |= {name: values for name, values in extras.items() if values is not None}
    fields = [
        _new("sensor_msgs/msg/PointField", n, 4 * i, _FLOAT32, 1) for i, n in enumerate(columns)
    ]
    data = np.stack(list(columns.values()), axis=1, dtype="<f4").view(np.uint8).ravel()
    count, step = len(scan.points_lidar_m), 4 * len(columns)
    return _new(kinds.CLOUDS[0], header, 1, count, fields, False, step, count * step, data, False)


def _camera_info(header: Any, camera: Camera) -> Any:
    k, p, d, model = np.zeros((3, 3)), np.zeros((3, 4)), np.zeros(0), "equirectangular"
    if not isinstance(camera, EquirectangularCamera):
        k = np.array(
            [[camera.fx_px, 0, camera.cx_px], [0, camera.fy_px, camera.cy_px], [0, 0, 1.0]]
        )
        model, count = (
            ("rational_polynomial", 8) if len(camera.distortion) > 5 else ("plumb_bob", 5)
        )
        if isinstance(camera, FisheyeCamera):
            model, count = "equidistant", 4
        d = np.pad(np.array(camera.distortion, float), (0, count - len(camera.distortion)))
        if model == "plumb_bob" and not d.any():  # With P empty, images can only be raw.
            p[:, :3] = k
    whole = _new("sensor_msgs/msg/RegionOfInterest", 0, 0, 0, 0, False)
    size, matrices = (camera.height_px, camera.width_px), (k.ravel(), np.eye(3).ravel(), p.ravel())
    return _new(kinds.CAMERA_INFO, header, *size, model, d, *matrices, 0, 0, whole)


def _transform(stamp_ns: int, parent: str, child: str, parent_from_child: np.ndarray) -> Any:
    transform = _new("geometry_msgs/msg/Transform", *_parts(parent_from_child, "Vector3"))
    return _new("geometry_msgs/msg/TransformStamped", _header(stamp_ns, parent), child, transform)


def _parts(matrix: np.ndarray, position_type: str) -> tuple[Any, Any]:
    position = _new(f"geometry_msgs/msg/{position_type}", *matrix[:3, 3])
    return position, _new("geometry_msgs/msg/Quaternion", *rigid.quaternion_of(matrix))


def _header(stamp_ns: int, frame: str) -> Any:
    stamp = _new("builtin_interfaces/msg/Time", *divmod(stamp_ns, 1_000_000_000))
    return _new("std_msgs/msg/Header", stamp, frame)


def _new(kind: str, *fields: Any) -> Any:
    return kinds.typestore(False).types[kind](*fields)


def _outgoing(topic: str, message: Any) -> Outgoing:
    kind = message.__msgtype__
    return Outgoing(topic, kind, bytes(kinds.typestore(False).serialize_cdr(message, kind)))

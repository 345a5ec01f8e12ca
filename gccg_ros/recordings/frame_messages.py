"""Readings and results as serialised ROS 2 messages, for bags and for nodes alike."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gccg_ros.geometry import rigid
from gccg_ros.geometry.camera import Camera, EquirectangularCamera, FisheyeCamera
from gccg_ros.geometry.geodesy import GeoPose
from gccg_ros.recordings import message_types as kinds
from gccg_ros.recordings.bag_topics import EARTH_FRAME
from gccg_ros.sensors.frame import Frame, GnssFix, Scan
from gccg_ros.sensors.sweep import point_offsets_s

TF_STATIC = "/tf_static"
UNKNOWN_VARIANCE = 1e6
"""For height, roll and pitch, which a planar estimate does not tell."""
_FLOAT32, _MAX_RINGS = 7, 128.0


class Outgoing(NamedTuple):
    topic: str
    """Relative, but for TF."""
    kind: str
    data: bytes


def frame_messages(
    frame: Frame, truth: GeoPose | None, mounts: dict[str, np.ndarray] | None = None
) -> Iterator[Outgoing]:
    """All static transforms come in one message with every frame, so playing can start anywhere.

    `mounts` collects them over a drive, whose frames may each lack some sensors.
    The truth has its own topic and is not on TF, where it could be taken for odometry.
    """
    stamp_ns, scan = frame.stamp_ns, _merged(frame.scans)
    cameras = {f"camera{i or ''}_optical": image for i, image in frame.cameras.items()}
    mounts = {} if mounts is None else mounts
    mounts |= {name: image.base_from_camera for name, image in cameras.items()}
    mounts["lidar"] = scan.base_from_lidar
    if frame.gnss is not None:
        mounts["gnss"] = rigid.from_planar(*frame.gnss.antenna_m)
    transforms = [_transform(stamp_ns, "base_link", *mount) for mount in mounts.items()]
    yield _outgoing(TF_STATIC, _new(kinds.TF, transforms))
    if frame.odom_from_base is not None and frame.odometry_sigma is None:
        yield tf_message(stamp_ns, "odom", "base_link", frame.odom_from_base)
    if truth is not None:
        yield truth_message(stamp_ns, truth)
    yield from _ego_motion(frame)
    for index, (name, image) in zip(frame.cameras, cameras.items(), strict=True):
        taken_ns, prefix = stamp_ns + round(image.offset_s * 1e9), f"camera{index}/" * (index > 0)
        yield _outgoing(f"{prefix}camera_info", _camera_info(_header(taken_ns, name), image.camera))
        yield image_message(f"{prefix}image", taken_ns, name, image.rgb)
    yield _outgoing("points", _cloud(_header(stamp_ns + round(scan.offset_s * 1e9), "lidar"), scan))


def tf_message(stamp_ns: int, parent: str, child: str, parent_from_child: np.ndarray) -> Outgoing:
    return _outgoing(
        "/tf", _new(kinds.TF, [_transform(stamp_ns, parent, child, parent_from_child)])
    )


def truth_message(stamp_ns: int, truth: GeoPose) -> Outgoing:
    pose = _pose(truth.ecef_from_body())
    return _outgoing("ground_truth", _new(kinds.POSE, _header(stamp_ns, EARTH_FRAME), pose))


def image_message(topic: str, stamp_ns: int, frame: str, pixels: np.ndarray) -> Outgoing:
    """Of a grey or RGB picture."""
    height, width, channels = np.atleast_3d(pixels).shape
    layout = height, width, {1: "mono8", 3: "rgb8"}[channels], 0, channels * width
    return _outgoing(
        topic, _new(kinds.IMAGES[0], _header(stamp_ns, frame), *layout, pixels.ravel())
    )


def fix_message(topic: str, frame: str, fix: GnssFix) -> Outgoing:
    covariance = np.diag([0, 0, UNKNOWN_VARIANCE])
    covariance[:2, :2] = fix.covariance_m2
    status, known = _new("sensor_msgs/msg/NavSatStatus", 0, 0), 3
    # An altitude of NaN would say "unknown" too, but navsat_transform drops such a fix.
    place = fix.position.lat_deg, fix.position.lon_deg, 0.0, covariance.ravel(), known
    return _outgoing(topic, _new(kinds.FIX, _header(fix.stamp_ns, frame), status, *place))


def odometry_message(
    topic: str,
    stamp_ns: int,
    frames: tuple[str, str],
    pose: tuple[np.ndarray, np.ndarray],
    twist: tuple[np.ndarray, np.ndarray],
) -> Outgoing:
    """`frames` are parent and child. The pose is 4 x 4, and the twist is of x, y and yaw; each
    comes with its 3 x 3 covariance."""
    x, y, yaw = twist[0]
    rates = _new("geometry_msgs/msg/Twist", _vector(x, y, 0), _vector(0, 0, yaw))
    parts = (
        _new("geometry_msgs/msg/PoseWithCovariance", _pose(pose[0]), spatial_covariance(pose[1])),
        _new("geometry_msgs/msg/TwistWithCovariance", rates, spatial_covariance(twist[1])),
    )
    return _outgoing(topic, _new(kinds.ODOMETRY, _header(stamp_ns, frames[0]), frames[1], *parts))


def spatial_covariance(planar: np.ndarray) -> np.ndarray:
    """ROS's 36 numbers, from the covariance of x, y and yaw."""
    covariance = np.eye(6) * UNKNOWN_VARIANCE
    covariance[np.ix_([0, 1, 5], [0, 1, 5])] = planar
    return covariance.ravel()


def _ego_motion(frame: Frame) -> Iterator[Outgoing]:
    if frame.odom_from_base is not None and frame.odometry_sigma is not None:
        pose = (frame.odom_from_base, np.zeros((3, 3)))
        twist = (np.zeros(3), np.diag(frame.odometry_sigma**2))
        yield odometry_message("odometry", frame.stamp_ns, ("odom", "base_link"), pose, twist)
    if frame.gyro is not None:
        absent, level = np.array([-1.0, *[0] * 8]), _new("geometry_msgs/msg/Quaternion", 0, 0, 0, 1)
        rate = (
            _vector(0, 0, frame.gyro.yaw_rate_rad_s),
            np.eye(3).ravel() * frame.gyro.sigma_rad_s**2,
        )
        head = _header(frame.stamp_ns, "base_link")
        yield _outgoing(
            "imu", _new(kinds.IMU, head, level, absent, *rate, _vector(0, 0, 0), absent)
        )
    if frame.gnss is not None:
        yield fix_message("gnss", "gnss", frame.gnss)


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
        times_s.append(point_offsets_s(scan)[real] - first.offset_s)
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


def _pose(matrix: np.ndarray) -> Any:
    return _new("geometry_msgs/msg/Pose", *_parts(matrix, "Point"))


def _vector(x: float, y: float, z: float) -> Any:
    return _new("geometry_msgs/msg/Vector3", x, y, z)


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

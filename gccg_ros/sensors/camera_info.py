"""sensor_msgs/CameraInfo to a camera model."""

import re

import numpy as np

from gccg_ros.errors import FrameError
from gccg_ros.geometry import rigid
from gccg_ros.geometry.camera import Camera, EquirectangularCamera, FisheyeCamera, PinholeCamera
from gccg_ros.sensors.messages import Message
from gccg_ros.sensors.settings import SensorSettings

_LENSES: dict[str, tuple[type[PinholeCamera] | type[FisheyeCamera], int]] = {
    "": (PinholeCamera, 0),
    "plumb_bob": (PinholeCamera, 5),
    "rational_polynomial": (PinholeCamera, 8),
    "equidistant": (FisheyeCamera, 4),
    "fisheye": (FisheyeCamera, 4),
}
"""Each distortion model's camera, and how many coefficients it has."""


def info_topic_beside(image_topic: str) -> str:
    """The camera info's topic by ROS's convention."""
    return re.sub(r"[^/]*$", "camera_info", image_topic.removesuffix("/compressed"), count=1)


def camera_from_info(
    info: Message, size_px: tuple[int, int], topic: str, settings: SensorSettings
) -> tuple[Camera, np.ndarray]:
    """The model for images of this width and height on `topic`, and `frame_from_camera`.

    That transform leads from the lens to the frame that the image names. It is not identity for
    the cameras of a stereo pair, whose R and P refer to a common, rectified frame.
    """
    model = info.distortion_model.lower()
    if model == "equirectangular":
        return EquirectangularCamera(*size_px), np.eye(4)
    lens, count = _LENSES.get(model, (None, 0))
    if lens is None or any(info.d[count:]):
        raise FrameError(
            f"The camera info of {topic} has the distortion model '{info.distortion_model}' with "
            f"{len(info.d)} coefficients. Use plumb_bob, rational_polynomial, equidistant or "
            "equirectangular, or rectify the images."
        )
    k, p = np.reshape(info.k, (3, 3)), np.reshape(info.p, (3, 4))
    if not np.isfinite([*info.k, *info.p, *info.r]).all() or not (_is_set(k) or _is_set(p)):
        raise FrameError(
            f"The camera of {topic} is not calibrated: K and P are empty. Calibrate it."
        )
    recropped = _is_recropped(info, k, p)
    baseline_m = np.linalg.solve(p[:, :3], p[:, 3]) if _is_set(p) else np.zeros(3)
    if settings.baseline_in_tf == "always" or (settings.baseline_in_tf == "auto" and recropped):
        baseline_m[0] -= p[0, 3] / p[0, 0] if _is_set(p) else 0
    frame_from_camera = rigid.rigid(np.eye(3), -baseline_m)

    if _is_rectified(info, k, p, topic, settings, recropped):
        return PinholeCamera(*size_px, *_intrinsics(p, info, size_px, topic)), frame_from_camera
    if any(info.r):
        frame_from_camera[:3, :3] = np.reshape(info.r, (3, 3))
    distortion = tuple(float(value) for value in info.d[:count])
    return lens(*size_px, *_intrinsics(k, info, size_px, topic), distortion), frame_from_camera


def _is_set(matrix: np.ndarray) -> bool:
    return bool(matrix[0, 0] > 0 and matrix[1, 1] > 0 and np.linalg.det(matrix[:, :3]) > 0)


def _is_recropped(info: Message, k: np.ndarray, p: np.ndarray) -> bool:
    """Whether K belongs to a larger sensor image than the one given, while P fits it.

    That is the mark of kitti2bag, which publishes rectified pixels as 'image_raw', with the raw
    K and D, and puts the stereo baseline into both P and TF.
    """
    size_px = np.maximum([info.width, info.height], 1)
    k_off, p_off = (np.linalg.norm(matrix[:2, 2] / size_px - 0.5) for matrix in (k, p))
    return bool(_is_set(k) and _is_set(p) and k_off > 0.08 and p_off < 0.5 * k_off)


def _is_rectified(
    info: Message,
    k: np.ndarray,
    p: np.ndarray,
    topic: str,
    settings: SensorSettings,
    recropped: bool,
) -> bool:
    """By the setting; by which of K and P is set; by kitti2bag's mark; by the topic's name."""
    if settings.images != "auto":
        return settings.images == "rectified"
    if not _is_set(p) or not _is_set(k):
        return _is_set(p)
    name = topic.lower()
    if recropped or any(word.startswith(("rect", "undist")) for word in re.split("[/_]", name)):
        return True
    plain = not any(info.d) and _LENSES[info.distortion_model.lower()][0] is PinholeCamera
    if "raw" in name or (plain and np.allclose(k, p[:, :3], atol=0.5)):
        return False
    raise FrameError(
        f"Neither the name of {topic} nor its camera info tells whether its images are "
        "rectified. Set `images` to 'raw' or to 'rectified'."
    )


def _intrinsics(
    matrix: np.ndarray, info: Message, size_px: tuple[int, int], topic: str
) -> tuple[float, float, float, float]:
    """fx, fy, cx and cy of the delivered image: the calibration is of the whole sensor."""
    roi, binning = info.roi, np.maximum([info.binning_x, info.binning_y], 1)
    window_px = np.array([roi.width or info.width, roi.height or info.height])
    if tuple(window_px // binning) != size_px:
        raise FrameError(
            f"{topic} has images of {size_px[0]} x {size_px[1]} pixels, but its camera info "
            f"describes {' x '.join(map(str, window_px // binning))}. Publish the matching info."
        )
    # A crop moves the principal point too, but hardly by the same factor along both axes.
    scales = 2 * (matrix[:2, 2] + 0.5) / np.maximum([info.width, info.height], 1)
    if scales.min() > 0 and abs(np.log(scales[0])) > 0.2 and np.ptp(np.log(scales)) < 0.15:
        raise FrameError(
            f"K and P of {topic} put the image's centre at {matrix[0, 2]:.0f}, {matrix[1, 2]:.0f}, "
            f"so they are for {scales[0]:.2g} times its size of {info.width} x {info.height}. "
            "Scale them with the image, or keep their size and state `binning` or `roi`."
        )
    fx_px, fy_px = np.diag(matrix)[:2] / binning
    cx_px, cy_px = (matrix[:2, 2] - [roi.x_offset, roi.y_offset] + 0.5) / binning - 0.5
    return float(fx_px), float(fy_px), float(cx_px), float(cy_px)

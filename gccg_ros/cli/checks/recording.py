"""Checks of a recording: its topics and clocks, and how the LiDAR lies on the image."""

import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from gccg_ros import files
from gccg_ros.cli.checks import topics
from gccg_ros.cli.checks.finding import FAULT, NOTE, OK, Finding
from gccg_ros.cli.playback import RunSettings
from gccg_ros.errors import FrameError, GccgError
from gccg_ros.geometry import rigid
from gccg_ros.geometry.patch import Layout
from gccg_ros.recordings.bag import BagSource
from gccg_ros.recordings.bag_files import Bag, bag_files
from gccg_ros.recordings.open_source import open_source
from gccg_ros.sensors.frame import Frame
from gccg_ros.sensors.sweep import merge
from gccg_ros.surveyor import Surveyor

_FRAMES = 10
_MIN_SHARE_IN_VIEW = 0.02


def check(path: Path, settings: RunSettings, frames: range, out: Path | None) -> Iterator[Finding]:
    try:
        if path.exists() and bag_files(path):
            yield from topics.list_topics(Bag(path.absolute()))
        source = open_source(path, settings)
        if isinstance(source, BagSource):
            yield from topics.check_tf(source)
        loaded = []
        for entry in itertools.islice(source.entries(frames), _FRAMES):
            try:
                frame = settings.calibrated(entry.load())
                yield from (Finding(FAULT, f"Frame {entry.number}", text) for text in frame.faults)
                loaded += [frame] * (0 in frame.cameras)
            except FrameError as error:
                yield Finding(FAULT, f"Frame {entry.number}", str(error))
        if loaded:
            yield from _clocks(loaded)
            yield from _geometry(loaded, settings, out)
        else:
            yield Finding(FAULT, "Camera", f"none of the first {_FRAMES} sweeps has its image")
    except GccgError as error:
        yield Finding(FAULT, path.name, str(error))


def _clocks(frames: list[Frame]) -> Iterator[Finding]:
    if len(frames) > 1:
        rate_hz = 1e9 / np.median(np.diff([frame.stamp_ns for frame in frames]))
        yield Finding(OK, "Rate", f"{rate_hz:.1f} pairs a second")
    offset_ms = 1e3 * np.median(
        [frame.scans[0].offset_s - frame.images[0].offset_s for frame in frames]
    )
    yield Finding(OK, "Clock offset", f"the cloud's stamp is {offset_ms:+.0f} ms from the image's")


def _geometry(frames: list[Frame], settings: RunSettings, out: Path | None) -> Iterator[Finding]:
    fullest = max(frames, key=lambda frame: len(frame.images))
    points_base_m = merge(fullest.scans, settings.min_range_m, settings.body_box_m).points_base_m
    pictures = []
    for number, image in fullest.cameras.items():
        points_m = rigid.apply(rigid.inverse(image.base_from_camera), points_base_m)
        u_px, v_px, in_view = image.camera.project(points_m)
        text = f"{in_view.mean():.0%} of {len(in_view)} LiDAR points are in view"
        if in_view.mean() < _MIN_SHARE_IN_VIEW:
            remedy = "Check both transforms; the image's frame must be optical, with z forward."
            yield Finding(FAULT, f"Camera {number}", f"{text}. {remedy}")
        else:
            yield Finding(OK, f"Camera {number}", text)
        range_m = np.linalg.norm(points_m[:, in_view], axis=0)
        pictures.append(_drawn(image.rgb, u_px[in_view], v_px[in_view], range_m))
    out = out or Path(tempfile.mkdtemp(prefix="gccg_doctor_")) / "points_on_image.png"
    files.write_image(out, np.vstack(pictures))
    yield Finding(OK, "Picture", f"{out} (the points' edges should follow the image's)")

    surveyor = Surveyor(Layout(), settings)
    lost = sum(not surveyor.remember(frame).measured for frame in frames)
    grid_from_camera = (
        rigid.inverse(surveyor.survey.base_from_grid) @ frames[-1].images[0].base_from_camera
    )
    height_m, pitch_deg = grid_from_camera[2, 3], np.degrees(np.arcsin(grid_from_camera[2, 2]))
    text = f"the camera is {height_m:.2f} m above it and looks up by {pitch_deg:+.1f} degrees"
    if 0.3 < height_m < 5 and pitch_deg < 30:
        yield Finding(OK, "Ground", text)
    else:
        yield Finding(
            FAULT, "Ground", f"{text}. Check the transforms, and that the base's z is up."
        )
    others = {
        "the vehicle's odometry": frames[-1].odom_from_base is not None,
        "a gyro": frames[-1].gyro,
    }
    origin = " and ".join(["the scans", *(name for name, there in others.items() if there)])
    if lost:
        remedy = "Record odometry, or scans that follow each other within a second."
        yield Finding(NOTE, "Motion", f"{origin} lost it {lost} times. {remedy}")
    else:
        yield Finding(OK, "Motion", f"from {origin}")
    if fix := next((frame.gnss for frame in frames if frame.gnss), None):
        sigma_m = np.sqrt(np.trace(fix.covariance_m2) / 2)
        yield Finding(OK, "GNSS", f"a sensor, good to {sigma_m:.2g} m")


def _drawn(rgb: np.ndarray, u_px: np.ndarray, v_px: np.ndarray, range_m: np.ndarray) -> np.ndarray:
    """The image, 1280 pixels wide, with near points red and far ones blue."""
    scale = 1280 / rgb.shape[1]
    picture = cv2.resize(rgb, (1280, round(rgb.shape[0] * scale)), interpolation=cv2.INTER_AREA)
    nearness = np.zeros(picture.shape[:2], np.uint8)
    rows = np.minimum(v_px * scale, len(picture) - 1).astype(int)
    np.maximum.at(
        nearness, (rows, (u_px * scale).astype(int)), np.uint8(np.clip(1200 / range_m, 1, 255))
    )
    nearness = cv2.dilate(nearness, np.ones((2, 2), np.uint8))
    colours = cv2.applyColorMap(nearness, cv2.COLORMAP_TURBO)[..., ::-1]
    return np.where(nearness[..., None] > 0, colours, picture)

"""The work of `gccg calibrate`, and the two files that it writes."""

import argparse
import contextlib
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from gccg_ros import files
from gccg_ros.calibration.agreement import Outlines, turn_of
from gccg_ros.calibration.monitor import VIEW_GAP_M, VIEW_GAP_S
from gccg_ros.calibration.refine import Refinement, refine
from gccg_ros.cli.options import settings_from
from gccg_ros.cli.playback import RunSettings
from gccg_ros.errors import FrameError, GccgError
from gccg_ros.geometry import rigid
from gccg_ros.geometry.patch import Layout
from gccg_ros.motion.trajectory import Spacing
from gccg_ros.recordings.open_source import open_source
from gccg_ros.recordings.source import loaded_ahead
from gccg_ros.sensors.frame import Frame
from gccg_ros.settings import parse_frames
from gccg_ros.surveyor import Surveyor

_MAX_VIEWS = 150


def calibrate(arguments: argparse.Namespace) -> None:
    out = arguments.out
    picture = arguments.out.with_name(f"{arguments.out.name.removesuffix('.yaml')}.png")
    for path in (out, picture):
        if path.exists():
            raise GccgError(
                f"{path} exists, and a calibration is never overwritten. Choose another --out."
            )
    settings = settings_from(arguments, RunSettings(scans=1))
    views, shown = _views(arguments.source, settings, parse_frames(arguments.frames))
    refinement = refine(views)
    assert shown is not None
    frame, outlines = shown
    stated = rigid.inverse(frame.scans[0].base_from_lidar) @ frame.images[0].base_from_camera
    turns_deg = {"before": np.zeros(3), "after": refinement.turn_deg}
    pictures = [
        _drawn(frame.images[0].rgb, outlines.pixels(t), title) for title, t in turns_deg.items()
    ]
    files.write_image(picture, np.vstack(pictures))
    files.write_text(out, _yaml(stated, refinement))
    print(_in_words(refinement), f"Before and after: {picture}", sep="\n")
    print(f"Use it with --config {out}, or copy its last line into the synchronizer's parameters.")


def _views(
    path: Path, settings: RunSettings, frames: range
) -> tuple[list[Outlines], tuple[Frame, Outlines] | None]:
    """The usable views, and the one with the most edges."""
    source = open_source(path, settings)
    surveyor = Surveyor(Layout(), settings)
    spacing = Spacing(VIEW_GAP_M, VIEW_GAP_S)
    views: list[Outlines] = []
    shown = None
    entries = loaded_ahead(source.entries(frames))
    for entry in tqdm(entries, total=source.count(frames), unit="frame", disable=None):
        with contextlib.suppress(FrameError):
            odometry = surveyor.remember(frame := settings.calibrated(entry.load()))
            newest = surveyor.newest
            if newest and spacing.takes(odometry) and (view := Outlines(newest)).usable:
                views.append(view)
                shown = (frame, view) if shown is None or len(view) > len(shown[1]) else shown
        if len(views) == _MAX_VIEWS:
            break
    return views, shown


def _in_words(refinement: Refinement) -> str:
    pitch_deg, yaw_deg, roll_deg = refinement.turn_deg
    return (
        f"The camera is turned {pitch_deg:+.2f} degrees up, {yaw_deg:+.2f} to the right and "
        f"{roll_deg:+.2f} clockwise from its stated pose.\nThe edges' agreement rises from "
        f"{refinement.agreement_before:.1f} to {refinement.agreement_after:.1f}. The drive's "
        f"halves differ by {refinement.disagreement_deg:.1f} degrees."
    )


def _yaml(stated_lidar_from_camera: np.ndarray, refinement: Refinement) -> str:
    def pose(matrix: np.ndarray) -> str:
        return f"[{', '.join(f'{v:.7f}' for v in (*matrix[:3, 3], *rigid.quaternion_of(matrix)))}]"

    notes = [
        *_in_words(refinement).splitlines(),
        "The camera's optical frame in the LiDAR's frame: x, y, z in metres, then qx, qy, qz, qw.",
        f"It was stated as {pose(stated_lidar_from_camera)}",
    ]
    refined = stated_lidar_from_camera @ turn_of(refinement.turn_deg)
    return "".join(f"# {note}\n" for note in notes) + f"camera_in_lidar: {pose(refined)}\n"


def _drawn(rgb: np.ndarray, pixels: np.ndarray, title: str) -> np.ndarray:
    scale = 1280 / rgb.shape[1]
    picture = cv2.resize(rgb, (1280, round(rgb.shape[0] * scale)), interpolation=cv2.INTER_AREA)
    for centre_px in np.rint(pixels.T * scale).astype(int).tolist():
        cv2.circle(picture, centre_px, 2, (255, 0, 200), cv2.FILLED)
    cv2.rectangle(picture, (0, 0), (330, 34), (0, 0, 0), cv2.FILLED)
    cv2.putText(
        picture, f"LiDAR edges, {title}", (8, 24), cv2.FONT_HERSHEY_SIMPLEX, 0.8, (255,) * 3
    )
    return picture

"""The work of `gccg mosaic`."""

import argparse
import enum
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from gccg_ros.cli.keyframe_poses import KeyframeFix, by_gnss, by_odometry, on_the_earth
from gccg_ros.cli.options import settings_from
from gccg_ros.cli.playback import Playback, RunSettings
from gccg_ros.errors import GccgError
from gccg_ros.fusion.fix import Reason
from gccg_ros.generation.mosaic import PIXEL_M, TILE_PX, Keyframe, Mosaic
from gccg_ros.geometry.geodesy import GeoPose, LocalFrame
from gccg_ros.maps import geotiff
from gccg_ros.motion.trajectory import Spacing
from gccg_ros.pipeline import Result
from gccg_ros.recordings.source import Entry
from gccg_ros.sensors.frame import Frame

_IMAGE_SPACING_M = 1.5
_MAX_FLAGGED_M = 15.0
"""An open junction can trip the calibration's check for some metres."""


class _Placing(enum.Enum):
    """Where a drive's poses come from."""

    LOCALIZER = "the localizer"
    START = "odometry from --start"
    TRUTH = "the source's track"
    GNSS = "GNSS"
    LOCAL = "odometry, in local metres"


def mosaic_drives(arguments: argparse.Namespace) -> None:
    geotiff.require_new(out := arguments.out)
    if arguments.start and len(arguments.sources) > 1:
        raise GccgError("--start is the pose of one drive. Several need GNSS or true poses.")
    start = None
    if arguments.start and not settings_from(arguments, RunSettings()).map:
        # Then it anchors the odometry, and starts no search.
        start, arguments.start = GeoPose.parse(arguments.start, "--start"), None
    playbacks = [_opened(arguments, path, start) for path in arguments.sources]
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=out.parent) as scratch:
        mosaic = Mosaic(scratch, playbacks[0][0].pipeline.generator.tones)
        frame: LocalFrame | None = None
        poses: dict[int, np.ndarray] = {}
        origins = ", ".join(dict.fromkeys(placing.value for _, placing in playbacks))
        while playbacks:
            playback, placing = playbacks.pop(0)
            first = len(mosaic.keyframes)
            fixes, first_ns = _collect(playback, mosaic)
            keyframes = mosaic.keyframes[first:]
            known = [start, *(s.pose for s in keyframes), *(each.fix.position for each in fixes)]
            datum = next(filter(None, known), None)
            frame = frame or (LocalFrame(datum) if datum else None)
            if start is not None and frame is not None:
                own = by_odometry(keyframes, frame.to_local(start), first_ns)
            elif placing is _Placing.LOCAL:
                own = by_odometry(keyframes, np.eye(4), None)
            elif placing is _Placing.GNSS and frame is not None:
                own = by_gnss(keyframes, fixes, frame)
            else:
                own = on_the_earth(keyframes, frame) if frame else {}
            if not own:
                raise GccgError(
                    f"No frame has a sure pose from {placing.value} in {playback.source.name}, "
                    "so no mosaic was written. 'gccg run' shows why. --start LAT,LON,YAW_DEG "
                    "without --map places a drive by odometry."
                )
            poses |= {first + number: pose for number, pose in own.items()}
        tiles = mosaic.tiles(poses)
        width_m, height_m = geotiff.write_tiles(
            out,
            list(tiles),
            lambda tile: mosaic.draw(tile, tiles[tile], poses),
            TILE_PX,
            PIXEL_M,
            frame,
        )
    print(f"{len(poses)} views, placed by {origins}, over {width_m:.0f} x {height_m:.0f} m: {out}")
    if len(poses) < len(mosaic.keyframes):
        print(f"{len(mosaic.keyframes) - len(poses)} more are left out: their poses are not known.")


def _opened(
    arguments: argparse.Namespace, path: Path, start: GeoPose | None
) -> tuple[Playback, _Placing]:
    playback = Playback(argparse.Namespace(**vars(arguments), source=path))
    if playback.pipeline.settings.map:
        return playback, _Placing.LOCALIZER
    if start is not None:
        return playback, _Placing.START
    if len(playback.truth):
        return playback, _Placing.TRUTH
    if playback.source.has_gnss:
        return playback, _Placing.GNSS
    if len(arguments.sources) > 1:
        raise GccgError(f"{path} has no GNSS or true poses, so it cannot join other drives.")
    return playback, _Placing.LOCAL


def _pose(playback: Playback, result: Result) -> GeoPose | None:
    if not playback.pipeline.settings.map:
        return playback.truth.at(result.overhead.stamp_ns)
    return result.fix.pose if result.fix and result.fix.reason is Reason.OK else None


def _collect(playback: Playback, mosaic: Mosaic) -> tuple[list[KeyframeFix], int]:
    """Returns the GNSS fixes, and the stamp of the first frame, usable or not."""
    keyframes, first = mosaic.keyframes, len(mosaic.keyframes)
    spacing, fixes, skipped_ns = Spacing(_IMAGE_SPACING_M), [], []
    for frame, result in _fit_for_a_map(playback, lambda e, _: skipped_ns.append(e.stamp_ns)):
        observation, odometry = result.observation, result.observation.odometry
        keyframe = Keyframe(odometry, _pose(playback, result))
        if frame.gnss is not None:
            fixes.append(KeyframeFix(keyframe, frame.gnss, result.twist_per_s))
        if spacing.takes(odometry) or observation.survey:
            keyframes.append(keyframe)
            mosaic.keep_image(result.overhead, observation.conditions.odom_from_grid)
            if observation.survey:
                mosaic.keep_survey(observation.survey)
            apart_m = (odometry.odom_from_base - keyframes[first].odometry.odom_from_base)[:2, 3]
            geotiff.require_within_limit(float(np.linalg.norm(apart_m) / np.sqrt(2)))
    if keyframes[-1] is not keyframe:
        keyframes.append(keyframe)
    mosaic.keep_survey(playback.pipeline.surveyor.survey.patch())
    first_stamps_ns = [*skipped_ns[:1], keyframes[first].odometry.stamp_ns]
    return fixes, min(filter(None, first_stamps_ns), default=0)


def _fit_for_a_map(
    playback: Playback, skip: Callable[[Entry, str], None]
) -> Iterator[tuple[Frame, Result]]:
    """The drive's frames. It is refused if it is dark, or if its calibration is bad."""
    way_m, flagged_m, problem, lit = 0.0, 0.0, "", False
    for _, frame, result in playback.play(skip):
        distance_m, problem = result.observation.odometry.distance_m, result.calibration.problem
        flagged_m += (distance_m - way_m) * bool(problem)
        if problem and flagged_m > _MAX_FLAGGED_M:
            break
        way_m, lit = distance_m, lit or result.observation.lit
        yield frame, result
    if problem:
        raise GccgError(f"A map from this drive would be wrong. {problem}")
    if not lit:
        raise GccgError(f"No camera of {playback.source.name} shows lit ground. Drive by daylight.")

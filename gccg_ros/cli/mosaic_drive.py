"""The work of `gccg mosaic`."""

import argparse
import tempfile
from collections.abc import Callable

import numpy as np

from gccg_ros.cli.options import settings_from
from gccg_ros.cli.playback import Playback, RunSettings
from gccg_ros.errors import GccgError
from gccg_ros.fusion.fix import Reason
from gccg_ros.generation.mosaic import PIXEL_M, TILE_PX, Mosaic, Station, by_odometry, on_the_earth
from gccg_ros.geometry.geodesy import GeoPose, LocalFrame
from gccg_ros.maps import geotiff
from gccg_ros.motion.trajectory import Spacing
from gccg_ros.pipeline import Result

_IMAGE_SPACING_M = 1.5
PoseOf = Callable[[Result], GeoPose | None]


def mosaic_drive(arguments: argparse.Namespace) -> None:
    geotiff.require_new(out := arguments.out)
    start = None
    if arguments.start and not settings_from(arguments, RunSettings()).map:
        # Then it anchors the odometry, and starts no search.
        start, arguments.start = GeoPose.parse(arguments.start, "--start"), None
    playback = Playback(arguments)
    origin, pose_of = _pose_source(playback, start)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=out.parent) as scratch:
        mosaic = Mosaic(scratch, playback.pipeline.generator.tones)
        stations = _collect(playback, mosaic, pose_of)
        if pose_of is None:
            frame = None if start is None else LocalFrame(start)
            first = np.eye(4) if frame is None or start is None else frame.to_local(start)
            poses = by_odometry(stations, first, from_first=start is not None)
        elif datum := next((station.pose for station in stations if station.pose), None):
            poses = on_the_earth(stations, frame := LocalFrame(datum))
        else:
            raise GccgError(
                f"No frame has a sure pose from {origin}, so no mosaic was written. 'gccg run' "
                "shows why. --start LAT,LON,YAW_DEG without --map places the drive by odometry."
            )
        tiles = mosaic.tiles(poses)
        width_m, height_m = geotiff.write_tiles(
            out,
            list(tiles),
            lambda tile: mosaic.draw(tile, tiles[tile], poses),
            TILE_PX,
            PIXEL_M,
            frame,
        )
    print(f"{len(poses)} views, placed by {origin}, over {width_m:.0f} x {height_m:.0f} m: {out}")
    if len(poses) < len(stations):
        print(f"{len(stations) - len(poses)} more are left out: their poses are not known.")


def _pose_source(playback: Playback, start: GeoPose | None) -> tuple[str, PoseOf | None]:
    """Its name, and how a frame's pose is found. None stands for odometry."""
    if playback.pipeline.settings.map:
        return (
            "the localizer",
            lambda r: r.fix.pose if r.fix and r.fix.reason is Reason.OK else None,
        )
    if start is not None:
        return "odometry from --start", None
    if len(truth := playback.source.truth()):
        return "the source's track", lambda result: truth.at(result.overhead.stamp_ns)
    return "odometry, in local metres", None


def _collect(playback: Playback, mosaic: Mosaic, pose_of: PoseOf | None) -> list[Station]:
    stations, spacing = mosaic.stations, Spacing(_IMAGE_SPACING_M)
    for _, _, result in playback.play():
        observation, odometry = result.observation, result.observation.odometry
        if result.calibration.problem:
            raise GccgError(f"A map from this drive would be wrong. {result.calibration.problem}")
        station = Station(odometry, observation.epoch, pose_of(result) if pose_of else None)
        if spacing.takes(odometry) or observation.survey:
            stations.append(station)
            mosaic.keep_image(result.overhead, observation.conditions.odom_from_grid)
            if observation.survey:
                mosaic.keep_survey(observation.survey)
            apart_m = (odometry.odom_from_base - stations[0].odometry.odom_from_base)[:2, 3]
            geotiff.require_within_limit(float(np.linalg.norm(apart_m) / np.sqrt(2)))
    if stations[-1] is not station:
        stations.append(station)
    mosaic.keep_survey(playback.pipeline.surveyor.survey.patch())
    return stations

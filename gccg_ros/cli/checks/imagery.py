"""Checks a map against a drive, by localizing the drive's first stretch on it."""

import argparse
import itertools
from collections.abc import Iterator

import numpy as np

from gccg_ros.cli.checks.finding import FAULT, NOTE, OK, Finding
from gccg_ros.cli.playback import Playback
from gccg_ros.errors import GccgError
from gccg_ros.fusion.fix import Reason
from gccg_ros.geometry.geodesy import LocalFrame
from gccg_ros.geometry.grid import Grid
from gccg_ros.geometry.patch import SEEN

_WAY_M, _MAX_FRAMES, _ENOUGH_OK = 120.0, 400, 30
_UNDER = Grid(size_px=40, extent_m=40, anchor="robot")
_REMEDIES = {
    Reason.OFF_THE_MAP: "Give a map that covers the drive, and latitude before longitude.",
    Reason.BAD_CALIBRATION: "Run 'gccg calibrate'.",
    Reason.TOO_LITTLE_SEEN: "Try a stretch by daylight, with --frames.",
}
_REMEDY = "Check the start and the map's coordinate system, or try another stretch with --frames."


def check(arguments: argparse.Namespace) -> Iterator[Finding]:
    try:
        playback = Playback(arguments)
        yield from _localized(playback)
    except GccgError as error:
        yield Finding(FAULT, "Map", str(error))


def _localized(playback: Playback) -> Iterator[Finding]:
    fixes, covered, offsets_m, way_m = [], [], [], 0.0
    entries = itertools.islice(playback.source.entries(playback.frames), _MAX_FRAMES)
    for _, _, result in playback.play(entries=entries):
        way_m, localizer = result.observation.odometry.distance_m, playback.pipeline.localizer
        if (fix := result.fix) is None or localizer is None:
            continue
        fixes.append(fix.reason)
        if result.observation.survey:
            rgba = localizer.imagery.crop(LocalFrame(fix.pose), np.eye(4), _UNDER)
            covered.append(np.mean(rgba[..., 3] == SEEN))
        if fix.reason is Reason.OK and (truth := playback.truth.at(fix.stamp_ns)):
            offsets_m.append(LocalFrame(truth).to_local(fix.pose)[:2, 3] + fix.map_offset_m)
        elif fix.reason is Reason.OK and playback.source.has_gnss:
            offsets_m.append(fix.map_offset_m)
        if way_m > _WAY_M or fixes.count(Reason.OK) >= _ENOUGH_OK:
            break
    if not covered:
        yield Finding(FAULT, "Start", "the drive has no usable GNSS fix. Give --start LAT,LON.")
        return
    share, commonest = float(np.mean(covered)), max(set(fixes), key=fixes.count)
    text = f"imagery lies under {share:.0%} of the first {way_m:.0f} m"
    if share < 0.3:
        yield Finding(FAULT, "Coverage", f"{text}. {_REMEDIES[Reason.OFF_THE_MAP]}")
        return
    yield Finding(OK, "Coverage", text)
    if Reason.OK not in fixes:
        text = f"no pose is ok, mostly for {commonest.value}. {_REMEDIES.get(commonest, _REMEDY)}"
        yield Finding(FAULT if way_m > _WAY_M / 3 else NOTE, "Fit", text)
        return
    yield Finding(OK, "Fit", f"{fixes.count(Reason.OK)} of {len(fixes)} poses are ok")
    if offsets_m:
        east_m, north_m = offsets_m[-1]
        stated_m = playback.pipeline.settings.map_error_m
        text = (
            f"the imagery lies {east_m:+.1f} m east and {north_m:+.1f} m north of the drive's track"
        )
        if np.hypot(east_m, north_m) > 2.5 * stated_m + 0.3:
            yield Finding(NOTE, "Offset", f"{text}. Raise map_error_m from {stated_m:g}.")
        else:
            yield Finding(OK, "Offset", text)

"""Failing sensors, clocks and nodes give no wrong accepted pose, even on a road that repeats."""

import functools
import math

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from gccg_ros.fusion.fix import Reason
from gccg_ros.geometry.geodesy import LocalFrame
from gccg_ros.geometry.patch import Layout
from gccg_ros.localizer import Localizer, Start
from gccg_ros.matching.matcher import Matcher
from gccg_ros.pipeline import PipelineSettings
from gccg_ros.surveyor import Surveyor
from repeating_road import Map, drive

SETTINGS = PipelineSettings(query="projections", check_calibration=False, map_error_m=0.3)
GOOD_WHEELS, POOR_WHEELS, ALWAYS = (1.0, 0.0), (1.05, 0.5), range(10**6)


class Row:
    def __init__(self, fix, truth):
        self.fix, self.reason, self.accepted = fix, fix.reason, fix.accepted
        east_m, north_m = LocalFrame(truth).to_local(fix.pose)[:2, 3]
        error = np.array(
            [east_m, north_m, math.remainder(fix.pose.yaw_rad - truth.yaw_rad, math.tau)]
        )
        self.error_m = math.hypot(east_m, north_m)
        self.sigmas = math.sqrt(error[:2] @ np.linalg.solve(fix.covariance[:2, :2], error[:2]))
        self.yaw_sigmas = abs(error[2]) / math.sqrt(fix.covariance[2, 2])


def localize(moments, off=(4, -3, 3), imagery=None, own=SETTINGS):
    """As the nodes would, with `start` as a parameter that is `off` by metres and degrees."""
    new_surveyor, matcher = functools.partial(Surveyor, Layout(), own, 1), Matcher(own, own)
    surveyor, localizer, start, rows = new_surveyor(), None, None, []
    for frame, truth, restarts in moments:
        if off and start is None:
            start = Start(truth.offset(*off[:2], math.radians(off[2])), of_the_drive=True)
        if "synchronizer" in restarts:
            surveyor = new_surveyor()
        if localizer is None or "localizer" in restarts:
            localizer = Localizer(matcher, imagery or Map(), own)
            if start:
                localizer.start(start)
        if frame.gnss:
            localizer.add_gnss(frame.gnss)
        rows.append(Row(localizer.locate(surveyor.observe(frame), None), truth))
    return rows


def assert_no_lie(rows):
    assert max(max(row.sigmas, row.yaw_sigmas) for row in rows if row.accepted) < 4


@pytest.mark.parametrize(
    ("kind", "frames", "wheels", "recovers"),
    [
        ("frozen lidar", range(25, 70), None, False),
        ("frozen sensors", range(25, 45), GOOD_WHEELS, True),
        ("stuck wheels", range(25, 70), GOOD_WHEELS, True),
        ("dead camera", range(25, 70), None, True),
        ("hole", range(25, 95), None, False),
        ("splice", range(25, 26), GOOD_WHEELS, True),
        ("clock", range(50, 51), None, True),
        ("localizer", range(40, 41), None, False),
    ],
)
def test_one_fault(kind, frames, wheels, recovers):
    rows = localize(drive(max(70, frames[-1] + 20), [(kind, frames)], wheels))
    assert rows[24].reason is Reason.OK and (rows[-1].reason is Reason.OK or not recovers)
    assert_no_lie(rows)
    assert max(row.sigmas for row in rows) < 4


def test_frozen_sensors_and_wheels_together_are_no_standstill():
    faults = [(kind, range(25, 50)) for kind in ("frozen sensors", "stuck wheels")]
    rows = localize(drive(50, faults, GOOD_WHEELS))
    assert rows[24].accepted and not any(row.accepted for row in rows[25:])


def test_poor_wheels_are_learned_and_then_carry_a_blind_stretch():
    rows = localize(drive(80, [("frozen lidar", range(55, 80))], POOR_WHEELS))
    assert np.mean([row.yaw_sigmas < 2 for row in rows if row.accepted]) > 0.9
    assert rows[-1].error_m < 0.8 and rows[-1].yaw_sigmas < 2


@pytest.mark.parametrize("case", [{"turned_deg": 4}, {"turned_deg": 4, "wheels": GOOD_WHEELS}])
def test_a_rig_that_is_turned_on_its_base_widens_the_heading(case):
    assert_no_lie(localize(drive(35, **case)))


def test_a_start_whose_heading_is_worse_than_promised_is_found():
    rows = localize(drive(70), off=(4, -3, 16))
    assert rows[-1].reason is Reason.OK
    assert_no_lie(rows)


def test_gnss_starts_it_the_map_carries_on_and_its_return_makes_no_jump():
    rows = localize(drive(90, gnss=[*range(25), *range(70, 90)]), off=None)
    assert max(row.error_m for row in rows[12:]) < 2 and max(row.sigmas for row in rows) < 4
    assert {row.reason for row in rows[40:]} == {Reason.OK}
    assert np.abs(np.diff([row.error_m for row in rows[68:76]])).max() < 0.2


def test_gnss_alone_is_never_ok_and_its_error_does_not_average_away():
    class Nothing:
        def crop(self, _frame, _pose, grid):
            return np.zeros((grid.size_px, grid.size_px, 4), np.uint8)

    rows = localize(drive(60, [("gnss jump", range(35, 50))], gnss=ALWAYS), None, Nothing())
    assert {row.reason for row in rows} == {Reason.OFF_THE_MAP}
    assert max(row.error_m for row in rows[10:]) < 2 and rows[-1].yaw_sigmas < 3
    assert np.linalg.eigvalsh(rows[-1].fix.covariance[:2, :2])[0] > 0.9


def test_precise_gnss_tells_by_how_much_the_imagery_is_misplaced():
    def precise(moment):
        frame, truth, _ = moment
        fix = frame.gnss and type(frame.gnss)(frame.stamp_ns, truth, np.eye(2) * 0.03**2)
        return moment._replace(frame=type(frame)(**vars(frame) | {"gnss": fix}))

    moments = map(precise, drive(70, gnss=range(45)))
    last = localize(moments, None, Map((1.5, -1.0)), SETTINGS.updated({"map_error_m": 1}))[-1]
    assert last.reason is Reason.OK and last.error_m < 0.4
    assert last.fix.map_offset_m == pytest.approx([1.5, -1.0], abs=0.6)


KINDS = (
    *("frozen lidar", "frozen camera", "frozen sensors", "stuck wheels", "dead camera"),
    *("hole", "splice", "clock", "gnss jump", "localizer", "synchronizer"),
)


def mixed_faults(seed):
    """Up to three in the seconds 2.5 to 7, on a vehicle that may have wheel odometry and GNSS."""
    rng = np.random.default_rng(seed)
    faults = [
        (kind, range(first := rng.integers(25, 50), first + rng.integers(1, 20)))
        for kind in rng.choice(KINDS, rng.integers(1, 4), replace=False)
    ]
    wheels, gnss = (None, GOOD_WHEELS, POOR_WHEELS)[rng.integers(3)], rng.random() < 0.6
    return faults, gnss, localize(drive(110, faults, wheels, ALWAYS[::5] if gnss else (), seed))


@settings(max_examples=5, phases=[Phase.generate])
@given(st.integers(0, 10**6))
def test_any_mixture_of_faults(seed):
    """Without GNSS, nothing could tell which of the road's periods a long gap has led to."""
    _, gnss, rows = mixed_faults(seed)
    assert_no_lie(rows)
    assert rows[-1].reason is Reason.OK or not gnss

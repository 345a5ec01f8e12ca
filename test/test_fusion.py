"""The tracker, on made-up odometry and matches whose truth is known."""

import dataclasses
import math

import numpy as np
import pytest

from gccg_ros.fusion.fix import Findings, Reason, judge
from gccg_ros.fusion.track import Track
from gccg_ros.fusion.tracker import Tracker
from gccg_ros.geometry import rigid
from gccg_ros.matching.search import Match, Mode
from gccg_ros.motion.trajectory import Odometry

PEAK = np.diag([0.2, 0.1, math.radians(0.2)]) ** 2
ROUGH = np.diag([10, 10, math.radians(5)]) ** 2
STEP = np.diag([0.015, 0.015, math.radians(0.02)]) ** 2
NOISE = [(4.2, -14, 9), (4.0, 11, -17)]


def true_peak(_):
    return [(9.0, 0, 0), *NOISE]


@dataclasses.dataclass
class Row:
    reason: Reason
    error: np.ndarray
    covariance: np.ndarray

    @property
    def sigmas(self):
        return math.sqrt(self.error @ np.linalg.solve(self.covariance + PEAK / 100, self.error))


def track(
    metres,
    peaks=true_peak,
    start=(-9, 12, -0.1),
    prior=ROUGH,
    scale=1.0,
    bias_deg=0.0,
    lost=None,
    step_m=1.0,
    stretch_share=0.5,
):
    """A row for each frame. `peaks(frame)` lists each peak's height, and its place ahead of and
    left of the truth. `lost` has, by frame, how far and how uncertainly the odometry slips."""
    rng, truth, odometry = np.random.default_rng(0), rigid.from_planar(100, 50, 0.8), Odometry(0)
    tracker, rows = (
        Tracker(Track.in_imagery(truth @ rigid.from_planar(*start), prior, 0), odometry),
        [],
    )
    for number in range(1, metres + 1):
        turn_rad = 0.01 * math.sin(number / 40) * step_m
        truth = truth @ rigid.from_planar(step_m, 0, turn_rad)
        wrong_m, slip_m = (lost or {}).get(number, (0, 0))
        pose = odometry.odom_from_base @ rigid.from_planar(
            step_m * scale + wrong_m, 0, turn_rad + math.radians(bias_deg) / 10
        )
        added = (
            rigid.adjoint(pose)
            @ (STEP * step_m + np.diag([slip_m**2, 0, 0]))
            @ rigid.adjoint(pose).T
        )
        way_m = odometry.distance_m + step_m * scale
        sums = odometry.covariance + added, way_m, way_m * (scale != 1), odometry.slip_m + slip_m
        tracker.predict(odometry := Odometry(number * 10**8, pose, *sums, not slip_m))
        if number % 4 == 1 and (search := tracker.search()):
            modes = [
                Mode(
                    truth
                    @ rigid.from_planar(x, y)
                    @ rigid.planar_exp(rng.multivariate_normal([0] * 3, PEAK)),
                    PEAK,
                    height,
                    1.0,
                )
                for height, x, y in sorted(peaks(number), reverse=True)
            ]
            modes = [mode for mode in modes if covers(search, mode.map_from_base)]
            lead = modes[0].height - [*(mode.height for mode in modes), 4][1] if modes else 0
            tracker.update(Match(tuple(modes), lead, lambda lead=lead: lead * stretch_share))
        estimate, covariance = tracker.estimate()
        reason = judge(tracker.findings(covariance, False, True, True))
        rows.append(Row(reason, rigid.to_planar(rigid.inverse(estimate) @ truth), covariance))
    return rows


def covers(search, pose):
    offsets = [
        rigid.to_planar(rigid.inverse(search.centre(turn)) @ pose) for turn in search.turns_rad
    ]
    return any(
        np.abs(o[:2]).max() <= search.reach_m and abs(o[2]) < math.radians(0.7) for o in offsets
    )


def reasons(rows):
    return {row.reason for row in rows}


def assert_honest(rows):
    assert max(row.sigmas for row in rows) < 4


def test_a_distinct_peak_is_believed_after_some_metres_and_followed_through_turns():
    rows = track(200)
    assert reasons(rows[:7]) == {Reason.AMBIGUOUS} and reasons(rows[12:]) == {Reason.OK}
    assert np.abs([row.error[:2] for row in rows[30:]]).max() < 0.5
    assert_honest(rows)


def test_standing_still_confirms_nothing_and_sharpens_nothing():
    rows = track(200, step_m=0.0)
    assert reasons(rows) == {Reason.AMBIGUOUS} and np.allclose(
        rows[1].covariance, rows[-1].covariance
    )


def test_an_exact_start_is_held_by_dead_reckoning_while_the_map_fits_nowhere():
    exact = np.diag([0.25, 0.25, math.radians(0.1)]) ** 2
    rows = track(60, lambda _: NOISE, start=(0, 0, 0), prior=exact)
    assert (
        reasons(rows) == {Reason.MAP_DOES_NOT_FIT}
        and np.abs([row.error for row in rows]).max() < 0.01
    )


def test_a_road_that_repeats_is_never_believed_and_its_covariance_holds_both_places():
    rows = track(
        300, lambda n: [(11.0, 0, 0), (11 + 1.5 * math.sin(n / 30), -20, 0)], start=(-10, 0, 0)
    )
    assert reasons(rows) == {Reason.AMBIGUOUS}
    assert_honest(rows)


def test_a_faint_peak_is_believed_only_when_it_lasts():
    def faint(_):
        return [(7.0, 0, 0), (5.2, -14, 9)]

    rows = track(50, faint)
    assert reasons(rows[:25]) == {Reason.AMBIGUOUS} and rows[-1].reason is Reason.OK
    rows = track(200, lambda n: faint(n) if n % 40 < 16 else [(6.0, 0, 0), (5.2, -14, 9)])
    assert reasons(rows) == {Reason.AMBIGUOUS}


def test_a_likeness_that_only_one_stretch_shows_is_not_believed():
    def peaks(_):
        return [(8.0, 0, 0), (5.6, -14, 0)]

    assert track(40, peaks)[-1].reason is Reason.OK
    assert reasons(track(40, peaks, stretch_share=-0.3)) == {Reason.AMBIGUOUS}


def test_ok_ends_ten_metres_after_the_last_confirmation_and_returns_with_the_next():
    rows = track(120, lambda n: NOISE if 42 < n < 90 else true_peak(n))
    assert rows[49].reason is Reason.OK and reasons(rows[52:90]) == {Reason.MAP_DOES_NOT_FIT}
    assert rows[93].reason is Reason.OK and np.abs([row.error[:2] for row in rows[40:]]).max() < 0.8


def test_a_ridge_holds_the_track_sideways_only():
    rows = track(
        200,
        lambda n: (
            true_peak(n) if n < 30 else [(7 + math.sin(n * x) / 5, x, 0) for x in (-9, -3, 2, 8)]
        ),
    )
    assert reasons(rows[45:]) == {Reason.SIDEWAYS_ONLY}
    assert_honest(rows)


def test_a_passing_rival_is_set_aside_and_one_that_keeps_winning_replaces_the_track():
    rows = track(100, lambda n: [(9.0, 12, 0), (4.0, 0, 0)] if 40 < n < 54 else true_peak(n))
    assert Reason.INCONSISTENT_WITH_MOTION in reasons(rows[40:56]) and rows[-1].reason is Reason.OK
    assert np.abs([row.error[:2] for row in rows[20:]]).max() < 0.6
    rows = track(100, lost={41: (-12, 0)})  # The odometry has lied.
    assert reasons(rows[40:59]) == {Reason.INCONSISTENT_WITH_MOTION} and reasons(rows[70:]) == {
        Reason.OK
    }
    assert_honest(rows)


def test_one_unknown_step_costs_one_frame():
    rows = track(60, lost={42: (0.05, 0.1)})
    assert [n for n, row in enumerate(rows[12:], 13) if row.reason is not Reason.OK] == [42]


def test_after_a_long_gap_the_search_covers_the_uncertainty_and_finds_the_pose_again():
    rows = track(100, lost={42: (-45, 30)})
    assert not any(row.reason.accepted for row in rows[41:50]) and rows[-1].reason is Reason.OK
    assert_honest(rows)


def test_nothing_is_searched_or_accepted_when_the_uncertainty_is_too_wide():
    assert not any(row.reason.accepted for row in track(100, lost={42: (0, 500)})[41:])


@pytest.mark.parametrize("errors", [{"scale": 1.03}, {"scale": 0.95}, {"bias_deg": 0.15}], ids=str)
def test_the_odometrys_errors_are_learned_and_carry_the_pose_over_a_blind_stretch(errors):
    rows = track(400, lambda n: true_peak(n) if n < 300 else NOISE, **errors)
    assert reasons(rows[40:300]) == {Reason.OK} and np.hypot(*rows[-1].error[:2]) < 1
    assert_honest(rows)


def test_a_drive_may_begin_half_a_kilometre_off_the_map():
    rows = track(560, lambda n: true_peak(n) if n > 500 else [], start=(5, -5, math.radians(9)))
    assert reasons(rows[:500]) == {Reason.OFF_THE_MAP} and np.hypot(*rows[499].error[:2]) > 60
    assert rows[-1].reason is Reason.OK
    assert_honest(rows)


GOOD = Findings(False, True, True, False, 1.0, 8.0, 3.0, math.nan, 2.0, 2.0, 0.6, 0.2, 0.3)
UNHELD = {"since_confirmed_m": math.inf, "since_supported_m": math.inf}


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({}, Reason.OK),
        ({"lit": False}, Reason.OK),
        ({"along_sigma_m": 6}, Reason.SIDEWAYS_ONLY),
        ({"since_confirmed_m": 11}, Reason.SIDEWAYS_ONLY),
        ({"sideways_sigma_m": 2}, Reason.AMBIGUOUS),
        ({"yaw_sigma_deg": math.nan}, Reason.AMBIGUOUS),
        (UNHELD, Reason.AMBIGUOUS),
        (UNHELD | {"height": 4}, Reason.MAP_DOES_NOT_FIT),
        (UNHELD | {"map_share": 0.2}, Reason.OFF_THE_MAP),
        (UNHELD | {"lit": False}, Reason.TOO_LITTLE_SEEN),
        ({"contradicted": True}, Reason.INCONSISTENT_WITH_MOTION),
        ({"motion_known": False}, Reason.INCONSISTENT_WITH_MOTION),
        ({"calibration_bad": True}, Reason.BAD_CALIBRATION),
    ],
)
def test_each_finding_has_its_verdict(changes, reason):
    assert judge(dataclasses.replace(GOOD, **changes)) is reason
    assert reason.accepted == (reason in (Reason.OK, Reason.SIDEWAYS_ONLY))

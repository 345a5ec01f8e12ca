"""The localizer's parts on known scores, and the whole on the demo drive."""

import dataclasses
import json
import math
import shutil

import cv2
import numpy as np
import pytest
import rasterio
import rasterio.warp
import torch
from gccg_ros.localization import gates
from gccg_ros.localization.belief import Belief
from gccg_ros.localization.gates import Findings, Reason, Sight, judge
from gccg_ros.localization.lattice import NARROW
from gccg_ros.localization.matcher import correlate
from gccg_ros.localization.tracker import Search, Tracker

from gccg_ros.geometry import rigid
from gccg_ros.geometry.geodesy import GeoPose
from gccg_ros.models.matcher import build_matcher
from gccg_ros.recordings.kitti import KittiDrive
from gccg_ros_tools.evaluation.pose_scores import pose_error, summarise
from support import gccg, poses, refusal, summary

BASE_FROM_CENTRE = rigid.from_euler([21, 0, 0])


def test_correlation_finds_a_shifted_and_turned_query_below_a_cell():
    noise = np.random.default_rng(0).standard_normal((172, 172, 8), np.float32)
    field = cv2.GaussianBlur(noise, (0, 0), 2)
    x_m, y_m, yaw_rad = 7.3, -11.1, math.radians(6.4)
    ahead_m, left_m = np.meshgrid(
        (31.5 - np.arange(64)) * 0.625, (31.5 - np.arange(64)) * 0.625, indexing="ij"
    )
    rows = 85.5 - (x_m + math.cos(yaw_rad) * ahead_m - math.sin(yaw_rad) * left_m) / 0.625
    columns = 85.5 - (y_m + math.sin(yaw_rad) * ahead_m + math.cos(yaw_rad) * left_m) / 0.625
    query = cv2.remap(field, np.float32(columns), np.float32(rows), cv2.INTER_LINEAR)
    belief = Search(20, 10).belief(np.eye(4), np.eye(4))
    belief.update(correlate(query, field, NARROW), 0.02)
    peak = belief.peak(np.eye(4))
    assert peak[:2, 3] == pytest.approx([x_m, y_m], abs=0.1)
    assert rigid.yaw_of(peak) == pytest.approx(yaw_rad, abs=math.radians(0.2))


def scorer(true_centre, along_sigma_m, twin_m=None):
    """Scores of a world that fits at the truth and, optionally, at a twin further along."""

    def score(map_from_reference, lattice):
        yaws, x, y = np.ix_(lattice.yaws_rad, lattice.offsets_m, lattice.offsets_m)
        relative = rigid.inverse(true_centre) @ map_from_reference
        along, side = (relative[i, 0] * x + relative[i, 1] * y + relative[i, 3] for i in (0, 1))
        if twin_m is not None:
            along = np.minimum(np.abs(along), np.abs(along - twin_m))
        turn = np.degrees(yaws + rigid.yaw_of(relative))
        squares = (along / along_sigma_m) ** 2 + (side / 0.6) ** 2 + (turn / 1.2) ** 2
        return np.float32(np.maximum(10 - squares / 2, -6))

    return score


def track(frames, along_sigma_m, turn_deg=0.0, twin_until=0, step_m=1.0):
    """Each frame's error in the vehicle's frame, and its covariance."""
    truth, odom = rigid.from_euler([100, 50, 0], 0.8), np.eye(4)
    start = truth @ rigid.from_euler([-9, 12, 0], math.radians(-7.3))
    tracker, results = Tracker(start, odom, BASE_FROM_CENTRE, Search(20, 10)), []
    for number in range(frames):
        score = scorer(
            truth @ BASE_FROM_CENTRE, along_sigma_m, -14 if number < twin_until else None
        )
        estimate = tracker.step(odom, BASE_FROM_CENTRE, score)
        error = rigid.inverse(truth) @ estimate.map_from_base
        results.append(([*error[:2, 3], math.degrees(rigid.yaw_of(error))], estimate.covariance))
        motion = rigid.from_euler([step_m, 0, 0], math.radians(turn_deg))
        truth, odom = truth @ motion, odom @ motion
    return results


@pytest.mark.parametrize("turn_deg", [0, 2.5])
def test_the_tracker_converges_and_follows_turns(turn_deg):
    error, covariance = track(40, 1.5, turn_deg)[-1]
    assert np.abs(error).max() < 0.2 and np.sqrt(covariance[0, 0]) < 1.2


def test_two_hypotheses_are_carried_until_the_evidence_picks_one():
    results = track(70, 1.0, twin_until=30)
    assert np.sqrt(results[29][1][0, 0]) > 5 and np.sqrt(results[29][1][1, 1]) < 0.6
    assert np.abs(results[-1][0]).max() < 0.2 and np.sqrt(results[-1][1][0, 0]) < 1


def test_a_featureless_road_gives_a_covariance_that_is_long_along_it():
    error, covariance = track(40, 1e6)[-1]
    assert abs(error[1]) < 0.2 and np.sqrt(covariance[1, 1]) < 0.6
    assert abs(error[0]) < 2 * np.sqrt(covariance[0, 0]) and np.sqrt(covariance[0, 0]) > 8


@pytest.mark.parametrize(("peak", "lost"), [(5, False), (-2, True)])
def test_a_faint_match_is_given_time_and_a_missing_one_is_lost(peak, lost):
    truth, verdicts = np.eye(4), []
    tracker = Tracker(truth, truth, BASE_FROM_CENTRE, Search(20, 10))
    for _ in range(40):
        strong = scorer(truth @ BASE_FROM_CENTRE, 2.0)
        tracker.step(truth, BASE_FROM_CENTRE, lambda *where, s=strong: s(*where) + peak - 10)
        verdicts.append(tracker.lost)
        truth = truth @ rigid.from_euler([1, 0, 0])
    assert not any(verdicts[:20]) and any(verdicts) == lost


def test_standing_still_adds_no_evidence():
    results = track(30, 3.0, step_m=0)
    assert np.array_equal(results[0][1], results[-1][1])


def test_invented_cells_cannot_outvote_seen_ones():
    torch.manual_seed(0)
    network, layers = build_matcher(8, (8,)), torch.rand(1, 14, 192, 192) * 255
    torch.nn.init.constant_(network.query.head.bias, 10)  # Fully confident everywhere.
    layers[:, 3] = 128
    assert not network.describe_query(layers).any()
    layers[:, 3, :30, :30] = 255
    votes = network.describe_query(layers).norm(dim=1)[0]
    assert 0 < votes.sum() - votes[:10, :10].sum() <= 0.51 * votes[:10, :10].sum()


SIGHT = Sight(seen_share=0.4, brightness=150, contrast=30, roofed_share=0)
GOOD = Findings(SIGHT, 1.0, True, 8.0, 0.5, 12.0, True, 0.6, 0.2, 0.3)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({}, Reason.OK),
        ({"along_sigma_m": 6}, Reason.SIDEWAYS_ONLY),
        ({"along_sigma_m": 6, "evidence": 5}, Reason.SIDEWAYS_ONLY),
        ({"along_sigma_m": 6, "confirmed": False}, Reason.SIDEWAYS_ONLY),
        ({"along_sigma_m": 6, "confirmed": False, "evidence": 5}, Reason.AMBIGUOUS),
        ({"sideways_sigma_m": 2}, Reason.AMBIGUOUS),
        ({"yaw_sigma_deg": math.nan}, Reason.AMBIGUOUS),
        ({"evidence": gates.MIN_EVIDENCE / 2}, Reason.AMBIGUOUS),
        ({"evidence": -1}, Reason.AMBIGUOUS),
        ({"evidence": -1, "fit": -1}, Reason.MAP_DOES_NOT_FIT),
        ({"fit": -9}, Reason.MAP_DOES_NOT_FIT),
        ({"surprise": 30}, Reason.INCONSISTENT_WITH_MOTION),
        ({"motion_known": False}, Reason.INCONSISTENT_WITH_MOTION),
        ({"map_share": 0.3}, Reason.OFF_THE_MAP),
        ({"sight": dataclasses.replace(SIGHT, brightness=5)}, Reason.TOO_LITTLE_SEEN),
        ({"sight": dataclasses.replace(SIGHT, contrast=1)}, Reason.TOO_LITTLE_SEEN),
        ({"sight": dataclasses.replace(SIGHT, roofed_share=1)}, Reason.TOO_LITTLE_SEEN),
    ],
)
def test_each_finding_has_its_verdict(changes, reason):
    assert judge(dataclasses.replace(GOOD, **changes)) is reason
    assert reason.accepted == (reason in (Reason.OK, Reason.SIDEWAYS_ONLY))


@pytest.mark.parametrize("yaw_deg", [0, 30, 90])
def test_an_error_straight_ahead_is_along_and_not_sideways(yaw_deg):  # Field case 40.
    truth = GeoPose(49, 8.4, math.radians(yaw_deg))
    error = pose_error(truth.offset(math.cos(truth.yaw_rad), math.sin(truth.yaw_rad)), truth)
    assert (error.along_m, error.sideways_m, error.yaw_deg) == pytest.approx((1, 0, 0), abs=1e-4)


def errors_of(out, drive):
    """By frame: whether it was accepted, its error, and that error in sigmas."""
    truth, results = KittiDrive(drive).truth(), []
    for row in poses(out):
        pose = GeoPose(float(row["lat"]), float(row["lon"]), math.radians(float(row["yaw_deg"])))
        error = pose_error(pose, truth.at(int(row["stamp"].replace(".", ""))))
        ee, en, nn = (float(row[name]) for name in ("cov_ee", "cov_en", "cov_nn"))
        offset_m = np.array([error.east_m, error.north_m])
        sigmas = math.sqrt(offset_m @ np.linalg.solve([[ee, en], [en, nn]], offset_m))
        results.append(dataclasses.replace(error, accepted=row["accepted"] == "1", sigmas=sigmas))
    return results


def localize(drive, out, imagery=None, *options):
    imagery = imagery or drive / "aerial.tif"
    gccg("run", drive, "--map", imagery, "--out", out, *(options or ["--prior-offset=-12,9,-7"]))
    return out


@pytest.fixture(scope="module")
def demo(long_drive, tmp_path_factory):
    return localize(long_drive, tmp_path_factory.mktemp("localized"))


def rewritten_map(drive, path, change):
    with rasterio.open(drive / "aerial.tif") as source:
        profile, values = source.profile, source.read()
    values = change(profile, values)
    with rasterio.open(path, "w", **profile) as changed:
        changed.write(values)
    return path


def test_the_demo_drive_is_localized_to_its_lane_with_no_download(demo, long_drive):  # Case 41.
    header = "frame,stamp,lat,lon,yaw_deg,accepted,reason,cov_ee,cov_en,cov_nn,var_yaw"
    assert list(poses(demo)[0]) == header.split(",") and len(poses(demo)) == 80
    errors = errors_of(demo, long_drive)
    last = summarise(errors[-20:])
    assert last["accepted_share"] >= 0.5 and last["median_m"] < 1.5 and last["median_yaw_deg"] < 1
    assert max(error.sigmas for error in errors if error.accepted) < 4
    assert not errors[0].accepted
    assert "localization" in summary(demo)["latency_ms"]
    assert '"map": "data:image/' in (demo / "report.html").read_text()


def test_ground_truth_after_the_first_frame_changes_nothing(demo, long_drive, tmp_path):
    withheld = shutil.copytree(long_drive, tmp_path / "drive")
    for path in sorted((withheld / "oxts/data").iterdir())[1:]:
        path.unlink()
    options = ("--prior-offset=-12,9,-7", "--frames", ":30")
    assert poses(localize(withheld, tmp_path / "out", None, *options)) == poses(demo)[:30]


def test_a_reprojected_map_gives_the_same_poses(demo, long_drive, tmp_path):
    def to_mercator(profile, values):
        warped, transform = rasterio.warp.reproject(
            values,
            src_crs=profile["crs"],
            src_transform=profile["transform"],
            dst_crs="EPSG:32634",
            resampling=rasterio.warp.Resampling.cubic,
        )
        profile.update(
            crs="EPSG:32634", transform=transform, height=warped.shape[1], width=warped.shape[2]
        )
        return warped

    other = localize(
        long_drive, tmp_path / "out", rewritten_map(long_drive, tmp_path / "m.tif", to_mercator)
    )
    both = [
        (a, b)
        for a, b in zip(errors_of(demo, long_drive), errors_of(other, long_drive), strict=True)
        if a.accepted
    ]
    assert max(math.hypot(a.east_m - b.east_m, a.north_m - b.north_m) for a, b in both) < 0.4


def test_a_shifted_map_shows_as_bias_and_not_as_scatter(demo, long_drive, tmp_path):  # Case 33.
    def two_metres_east(profile, values):
        profile["transform"] = rasterio.Affine.translation(2, 0) * profile["transform"]
        return values

    imagery = rewritten_map(long_drive, tmp_path / "m.tif", two_metres_east)
    scoring = ("--starts", 1, "--queries", "both", "--out", tmp_path / "scores.json")
    gccg("evaluate", "poses", long_drive, "--map", imagery, *scoring)
    shifted = json.loads((tmp_path / "scores.json").read_text())["rows"]["both, last 20"]
    plain = summarise(errors_of(demo, long_drive)[-20:])
    assert shifted["bias_east_m"] - plain["bias_east_m"] == pytest.approx(2, abs=0.4)
    assert shifted["scatter_m"] < 0.6


def test_nothing_is_accepted_on_another_places_imagery(long_drive, tmp_path):
    imagery = rewritten_map(long_drive, tmp_path / "m.tif", lambda _, values: values[:, ::-1, ::-1])
    assert summary(localize(long_drive, tmp_path / "out", imagery))["accepted"] == 0


def test_nothing_is_accepted_wrongly_from_a_start_100_m_off(long_drive, tmp_path):
    out = localize(long_drive, tmp_path, None, "--prior-offset=-45,89,0")  # Back along the road.
    assert all(error.sigmas < 4 for error in errors_of(out, long_drive) if error.accepted)
    assert "ok" not in {row["reason"] for row in poses(out)[:40]}


def test_darkness_a_lost_frame_and_no_imagery_each_have_their_reason(own_drive, tmp_path):
    dark = own_drive / "image_02/data/0000000002.png"
    cv2.imwrite(str(dark), cv2.imread(str(dark)) // 30)
    (own_drive / "image_02/data/0000000004.png").unlink()
    rows = poses(localize(own_drive, tmp_path / "out"))
    assert (rows[2]["reason"], rows[4]["reason"], rows[4]["lat"]) == (
        "too_little_seen",
        "skipped",
        "",
    )
    far = poses(
        localize(own_drive, tmp_path / "far", None, "--start", "48.1,11.5,0", "--frames", ":2")
    )
    assert [row["reason"] for row in far] == ["off_the_map"] * 2


def test_a_source_without_truth_asks_for_a_start(own_drive, tmp_path):
    shutil.rmtree(own_drive / "oxts")
    assert "--start LAT,LON,YAW_DEG" in refusal(
        "run", own_drive, "--map", own_drive / "aerial.tif", "--out", tmp_path / "o"
    )


def test_single_frames_are_scored_by_the_benchmarks_protocol(long_drive, tmp_path):
    scoring = (
        "--single-frame",
        "--frames",
        "60:62",
        "--queries",
        "projections",
        "--out",
        tmp_path / "s.json",
    )
    gccg("evaluate", "poses", long_drive, "--map", long_drive / "aerial.tif", *scoring)
    rows = json.loads((tmp_path / "s.json").read_text())["rows"]
    assert [row["count"] for row in rows.values()] == [2, 2]
    assert rows["projections"]["sideways_3"] == 1


def test_simulated_drives_are_scored_by_kind_and_on_a_wrong_map(real_data, tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos/pardubice").symlink_to(real_data("orthophotos/pardubice"))
    options = ("--drives", 1, "--queries", "both", "--out", tmp_path / "scores.json")
    gccg("evaluate", "simulation", tmp_path / "photos", *options)
    rows = json.loads((tmp_path / "scores.json").read_text())["rows"]
    assert rows["both, with a stop"]["count"] == 66 and rows["both, last 20"]["median_m"] < 1.5
    assert rows["both, wrong map"]["accepted_share"] == 0


def test_moving_alone_makes_no_pose_likelier():
    belief, even = Belief(NARROW, np.eye(4), np.eye(4), 50, 0.3), np.zeros((25, 97, 97), np.float32)
    for _ in range(15):
        belief.move(rigid.from_euler([3.1, 0.2, 0], 0.004), NARROW)
        belief.update(even, 0.2)
    assert belief.surface()[48, 48] > -0.5

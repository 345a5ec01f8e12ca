"""The whole localizer, on the demo drive and on a real one."""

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

from gccg_ros.fusion.fix import Reason
from gccg_ros.geometry import rigid
from gccg_ros.geometry.geodesy import GeoPose
from gccg_ros.localizer import Start
from gccg_ros.maps.open_map import open_map
from gccg_ros.models.matcher import build_matcher
from gccg_ros.pipeline import Pipeline, PipelineSettings
from gccg_ros.recordings.kitti import KittiDrive
from gccg_ros.sensors.frame import Frame
from gccg_ros_tools.evaluation.pose_scores import pose_error, summarise
from support import errors_of, gccg, nuscenes_frame, poses, refusal, summary


def test_invented_cells_cannot_outvote_seen_ones():
    torch.manual_seed(0)
    network, layers = build_matcher(8, (8,)), torch.rand(1, 14, 192, 192) * 255
    torch.nn.init.constant_(network.query.head.bias, 10)  # Fully confident everywhere.
    layers[:, 3] = 128
    assert not network.describe_query(layers).any()
    layers[:, 3, :30, :30] = 255
    votes = network.describe_query(layers).norm(dim=1)[0]
    assert 0 < votes.sum() - votes[:10, :10].sum() <= 0.51 * votes[:10, :10].sum()


@pytest.mark.parametrize("yaw_deg", [0, 30, 90])
def test_an_error_straight_ahead_is_along_and_not_sideways(yaw_deg):
    truth = GeoPose(49, 8.4, math.radians(yaw_deg))
    error = pose_error(truth.offset(math.cos(truth.yaw_rad), math.sin(truth.yaw_rad)), truth)
    assert (error.along_m, error.sideways_m, error.yaw_deg) == pytest.approx((1, 0, 0), abs=1e-4)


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


def test_the_demo_drive_is_localized_to_its_lane_with_no_download(demo, long_drive):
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


def test_a_shifted_map_shows_as_bias_and_not_as_scatter(demo, long_drive, tmp_path):
    def two_metres_east(profile, values):
        profile["transform"] = rasterio.Affine.translation(2, 0) @ profile["transform"]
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


def test_darkness_a_lost_image_and_a_lost_scan_each_have_their_reason(own_drive, tmp_path):
    dark = own_drive / "image_02/data/0000000002.png"
    cv2.imwrite(str(dark), cv2.imread(str(dark)) // 30)
    (own_drive / "image_02/data/0000000004.png").unlink()
    (own_drive / "velodyne_points/data/0000000006.bin").unlink()
    rows = poses(localize(own_drive, tmp_path / "out"))
    assert [row["reason"] for row in rows[2:7:2]] == ["too_little_seen"] * 2 + ["skipped"]
    assert errors_of(tmp_path / "out", own_drive)[6].sigmas < 3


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


@pytest.fixture(scope="module")
def real_tile(real_data):
    return real_data("kitti/aerial_0002.tif")


def test_the_real_drive_is_found_on_its_real_tile(kitti, real_tile, tmp_path):
    errors = errors_of(localize(kitti, tmp_path, real_tile), kitti)
    assert max(error.distance_m for error in errors) < 2 and max(e.sigmas for e in errors) < 4
    last = summarise(errors[-20:])
    assert last["accepted_share"] == 1 and last["median_m"] < 1 and last["median_yaw_deg"] < 0.5


def test_the_real_drive_is_not_found_on_another_real_road(kitti, real_data, tmp_path):
    with rasterio.open(tile := real_data("kitti/aerial_0009.tif")) as file:
        (lon_deg,), (lat_deg,) = rasterio.warp.transform(
            file.crs, "EPSG:4326", *zip(file.xy(1000, 540))
        )
    out = localize(kitti, tmp_path, tile, "--start", f"{lat_deg},{lon_deg},73")
    assert set(summary(out)["reasons"]) <= {"map_does_not_fit", "ambiguous"}


def test_the_real_drive_is_not_found_backwards_on_its_own_road(kitti, real_tile, tmp_path):
    true = KittiDrive(kitti).truth().at(KittiDrive(kitti).frame(0).stamp_ns).offset(20, 5)
    start = f"{true.lat_deg},{true.lon_deg},{math.degrees(true.yaw_rad) + 182}"
    assert summary(localize(kitti, tmp_path, real_tile, "--start", start))["accepted"] == 0


def test_standing_on_another_real_rig_accepts_nothing_wrong(real_data):
    folder = real_data("nuscenes")
    with rasterio.open(folder / "aerial.tif") as file:
        (lon_deg,), (lat_deg,) = rasterio.warp.transform(
            file.crs, "EPSG:4326", *zip(file.xy(640, 640))
        )
    global_from_base = np.array(json.loads((folder / "calib.json").read_text())["ego2global"])
    truth, frame = GeoPose(lat_deg, lon_deg, rigid.yaw_of(global_from_base)), nuscenes_frame(folder)
    pipeline = Pipeline(PipelineSettings(check_calibration=False))
    pipeline.localize_from(truth.offset(10, -10, 0.1), open_map(str(folder / "aerial.tif")))
    rng, (scan,) = np.random.default_rng(0), frame.scans
    for number in range(10):
        noise_m = np.float32(rng.normal(0, 0.01, scan.points_lidar_m.shape))
        scans = (dataclasses.replace(scan, points_lidar_m=scan.points_lidar_m + noise_m),)
        fix = pipeline.process(Frame(number * 10**8, frame.images, scans)).fix
        assert fix.reason in (Reason.AMBIGUOUS, Reason.MAP_DOES_NOT_FIT)
        assert pose_error(fix.pose, truth, fix).sigmas < 4


def test_an_exact_start_holds_from_the_first_row(long_drive, tmp_path):
    exact = ("--set", "start_radius_m=0", "--set", "start_yaw_deg=0", "--set", "map_error_m=0")
    out = localize(long_drive, tmp_path, None, "--prior-offset=0,0,0", "--frames", ":15", *exact)
    assert max(error.distance_m for error in errors_of(out, long_drive)) < 0.4
    assert max(float(row["cov_ee"]) for row in poses(out)) < 0.3


def test_a_hole_in_the_recording_loses_neither_the_start_nor_the_track(long_drive, tmp_path):
    drive = shutil.copytree(long_drive, tmp_path / "drive")
    for number in (*range(4), *range(30, 50)):
        (drive / f"velodyne_points/data/{number:010d}.bin").unlink()
    true = KittiDrive(long_drive).truth().at(KittiDrive(long_drive).frame(0).stamp_ns)
    start = f"{true.lat_deg},{true.lon_deg},{math.degrees(true.yaw_rad)}"
    out = localize(drive, tmp_path / "out", None, "--start", start, "--set", "start_radius_m=0.5")
    errors = errors_of(out, long_drive)
    assert len(errors) == 80 and max(error.sigmas for error in errors) < 4 and errors[29].accepted
    assert not any(error.accepted for error in errors[30:51])
    assert errors[-1].accepted and errors[-1].distance_m < 1


def test_the_shipped_matcher_is_a_cue_that_finds_the_pose_with_the_generated_image(
    long_drive, tmp_path
):
    options = ("--set", "matcher=matcher", "--set", "query=generated", "--frames", "50:")
    assert (
        errors_of(localize(long_drive, tmp_path, None, *options), long_drive)[-1].distance_m < 1.5
    )


def test_a_click_that_claims_half_a_metre_does_not_move_the_poses(kitti, real_tile):
    drive, pipeline, errors_m = KittiDrive(kitti), Pipeline(), []
    truth, frames = drive.truth(), [drive.frame(number) for number in drive.numbers[:30]]
    rviz = np.diag([0.5, 0.5, math.pi / 12]) ** 2
    click = Start(truth.at(frames[0].stamp_ns).offset(4, 0), added_covariance=rviz)
    pipeline.localize_from(click, open_map(str(real_tile)))
    for frame in frames:
        if (fix := pipeline.process(frame).fix).accepted:
            errors_m.append(pose_error(fix.pose, truth.at(frame.stamp_ns)).distance_m)
    assert errors_m and max(errors_m) < 1.5

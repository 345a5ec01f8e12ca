"""A vehicle's own recording, with GNSS, wheels, a gyro and cameras; and what a run hands back."""

import dataclasses
import json
import math

import numpy as np
import pytest
from evo.core import metrics, sync
from evo.tools.file_interface import read_tum_trajectory_file
from rosbags.highlevel import AnyReader

import bags
from gccg_ros.api import Pipeline, open_map, open_recording
from gccg_ros.geometry import rigid
from support import errors_of, gccg, numbers_in, picture, poses, refusal, summary
from vehicle import frames_and_truth, with_gnss, write_bag


@pytest.fixture(scope="module")
def gnss_bag(long_drive, tmp_path_factory):
    frames = with_gnss(frames_and_truth(long_drive, 45), range(20))
    return write_bag(tmp_path_factory.mktemp("gnss") / "bag", frames)


@pytest.fixture(scope="module")
def gnss_run(gnss_bag, long_drive, tmp_path_factory):
    out = tmp_path_factory.mktemp("gnss_run")
    imagery, record = long_drive / "aerial.tif", out / "run.mcap"
    return out, gccg("run", gnss_bag, "--map", imagery, "--out", out, "--record", record)


def test_real_gnss_for_two_seconds_is_all_the_start_that_it_needs(kitti, real_data, tmp_path):
    bag = write_bag(tmp_path / "bag", with_gnss(frames_and_truth(kitti), range(20)), truth=False)
    gccg("run", bag, "--map", real_data("kitti/aerial_0002.tif"), "--out", tmp_path / "out")
    errors, rows = errors_of(tmp_path / "out", kitti), poses(tmp_path / "out")
    assert len(errors) == len(frames_and_truth(kitti)) and rows[-1]["reason"] == "ok"
    assert max(error.distance_m for error in errors[15:]) < 2
    assert max(float(row["cov_ee"]) + float(row["cov_nn"]) for row in rows[15:]) < 2.5**2
    assert "error_m" not in summary(tmp_path / "out")


def test_the_summary_and_evo_agree_on_the_error(gnss_run, long_drive):
    out, printed = gnss_run
    files = (read_tum_trajectory_file(out / name) for name in ("truth.tum", "trajectory.tum"))
    ape = metrics.APE(metrics.PoseRelation.translation_part)
    ape.process_data(sync.associate_trajectories(*files))
    errors_m = [error.distance_m for error in errors_of(out, long_drive)]
    assert len(errors_m) == 45 and ape.error == pytest.approx(errors_m, abs=0.01)
    figures = dict(zip(("p50", "p95", "max"), np.percentile(errors_m, [50, 95, 100]), strict=True))
    assert summary(out)["error_m"] == pytest.approx(figures, abs=0.01) and figures["p50"] < 1.5
    assert f"{summary(out)['reasons']['ok']} ok, " in printed and "(mostly " in printed


def test_the_track_and_the_record_hold_every_pose(gnss_run):
    out, rows = gnss_run[0], poses(gnss_run[0])
    features = json.loads((out / "track.geojson").read_text())["features"]
    points = [point for feature in features for point in feature["geometry"]["coordinates"][1:]]
    assert np.allclose(points, [[float(row["lon"]), float(row["lat"])] for row in rows], 0, 1e-7)
    with AnyReader([out / "run.mcap"]) as reader:
        counts = {name: topic.msgcount for name, topic in reader.topics.items()}
        *_, (connection, _, data) = reader.messages(reader.topics["/odometry/global"].connections)
        position = reader.deserialize(data, connection.msgtype).pose.pose.position
    assert counts["/odometry/global"] == counts["/overhead/image"] == 45
    assert counts["/pose/fix"] == summary(out)["accepted"]
    last = np.loadtxt(out / "trajectory.tum")[-1]
    assert [position.x, position.y] == pytest.approx(last[1:3], abs=1e-4)


def test_the_api_gives_the_commands_poses(gnss_bag, gnss_run, long_drive):
    pipeline = Pipeline()
    pipeline.localize_on(open_map(str(long_drive / "aerial.tif")))
    fixes = [pipeline.process(entry.load()).fix for entry in open_recording(gnss_bag)]
    expected = [float(row["lat"]) for row in poses(gnss_run[0])]
    assert [fix.pose.lat_deg for fix in fixes] == pytest.approx(expected, abs=1e-8)


def test_a_fix_is_a_sensor_or_the_truth_but_never_both(drive, tmp_path):
    records = bags.plain_records(drive, 2)
    for frame, true in frames_and_truth(drive, 2):
        fix, imu = bags.gnss(frame.stamp_ns, "base_link", true)
        records = [(frame.stamp_ns, "/fix", fix), (frame.stamp_ns, "/imu", imu), *records]
    bag = bags.write(tmp_path / "bag", sorted(records, key=lambda record: record[0]))
    run = ("run", bag, "--map", drive / "aerial.tif", "--out", out := tmp_path / "out")
    gccg(*run)
    assert "error_m" not in summary(out) and errors_of(out, drive)[0].distance_m < 0.1
    gccg(*run, "--prior-offset=90,0,0")
    assert summary(out)["error_m"]["p50"] > 60
    twice = ("--truth-topic", "/fix", "--gnss-topic", "/fix")
    assert "both a sensor and the truth" in refusal(*run, *twice)


def test_a_start_needs_no_heading(long_drive, tmp_path):
    true = frames_and_truth(long_drive, 1)[0][1].offset(5, -5)
    start = f"{true.lat_deg},{true.lon_deg}"
    gccg("run", long_drive, "--map", long_drive / "aerial.tif", "--start", start, "--out", tmp_path)
    errors = errors_of(tmp_path, long_drive)
    assert errors[-1].accepted and errors[-1].distance_m < 1.5
    assert max(error.sigmas for error in errors) < 4


def test_the_doctor_tells_a_fitting_map_from_one_of_another_place(gnss_bag, long_drive, tmp_path):
    check = ("doctor", gnss_bag, "--map", long_drive / "aerial.tif", "--out", tmp_path / "a.png")
    assert "poses are ok" in gccg(*check)
    away = ("--start", "48.1,11.5,0", "--gnss-topic", "none", "--frames", ":3")
    assert "No imagery lies within 1 km" in refusal(*check[:-1], tmp_path / "b.png", *away)


def test_twists_alone_and_a_tilted_gyro_are_read_with_their_deviations(drive, tmp_path):
    def vector(x=0.0, y=0.0, z=0.0):
        return bags.new("geometry_msgs/Vector3", x, y, z)

    records = bags.plain_records(drive)
    first_ns, upside_down = records[0][0], rigid.from_euler([0, 0, 1], 0, 0, math.pi)
    records.append((first_ns, "/tf_static", bags.tf(first_ns, ("base_link", "imu", upside_down))))
    for stamp_ns in range(first_ns - 10**8, first_ns + 5 * 10**8, 2 * 10**7):
        rates = bags.new("geometry_msgs/Twist", vector(10.0), vector())
        twist = bags.new("geometry_msgs/TwistWithCovariance", rates, np.eye(6).ravel() * 0.04)
        head = bags.header(stamp_ns, "base_link")
        wheels = bags.new("geometry_msgs/TwistWithCovarianceStamped", head, twist)
        spread, level = np.eye(3).ravel() * 1e-4, bags.quaternion(np.eye(4))
        parts = level, spread, vector(z=-0.2), spread, vector(), spread
        imu = bags.new("sensor_msgs/Imu", bags.header(stamp_ns, "imu"), *parts)
        records += [(stamp_ns, "/vehicle/twist", wheels), (stamp_ns, "/imu/data", imu)]
    bag = bags.write(tmp_path / "bag", sorted(records, key=lambda record: record[0]))
    first, *_, last = (entry.load() for entry in open_recording(bag))
    assert last.odom_from_base[0, 3] - first.odom_from_base[0, 3] == pytest.approx(3)
    assert last.odometry_sigma == pytest.approx([0.2] * 3)
    assert (last.gyro.yaw_rate_rad_s, last.gyro.sigma_rad_s) == pytest.approx((0.2, 0.01))


def test_all_cameras_serve_at_their_own_stamps_and_a_dead_one_stops_nothing(long_drive, tmp_path):
    def with_a_rear_camera(number, frame):
        (front,), backwards = frame.images, rigid.from_planar(0, 0, math.pi)
        rear = dataclasses.replace(
            front,
            rgb=np.full_like(front.rgb, (200, 60, 60)),
            base_from_camera=backwards @ front.base_from_camera,
            offset_s=-0.04,
            number=1,
        )
        images = (front, rear) if number < 4 else (rear,) if number < 8 else ()
        return dataclasses.replace(frame, images=images)

    frames = enumerate(frames_and_truth(long_drive, 14))
    bag = write_bag(tmp_path / "bag", [(with_a_rear_camera(n, f), true) for n, (f, true) in frames])
    loaded = [entry.load() for entry in open_recording(bag)]
    assert [list(frame.cameras) for frame in loaded] == [[0, 1]] * 4 + [[1]] * 4 + [[]] * 6
    assert loaded[5].images[0].offset_s == pytest.approx(-0.04)

    options = ("--map", long_drive / "aerial.tif", "--view", "surround")
    gccg("run", bag, "--out", out := tmp_path / "out", *options)
    assert numbers_in(out / "overhead") == list(range(14)) and len(errors_of(out, long_drive)) == 14
    behind, ahead = picture(out, "i_rsi", 3)[[260, 124], 192].astype(int)
    assert behind[0] > 2 * behind[1] and 0 < ahead[0] < 1.5 * ahead[1]

"""A log that is written here in Ford's layout.

Its world is level ground, and a wall whose face is 12 m ahead of the body's origin.
"""

import logging
import math
import shutil

import numpy as np
import pytest
import velodyne_decoder
import yaml

import bags
from gccg_ros.files import write_image
from gccg_ros.geometry import rigid
from gccg_ros.geometry.geodesy import GeoPose, LocalFrame
from gccg_ros.recordings.open_source import open_source
from gccg_ros.recordings.settings import SourceSettings
from gccg_ros.recordings.source import ALL_FRAMES
from support import difference, gccg, numbers_in, picture, refusal

START_NS = 1_501_822_123_000_000_000
GROUND_BELOW_BODY_M, WALL_M = 0.3, 12.0
Z_UP = rigid.from_euler([0, 0, 0], roll_rad=np.pi)
BODY_FROM_LIDAR = {
    "red": rigid.from_euler([1.0, -0.3, -1.4]) @ Z_UP,
    "yellow": rigid.from_euler([1.0, -0.6, -1.3], roll_rad=-0.5) @ Z_UP,
    "blue": rigid.from_euler([1.0, 0.3, -1.4], yaw_rad=np.pi / 2) @ Z_UP,
    "green": rigid.from_euler([1.0, 0.6, -1.3], roll_rad=0.5) @ Z_UP,
}
BODY_FROM_CAMERA = rigid.rigid([[0, 0, 1], [1, 0, 0], [0, 1, 0]], [1.5, 0, -1.2])
ELEVATIONS_RAD = np.radians([a + i * 4 / 3 for i in range(16) for a in (-30.67, -9.33)])
"""Of an HDL-32E's lasers, in firing order."""
BLOCK = np.dtype(
    [("flag", "<u2"), ("azimuth", "<u2"), ("returns", [("range", "<u2"), ("intensity", "u1")], 32)]
)


def packets(body_from_lidar, stamp_ns):
    clockwise_rad = np.arange(180 * 12)[:, None] * 2 * np.pi / (180 * 12)
    flat = np.cos(ELEVATIONS_RAD)
    rays = np.dstack(
        np.broadcast_arrays(
            flat * np.cos(clockwise_rad), -flat * np.sin(clockwise_rad), np.sin(ELEVATIONS_RAD)
        )
    )
    rays, origin = rays @ body_from_lidar[:3, :3].T, body_from_lidar[:3, 3]
    to_ground = (GROUND_BELOW_BODY_M - origin[2]) / np.maximum(rays[..., 2], 1e-9)
    range_m = np.minimum(to_ground, (WALL_M - origin[0]) / np.maximum(rays[..., 0], 1e-9))
    blocks = np.zeros(len(rays), BLOCK)
    blocks["flag"], blocks["azimuth"] = 0xEEFF, np.rint(np.degrees(clockwise_rad[:, 0]) * 100)
    blocks["returns"]["range"] = np.where(range_m < 60, np.rint(range_m / 0.002), 0)
    for number, twelve in enumerate(blocks.reshape(180, 12)):
        time_ns = stamp_ns + number * 552_960
        tail = np.uint32(time_ns // 1000 % 3_600_000_000).tobytes() + b"\x37\x21"
        stamp = bags.header(time_ns, "").stamp
        yield bags.new(
            "velodyne_msgs/VelodynePacket", stamp, np.frombuffer(twelve.tobytes() + tail, np.uint8)
        )


def write_extrinsics(path, child, matrix):
    parts = {
        "translation": dict(zip("xyz", matrix[:3, 3].tolist(), strict=True)),
        "rotation": dict(zip("xyzw", rigid.quaternion_of(matrix).tolist(), strict=True)),
    }
    path.write_text(
        yaml.safe_dump(
            {"header": {"frame_id": "body"}, "child_frame_id": child, "transform": parts}
        )
    )


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("ford")
    log, calibration = root / "2017-08-04/V2/Log1", root / "Calibration-V2/V2"
    calibration.mkdir(parents=True)
    write_extrinsics(
        calibration / "cameraFrontLeft_body.yaml", "camera_front_left", BODY_FROM_CAMERA
    )
    k = [945.4, 0, 855.5, 0, 945.7, 566.4, 0, 0, 1]
    (calibration / "cameraFrontLeftIntrinsics.yaml").write_text(
        yaml.safe_dump({"K": k, "D": [-0.2, 0, 0, 0, 0]})
    )
    image = np.full((860, 1656, 3), (200, 30, 30), np.uint8)
    image[:, 856:] = (30, 30, 200)  # Red on the left, blue on the right.
    for number in range(7):
        write_image(
            log / f"2017-08-04-V2-Log1-FL/{(START_NS + number * 66_667_000) // 1000}.png", image
        )
    records = []
    for phase, (colour, mount) in enumerate(BODY_FROM_LIDAR.items()):
        write_extrinsics(calibration / f"lidar{colour.title()}_body.yaml", f"lidar_{colour}", mount)
        for stamp_ns in range(START_NS + phase * 12_000_000, START_NS + 300_000_000, 100_000_000):
            scan = bags.new(
                "velodyne_msgs/VelodyneScan",
                bags.header(stamp_ns, "velodyne"),
                list(packets(mount, stamp_ns)),
            )
            records.append((stamp_ns + 100_000_000, f"/lidar_{colour}_scan", scan))
    for stamp_ns in range(START_NS, START_NS + 400_000_000, 50_000_000):
        for topic, north_m in (("/pose_ground_truth", 10), ("/pose_raw", 13)):
            pose = bags.pose(rigid.from_euler([north_m, 20, -1]))
            records.append(
                (
                    stamp_ns,
                    topic,
                    bags.new("geometry_msgs/PoseStamped", bags.header(stamp_ns, "map"), pose),
                )
            )
        records.append(
            (stamp_ns, "/tf", bags.tf(stamp_ns, ("odom", "body", rigid.from_euler([10, 20, -1]))))
        )
    bags.write(log / "2017-08-04-V2-Log1.bag", sorted(records, key=lambda record: record[0]))
    return root


@pytest.fixture
def log(root):
    return root / "2017-08-04/V2/Log1"


def test_packets_of_four_lidars_land_on_the_wall_and_the_ground(log):
    frame = next(open_source(log, SourceSettings()).entries(ALL_FRAMES)).load()
    assert len(frame.scans) == 4 and frame.odom_from_base is None
    for scan in frame.scans:
        x_m, y_m, z_m = rigid.apply(scan.base_from_lidar, scan.points_lidar_m.T)
        ahead = (np.abs(y_m) < 3) & (z_m > 0) & (x_m > 0)
        assert np.median(x_m[ahead]) == pytest.approx(WALL_M, abs=0.02)
        assert np.median(z_m[(x_m < 0) & (x_m > -8)]) == pytest.approx(
            -GROUND_BELOW_BODY_M, abs=0.02
        )
        assert scan.times_s.min() == pytest.approx(0, abs=0.002) and scan.times_s.max() < 0.101


def test_north_east_down_poses_become_east_north_up(log):
    truth = open_source(log, SourceSettings()).truth().at(START_NS + 75_000_000)
    local = LocalFrame(GeoPose(42.294319, -83.223275)).to_local(truth)
    assert local[:2, 3] == pytest.approx([20, 10], abs=1e-3)
    assert math.degrees(truth.yaw_rad) == pytest.approx(90, abs=0.01)


def test_the_log_and_its_conversion_give_the_same_pictures(log, tmp_path, caplog):
    with caplog.at_level(logging.INFO):
        gccg("run", log, "--out", tmp_path / "log")
    assert "5 of 7 images fall in the time of the bag" in caplog.text
    assert numbers_in(tmp_path / "log/overhead") == [0, 1, 2]
    cp_rsi, wall_row = picture(tmp_path / "log", "cp_rsi", 0), int((40 - 10.5) * 4.8)
    assert tuple(cp_rsi[wall_row, 80]) == (200, 30, 30) and tuple(cp_rsi[wall_row, 110]) == (
        30,
        30,
        200,
    )
    assert not cp_rsi[: wall_row - 1].any()
    gccg("convert", log, "--out", tmp_path / "bag")
    gccg("run", tmp_path / "bag", "--out", tmp_path / "out")
    assert (difference(picture(tmp_path / "out", "cp_rsi", 0), cp_rsi) > 1).mean() < 0.002


def test_the_separate_downloads_are_asked_for(root, log, tmp_path):
    bag = shutil.copy(next(log.glob("*.bag")), tmp_path)
    command = ("run", bag, "--out", tmp_path / "out", "--frames", ":1")
    assert "--image-folder DIR" in refusal(*command)
    command += ("--image-folder", next(log.glob("*-FL")))
    assert "--calibration DIR" in refusal(*command)
    gccg(*command, "--calibration", root / "Calibration-V2")


def test_fords_lidar_calibration_is_the_stock_one(real_data):
    fords = yaml.safe_load(real_data("ford/lidarIntrinsics.yaml").read_text())["lasers"]
    stock = yaml.safe_load(
        velodyne_decoder.Calibration.default_calibs[velodyne_decoder.Model.HDL32E].to_string()
    )["lasers"]
    for name in ("vert_correction", "rot_correction", "dist_correction"):
        assert [laser[name] for laser in fords] == pytest.approx(
            [laser.get(name, 0) for laser in stock], abs=2e-4
        )

"""Users' own recordings."""

import copy
import dataclasses
import re

import cv2
import numpy as np
import pytest
import yaml

import bags
from gccg_ros.geometry import rigid
from gccg_ros.recordings.bag_files import Bag
from gccg_ros.recordings.kitti import KittiDrive
from gccg_ros.recordings.open_source import open_source
from gccg_ros.recordings.settings import SourceSettings
from gccg_ros.recordings.source import ALL_FRAMES
from gccg_ros.recordings.velodyne import PacketDecoder
from gccg_ros.sensors.clouds import decode_cloud
from support import PICTURES, difference, gccg, numbers_in, picture, poses, refusal, summary


def assert_same_pictures(bag, reference, out, *options, count=4, same_survey=True):
    """Rounding may move a return across a cell's edge, so a few pixels may differ. Another base
    frame or no intensity gives another survey, and so only a like picture."""
    gccg("run", bag, "--out", out, "--backend", "onnx", *options)
    assert numbers_in(out / "overhead") == list(range(count))
    for kind in PICTURES:
        apart = difference(picture(out, kind, count - 1), picture(reference, kind, count - 1))
        if same_survey or kind.endswith("rsi"):
            assert (apart > 1).mean() < 0.002, kind
        assert np.median(apart) < 8, kind


def frames_of(path, **settings):
    return [
        entry.load() for entry in open_source(path, SourceSettings(**settings)).entries(ALL_FRAMES)
    ]


@pytest.fixture(scope="module")
def records(drive):
    return bags.plain_records(drive)


@pytest.fixture(scope="module")
def kitti_run(kitti, tmp_path_factory):
    out = tmp_path_factory.mktemp("kitti_run")
    gccg("run", kitti, "--out", out, "--frames", ":4", "--backend", "onnx")
    return out


def test_our_own_bag_gives_the_folders_pictures_and_poses(drive, drive_run, tmp_path):
    gccg("convert", drive, "--out", tmp_path / "bag")
    located = ("--map", drive / "aerial.tif", "--prior-offset=3,4,5")
    assert_same_pictures(tmp_path / "bag", drive_run, tmp_path / "out", *located, count=8)
    gccg("run", drive, "--out", tmp_path / "folder", *located)
    ours, folders = poses(tmp_path / "out")[-1], poses(tmp_path / "folder")[-1]
    assert ours["stamp"] == folders["stamp"]
    assert float(ours["lat"]) == pytest.approx(float(folders["lat"]), abs=1e-6)
    assert "exists and is not an empty folder" in refusal(
        "convert", drive, "--out", tmp_path / "bag"
    )


def test_our_bag_repeats_static_tf_in_one_latched_message_with_humbles_qos(drive, tmp_path):
    """7, 8 and, as far as it can be told without Humble, 50."""
    gccg("convert", drive, "--out", tmp_path / "bag", "--frames", ":3")
    static = [message for _, message in Bag(tmp_path / "bag").messages(["/tf_static"])]
    assert [[t.child_frame_id for t in m.transforms] for m in static] == [
        ["camera_optical", "lidar"]
    ] * 3
    metadata = yaml.safe_load((tmp_path / "bag/metadata.yaml").read_text())[
        "rosbag2_bagfile_information"
    ]
    topics = {
        t["topic_metadata"]["name"]: t["topic_metadata"]
        for t in metadata["topics_with_message_count"]
    }
    assert set(topics) == {"/tf_static", "/ground_truth", "/camera_info", "/image", "/points"}
    assert (metadata["storage_identifier"], metadata["relative_file_paths"]) == (
        "sqlite3",
        ["bag.db3"],
    )
    assert all(isinstance(topic["offered_qos_profiles"], str) for topic in topics.values())
    assert yaml.safe_load(topics["/tf_static"]["offered_qos_profiles"])[0]["durability"] == 1


def test_a_bag_in_kitti2bags_habits_gives_the_folders_pictures(kitti, kitti_run, tmp_path):
    lines = (kitti.parent / "calib_cam_to_cam.txt").read_text().splitlines()[1:]
    raw = {line.split(":")[0]: np.array(line.split()[1:], float) for line in lines}
    p, records = raw["P_rect_02"].reshape(3, 4), []
    only_baseline = rigid.from_euler(np.linalg.solve(p[:, :3], p[:, 3]) - [p[0, 3] / p[0, 0], 0, 0])
    for frame, truth, by_topic in bags.messages_of(kitti, 4):
        stamp_ns, info = frame.stamp_ns, by_topic["/camera_info"]
        info.k, info.d, info.r, info.p = (
            raw[name] for name in ("K_02", "D_02", "R_rect_02", "P_rect_02")
        )
        static = bags.tf(
            stamp_ns,
            ("base_link", "imu_link", rigid.from_euler([-1.405, 0.32, 0.93])),
            ("imu_link", "lidar", frame.scans[0].base_from_lidar),
            ("imu_link", "camera_optical", frame.images[0].base_from_camera @ only_baseline),
        )
        misleading = bags.tf(
            stamp_ns, ("world", "base_link", rigid.from_euler([0, len(records), 0]))
        )
        fix, imu = bags.gnss(stamp_ns, "imu_link", truth)
        messages = {
            "/tf_static": static,
            "/tf": misleading,
            "/kitti/oxts/gps/fix": fix,
            "/kitti/oxts/imu": imu,
            "/kitti/camera_color_left/image_raw": by_topic["/image"],
            "/kitti/camera_color_left/camera_info": info,
            "/kitti/velo/pointcloud": by_topic["/points"],
        }
        records += [(stamp_ns, *item) for item in messages.items()]
    bag = bags.write(tmp_path / "kitti.bag", records)
    assert_same_pictures(bag, kitti_run, tmp_path / "out", same_survey=False)
    base = open_source(bag, SourceSettings()).truth().at(stamp_ns)
    assert np.linalg.norm(np.subtract(base.ecef_m(), truth.ecef_m())) == pytest.approx(
        1.441, abs=0.01
    )


def test_an_awkward_bag_gives_the_folders_pictures(kitti, kitti_run, tmp_path):
    """Padded BGR rows, an organised mixed cloud full of NaN, an upside-down LiDAR, other names."""
    dtype = np.dtype(
        {
            "names": ["ring", "z", "x", "y", "time"],
            "formats": ["<u2", "<f8", "<f4", "<f4", "<f4"],
            "offsets": [0, 4, 16, 20, 24],
            "itemsize": 32,
        }
    )
    fields = [
        bags.new("sensor_msgs/PointField", n, dtype.fields[n][1], k, 1)
        for n, k in zip(dtype.names, (4, 8, 7, 7, 7), strict=True)
    ]
    flipped, records = rigid.rigid(np.diag([1, -1, -1]), [0, 0, 0]), []
    for frame, _, by_topic in bags.messages_of(kitti, 4):
        image, cloud, (scan,) = by_topic["/image"], by_topic["/points"], frame.scans
        rows = np.pad(
            frame.images[0].rgb[..., ::-1].reshape(375, -1), ((0, 0), (0, 10)), constant_values=255
        )
        image.encoding, image.step, image.data = "bgr8", rows.shape[1], rows.ravel()
        points = np.zeros(64 * 4096, dtype)
        for axis, values in zip("xyz", (scan.points_lidar_m * [1, -1, -1]).T, strict=True):
            points[axis] = np.nan
            points[axis][: 2 * len(values) : 2] = values
        points["time"][: 2 * len(scan.times_s) : 2] = scan.times_s
        cloud.height, cloud.width, cloud.point_step, cloud.row_step = 64, 4096, 32, 4096 * 32
        cloud.fields, cloud.data, cloud.is_dense = fields, points.view(np.uint8), True
        messages = {
            "/eye/pixels": image,
            "/calibrations/eye": by_topic["/camera_info"],
            "/os/returns": cloud,
        }
        records += [(frame.stamp_ns, *item) for item in messages.items()]
    links = (
        ("chassis", "lidar", scan.base_from_lidar @ flipped),
        ("chassis", "camera_optical", frame.images[0].base_from_camera),
    )
    records += [
        (frame.stamp_ns, "/tf_static", bags.tf(0, link)) for link in links
    ]  # Last, and apart.
    bag = bags.write(tmp_path / "bag", records, "MCAP")
    assert_same_pictures(bag, kitti_run, tmp_path / "out", same_survey=False)


CONTAINERS = [
    ("bag", "SQLITE3", "FILE"),
    ("bag", "SQLITE3", "MESSAGE"),
    ("bag", "MCAP", None),
    ("bag", "MCAP", "STORAGE"),
    ("one.bag", None, None),
    ("one.bag", None, "LZ4"),
]


def assert_frames_of_drive(frames, drive, count):
    assert len(frames) == count
    expected = KittiDrive(drive).frame(count - 1)
    assert np.array_equal(frames[-1].images[0].rgb, expected.images[0].rgb)
    assert np.array_equal(frames[-1].scans[0].points_lidar_m, expected.scans[0].points_lidar_m)


@pytest.mark.parametrize(("name", "storage", "compression"), CONTAINERS)
def test_every_container_gives_the_same_frames(
    drive, records, tmp_path, name, storage, compression
):
    assert_frames_of_drive(
        frames_of(bags.write(tmp_path / name, records, storage, compression)), drive, 4
    )


@pytest.mark.parametrize("suffix", [".bag", ".mcap", ".db3"])
def test_a_split_bag_without_metadata_is_read_in_order(drive, records, tmp_path, suffix):
    (tmp_path / "split").mkdir()
    for number, part in ((9, records[:7]), (10, records[7:])):  # The cut parts a pair.
        storage = "MCAP" if suffix == ".mcap" else "SQLITE3"
        written = bags.write(tmp_path / f"{number}{'.bag' * (suffix == '.bag')}", part, storage)
        file = next(written.glob(f"*{suffix}")) if written.is_dir() else written
        file.rename(tmp_path / f"split/run_{number}{suffix}")
    assert_frames_of_drive(frames_of(tmp_path / "split"), drive, 4)


@pytest.mark.parametrize(
    ("name", "storage", "compression"), [("bag", "SQLITE3", None), *CONTAINERS[2:]]
)
def test_a_recording_that_was_cut_off_gives_all_it_holds(
    drive, records, tmp_path, name, storage, compression
):
    bag = bags.write(tmp_path / name, records, storage, compression)
    file = max(bag.iterdir(), key=lambda path: path.stat().st_size) if bag.is_dir() else bag
    file.write_bytes(file.read_bytes()[: int(file.stat().st_size * 0.88)])
    before = file.read_bytes()
    assert_frames_of_drive(frames_of(bag), drive, 3)
    assert file.read_bytes() == before


def test_a_damaged_message_costs_its_own_frame_only(records, tmp_path):
    damaged = [(*r, 500) if index == 6 else r for index, r in enumerate(records)]
    short = copy.copy(records[11][2])
    short.data = short.data[:100]
    damaged[11] = (*records[11][:2], short)
    gccg("run", bags.write(tmp_path / "bag", damaged), "--out", tmp_path / "out")
    first, second = summary(tmp_path / "out")["skipped"]
    assert (
        "/image (frame 'camera_optical'): The message is damaged" in first["reason"]
        and "but has 100" in second["reason"]
    )
    assert numbers_in(tmp_path / "out/overhead") == [0, 3]


def test_one_camera_on_several_topics_is_used_once(records, drive_run, tmp_path):
    extra = []
    for time_ns, topic, message in records:
        if topic == "/image":
            bgr = message.data.reshape(message.height, message.width, 3)[..., ::-1]
            png = bags.new(
                "sensor_msgs/CompressedImage",
                message.header,
                "png",
                cv2.imencode(".png", bgr)[1].ravel(),
            )
            depth = dataclasses.replace(message, encoding="16UC1")
            extra += [(time_ns, "/other/compressed", png), (time_ns, "/depth", depth)]
    bag = bags.write(tmp_path / "bag", sorted(records + extra, key=lambda record: record[0]))
    assert [len(frame.images) for frame in frames_of(bag)] == [1] * 4
    assert "one of: /depth, /image" in refusal(
        "run", bag, "--out", tmp_path / "out", "--image-topic", "/typo"
    )
    assert_same_pictures(bag, drive_run, tmp_path / "out", "--image-topic", "other/compressed")


def test_a_calibration_file_stands_in_for_tf_and_camera_info(drive, drive_run, records, tmp_path):
    bare = bags.write(tmp_path / "bare", [r for r in records if r[1] in ("/image", "/points")])
    assert "no camera info for /image. Give its calibration with --calibration" in refusal(
        "run", bare, "--out", tmp_path / "out"
    )
    text = """\ufeff
cameras:
  - {width: 828, height: 250, k: [480, 0, 413.5, 0, 480, 115, 0, 0, 1]}\t
transforms:
  - {parent: base_link, child: lidar, translation_m: [0.8, 0, 1.73], quaternion_xyzw: [0, 0, 0, 1]}

  - parent: base_link
    child: camera_optical
    translation_m: [1.1, 0, 1.65]
    quaternion_xyzw: [-0.5, 0.5, -0.5, 0.5]
"""
    calibration = tmp_path / "calibration.yaml"
    calibration.write_bytes(text.replace("\n", "\r\n").encode())
    assert_same_pictures(bare, drive_run, tmp_path / "out", "--calibration", calibration)
    calibration.write_text(text.replace("translation_m", "translation"))
    assert "nearest valid name is 'translation_m'" in refusal(
        "run", bare, "--out", tmp_path / "out", "--calibration", calibration
    )


def test_missing_tf_is_explained_by_run_and_doctor(records, tmp_path):
    bag = bags.write(tmp_path / "bag", [record for record in records if record[1] != "/tf_static"])
    assert "'lidar' and 'camera_optical'" in refusal("run", bag, "--out", tmp_path / "out")
    assert "'lidar' and 'camera_optical'" in refusal("doctor", bag)


def test_the_doctor_reports_a_healthy_bag_and_an_upside_down_one(records, tmp_path):
    report = gccg(
        "doctor", bags.write(tmp_path / "good", records), "--out", tmp_path / "points.png"
    )
    for text in (
        "/points: 4 x sensor_msgs/msg/PointCloud2, 10.0 Hz",
        "base_link -> lidar",
        "+0 ms",
        "TensorRT",
        "Model: 'compact'",
    ):
        assert text in report
    # The camera sees 82 of 360 degrees, and about 70% of the beams.
    share = int(re.search(r"(\d+)% of \d+ LiDAR points are in view", report)[1])
    assert share == pytest.approx(16, abs=3)
    assert float(re.search(r"is (\S+) m above", report)[1]) == pytest.approx(1.65, abs=0.1)
    assert cv2.imread(str(tmp_path / "points.png")).shape == (386, 1280, 3)

    mounts = [
        ("base_link", "lidar", rigid.from_euler([0.8, 0, 1.73])),
        ("base_link", "camera_optical", rigid.from_euler([1.1, 0, 1.65])),
    ]
    not_optical = [
        (t, topic, bags.tf(t, *mounts) if topic == "/tf_static" else m) for t, topic, m in records
    ]
    assert "frame must be optical" in refusal(
        "doctor", bags.write(tmp_path / "bad", not_optical), "--out", tmp_path / "bad.png"
    )


def test_odometry_is_used_but_a_ground_truth_topic_is_not(records, tmp_path):
    def with_topics(name, topics):
        extra = [
            (t, topic, bags.odometry(t, *rest))
            for t in {r[0] for r in records}
            for topic, *rest in topics
        ]
        return frames_of(bags.write(tmp_path / name, sorted(extra + records, key=lambda r: r[0])))[
            -1
        ]

    truths = [("/ground_truth/odom", "odom", 1.0), ("/ins", "map", 2.0)]
    assert with_topics("truth", truths).odom_from_base is None
    assert with_topics("both", [*truths, ("/wheels", "odom", 3.0)]).odom_from_base[0, 3] == 3


def test_real_velodyne_packets_decode_and_their_bag_says_what_it_lacks(real_data, tmp_path):
    folder = real_data("bags/vlp16_packets")
    points_m, times_s, intensity, ring = decode_cloud(
        PacketDecoder().cloud(Bag(folder).first("/velodyne_packets")).load(), pytest.fail
    )
    elevations_deg = np.degrees(
        np.arctan2(points_m[:, 2], np.hypot(points_m[:, 0], points_m[:, 1]))
    )
    far = np.linalg.norm(points_m, axis=1) > 2
    assert len(points_m) > 5000 and set(np.rint(elevations_deg[far])) <= set(range(-15, 16, 2))
    assert 0.08 < np.ptp(times_s) < 0.12 and intensity.max() > 10
    assert np.array_equal(ring[far] * 2 - 15, np.rint(elevations_deg[far]))
    assert "has no camera" in refusal("run", folder, "--out", tmp_path)


def test_what_is_not_a_bag_is_refused(tmp_path):
    (tmp_path / "notes.mcap").write_text("These are not the messages.")
    assert "is not a bag file" in refusal("run", tmp_path / "notes.mcap", "--out", tmp_path / "out")
    (tmp_path / "notes.mcap").write_text("")
    assert "holds no whole message" in refusal(
        "run", tmp_path / "notes.mcap", "--out", tmp_path / "out"
    )
    (tmp_path / "notes.mcap").unlink()
    assert "is neither a KITTI drive" in refusal("run", tmp_path, "--out", tmp_path / "out")

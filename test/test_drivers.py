"""What drivers and tools really write gives the plain recording's frames, or a clear refusal."""

import copy
import dataclasses
import math

import numpy as np
import pytest
import yaml
from rosbags.typesys import get_types_from_msg

import bags
import fake_messages as fake
from gccg_ros.api import SourceSettings, open_recording
from gccg_ros.errors import FrameError
from gccg_ros.geometry import rigid
from gccg_ros.recordings import livox
from gccg_ros.recordings.message_types import typestore
from gccg_ros.sensors.camera_info import camera_from_info
from gccg_ros.sensors.clocks import Clocks
from gccg_ros.sensors.clouds import decode_cloud
from gccg_ros.sensors.images import BitDepth, decode_image
from gccg_ros.sensors.settings import SensorSettings
from support import gccg, refusal
from vehicle import frames_and_truth


@pytest.fixture
def records(drive):
    return bags.plain_records(drive, 3)


def last_frame(path, records, **settings):
    bag = bags.write(path, sorted(records, key=lambda record: record[0]))
    return [entry.load() for entry in open_recording(bag, SourceSettings(**settings))][-1]


def on(records, topic):
    return [message for _, name, message in records if name == topic]


def assert_plain(frame, drive, tolerance_m=0.0):
    plain = frames_and_truth(drive, 3)[-1][0]
    assert frame.stamp_ns == plain.stamp_ns and frame.scans[0].offset_s == 0
    assert np.array_equal(frame.images[0].rgb, plain.images[0].rgb)
    assert frame.images[0].camera.fx_px == plain.images[0].camera.fx_px
    assert np.allclose(frame.scans[0].base_from_lidar, plain.scans[0].base_from_lidar)
    apart_m = frame.scans[0].points_lidar_m - plain.scans[0].points_lidar_m
    assert np.abs(apart_m).max() <= tolerance_m


@pytest.mark.parametrize("topic", ["/points", "/image"])
def test_a_sensor_that_stamps_from_its_power_on_is_placed_by_arrival(
    drive, records, tmp_path, topic, caplog
):
    for message in on(records, topic):
        message.header.stamp.sec -= records[0][0] // 10**9 - 4280
    assert_plain(last_frame(tmp_path / "bag", records), drive)
    assert f"{topic} is stamped by another clock" in caplog.text


def test_a_pause_in_a_replay_moves_no_stamps_and_tai_is_moved_exactly():
    clocks = Clocks(print)
    for topic, stamp_s, arrival_s in [("a", 0.1, 900), ("b", 0.1, 900.03), ("a", 0.2, 900.1)]:
        clocks.note(topic, round(stamp_s * 1e9), round(arrival_s * 1e9))
    clocks.note("b", 2 * 10**8, 960 * 10**9)
    clocks.note("tai", round(37.2e9), round(900.19e9))
    assert clocks.shifts_ns == {"tai": -37 * 10**9}


def test_clouds_in_odom_far_from_its_origin_come_back_to_their_lidar(drive, records, tmp_path):
    base_from_lidar = frames_and_truth(drive, 1)[0][0].scans[0].base_from_lidar
    for number, cloud in enumerate(on(records, "/points")):
        odom_from_base, stamp_ns = rigid.from_planar(300 + number, -100, 2), records[4 * number][0]
        columns = cloud.data.view("<f4").reshape(cloud.width, -1).copy()
        columns[:, :3] = rigid.apply(odom_from_base @ base_from_lidar, columns[:, :3].T).T
        cloud.data, cloud.header.frame_id = columns.view(np.uint8).ravel(), "odom"
        records.append((stamp_ns, "/tf", bags.tf(stamp_ns, ("odom", "base_link", odom_from_base))))
    assert_plain(last_frame(tmp_path / "bag", records), drive, 1e-3)


def test_the_calibrators_file_stands_in_for_an_empty_info(drive, records, tmp_path):
    info = on(records, "/camera_info")[0]
    values = {"image_width": info.width, "image_height": info.height, "camera_name": "front"}
    names = "camera_matrix", "distortion_coefficients", "rectification_matrix", "projection_matrix"
    values |= {
        name: {"rows": 1, "cols": 1, "data": getattr(info, letter).tolist()}
        for name, letter in zip(names, "kdrp", strict=True)
    }
    (path := tmp_path / "ost.yaml").write_text(yaml.safe_dump(values))
    for info in on(records, "/camera_info"):
        info.k, info.p = np.zeros(9), np.zeros(12)
    assert_plain(last_frame(tmp_path / "bag", records, calibration=str(path)), drive)


def test_images_in_a_frame_with_x_forward_are_refused_by_its_name(records, tmp_path):
    for static in on(records, "/tf_static"):
        static.transforms[0].transform.rotation = bags.quaternion(np.eye(4))
    message = refusal("run", bags.write(tmp_path / "bag", records), "--out", tmp_path / "out")
    assert "'camera_optical'" in message and "must be optical" in message


@pytest.mark.parametrize("scale", [0.5, 2, 2 / 3])
def test_k_of_another_image_size_is_refused_but_a_cropped_image_is_not(scale):
    def camera(size, k):
        return camera_from_info(fake.camera_info(size, k), size, "/image", SensorSettings())[0]

    with pytest.raises(FrameError, match="K and P of /image"):
        camera((round(1200 * scale), round(600 * scale)), fake.intrinsics(700, 610, 290))
    assert camera((1200, 400), fake.intrinsics(700, 610, 90)).cy_px == 90


def livox_message(ros1, stamp_ns, frame, points):
    store = typestore(ros1)
    definitions = {
        "CustomPoint": "uint32 offset_time\nfloat32 x\nfloat32 y\nfloat32 z\n"
        "uint8 reflectivity\nuint8 tag\nuint8 line",
        "CustomMsg": "std_msgs/Header header\nuint64 timebase\nuint32 point_num\nuint8 lidar_id\n"
        "uint8[3] rsvd\nlivox_ros_driver2/CustomPoint[] points",
    }
    for name, text in definitions.items():
        store.register(get_types_from_msg(text, f"livox_ros_driver2/msg/{name}"))
    point, whole = (store.types[f"livox_ros_driver2/msg/{name}"] for name in definitions)
    head = bags.header(stamp_ns, frame)
    parts = stamp_ns, len(points), 0, np.zeros(3, np.uint8), [point(*each) for each in points]
    return whole(bags.as_ros1(head) if ros1 else head, *parts)


POINTS = [(0, 1.0, 2.0, 3.0, 9, 0, 1), (10**8, 4.0, 5.0, 6.0, 200, 0, 3)]


@pytest.mark.parametrize("ros1", [False, True])
@pytest.mark.parametrize("frame", ["a", "livox", "livox_frame"])
def test_livox_points_are_read_with_their_times(ros1, frame):
    message, store = livox_message(ros1, 5 * 10**9, frame, POINTS), typestore(ros1)
    data = (store.serialize_ros1 if ros1 else store.serialize_cdr)(message, message.__msgtype__)
    cloud = livox.cloud_of(bytes(data), ros1)
    xyz_m, times_s, intensity, ring = decode_cloud(cloud, pytest.fail)
    assert (xyz_m.tolist(), cloud.header.frame_id) == ([[1, 2, 3], [4, 5, 6]], frame)
    assert [*times_s, *intensity, *ring] == pytest.approx([0, 0.1, 9, 200, 1, 3])


def test_a_depth_cameras_cloud_is_never_taken_for_the_lidar(records, tmp_path):
    for cloud in on(records, "/points"):
        cloud.header.frame_id = "camera_optical"
    assert "seems to be a camera's cloud" in refusal(
        "run", bags.write(tmp_path / "depth", records), "--out", tmp_path / "out"
    )
    records += [(t, "/livox", livox_message(False, t, "lidar", POINTS)) for t, *_ in records[::4]]
    assert len(last_frame(tmp_path / "both", records).scans[0].points_lidar_m) == 2


@pytest.mark.parametrize("kind", ["<f4", "<u4", "<f8"])
@pytest.mark.parametrize("per_second", [1e3, 1e6, 1e9])
@pytest.mark.parametrize("origin_s", [0, 4280, 1_700_000_000])
def test_point_times_in_any_unit_and_from_any_origin(kind, per_second, origin_s):
    kind = "<f8" if origin_s else kind
    points = fake.structured(np.ones((101, 3)), [*((axis, "<f4") for axis in "xyz"), ("t", kind)])
    times_s = np.linspace(0, 0.1, 101)
    points["t"] = np.rint((times_s + origin_s) * per_second)
    decoded_s = decode_cloud(fake.cloud(points, stamp_s=1_700_000_000), pytest.fail)[1]
    assert decoded_s == pytest.approx(times_s, abs=1e-5)


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_a_camera_that_fills_only_some_of_16_bits_is_as_bright_and_stays_so(bits):
    def decoded(rgb):
        data = (rgb.astype("<u2") << (bits - 8)).tobytes()
        return decode_image(fake.image(data, 2, 1, "rgb16", 12), depth)

    depth, day = BitDepth(), np.uint8([[[250, 100, 3], [40, 50, 60]]])
    assert np.array_equal(decoded(day), day) and np.array_equal(decoded(day // 20), day // 20)


def test_opencvs_own_encodings_are_in_its_channel_order():
    assert decode_image(fake.image([1, 2, 3], 1, 1, "8UC3", 3)).tolist() == [[[3, 2, 1]]]
    assert decode_image(fake.image([1, 2, 3, 255], 1, 1, "8UC4", 4)).tolist() == [[[3, 2, 1]]]


def test_zero_fixes_are_none_and_an_imu_without_orientation_gives_way_to_the_course(
    long_drive, tmp_path
):
    records, truths = bags.plain_records(long_drive, 24), frames_and_truth(long_drive, 24)
    for number, (frame, true) in enumerate(truths):
        fix, imu = bags.gnss(frame.stamp_ns, "base_link", dataclasses.replace(true, yaw_rad=0))
        fix.latitude, fix.longitude = np.multiply([fix.latitude, fix.longitude], number >= 3)
        imu.angular_velocity_covariance = copy.copy(imu.angular_velocity_covariance) - 1
        records = [(frame.stamp_ns, "/fix", fix), (frame.stamp_ns, "/imu", imu), *records]
    bag = bags.write(tmp_path / "bag", sorted(records, key=lambda record: record[0]))
    truth = open_recording(bag, SourceSettings(truth_topics=("/fix",))).truth()
    frame, true = truths[12]
    assert len(truth) == 21 and abs(truth.at(frame.stamp_ns).yaw_rad - true.yaw_rad) < math.radians(
        2
    )
    assert "GNSS" in gccg("mosaic", bag, "--out", tmp_path / "mosaic.tif")

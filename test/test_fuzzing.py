"""Our own parsers, on damaged input: a result or a clear error, never anything else."""

import contextlib
import shutil

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bags
import fake_messages as fake
from gccg_ros.api import GccgError, open_recording
from gccg_ros.recordings.bag_files import Bag
from gccg_ros.recordings.frame_messages import frame_messages
from gccg_ros.recordings.kitti import KittiDrive
from gccg_ros.sensors.clouds import decode_cloud
from gccg_ros.sensors.images import decode_image
from world import World

DAMAGE = st.tuples(st.integers(0, 2**32), st.integers(0, 6), st.booleans())


def damaged(data, seed, count, cut, alphabet=bytes(range(256))):
    """Headers and indices lie at the ends, so most changes fall there."""
    rng, data = np.random.default_rng(seed), bytearray(data)
    for place in rng.beta(0.25, 0.25, count):
        data[min(int(place * len(data)), len(data) - 1)] = rng.choice(list(alphabet))
    return bytes(data[: rng.integers(len(data))] if cut else data)


@pytest.fixture(
    scope="module",
    params=[
        ("a.bag", None, None),
        ("a.bag", None, "LZ4"),
        ("a", "SQLITE3"),
        ("a", "MCAP", "STORAGE"),
        ("a", "MCAP"),
    ],
    ids=str,
)
def small_bag(request, tmp_path_factory):
    records = []
    for frame in (World(beams_deg=[-20]).frame(n, np.eye(4), seen=False) for n in (1, 2, 3)):
        for topic, kind, data in frame_messages(frame, None):
            message = bags.ROS2.deserialize_cdr(data, kind)
            if topic == "image":
                png = cv2.imencode(".png", frame.images[0].rgb)[1].ravel()
                message = bags.new("sensor_msgs/CompressedImage", message.header, "png", png)
            records.append((frame.stamp_ns, f"/{topic.lstrip('/')}", message))
    name, *options = request.param
    bag = bags.write(tmp_path_factory.mktemp("fuzzed") / name, records, *options)
    file = bag if bag.is_file() else next(bag.glob("a*"))
    assert len(list(open_recording(file))) == 3
    shutil.copy(file, file.with_name(".whole"))
    return file


@given(DAMAGE)
def test_a_damaged_bag(small_bag, damage):
    file = small_bag
    file.write_bytes(damaged(file.with_name(".whole").read_bytes(), *damage))
    with contextlib.suppress(GccgError):
        assert sum(topic.count for topic in Bag(file).topics.values()) > 0
        for entry in open_recording(file):
            with contextlib.suppress(GccgError):
                assert entry.load().scans[0].points_lidar_m.shape[1] == 3


@pytest.fixture(scope="module")
def texts(drive, tmp_path_factory):
    own = shutil.copytree(drive, tmp_path_factory.mktemp("texts") / "drive")
    paths = [*own.glob("calib_*"), *own.glob("*/timestamps.txt"), own / "oxts/data/0000000000.txt"]
    return own, sorted(paths)


@given(st.integers(0, 6), DAMAGE)
def test_damaged_kitti_text(texts, index, damage):
    own, paths = texts
    whole = paths[index].read_bytes()
    paths[index].write_bytes(damaged(whole, *damage, b"0199e-+.,: \n\0\xffn"))
    try:
        with contextlib.suppress(GccgError):
            drive = KittiDrive(own)
            assert len(drive.truth()) <= 8 and np.isfinite(drive.calibration.base_from_camera).all()
    finally:
        paths[index].write_bytes(whole)


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.sampled_from([".png", ".jpg", ".tif"]), st.sampled_from(["u1", "u2"]), DAMAGE)
def test_a_damaged_compressed_image(suffix, kind, damage):
    pixels = np.arange(16 * 16 * 3).reshape(16, 16, 3).astype("u1" if suffix == ".jpg" else kind)
    data = damaged(cv2.imencode(suffix, pixels)[1].tobytes(), *damage)
    with contextlib.suppress(GccgError):
        rgb = decode_image(fake.Fields(format=f"bgr{8 * pixels.itemsize}; {suffix}", data=data))
        assert rgb.dtype == np.uint8 and rgb.shape[2] == 3


@given(st.sampled_from(["<f4", "<f8", "<u4", "<i4", "u1"]), st.binary(min_size=64, max_size=64))
def test_any_bytes_as_point_times(kind, data):
    points = fake.structured(np.ones((8, 3)), [*((axis, "<f4") for axis in "xyz"), ("t", kind)])
    points["t"] = np.frombuffer(data, kind)[:8]
    times_s = decode_cloud(fake.cloud(points, stamp_s=1.7e9), print)[1]
    assert times_s is None or (np.abs(times_s) <= 0.25).all()

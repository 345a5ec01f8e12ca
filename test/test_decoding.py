"""Images, clouds and camera info."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fake_messages as fake
from gccg_ros.errors import FrameError
from gccg_ros.geometry import rigid
from gccg_ros.sensors.camera_info import camera_from_info, info_topic_beside
from gccg_ros.sensors.clouds import decode_cloud
from gccg_ros.sensors.images import decode_image
from gccg_ros.sensors.settings import SensorSettings

XYZ = np.array([[1, 2, 3], [4, 5, 6], [7, 8, 9], [-1, -2, -3], [0.5, 0.25, 2], [9, 9, 9]])
ORDERS = {"rgb": [0, 1, 2], "bgr": [2, 1, 0], "rgba": [0, 1, 2, 0], "bgra": [2, 1, 0, 0]}


@given(
    name=st.sampled_from(sorted(ORDERS)),
    dtype=st.sampled_from(["u1", "<u2", ">u2"]),
    size=st.tuples(st.integers(1, 9), st.integers(1, 9)),
    padding=st.integers(0, 7),
)
def test_any_layout_of_an_image_gives_the_same_pixels(name, dtype, size, padding):
    rgb = np.random.default_rng(0).integers(0, 256, (*size, 3))
    bits = 8 * np.dtype(dtype).itemsize
    values = (rgb[..., ORDERS[name]] << (bits - 8)).astype(dtype)
    rows = [row.tobytes() + b"\xff" * padding for row in values]
    message = fake.image(
        b"".join(rows), *size[::-1], f"{name}{bits}", len(rows[0]), dtype[0] == ">"
    )
    assert np.array_equal(decode_image(message), rgb)


@given(
    encoding=st.sampled_from(["rgb8", "mono16", "bayer_rggb8", "yuv422", "nv12", "junk"]),
    numbers=st.tuples(st.integers(0, 6), st.integers(0, 6), st.integers(0, 20)),
    data=st.binary(max_size=150),
)
def test_a_malformed_image_is_refused_or_has_its_stated_size(encoding, numbers, data):
    width, height, step = numbers
    try:
        assert decode_image(fake.image(data, width, height, encoding, step)).shape == (
            height,
            width,
            3,
        )
    except FrameError as error:
        assert str(width) in str(error) or encoding in str(error)


@pytest.mark.parametrize("step", [1920, 0])
def test_a_short_buffer_is_refused_with_both_sizes(step):
    with pytest.raises(FrameError, match=r"921600 bytes.*110592 bytes"):
        decode_image(fake.image(bytes(110592), 640, 480, "rgb8", step))


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_a_red_scene_is_red_in_every_bayer_mosaic(pattern):
    mosaic = np.tile(np.array([255 * (c == "r") for c in pattern], np.uint8).reshape(2, 2), (4, 4))
    assert (decode_image(fake.image(mosaic, 8, 8, f"bayer_{pattern}8", 8)) == (255, 0, 0)).all()


@pytest.mark.parametrize(
    ("encoding", "data", "height", "step"),
    [
        ("yuv422", [90, 81, 240, 81], 1, 4),
        ("yuv422_yuy2", [81, 90, 81, 240], 1, 4),
        ("nv12", [81, 81, 81, 81, 90, 240], 2, 2),
        ("nv21", [81, 81, 81, 81, 240, 90], 2, 2),
    ],
)
def test_yuv_red_is_red(encoding, data, height, step):
    rgb = decode_image(fake.image(data, 2, height, encoding, step))
    assert np.abs(rgb.astype(int) - (255, 0, 0)).max() <= 3


@pytest.mark.parametrize("order", "<>")
def test_mono16_in_both_byte_orders(order):
    data = np.array([0, 32768, 65535], f"{order}u2").tobytes()
    rgb = decode_image(fake.image(data, 3, 1, "mono16", 6, order == ">"))
    assert rgb[0].tolist() == [[0] * 3, [128] * 3, [255] * 3]


def test_a_depth_image_is_refused_by_name():
    with pytest.raises(FrameError, match=r"'16UC1'.*rgb8"):
        decode_image(fake.image(bytes(8), 2, 2, "16UC1", 4))


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_compressed_images_decode_and_cut_ones_are_refused(suffix):
    bgr = np.full((64, 64, 3), (10, 100, 200), np.uint8)
    data = cv2.imencode(suffix, bgr)[1].tobytes()
    rgb = decode_image(SimpleNamespace(format=f"bgr8; {suffix[1:]} compressed bgr8", data=data))
    assert np.abs(rgb.astype(int) - (200, 100, 10)).max() <= 2
    with pytest.raises(FrameError, match="damaged"):
        decode_image(SimpleNamespace(format="jpeg", data=data[: len(data) // 2]))


def test_limits_lie_above_real_sensors_and_need_no_data_to_refuse():
    assert decode_image(fake.image(bytes(8192 * 4320), 8192, 4320, "mono8", 8192)).shape[1] == 8192
    with pytest.raises(FrameError, match="limit"):
        decode_image(fake.image(b"", 60000, 60000, "rgb8", 180000))
    message = fake.cloud(fake.structured(XYZ))
    message.width, message.row_step, message.data = 5_000_000, 60_000_000, bytes(60_000_000)
    assert len(decode_cloud(message, print)[0]) == 5_000_000
    message.width = 2**31
    with pytest.raises(FrameError, match="limit"):
        decode_cloud(message, print)


@given(
    names=st.permutations(["x", "y", "z", "intensity", "ring", "other"]),
    kind=st.sampled_from(["f4", "f8"]),
    order=st.sampled_from("<>"),
    gaps=st.lists(st.integers(0, 5), min_size=6, max_size=6),
    height=st.sampled_from([1, 2, 3, 6]),
    padding=st.integers(0, 16),
)
def test_any_layout_of_a_cloud_gives_the_same_points(names, kind, order, gaps, height, padding):
    """20, 21 and the first half of 24."""
    kinds = [order + {"ring": "u2", "other": "f8"}.get(name, kind) for name in names]
    ends = np.cumsum([int(k[2]) + gap for k, gap in zip(kinds, gaps, strict=True)]).tolist()
    dtype = np.dtype(
        {"names": names, "formats": kinds, "offsets": [0, *ends[:-1]], "itemsize": ends[-1]}
    )
    message = fake.cloud(fake.structured(XYZ, dtype), height, padding)
    message.fields.reverse()
    assert np.array_equal(decode_cloud(message, pytest.fail)[0], XYZ)


@given(
    numbers=st.tuples(*[st.integers(0, 5)] * 2, st.integers(0, 20), st.integers(0, 70)),
    size=st.integers(0, 200),
    datatype=st.integers(0, 9),
)
def test_a_malformed_cloud_is_refused_or_has_its_stated_size(numbers, size, datatype):
    message = fake.cloud(fake.structured(XYZ))
    message.height, message.width, message.point_step, message.row_step = numbers
    message.data, message.fields[2].datatype = bytes(size), datatype
    try:
        assert decode_cloud(message, print)[0].shape == (numbers[0] * numbers[1], 3)
    except FrameError as error:
        assert "point_step" in str(error)


def test_a_stale_row_step_is_tolerated_and_short_data_is_not():
    padded = fake.structured(XYZ, [(name, "<f4") for name in "xyzi"])
    message, warnings = fake.cloud(padded[:3]), []
    message.row_step = 0
    assert np.array_equal(decode_cloud(message, warnings.append)[0], XYZ[:3])
    assert "row_step" in warnings[0]
    message.data = message.data[:40]
    with pytest.raises(FrameError, match="needs 48 bytes, but has 40"):
        decode_cloud(message, print)
    organised = fake.cloud(padded, height=2, row_padding=16)
    organised.data = organised.data[:96]
    with pytest.raises(FrameError, match="needs 128 bytes, but has 96"):
        decode_cloud(organised, print)


@pytest.mark.parametrize(
    ("name", "kind", "scale", "absolute"),
    [
        ("time", "<f4", 1, 0),
        ("t", "<u4", 1e9, 0),
        ("timestamp", "<f8", 1, 1),
        ("timestamp", "<f8", 1e9, 1),
    ],
)
def test_point_times_are_read_in_each_drivers_unit(name, kind, scale, absolute):
    points = fake.structured(XYZ, [*((axis, "<f4") for axis in "xyz"), (name, kind)])
    times_s, stamp_s = np.linspace(0, 0.1, 6), 1_700_000_000.0
    points[name] = (times_s + absolute * stamp_s) * scale
    _, decoded_s, *_ = decode_cloud(fake.cloud(points, stamp_s=stamp_s), pytest.fail)
    assert decoded_s == pytest.approx(times_s, abs=1e-5)


def column_of(point, info, topic, size=None, **settings):
    size = size or (info.width, info.height)
    camera, frame_from_camera = camera_from_info(info, size, topic, SensorSettings(**settings))
    in_camera = rigid.apply(rigid.inverse(frame_from_camera), np.float32(point)[:, None])
    return float(camera.project(in_camera)[0][0])


def test_a_fisheye_is_equidistant_and_unknown_models_are_refused():
    info = fake.camera_info(
        (1000, 1000), fake.intrinsics(400, 500, 500), d=[0] * 4, model="equidistant"
    )
    assert column_of([1, 0, 1], info, "/image") - 500 == pytest.approx(314.16, abs=0.01)
    info.distortion_model = "double_sphere"
    with pytest.raises(FrameError, match="double_sphere"):
        column_of([1, 0, 1], info, "/image")


def test_rectified_or_raw_is_told_from_name_and_data_or_asked():
    k, p = fake.intrinsics(960, 620, 187), fake.intrinsics(721.5, 620, 187)
    info, point = fake.camera_info((1242, 375), k, p, d=[-0.37, 0, 0, 0, 0]), [2, 0, 10]
    rectified, raw = 620 + 144.3, 620 + 192 * (1 - 0.37 * 0.04)
    assert column_of(point, info, "/cam/image_rect_color") == pytest.approx(rectified)
    assert column_of(point, info, "/cam/image_raw") == pytest.approx(raw)
    assert column_of(point, info, "/cam/image", images="rectified") == pytest.approx(rectified)
    with pytest.raises(FrameError, match="Set `images`"):
        column_of(point, info, "/direct/image")
    info.k = fake.intrinsics(960, 696, 224).ravel()  # Of KITTI's larger, unrectified image.
    assert column_of(point, info, "/cam/image_raw") == pytest.approx(rectified)


def test_the_stereo_baseline_is_applied_once():
    p = np.column_stack([fake.intrinsics(721.5, 609.6, 172.9), [-339.5, 0, 0]])
    like_kitti2bag = fake.camera_info((1242, 375), fake.intrinsics(904, 696, 224), p, d=[-0.36])
    assert column_of([0, 0, 10], like_kitti2bag, "/right/image_raw") == pytest.approx(609.6)
    standard = fake.camera_info((1242, 375), p[:, :3], p)
    assert column_of([0, 0, 10], standard, "/right/image_rect") == pytest.approx(609.6 - 33.95)


def test_binning_and_roi_move_the_intrinsics():
    k = fake.intrinsics(1000, 799.5, 599.5)
    info = fake.camera_info((1600, 1200), k, k, binning=2, roi=(400, 200, 800, 600))
    assert column_of([1, 0, 10], info, "/image", (400, 300)) == pytest.approx(199.5 + 50)
    with pytest.raises(FrameError, match=r"1600 x 1200.*400 x 300"):
        column_of([1, 0, 10], info, "/image")


def test_an_uncalibrated_camera_is_named():
    with pytest.raises(FrameError, match="/front/image is not calibrated"):
        column_of([0, 0, 1], fake.camera_info((4, 4), np.zeros((3, 3))), "/front/image")


def test_camera_info_is_beside_the_image():
    assert info_topic_beside("/a/image_raw/compressed") == "/a/camera_info"
    assert info_topic_beside("/image") == "/camera_info"

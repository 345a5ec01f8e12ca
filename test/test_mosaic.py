"""`gccg mosaic`, and localizing in its result."""

import shutil

import numpy as np
import pytest
import rasterio

from alignment import offset_m
from gccg_ros.maps.geotiff import MOSAIC_MARK
from gccg_ros.recordings.kitti import KittiDrive
from support import errors_of, gccg, poses, refusal
from vehicle import frames_and_truth, with_gnss, write_bag


@pytest.fixture(scope="module")
def mosaic(long_drive, tmp_path_factory):
    out = tmp_path_factory.mktemp("mosaic") / "first.tif"
    gccg("mosaic", long_drive, "--out", out)
    return out


def test_it_is_a_north_up_cog_that_lies_on_the_imagery(mosaic, long_drive):
    with rasterio.open(mosaic) as file:
        assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG" and file.overviews(1)
        assert (file.transform.b, file.transform.d) == (0, 0) and file.transform.e < 0
        assert set(np.unique(file.read(4))) == {0, 128, 255}
    assert np.hypot(*offset_m(mosaic, long_drive / "aerial.tif", long_drive, 60)[0]) < 0.5
    assert "never overwritten" in refusal("mosaic", long_drive, "--out", mosaic)
    assert [path.name for path in mosaic.parent.iterdir()] == ["first.tif"]


def errors_m(out, drive):
    """Of the `ok` rows."""
    rows = zip(poses(out), errors_of(out, drive), strict=True)
    return [error.distance_m for row, error in rows if row["reason"] == "ok"]


def test_the_real_drives_mosaic_lies_where_its_track_does(kitti, tmp_path):
    gccg("mosaic", kitti, "--out", tmp_path / "real.tif")
    gccg("run", kitti, "--map", tmp_path / "real.tif", "--frames", "15:", "--out", tmp_path / "out")
    assert len(errors := errors_m(tmp_path / "out", kitti)) >= 10 and max(errors) < 0.3


def test_a_drive_the_other_way_in_other_light_localizes_on_seen_pixels_alone(mosaic, tmp_path):
    gccg("simulate", "--out", drive := tmp_path / "back", "--reverse", "--seed", 5, "--count", 100)
    with rasterio.open(mosaic) as file:
        rgba, profile = file.read(), file.profile
    invented = rgba[3] < 255
    rgba[:3, invented] = np.random.default_rng(0).integers(0, 256, (3, invented.sum()))
    with rasterio.open(
        tmp_path / "scrambled.tif", "w", **profile, photometric="rgb", alpha="yes"
    ) as file:
        file.write(rgba)
        file.update_tags(**MOSAIC_MARK)
    for name, imagery in (("own", mosaic), ("other", tmp_path / "scrambled.tif")):
        gccg("run", drive, "--map", imagery, "--frames", "50:", "--out", tmp_path / name)
    assert poses(tmp_path / "own") == poses(tmp_path / "other")

    errors = errors_m(tmp_path / "own", drive)
    assert len(errors) >= 15 and np.median(errors) < 0.5 and max(errors) < 1


def test_poses_can_come_from_the_localizer_or_from_odometry(long_drive, tmp_path):
    drive = shutil.copytree(long_drive, tmp_path / "drive", ignore=shutil.ignore_patterns("oxts"))
    true = KittiDrive(long_drive).truth().at(KittiDrive(long_drive).frame(0).stamp_ns)
    imagery, common = drive / "aerial.tif", ("mosaic", drive, "--frames", ":30", "--out")

    def start(pose):
        return "--start", f"{pose.lat_deg},{pose.lon_deg},{np.degrees(pose.yaw_rad)}"

    output = gccg(
        *common, tmp_path / "matched.tif", "--map", imagery, *start(true.offset(9, -7, 0.1))
    )
    assert "views, placed by the localizer" in output and "left out" not in output
    gccg(*common, tmp_path / "anchored.tif", *start(true))
    for name in ("matched.tif", "anchored.tif"):
        assert np.hypot(*offset_m(tmp_path / name, imagery, long_drive, 35)[0]) < 1

    assert "local metres" in gccg(
        "mosaic", drive, "--frames", ":3", "--out", tmp_path / "local.tif"
    )
    with rasterio.open(tmp_path / "local.tif") as file:
        assert [pixel[3] for pixel in file.sample([(20, 0), (0.5, 10)])] == [255, 0]
    assert "--start" in refusal(
        "run", long_drive, "--map", tmp_path / "local.tif", "--out", tmp_path / "out"
    )
    away = ("--frames", ":3", "--map", imagery, *start(true.offset(700, 0)))
    assert "No frame has a sure pose" in refusal(
        "mosaic", drive, *away, "--out", tmp_path / "none.tif"
    )
    assert not (tmp_path / "none.tif").exists()


def test_several_drives_make_one_mosaic_and_gnss_alone_can_place_one(long_drive, tmp_path):
    frames, imagery = frames_and_truth(long_drive), long_drive / "aerial.tif"
    first = write_bag(tmp_path / "first", with_gnss(frames[:40], range(40)), truth=False)
    second = write_bag(tmp_path / "second", frames[70:])
    assert "GNSS" in gccg("mosaic", first, second, "--out", out := tmp_path / "both.tif")
    assert np.hypot(*offset_m(out, imagery, long_drive, 35)[0]) < 1
    assert np.hypot(*offset_m(out, imagery, long_drive, 79)[0]) < 1


def test_a_start_belongs_to_the_first_frame_even_if_that_is_unusable(long_drive, tmp_path):
    drive = shutil.copytree(long_drive, tmp_path / "drive", ignore=shutil.ignore_patterns("oxts"))
    for number in range(8):
        (drive / f"velodyne_points/data/{number:010d}.bin").write_bytes(b"")
    true = frames_and_truth(long_drive, 1)[0][1]
    start = f"{true.lat_deg},{true.lon_deg},{np.degrees(true.yaw_rad)}"
    gccg("mosaic", drive, "--frames", ":30", "--start", start, "--out", out := tmp_path / "m.tif")
    assert np.hypot(*offset_m(out, drive / "aerial.tif", long_drive, 35)[0]) < 1.5

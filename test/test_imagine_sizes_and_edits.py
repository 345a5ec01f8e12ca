"""`gccg imagine` beyond one window: large images, and photos that are redrawn."""

import csv
import json

import cv2
import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st

from changed_scenery import with_new_houses
from gccg_ros.files import read_rgb, write_image
from gccg_ros.imagine.conditions import Metadata
from gccg_ros.imagine.imaginer import Imaginer
from gccg_ros.imagine.windows import Windows
from gccg_ros.maps.gdal import geotiff_bytes
from gccg_ros.simulation.demo_drive import demo_place
from support import difference, gccg


@pytest.fixture(scope="module")
def imaginer(text_encoder):
    return Imaginer()


@pytest.fixture(scope="module")
def photo():
    return cv2.resize(demo_place().photo[:900, :700], (203, 261), interpolation=cv2.INTER_AREA)


@given(st.integers(8, 50), st.integers(8, 50), st.integers(0, 20), st.integers(1, 3))
def test_windows_that_agree_blend_to_just_that_even_in_place(rows, columns, turn, scale):
    canvas = np.random.default_rng(0).random((2, rows * scale, columns * scale), np.float32)
    expected = canvas + 1

    def work(top, left):
        return canvas[:, top * scale : (top + 8) * scale, left * scale : (left + 8) * scale] + 1

    for band, own in Windows((rows, columns), 8, turn, None).blend(work, 2, scale):
        canvas[:, band] = own
    assert np.allclose(canvas, expected, atol=1e-5)


def test_a_large_image_has_no_seam_and_the_detail_of_a_small_one(imaginer):
    def steps(image, axis):
        return np.abs(np.diff(image.mean(axis=2), axis=axis)).mean(axis=1 - axis)

    large = imaginer.imagine("dense forest", size=(500, 402)).image
    usual = np.mean([steps(imaginer.imagine("dense forest", n).image, 0) for n in range(6)])
    assert large.shape == (402, 500, 3)
    for profile in (steps(large, 0)[16:-16], steps(large, 1)[16:-16]):
        assert 0.75 < profile.mean() / usual < 1.3
        assert profile.max() < 1.6 * np.median(profile)
        assert np.convolve(profile, np.ones(8) / 8, "valid").min() > 0.7 * np.median(profile)


@pytest.mark.parametrize("size", [1, (37, 130), (131, 128)])
def test_any_size_is_kept_and_a_seed_decides_the_image(imaginer, size):
    first, again, other = (imaginer.imagine("houses", seed, size=size).image for seed in (1, 1, 2))
    assert first.shape[1::-1] == tuple(np.broadcast_to(size, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_the_whole_extent_of_vectors_is_drawn_in_place(imaginer, tmp_path):
    east_deg, north_deg = 1 / 73_172, 1 / 111_210  # A metre, at 49 degrees north.
    corners = [[8 + x * east_deg, 49 + y * north_deg] for x, y in ((0, 0), (90, 0), (90, 230))]
    (path := tmp_path / "a.geojson").write_text(
        json.dumps({"type": "LineString", "coordinates": corners})
    )
    options = {"size": "extent", "metadata": Metadata(gsd_m=0.7), "roads": path}
    imaginer.imagine("a road through green fields", **options).save(tmp_path / "a.tif")
    with rasterio.open(tmp_path / "a.tif") as file:
        assert file.res == pytest.approx((0.7, 0.7))
        assert np.multiply(file.shape, 0.7) == pytest.approx((246, 106), abs=1)
        blue, column = file.read(3), file.index(45, 0)[1]
    for rows in (blue[30:120], blue[220:310]):  # Grass has little blue.
        assert abs(np.convolve(rows.mean(axis=0), np.ones(7), "same").argmax() - column) <= 4


def test_the_amount_decides_how_far_a_photo_changes(imaginer, photo):
    changes = [
        difference(imaginer.imagine("houses", image=photo, amount=amount).image, photo).mean()
        for amount in (0, 0.1, 0.5, 1)
    ]
    assert changes[0] == 0 < changes[1] < 6 and np.diff(changes).min() > 2


@pytest.mark.parametrize("mask_name", ["mask.png", "mask.jpg"])
def test_what_a_mask_keeps_is_exact_and_a_geotiff_keeps_its_place(
    mask_name, photo, text_encoder, tmp_path
):
    place = {"crs": "EPSG:25832", "transform": rasterio.Affine(0.55, 0.1, 458000, 0.1, -0.55, 5e6)}
    rgba, white = np.dstack([photo, np.full(photo.shape[:2], 255, np.uint8)]), photo[..., 0] * 0
    rgba[:60, :50, 3], white[41:150, 30:141] = 0, 255
    (tmp_path / "photo.tif").write_bytes(geotiff_bytes(rgba, {}, **place))
    write_image(tmp_path / mask_name, white)
    edit = ("--image", tmp_path / "photo.tif", "--mask", tmp_path / mask_name)
    for _ in range(2):
        gccg("imagine", "a harbour", *edit, "--out", tmp_path / "new.png")
    with rasterio.open(tmp_path / "new.tif") as file:
        assert file.crs == place["crs"] and file.transform.almost_equals(place["transform"], 1e-9)
        assert np.array_equal(file.dataset_mask(), rgba[..., 3])
        assert file.tags()["synthetic"] == "true"
        edited = file.read().transpose(1, 2, 0)[..., :3]
    redrawn = (white > 0) & (rgba[..., 3] > 0)
    assert np.array_equal(edited[~redrawn], photo[~redrawn])
    assert difference(edited, photo)[redrawn].mean() > 15
    assert np.array_equal(read_rgb(tmp_path / "new.png"), edited)


@pytest.mark.parametrize(("share", "found"), [(0.3, True), (1, False)])
def test_the_localizer_finds_its_way_in_changed_scenery_and_not_in_another(
    share, found, long_drive, text_encoder, tmp_path
):
    changed = with_new_houses(long_drive / "aerial.tif", share, tmp_path)
    gccg("run", long_drive, "--frames", ":60", "--map", changed, "--out", tmp_path)
    with (tmp_path / "poses.csv").open() as file:
        accepted = [row["reason"] == "ok" for row in csv.DictReader(file)]
    estimate, truth = (np.loadtxt(tmp_path / name) for name in ("trajectory.tum", "truth.tum"))
    errors_m = np.hypot(*(estimate - truth)[accepted, 1:3].T)
    assert (len(errors_m) > 15 and errors_m.max() < 1.5) if found else not len(errors_m)

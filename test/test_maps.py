"""Maps in any form give true metres and true north."""

import math

import numpy as np
import pyproj
import pytest
import rasterio
import rasterio.shutil
import rasterio.warp

from gccg_ros.errors import GccgError
from gccg_ros.files import write_image
from gccg_ros.geometry import rigid
from gccg_ros.geometry.geodesy import GeoPose, LocalFrame
from gccg_ros.geometry.grid import Grid
from gccg_ros.maps.open_map import open_map

GEOD = pyproj.Geod(ellps="WGS84")
GRID = Grid(size_px=600, extent_m=120, anchor="robot")
NORTH_UP = rigid.from_euler([0, 0, 0], np.pi / 2)
KARLSRUHE, FORD = GeoPose(49.0, 8.4), GeoPose(42.294319, -83.223275)
MARKS_M = [(0, 50), (0, -50), (40, 10)]
"""East and north of a red, a green and a blue spot."""


def marked(origin, lon_deg, lat_deg):
    """The colours at these positions, by geodesic distances alone."""
    bands = []
    for east_m, north_m in MARKS_M:
        bearing_deg = math.degrees(math.atan2(east_m, north_m))
        lon, lat, _ = GEOD.fwd(
            origin.lon_deg, origin.lat_deg, bearing_deg, math.hypot(east_m, north_m)
        )
        near = (np.abs(lon_deg - lon) < 1e-4) & (np.abs(lat_deg - lat) < 1e-4)
        distance_m = np.full(lon_deg.shape, 99.0)
        distance_m[near] = GEOD.inv(
            lon_deg[near], lat_deg[near], lon_deg[near] * 0 + lon, lat_deg[near] * 0 + lat
        )[2]
        bands.append(20 + 230 * np.exp(-(distance_m**2) / 2))
    return np.stack(bands).astype(np.uint8)


def write_raster(path, origin, crs, pixel, size=500, **profile):
    to_crs = pyproj.Transformer.from_crs(4326, crs, always_xy=True)
    x, y = to_crs.transform(origin.lon_deg, origin.lat_deg)
    transform = rasterio.Affine(pixel, 0, x - size * pixel / 2, 0, -pixel, y + size * pixel / 2)
    centres = np.meshgrid(np.arange(size) + 0.5, np.arange(size) + 0.5)
    xs, ys = transform.c + centres[0] * pixel, transform.f - centres[1] * pixel
    values = marked(origin, *to_crs.transform(xs, ys, direction="INVERSE"))
    profile = {"crs": crs, "transform": transform, "dtype": "uint8"} | profile
    with rasterio.open(path, "w", "GTiff", size, size, 3, **profile) as dataset:
        dataset.write(values)
    return path


def assert_marks_in_place(path, origin, tolerance_m=0.06):
    rgba = open_map(str(path)).crop(LocalFrame(origin), NORTH_UP, GRID)
    east_m, north_m = np.meshgrid(np.arange(-59.9, 60, 0.2), np.arange(59.9, -60, -0.2))
    for band, expected_m in enumerate(MARKS_M):
        weights = np.maximum(rgba[..., band].astype(float) - 60, 0)
        found_m = [np.average(axis, weights=weights) for axis in (east_m, north_m)]
        assert found_m == pytest.approx(expected_m, abs=tolerance_m)


@pytest.mark.parametrize(
    ("origin", "crs", "pixel", "size"),
    [
        (FORD, "EPSG:32617", 0.3, 500),
        (KARLSRUHE, "EPSG:3857", 0.45, 500),
        (KARLSRUHE, "EPSG:25832", 0.3, 500),
        (KARLSRUHE, "EPSG:25832", 0.07, 1800),
        (KARLSRUHE, "EPSG:4326", 4e-6, 500),
        (FORD, "EPSG:2253", 1.0, 500),  # In feet.
    ],
)
def test_any_crs_gives_true_metres_and_true_north(tmp_path, origin, crs, pixel, size):
    assert_marks_in_place(write_raster(tmp_path / "map.tif", origin, crs, pixel, size), origin)


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_a_raster_without_a_crs_is_refused(tmp_path):
    with rasterio.open(tmp_path / "plain.tif", "w", "GTiff", 8, 8, 3, dtype="uint8") as dataset:
        dataset.write(np.ones((3, 8, 8), np.uint8))
    with pytest.raises(GccgError, match="no coordinate system"):
        open_map(str(tmp_path / "plain.tif"))


@pytest.mark.parametrize(
    ("name", "driver"), [("m.tif", "COG"), ("m.vrt", "VRT"), ("m.mbtiles", "MBTiles")]
)
def test_other_containers_give_the_same_place(tmp_path, name, driver):
    source = write_raster(tmp_path / "source.tif", KARLSRUHE, "EPSG:3857", 0.3, 700)
    rasterio.shutil.copy(source, tmp_path / name, driver=driver)
    assert_marks_in_place(tmp_path / name, KARLSRUHE, 0.1)


def test_a_folder_of_rasters_is_one_map_without_a_seam(tmp_path):
    (tmp_path / "map").mkdir()
    with rasterio.open(write_raster(tmp_path / "whole.tif", KARLSRUHE, "EPSG:25832", 0.3)) as whole:
        for left in (0, 250):
            window = rasterio.windows.Window(left, 0, 250, 500)
            profile = whole.profile | {"width": 250, "transform": whole.window_transform(window)}
            with rasterio.open(tmp_path / f"map/{left}.TIF", "w", **profile) as part:
                part.write(whole.read(window=window))
    write_image(tmp_path / "map/preview.png", np.zeros((4, 4), np.uint8))
    assert_marks_in_place(tmp_path / "map", KARLSRUHE)
    assert open_map(str(tmp_path / "map")).crop(LocalFrame(KARLSRUHE), NORTH_UP, GRID)[..., 3].all()


def test_xyz_tiles(tmp_path):
    count = 2**18
    x0 = int((KARLSRUHE.lon_deg + 180) / 360 * count)
    y0 = int((1 - math.asinh(math.tan(math.radians(KARLSRUHE.lat_deg))) / math.pi) / 2 * count)
    for x in range(x0 - 1, x0 + 2):
        for y in range(y0 - 1, y0 + 2):
            u, v = np.meshgrid(x + (np.arange(256) + 0.5) / 256, y + (np.arange(256) + 0.5) / 256)
            lat_deg = np.degrees(np.arctan(np.sinh(np.pi * (1 - 2 * v / count))))
            tile = marked(KARLSRUHE, u / count * 360 - 180, lat_deg).transpose(1, 2, 0)
            write_image(tmp_path / f"18/{x}/{y}.png", np.ascontiguousarray(tile))
    (tmp_path / "17").mkdir()
    assert_marks_in_place(tmp_path, KARLSRUHE)


def test_a_tile_anchored_at_its_centre_agrees_with_one_anchored_at_its_corner(tmp_path):
    crs = f"+proj=aeqd +lat_0={FORD.lat_deg} +lon_0={FORD.lon_deg} +datum=WGS84"
    with rasterio.open(write_raster(tmp_path / "corner.tif", FORD, crs, 0.22, 640)) as dataset:
        rgb = np.ascontiguousarray(dataset.read().transpose(1, 2, 0))
    write_image(tmp_path / f"tiles/{FORD.lat_deg}_{FORD.lon_deg}.png", rgb)
    assert_marks_in_place(tmp_path / "corner.tif", FORD, 0.04)
    assert_marks_in_place(tmp_path / "tiles", FORD, 0.04)


def test_only_the_window_of_a_huge_map_is_read(tmp_path):
    transform = rasterio.Affine(0.2, 0, 440_000, 0, -0.2, 5_440_000)
    profile = {
        "tiled": True,
        "blockxsize": 1024,
        "blockysize": 1024,
        "sparse_ok": True,
        "BIGTIFF": "YES",
    }
    with rasterio.open(
        tmp_path / "city.tif",
        "w",
        "GTiff",
        200_000,
        200_000,
        3,
        "EPSG:25832",
        transform,
        "uint8",
        **profile,
    ) as city:
        x, y = pyproj.Transformer.from_crs(4326, 25832, always_xy=True).transform(8.4, 49.0)
        row, column = city.index(x, y)
        city.write(
            np.full((3, 100, 100), 200, np.uint8), window=((row, row + 100), (column, column + 100))
        )
    rgba = open_map(str(tmp_path / "city.tif")).crop(LocalFrame(KARLSRUHE), NORTH_UP, GRID)
    assert np.count_nonzero(rgba[..., 3]) == pytest.approx(100 * 100, rel=0.02)


def test_a_vrt_that_points_at_a_server_is_refused_unread(tmp_path):
    source = write_raster(tmp_path / "source.tif", KARLSRUHE, "EPSG:25832", 0.3, 16)
    rasterio.shutil.copy(source, tmp_path / "map.vrt", driver="VRT")
    text = (
        (tmp_path / "map.vrt")
        .read_text()
        .replace("source.tif", "/vsicurl/http://127.0.0.1:9/x.tif")
    )
    (tmp_path / "map.vrt").write_text(text)
    with pytest.raises(GccgError, match=r"not a local raster file|Cannot read the map"):
        open_map(str(tmp_path / "map.vrt"))


def test_every_real_geotiff_is_read_as_gdal_warps_it_or_refused_as_too_coarse(real_data):
    refused = []
    for path in sorted(real_data("geotiff").glob("*.tif")):
        with rasterio.open(path) as dataset:
            centre = GeoPose(*dataset.lnglat()[::-1])
            crs = f"+proj=aeqd +lat_0={centre.lat_deg} +lon_0={centre.lon_deg} +datum=WGS84"
            expected = np.zeros((100, 100), np.float32)
            place = {"dst_crs": crs, "dst_transform": rasterio.Affine(0.4, 0, -20, 0, -0.4, 20)}
            resampling = rasterio.warp.Resampling.bilinear
            rasterio.warp.reproject(
                rasterio.band(dataset, 1), expected, resampling=resampling, **place
            )
        try:
            rgba = open_map(str(path)).crop(
                LocalFrame(centre), NORTH_UP, Grid(size_px=100, anchor="robot")
            )
        except GccgError as error:
            refused.append(str(error))
            continue
        valid = (rgba[..., 3] > 0) & (expected > 0)
        assert valid.mean() > 0.2 and rgba[valid][:, :3].std() > 5, path
        assert np.corrcoef(rgba[..., 0][valid], expected[valid])[0, 1] > 0.95, path
    assert len(refused) == 1 and "too coarse" in refused[0]


def test_headings_stay_true_far_from_the_datum():
    frame, far = LocalFrame(KARLSRUHE), GeoPose(49.1, 9.4, math.radians(90))
    north_of_it = GeoPose(49.1001, 9.4)
    step_m = frame.to_local(north_of_it)[:2, 3] - frame.to_local(far)[:2, 3]
    assert rigid.yaw_of(frame.to_local(far)) == pytest.approx(math.atan2(*step_m[::-1]), abs=1e-4)
    for back in (frame.to_earth(frame.to_local(far)), GeoPose.from_ecef(far.ecef_from_body())):
        assert (back.lat_deg, back.lon_deg, back.yaw_rad) == pytest.approx(
            (49.1, 9.4, math.pi / 2), abs=1e-8
        )

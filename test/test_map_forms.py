"""Imagery as providers deliver it; and what a map may not do."""

import socket
import subprocess
import sys

import numpy as np
import PIL.Image
import pytest
import rasterio
import rasterio.shutil

from gccg_ros.errors import GccgError
from gccg_ros.files import write_image
from gccg_ros.geometry.geodesy import GeoPose, LocalFrame
from gccg_ros.maps.open_map import open_map
from ros_harness import loopback_only
from support import gccg, poses, refusal
from test_maps import GRID, KARLSRUHE, NORTH_UP, assert_marks_in_place, write_raster
from vehicle import frames_and_truth


@pytest.fixture
def plain(tmp_path):
    with rasterio.open(write_raster(tmp_path / "plain.tif", KARLSRUHE, "EPSG:25832", 0.3)) as file:
        return file.read(), file.profile


def crop(path):
    return open_map(str(path)).crop(LocalFrame(KARLSRUHE), NORTH_UP, GRID)


def write(path, bands, profile):
    path.parent.mkdir(exist_ok=True)
    with rasterio.open(path, "w", **profile | {"count": len(bands)}) as file:
        file.write(bands)
    return path


def test_infrared_that_is_tagged_as_alpha_hides_nothing(plain, tmp_path):
    bands, profile = plain
    infrared = np.random.default_rng(0).integers(1, 256, bands[:1].shape, np.uint8)
    profile |= {"photometric": "rgb", "alpha": "yes"}
    path = write(tmp_path / "four.tif", np.vstack([bands, infrared]), profile)
    assert np.array_equal(crop(path), crop(tmp_path / "plain.tif"))


def test_a_white_collar_yields_to_the_next_sheet_and_is_no_imagery_but_paint_is(plain, tmp_path):
    bands, profile = plain
    bands[:, 200:300, 240:243] = bands[:, 200:300, 350:353] = 255
    whole, collared = crop(write(tmp_path / "map/b.tif", bands, profile)), bands.copy()
    collared[..., :300] = 255
    alone = crop(write(tmp_path / "map/a.tif", collared, profile))
    assert whole[..., 3].all() and not alone[:, :350, 3].any() and alone[:, 390:, 3].all()
    assert np.abs(crop(tmp_path / "map").astype(int) - whole).max() <= 1


@pytest.mark.parametrize(
    ("suffix", "world"), [(".png", ".pgw"), (".jpg", ".jgw"), (".tif", ".tfw")]
)
def test_a_picture_with_a_world_file_and_a_prj(plain, tmp_path, suffix, world):
    bands, profile = plain
    write_image(path := tmp_path / f"map/sheet{suffix}", bands.transpose(1, 2, 0).copy())
    t = profile["transform"]
    path.with_suffix(world).write_text("\r\n".join(map(str, (t.a, 0, 0, t.e, *(t @ (0.5, 0.5))))))
    path.with_suffix(".prj").write_text(profile["crs"].to_wkt(version="WKT1_ESRI"))
    assert_marks_in_place(path, KARLSRUHE, 0.12)
    assert np.array_equal(crop(path.parent), crop(path))


def test_a_start_far_from_all_imagery_is_refused_with_both_places(drive, tmp_path):
    run = ("run", drive, "--map", drive / "aerial.tif", "--frames", ":2", "--out", tmp_path)
    true = frames_and_truth(drive, 1)[0][1]
    message = refusal(*run, "--start", "-33.87,151.21,90")
    assert "start at -33.87000,151.21000" in message and "lies about 58.3" in message
    assert "swapped" in refusal(*run, "--start", f"{true.lon_deg},{true.lat_deg}")
    near = true.offset(-800, 0)
    gccg(*run, "--start", f"{near.lat_deg},{near.lon_deg},0")
    assert [row["reason"] for row in poses(tmp_path)] == ["off_the_map"] * 2


def test_tiles_that_count_from_the_south_are_recognised(tmp_path):
    write_image(tmp_path / "18/137188/172118.png", np.full((256, 256, 3), 99, np.uint8))
    imagery = open_map(str(tmp_path))
    assert not imagery.is_near(KARLSRUHE) and "(TMS)" in imagery.why_far(KARLSRUHE, "it")
    (tmp_path / "tilemapresource.xml").touch()
    assert open_map(str(tmp_path)).is_near(KARLSRUHE)
    assert not open_map(str(tmp_path)).is_near(GeoPose(49.02, 8.4))


def test_millimetre_pixels_without_overviews_are_refused_unread(tmp_path):
    path = write_raster(tmp_path / "fine.tif", KARLSRUHE, "EPSG:25832", 0.001, 16)
    with pytest.raises(GccgError, match=r"coarser than 1 mm.*gdaladdo"):
        open_map(str(path))


@pytest.mark.parametrize("side_px", [17_000, 40_000])
def test_a_huge_picture_is_refused_by_its_header(own_drive, tmp_path, side_px):
    PIL.Image.new("1", (side_px, 5000)).save(huge := own_drive / "image_02/data/0000000000.png")
    run = ("run", own_drive, "--frames", ":1", "--out", tmp_path / "out")
    assert "over the limits" in refusal(*run)
    assert "over the limits" in refusal(*run, "--set", f"body_mask={huge}")


def vrt(source, band="", root=""):
    return (
        f'<VRTDataset {root} rasterXSize="500" rasterYSize="500"><SRS>EPSG:4326</SRS>'
        "<GeoTransform>8.3995,2e-6,0,49.0005,0,-2e-6</GeoTransform>"
        f'<VRTRasterBand dataType="Byte" band="1" {band}>{source}</VRTRasterBand></VRTDataset>'
    )


def simple(name):
    return f"<SimpleSource><SourceFilename>{name}</SourceFilename></SimpleSource>"


def pointing_maps(folder, url):
    """Local maps that each name the URL in another way."""
    for number, name in enumerate((url, f"/vsicurl/{url}", f"/vsicurl_streaming/{url}")):
        (own := folder / str(number)).mkdir()
        rasters = [write_raster(own / f"{n}.tif", KARLSRUHE, "EPSG:25832", 0.05) for n in "abc"]
        with rasterio.open(rasters[0], "r+") as file:
            file.update_tags(ns="OVERVIEWS", OVERVIEW_FILE=name)
        item = f'<Metadata domain="OVERVIEWS"><MDI key="OVERVIEW_FILE">{name}</MDI></Metadata>'
        texts = {
            "b.tif.aux.xml": f"<PAMDataset>{item}</PAMDataset>",
            "c.tif.ovr": vrt(simple(name)),
            "inner.tif": vrt(simple(name)),
            "outer.vrt": vrt(simple(own / "inner.tif")),
            "namespace.vrt": vrt(simple(name), root='xmlns="urn:x"'),
        }
        for file, text in texts.items():
            (own / file).write_text(text)
        yield from (*rasters, own / "outer.vrt", own / "namespace.vrt")


READ_EACH = """
import contextlib, sys
from gccg_ros.api import GccgError, GeoPose, open_map
from gccg_ros.geometry import geodesy, grid, rigid
for name in sys.argv[1:]:
    with contextlib.suppress(GccgError):
        frame = geodesy.LocalFrame(GeoPose(49, 8.4))
        open_map(name).crop(frame, rigid.from_planar(0, 0), grid.Grid(size_px=32, anchor="robot"))
"""


def test_only_a_url_that_the_user_gave_is_connected_to(tmp_path):
    def connects(*names):
        settings = {"no_proxy": "*", "GDAL_HTTP_TIMEOUT": "1"}
        subprocess.run([sys.executable, "-c", READ_EACH, *names], env=settings, check=True)
        try:
            return bool(server.accept()[0].close() or True)
        except BlockingIOError:
            return False

    with loopback_only(), socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/map.tif"
        assert not connects(*pointing_maps(tmp_path, url))
        assert connects(url)


def test_a_map_cannot_show_another_file_as_its_pixels(tmp_path):
    (private := tmp_path / "private.txt").write_text("x" * 250_000)
    source = f"<SourceFilename>{private}</SourceFilename>"
    (tmp_path / "map.vrt").write_text(vrt(source, 'subClass="VRTRawRasterBand"'))
    with pytest.raises(GccgError, match=r"not a local raster file|Cannot read the map"):
        open_map(str(tmp_path / "map.vrt"))

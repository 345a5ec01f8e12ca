"""`gccg imagine` with the shipped weights."""

import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from gccg_ros.errors import GccgError
from gccg_ros.files import read_rgb, write_image
from gccg_ros.imagine.conditions import CLASSES, Metadata
from gccg_ros.imagine.imaginer import Imaginer, ImaginerSettings
from gccg_ros.imagine.rasters import Raster, as_condition, picture_of, read_raster
from gccg_ros.runtime.manifest import SHIPPED_MODEL
from support import difference, gccg, refusal

QUICK = ("--steps", 2)


@pytest.fixture(scope="module")
def imaginer(text_encoder):
    return Imaginer()


def road(column, size_px=128):
    roads = np.zeros((size_px, size_px), np.uint8)
    roads[:, (column - 5) * size_px // 128 : (column + 5) * size_px // 128] = 255
    return roads


def test_forest_fields_and_houses_are_those_things(imaginer):
    images = [
        imaginer.imagine(prompt, seed=1).image.astype(np.float32)
        for prompt in ("forest", "fields", "houses")
    ]
    (forest, fields, houses) = images
    roughness = [np.abs(x - cv2.GaussianBlur(x, (0, 0), 3)).mean() / x.mean() for x in images]
    red, green, _ = forest.mean(axis=(0, 1))
    assert green > red + 5 and forest.mean() < 75 and houses.mean() > forest.mean() + 20
    assert 2 * roughness[1] < min(roughness[0], roughness[2])
    roofs = [
        ((x.min(axis=2) > 130) | (x[..., 0] > x[..., 1] + 20)).mean() for x in (forest, houses)
    ]
    assert (
        roofs[0] < 0.01
        and roofs[1] > 0.08
        and fields.std(axis=(0, 1)).max() < houses.std(axis=(0, 1)).min()
    )


def test_moving_the_drawn_road_moves_the_road(imaginer):
    for column in (30, 64, 95):
        image = imaginer.imagine("a road through green fields", 1, roads=road(column, 500)).image
        blue = np.convolve(
            image[..., 2].mean(axis=0), np.ones(11) / 11, "same"
        )  # Grass has little.
        assert abs(blue.argmax() - column) <= 5 and blue[column] > np.median(blue) + 20


def test_a_strength_of_zero_is_no_condition_and_a_seed_decides_the_image(text_encoder):
    imaginer = Imaginer(ImaginerSettings(steps=3))
    plain = imaginer.imagine("fields", seed=2).image
    unheeded = imaginer.imagine("fields", seed=2, roads=road(60), strengths={"roads": 0}).image
    assert (
        np.array_equal(plain, unheeded)
        and difference(plain, imaginer.imagine("fields", seed=3).image).mean() > 1
    )
    assert np.array_equal(
        imaginer.imagine("forest", strengths={"caption": 0}).image, imaginer.imagine("").image
    )


def test_torch_and_onnx_runtime_agree_with_every_condition(text_encoder):
    local = dict.fromkeys(["roads", "edges", "lines", "sketch", "depth"], road(40)) | {
        "segmentation": road(90) // 255
    }
    others = {"content": np.full((9, 9, 3), 80, np.uint8), "metadata": Metadata(gsd_m=0.6)}
    images = [
        Imaginer(ImaginerSettings(backend=backend, steps=4))
        .imagine("houses", **local, **others)
        .image
        for backend in ("torch", "onnx")
    ]
    assert difference(*images).max() <= 1


@given(
    st.integers(1, 300), st.integers(1, 300), st.sets(st.integers(0, 7), min_size=1), st.booleans()
)
def test_resizing_invents_no_class(rows, columns, classes, in_colour):
    numbers = np.random.default_rng(0).choice(np.uint8(sorted(classes)), (rows, columns))
    bands = picture_of("segmentation", numbers).transpose(2, 0, 1) if in_colour else numbers[None]
    assert set(np.unique(as_condition("segmentation", Raster("It", bands), (128, 96)))) <= classes


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA", "LA", "I;16", "ones", "JPEG"])
def test_a_road_map_reads_the_same_however_it_was_saved(mode, tmp_path):
    roads, path = road(64, 256), tmp_path / ("roads.jpg" if mode == "JPEG" else "roads.PNG")
    special = {"I;16": roads * np.uint16(257), "ones": roads // 255, "JPEG": roads}
    special["RGBA"] = np.dstack([np.full_like(roads, 255)] * 3 + [roads])
    image = (
        Image.fromarray(special[mode]) if mode in special else Image.fromarray(roads).convert(mode)
    )
    image.save(path)
    assert difference(as_condition("roads", read_raster(path), (128, 128)), road(64)).max() <= 8


def test_a_thin_stroke_in_a_large_drawing_stays():
    drawing = np.zeros((1, 1500, 1500), np.uint8)
    drawing[:, 700] = 255
    assert as_condition("sketch", Raster("It", drawing), (128, 128)).max(axis=0).min() == 255


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--date", "2023-02-30"], "'2023-02-30' is no day"),
        (["--date", "03/04/2023"], "year first"),
        (["--cloud", "120"], "cloud_percent"),
        (["--position", "95,10"], "lat_deg"),
        (["--roads", "missing.png"], "missing.png is missing"),
        (["--roads", "cut.png"], "cut.png is corrupt"),
        (["--content", "cut.png"], "cut.png is corrupt"),
        (["--roads", "inverted.png"], "inverted.png is mostly white"),
        (["--segmentation", "nine.png"], "nine.png has the unknown class 9"),
        (["--segmentation", "lava.geojson"], "unknown class 'lava'"),
        (["--roads", "cut.geojson"], "cut.geojson is not valid GeoJSON"),
        (["--strength", "road=1"], "'road' cannot have the strength"),
        (["--model", SHIPPED_MODEL], "holds a model for the vehicle"),
        (["--out", "nine.png"], "did not write it"),
        (["--out", "a.gif"], ".png or .tif"),
        (["--size", "big"], "like 1024, 1024x512 or extent"),
        (["--size", "0"], "the limits are 1 and 64 million"),
        (["--size", "9000"], "9000 x 9000 pixels"),
        (["--size", "extent"], "needs a map"),
        (["--mask", "nine.png"], "Give the photo as --image"),
        (["--image", "cut.png"], "cut.png is corrupt"),
        (["--image", "nine.png", "--amount", "60"], "The amount is 60"),
        (["--image", "nine.png", "--amount", "nan"], "The amount is nan"),
        (["--image", "nine.png", "--size", "64"], "keeps its own size"),
        (["--image", "nine.png", "--mask", "nine.png"], "nine.png has nothing white"),
        (["--image", "nine.png", "--mask", "small.png"], "has 64 x 64 pixels, and the photo 128"),
    ],
    ids=str,
)
def test_bad_input_is_refused_by_name(options, message, text_encoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_image(tmp_path / "inverted.png", 255 - road(9))
    write_image(tmp_path / "nine.png", road(9) // 255 * 9)
    write_image(tmp_path / "small.png", road(9, 64))
    (tmp_path / "cut.png").write_bytes((tmp_path / "nine.png").read_bytes()[:70])
    (tmp_path / "cut.geojson").write_text('{"type": "Feat')
    line = {"type": "LineString", "coordinates": [[8, 49], [8, 49.001]]}
    (tmp_path / "lava.geojson").write_text(
        json.dumps({"geometry": line, "properties": {"Class": "Lava"}})
    )
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert message in refusal("imagine", "forest", "--out", "out.png", *QUICK, *options)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    "text",
    ["2020-06-01", " 2020/6/1", "01.06.2020", "1 Jun 2020", "June 1, 2020", "2020-06-01T10:00:00Z"],
)
def test_a_date_reads_the_same_however_it_is_spelt(text):
    assert Metadata(date=text).known() == {"year": 2020, "month": 6, "day": 1}


def test_words_that_the_model_never_saw_are_named(imaginer, caplog, tmp_path):
    imaginer.imagine("The Harbours with a ship, and 2 airports")
    assert not caplog.text
    imaginer.imagine("a volcano in the forest, with LAVA").save(tmp_path / "a.png")
    assert "guess at them: volcano, lava." in caplog.text
    with Image.open(tmp_path / "a.png") as image:
        assert image.text["unknown_words"] == "volcano, lava"


def test_cloud_comes_as_much_as_asked_for_and_not_unasked(imaginer):
    def white_share(percent):
        weather = Metadata(cloud_percent=percent)
        images = [imaginer.imagine("forest", seed, metadata=weather).image for seed in range(4)]
        return (np.min(images, axis=3) > 140).mean()

    assert max(white_share(None), white_share(0)) < 0.03 < white_share(30) < white_share(80) - 0.2


def test_a_prompt_that_would_be_cut_off_is_refused(imaginer):
    with pytest.raises(GccgError, match="longer than the 32 tokens"):
        imaginer.imagine("a forest and " * 20)


def test_a_batch_has_a_contact_sheet_and_every_file_says_that_it_is_synthetic(
    text_encoder, tmp_path
):
    for _ in range(2):  # It may replace its own files.
        gccg(
            "imagine", "Wälder <b>", "--count", 3, "--seed", 4, "--out", tmp_path / "a.png", *QUICK
        )
    gccg("imagine", "Wälder <b>", "--seed", 5, "--out", tmp_path / "one.png", *QUICK)
    assert np.array_equal(read_rgb(tmp_path / "a-5.png"), read_rgb(tmp_path / "one.png"))
    assert (
        read_rgb(tmp_path / "a.png").shape == (264, 264, 3) and len(list(tmp_path.iterdir())) == 5
    )
    for path in tmp_path.iterdir():
        with Image.open(path) as image:
            assert (image.text["synthetic"], image.text["prompt"]) == ("true", "Wälder <b>")


def test_a_georeferenced_condition_gives_a_geotiff_of_the_same_ground(text_encoder, tmp_path):
    place = {"crs": "EPSG:25832", "transform": rasterio.Affine(0.25, 0, 458000, 0, -0.25, 5429000)}
    with rasterio.open(
        tmp_path / "roads.tif", "w", "GTiff", 400, 400, 1, dtype="uint8", **place
    ) as file:
        file.write(road(64, 400)[None])
        bounds = file.bounds
    for _ in range(2):
        gccg(
            "imagine",
            "fields",
            "--roads",
            tmp_path / "roads.tif",
            "--out",
            tmp_path / "a.png",
            *QUICK,
        )
    with rasterio.open(tmp_path / "a.tif") as file:
        assert (
            file.crs == place["crs"]
            and file.bounds == bounds
            and file.tags()["synthetic"] == "true"
        )
        assert np.array_equal(file.read().transpose(1, 2, 0), read_rgb(tmp_path / "a.png"))
    assert "did not write it" in refusal(
        "imagine", "", "--roads", tmp_path / "roads.tif", "--out", tmp_path / "roads.png", *QUICK
    )


def test_vectors_are_drawn_in_true_metres(imaginer, tmp_path):
    east_deg, north_deg = 1 / 73_172, 1 / 111_210  # A metre, at 49 degrees north.
    square = [
        [8 + x * east_deg, 49 + y * north_deg] for x, y in ((10, 10), (30, 10), (30, 30), (10, 30))
    ]
    features = [
        {
            "geometry": {"type": "LineString", "coordinates": [[8, 48.99], [8, 49.01]]},
            "properties": {"width": "8,0 m"},
        },
        {
            "geometry": {"type": "MultiPolygon", "coordinates": [[square]]},
            "properties": {"HEIGHT": 16},
        },
        {"geometry": None, "properties": None},
    ]
    (path := tmp_path / "town.geojson").write_text(json.dumps({"features": features}))
    where = Metadata(lat_deg=49, lon_deg=8, gsd_m=1)
    rasters = imaginer.request(
        "", dict.fromkeys(["roads", "depth", "segmentation"], path), metadata=where
    ).scene.rasters
    assert (
        rasters["roads"][5].sum() / 255 == pytest.approx(8, abs=0.5)
        and rasters["roads"][5, 64] == 255
    )
    assert rasters["depth"][44, 84] == 128 and (rasters["depth"] > 64).sum() == pytest.approx(
        400, abs=45
    )
    assert [list(CLASSES)[rasters["segmentation"][44, c]] for c in (20, 64, 84)] == [
        "other",
        "road",
        "building",
    ]


def test_neither_the_vehicle_nor_imagine_imports_what_it_does_not_need(
    drive, text_encoder, tmp_path
):
    script = "import sys; from gccg_ros.cli.main import main"
    script += "; assert not main(sys.argv[1:]); print(*sys.modules)"
    for arguments, unwanted in (
        (
            ["run", drive, "--frames", ":1", "--out", tmp_path],
            {"torch", "gccg_ros.imagine", "tokenizers"},
        ),
        (["imagine", "forest", "--steps", "1", "--out", tmp_path / "a.png"], {"torch"}),
    ):
        output = subprocess.run(
            [sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True
        )
        assert not unwanted & set(output.stdout.split())

"""CRS-Diff's data, training and evaluation."""

import json
import shutil

import numpy as np
import onnx
import pytest
import rasterio
import torch
import transformers
from safetensors.torch import load_file

from gccg_ros.errors import GccgError
from gccg_ros.files import read_rgb, write_image, write_text
from gccg_ros.imagine.manifest import read_imagine_manifest
from gccg_ros.maps.gdal import geotiff_bytes
from gccg_ros_tools.evaluation.inception import inception_score
from gccg_ros_tools.scenes.clouds import is_drawn_over
from gccg_ros_tools.scenes.datasets import find_photos
from gccg_ros_tools.scenes.extractors import open_extractor
from gccg_ros_tools.scenes.store import SceneSet
from gccg_ros_tools.training.presets import IMAGINE_PRESETS
from support import ROOT, SMALL, difference, gccg, picture, refusal
from tiny_stable_diffusion import write_clip

PIXELS = np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)
PLAIN = (
    "--preset",
    "imagine-compact",
    "--set",
    "size_px=64",
    "--set",
    "content=''",
    "--workers",
    1,
)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("clip"))


@pytest.fixture(scope="module")
def rsicd(real_data, clip, tmp_path_factory):
    """Twelve of its images, in its published layout, prepared with a road map for each."""
    source, folder, entries = real_data("rsicd"), tmp_path_factory.mktemp("rsicd"), []
    (folder / "RSICD_images").mkdir()
    for number, line in enumerate((source / "captions.jsonl").read_text().splitlines()[4:16]):
        entry = json.loads(line)
        path = shutil.copy(source / entry["file"], folder / entry["file"])
        write_image(folder / "roads" / f"{path.stem}.png", np.eye(8, dtype=np.uint8) * 255)
        sentences = [{"raw": caption} for caption in entry["captions"]]
        entries.append(
            {
                "filename": path.name,
                "split": ["train", "train", "val"][number % 3],
                "sentences": sentences,
            }
        )
    (folder / "dataset_rsicd.json").write_text(json.dumps({"images": entries}))
    options = ["size_px=64", f"content={clip}", "depth=''", f"roads=rasters:{folder / 'roads'}"]
    gccg(
        "prepare",
        folder,
        "--preset",
        "imagine-paper",
        "--workers",
        1,
        "--out",
        folder / "scenes",
        *(w for o in options for w in ("--set", o)),
    )
    return folder / "scenes"


def changed_parts(before, after):
    def weights(folder, part):
        return load_file(folder / part / "diffusion_pytorch_model.safetensors")

    parts = [path.name for path in before.iterdir() if path.name in ("unet", "vae", "caption")]
    return {
        p
        for p in parts
        if any(
            not torch.equal(w.half(), weights(after, p)[n]) for n, w in weights(before, p).items()
        )
    }


def test_the_paper_preset_trains_both_stages_and_samples(rsicd, base, clip, tmp_path):
    short = ("--steps", 2, "--set", "batch_size=2", "--set", "learning_rate=0.01")
    gccg("train", rsicd, "--preset", "clip", "--base", clip, *short, "--out", tmp_path / "clip")
    tuned = ("--set", f"text_encoder={tmp_path / 'clip/model'}")
    gccg(
        "train",
        rsicd,
        "--preset",
        "imagine-paper",
        "--base",
        base,
        *short,
        *tuned,
        "--out",
        tmp_path / "one",
    )
    gccg(
        "train",
        rsicd,
        "--model",
        tmp_path / "one/model",
        "--stage",
        2,
        *short,
        "--out",
        tmp_path / "two",
    )
    one, two = tmp_path / "one/model", tmp_path / "two/model"
    assert changed_parts(base, one) == {"unet"} and not changed_parts(one, two)
    before, after = (
        load_file(folder / "model.safetensors") for folder in (clip, tmp_path / "clip/model")
    )
    assert not torch.equal(before["text_projection.weight"], after["text_projection.weight"])

    manifest = read_imagine_manifest(two)
    assert (manifest.diffusion.steps, manifest.diffusion.guidance, manifest.diffusion.eta) == (
        100,
        7.5,
        1,
    )
    assert manifest.extractors == {
        "edges": "gradient",
        "lines": "lsd",
        "sketch": "canny",
        "roads": "rasters:roads",
        "content": clip.name,
    }
    write_image(roads := tmp_path / "roads.png", np.eye(8, dtype=np.uint8) * 255)
    cases = {
        "plain": (),
        "roads": ("--roads", roads),
        "content": ("--content", roads, "--set", f"image_encoder={clip}"),
    }
    for name, options in cases.items():
        gccg(
            "imagine",
            "a",
            "--model",
            two,
            "--steps",
            3,
            *options,
            "--out",
            tmp_path / f"{name}_image.png",
        )
    plain, *others = (read_rgb(tmp_path / f"{name}_image.png") for name in cases)
    assert plain.shape == (64, 64, 3) and all(difference(plain, other).any() for other in others)
    write_image(tmp_path / "photo.png", np.tile(PIXELS, (1, 2, 1))[:50, :100])
    edit = ("--image", tmp_path / "photo.png", "--steps", 2, "--out", tmp_path / "edited.png")
    gccg("imagine", "a", "--model", two, *edit)
    assert read_rgb(tmp_path / "edited.png").shape == (50, 100, 3)
    assert "not trained with 'roads'" in refusal(
        "imagine", "a", "--model", one, "--roads", roads, "--out", tmp_path / "x.png"
    )
    assert "not the text encoder" in refusal(
        "imagine", "a", "--model", two, "--set", f"text_encoder={clip}", "--out", tmp_path / "x.png"
    )

    for kind, more in {
        "conditions": ("--set", f"image_encoder={clip}"),
        "captions": ("--clip", clip),
        "roads": (),
    }.items():
        options = (
            "--model",
            two,
            "--limit",
            3,
            "--probe-steps",
            1,
            "--set",
            "steps=1",
            "--out",
            tmp_path / f"{kind}.json",
        )
        gccg("evaluate", kind, rsicd, *options, *more)
    rows = {
        kind: json.loads((tmp_path / f"{kind}.json").read_text())["rows"]
        for kind in ("conditions", "captions", "roads")
    }
    assert (
        rows["conditions"]["edges"]["real"] > 0.7 and rows["conditions"]["content"]["real"] > 0.99
    )
    assert 0 <= rows["captions"]["Generated"]["clip"] <= 100
    assert 1 <= rows["captions"]["Generated"]["imagenet_inception"] <= 3
    assert list(rows["roads"]) == ["Real", "Generated", "Real and generated"]


def test_the_paper_preset_takes_its_pipelines_own_text_encoder(rsicd, base, tmp_path):
    gccg(
        "train", rsicd, "--preset", "imagine-paper", "--base", base, "--steps", 1, "--out", tmp_path
    )
    assert read_imagine_manifest(tmp_path / "model").text_encoder.width == 16
    assert "--model" in refusal(
        "train", rsicd, "--preset", "imagine-paper", "--stage", 2, "--out", tmp_path / "two"
    )


def test_the_ablations_configurations_differ_in_the_text_encoder_alone():
    recipe = IMAGINE_PRESETS["imagine-paper"].stages[0]
    variants = [
        recipe.updated_from_file(path) for path in (ROOT / "config/text_encoders").iterdir()
    ]
    assert len({v.text_encoder for v in variants}) == 4
    assert all(v.updated({"text_encoder": ""}) == recipe for v in variants)


def test_fmow_is_cut_to_its_subject_and_keeps_its_metadata(tmp_path):
    image = np.zeros((400, 600, 3), np.uint8)
    image[100:164, 300:364] = 255
    write_image(path := tmp_path / "val/solar_farm/solar_farm_3/solar_farm_3_0_rgb.jpg", image)
    record = {
        "timestamp": "2016-07-04T10:11:12Z",
        "gsd": 0.5,
        "cloud_cover": 12,
        "bounding_boxes": [{"box": [300, 100, 64, 64]}],
    }
    record["raw_location"] = (
        "POLYGON ((-70.2 -33.1, -70.0 -33.1, -70.0 -33.3, -70.2 -33.3, -70.2 -33.1))"
    )
    path.with_suffix(".json").write_text(json.dumps(record))
    (photo,), _ = find_photos(tmp_path, "train")
    example = photo.load(48)
    assert (photo.split, photo.captions[0]) == (
        "validation",
        "a satellite image of solar farm in July with 12% cloud cover",
    )
    expected = {
        "year": 2016,
        "month": 7,
        "day": 4,
        "gsd_m": 1,
        "lat_deg": -33.2,
        "lon_deg": -70.1,
        "cloud_percent": 12,
    }
    assert example.scene.metadata == pytest.approx(expected)
    assert (example.image > 127).mean() == pytest.approx(4 / 9, abs=0.01)


def test_million_aids_captions_come_from_its_folders(tmp_path):
    for name in ("train/agriculture_land/arable_land/dry_field/P0000001.jpg", "test/P0000002.jpg"):
        write_image(tmp_path / name, PIXELS)
    (photo,), _ = find_photos(tmp_path, "train")
    assert (photo.label, photo.captions[1]) == (
        "dry_field",
        "a satellite image of dry field, agriculture land",
    )


def test_a_folder_of_geotiffs_takes_its_roads_from_vectors(tmp_path):
    place = {"crs": "EPSG:4326", "transform": rasterio.Affine(1e-5, 0, 8, 0, -1e-5, 49)}
    (source := tmp_path / "photos").mkdir()
    with rasterio.open(source / "a.TIF", "w", "GTiff", 64, 64, 3, dtype="uint8", **place) as file:
        file.write(PIXELS.transpose(2, 0, 1))
    assert "no images with a .txt" in refusal(
        "prepare", source, *PLAIN, "--out", tmp_path / "scenes"
    )
    (source / "a.txt").write_bytes("\ufeff\r\n a field \r\n\r\nfarmland".encode())
    line = {"type": "LineString", "coordinates": [[8.00016, 48], [8.00016, 50]]}
    (tmp_path / "roads.geojson").write_text(json.dumps(line))
    command = (
        "prepare",
        source,
        *PLAIN,
        "--set",
        f"roads=geojson:{tmp_path}/roads.geojson",
        "--out",
        tmp_path / "scenes",
    )
    gccg(*command)
    gccg(*command)
    (example,) = SceneSet(tmp_path / "scenes", "train").spread(9)
    assert example.captions == ("a field", "farmland") and np.array_equal(example.image, PIXELS)
    assert (
        example.scene.rasters["roads"][:, 16].all()
        and not example.scene.rasters["roads"][:, 24:].any()
    )
    (source / "a.txt").write_text("a meadow")
    assert "has changed" in refusal(*command)


def test_a_tiffs_transparent_pixels_are_black_in_its_scene(tmp_path):
    rgba = np.full((32, 32, 4), 200, np.uint8)
    rgba[:, :16, 3] = 0
    (tmp_path / "a.tif").write_bytes(geotiff_bytes(rgba, {}, photometric="rgb", alpha="yes"))
    write_text(tmp_path / "a.txt", "a field")
    image = find_photos(tmp_path, "train")[0][0].load(32).image
    assert not image[:, :16].any() and (image[:, 16:] == 200).all()


def test_a_classical_detector_cannot_pass_for_a_network():
    with pytest.raises(GccgError, match=r"'hed' cannot make edges.*hed:WHERE"):
        open_extractor("edges", "hed")
    with pytest.raises(GccgError, match="'canny' cannot make edges"):
        open_extractor("edges", "canny")


def annotated(name, spec, tmp_path, image=PIXELS):
    write_image(tmp_path / "photos/a.png", image)
    (tmp_path / "photos/a.txt").write_text("a")
    return open_extractor(name, spec)(find_photos(tmp_path / "photos", "train")[0][0].load(64))


def test_hed_and_mlsd_are_read_as_their_networks_give_them(tmp_path):
    def constant_network(name, channels, *outputs):
        nodes = [
            onnx.helper.make_node("Constant", [], [f"y{n}"], value=onnx.numpy_helper.from_array(y))
            for n, y in enumerate(outputs)
        ]
        ports = [
            onnx.helper.make_tensor_value_info(f"y{n}", 1, y.shape) for n, y in enumerate(outputs)
        ]
        graph = onnx.helper.make_graph(
            nodes,
            name,
            [onnx.helper.make_tensor_value_info("x", 1, [1, channels, 512, 512])],
            ports,
        )
        onnx.save(
            onnx.helper.make_model(
                graph, ir_version=9, opset_imports=[onnx.helper.make_opsetid("", 18)]
            ),
            tmp_path / name,
        )
        return tmp_path / name

    side = np.full((1, 1, 16, 16), -9, np.float32)
    side[..., 8, :] = 9
    hed = constant_network("hed.onnx", 3, side, side.repeat(2, axis=2))
    assert annotated("edges", f"hed:{hed}", tmp_path)[[10, 34], 9].tolist() == [
        0,
        pytest.approx(250, abs=5),
    ]
    assert (annotated("sketch", f"hed:{hed}", tmp_path)[:, 30] > 0).sum() == 1
    maps = np.full((1, 9, 256, 256), -9, np.float32)
    maps[0, :5, 128, 64] = [3, 0, -40, 0, 40]
    lines = annotated("lines", f"mlsd:{constant_network('mlsd.onnx', 4, maps)}", tmp_path)
    assert np.argwhere(lines).tolist() == [[row, 16] for row in range(22, 43)]
    torch.save({}, tmp_path / "hed.pth")
    with pytest.raises(GccgError, match="not an ONNX file"):
        open_extractor("edges", f"hed:{tmp_path / 'hed.pth'}")


def test_transformers_models_give_depth_and_classes(tmp_path):
    torch.manual_seed(0)
    labels = {0: "Tree", 1: "impervious surface", 2: "Road", 3: "clutter"}
    segmenter = transformers.SegformerForSemanticSegmentation(
        transformers.SegformerConfig(depths=[1] * 4, decoder_hidden_size=8, id2label=labels)
    )
    segmenter.decode_head.classifier.bias.data[2] = 100
    depth = transformers.GLPNForDepthEstimation(
        transformers.GLPNConfig(depths=[1] * 4, initializer_range=0.1)
    )
    for name, model in (("classes", segmenter), ("depth", depth)):
        model.save_pretrained(tmp_path / name)
        (tmp_path / name / "preprocessor_config.json").write_text(
            '{"size": 64, "image_mean": [0.5, 0.5, 0.5], "image_std": [0.5, 0.5, 0.5]}'
        )
    assert (annotated("segmentation", f"transformers:{tmp_path}/classes", tmp_path) == 2).all()
    assert (annotated("roads", f"transformers:{tmp_path}/classes", tmp_path) == 255).all()
    assert np.ptp(annotated("depth", f"transformers:{tmp_path}/depth", tmp_path)) == 255


def test_the_orthophotos_scenes_show_what_their_captions_say(real_data, tmp_path):
    counts = ("--scenes", 0, "--validation-scenes", 40)
    gccg("prepare", real_data("orthophotos"), *PLAIN, *counts, "--out", tmp_path)
    examples = SceneSet(tmp_path, "validation").spread(40)
    brightness = {
        label: np.mean([e.image for e in examples if e.label == label])
        for label in ("forest", "houses")
    }
    assert brightness["forest"] < brightness["houses"] - 20
    assert all(
        e.scene.metadata["lat_deg"] > 50.0446 for e in examples
    )  # North of the training area.


def test_land_uses_and_years_come_from_their_files_and_held_out_ones_stay_apart(tmp_path):
    place = {"crs": "EPSG:26911", "transform": rasterio.Affine(0.6, 0, 432805, 0, -0.6, 3775917)}
    for name in ("claremont_2016_1", "chico_2020_1"):
        write_text(tmp_path / f"open/naip/csv/{name}.csv", "x,y")
        (path := tmp_path / f"open/naip/images/{name}.tif").parent.mkdir(exist_ok=True)
        path.write_bytes(geotiff_bytes(np.full((256, 256, 4), 60, np.uint8), {}, **place))
    for name in ("harbor/harbor84", "airplane/airplane85"):
        write_image(tmp_path / f"open/uc_merced/Images/{name}.tif", np.full_like(PIXELS, 60))
    counts = ("--scenes", 60, "--validation-scenes", 20)
    gccg("prepare", tmp_path / "open", *PLAIN, *counts, "--out", tmp_path / "scenes")
    train, held_out = (SceneSet(tmp_path / "scenes", s).spread(60) for s in ("train", "validation"))
    for examples, kinds in ((train, ("harbor", 2020)), (held_out, ("airplane", 2016))):
        assert {e.scene.metadata.get("year", e.label) for e in examples} == set(kinds)
    assert any(is_drawn_over(example) for example in train)
    for example in train:
        percent = example.scene.metadata["cloud_percent"]
        assert (example.image[..., 2] > 142).mean() == pytest.approx(percent / 100, abs=0.02)
        assert is_drawn_over(example) == (percent > 0)


def test_the_inception_score_counts_the_classes_that_are_told_apart():
    assert inception_score(np.eye(5) * 50) == pytest.approx(5)
    assert inception_score(np.tile(np.arange(5.0), (9, 1))) == pytest.approx(1)


def test_a_generator_that_is_trained_with_captions_heeds_its_prompt(drive, text_encoder, tmp_path):
    with rasterio.open(drive / "aerial.tif") as file:
        profile, pixels = file.profile, file.read()
    for number, (look, level) in enumerate({"dark night": 30, "white snow": 220}.items()):
        with rasterio.open(imagery := tmp_path / f"{level}.tif", "w", **profile) as file:
            file.write(pixels * 0 + level)
        copy = shutil.copytree(drive, tmp_path / f"drive{number}")
        options = (
            "--map",
            imagery,
            "--caption",
            look,
            "--set",
            "grid.size_px=32",
            "--frames",
            ":2",
        )
        gccg("prepare", copy, *options, "--workers", 1, "--out", tmp_path / "pairs")
    recipe = (
        "--set",
        "captions=true",
        "--steps",
        150,
        "--set",
        "warmup_steps=1",
        "--set",
        "learning_rate=0.01",
    )
    gccg("train", tmp_path / "pairs", *SMALL, *recipe, "--out", tmp_path / "run")
    levels = []
    for look in ("dark night", "white snow"):
        gccg(
            "run",
            drive,
            "--frames",
            ":1",
            "--model",
            tmp_path / "run/model",
            "--prompt",
            look,
            "--out",
            tmp_path / "out",
        )
        levels.append(picture(tmp_path / "out", "overhead", 0).mean())
    assert levels[1] > levels[0] + 40
    assert "takes no prompt" in refusal("run", drive, "--prompt", "snow", "--out", tmp_path / "out")

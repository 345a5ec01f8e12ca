"""Preparing, training, distilling and scoring."""

import json
import math
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import onnx
import PIL.Image
import pytest
import rasterio
import scipy.linalg
import skimage.data
import torch
from safetensors import safe_open
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from gccg_ros.errors import GccgError
from gccg_ros.files import write_image, write_text
from gccg_ros.geometry import rigid
from gccg_ros.geometry.geodesy import GeoPose, LocalFrame
from gccg_ros.geometry.grid import Grid
from gccg_ros.maps.open_map import open_map
from gccg_ros.recordings.kitti import KittiDrive
from gccg_ros.runtime.manifest import read_manifest
from gccg_ros.survey import layers as codes
from gccg_ros_tools.any_model import read_any_manifest
from gccg_ros_tools.evaluation.inception import Inception, frechet_distance
from gccg_ros_tools.evaluation.network_scores import IMAGENET_WEIGHTS
from gccg_ros_tools.evaluation.pixel_scores import Scorer
from gccg_ros_tools.pairs.benchmark import Row, read_split_list
from gccg_ros_tools.pairs.store import PairSet
from support import GCCG, SMALL, difference, gccg, picture, refusal, summary

ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1"}


def weights_of(run):
    return load_file(run / "checkpoint.safetensors")


def steps_done(run):
    if not (run / "checkpoint.safetensors").exists():
        return 0
    with safe_open(run / "checkpoint.safetensors", "pt") as file:
        return int(file.metadata()["step"])


def test_two_steps_then_export_then_run_and_the_settings_are_saved(small_model, drive, tmp_path):
    """49."""
    gccg("export", small_model, "--out", tmp_path / "model")
    gccg(
        "run", drive, "--model", tmp_path / "model", "--backend", "onnx", "--out", tmp_path / "out"
    )
    assert picture(tmp_path / "out", "overhead", 7).shape == (32, 32, 3)
    (stage,) = read_manifest(tmp_path / "model").training
    assert (stage["seed"], stage["steps"], stage["pairs"], stage["widths"]) == (0, 2, 8, [8, 16])
    assert list((small_model.parent / "tensorboard").glob("events.*"))


def test_training_learns_and_fine_tuning_builds_on_it(small_pairs, small_model, tmp_path):
    def psnr_db(model, name):
        scoring = ("--model", model, "--steps", 1, "--split", "train", "--out", tmp_path / name)
        gccg("evaluate", "images", small_pairs, *scoring)
        return json.loads((tmp_path / name).read_text())["regions"]["tile"]["Generated"]["psnr_db"]

    faster = ("--set", "learning_rate=0.02", "--set", "warmup_steps=2")
    gccg(
        "train",
        small_pairs,
        "--model",
        small_model,
        "--out",
        tmp_path / "run",
        "--steps",
        40,
        *SMALL,
        *faster,
    )
    assert psnr_db(tmp_path / "run/model", "after.json") > psnr_db(small_model, "before.json") + 2
    assert len(read_manifest(tmp_path / "run/model").training) == 2


def test_a_killed_run_resumes_to_the_same_weights(small_pairs, tmp_path):
    def command(name):
        options = ["--steps", "30", "--set", "checkpoint_every=4", *SMALL]
        return [*GCCG, "train", small_pairs, "--out", tmp_path / name, *options]

    with subprocess.Popen(command("whole"), env=ONE_THREAD) as unbroken:
        with subprocess.Popen(command("killed"), env=ONE_THREAD) as process:
            while steps_done(tmp_path / "killed") < 4 and process.poll() is None:
                time.sleep(0.005)
            process.kill()
        assert 4 <= steps_done(tmp_path / "killed") < 30
        subprocess.run(command("killed"), env=ONE_THREAD, check=True)
    assert unbroken.returncode == 0
    whole, resumed = weights_of(tmp_path / "whole"), weights_of(tmp_path / "killed")
    assert all(torch.equal(whole[name], resumed[name]) for name in whole)
    changed = command("killed")[len(GCCG) :]
    assert "seed was 0" in refusal(*changed, "--seed", 1)


@pytest.mark.parametrize(("optimizer", "tolerance"), [("adamw", 1e-5), ("muon", 1e-4)])
def test_two_processes_match_one_at_the_same_total_batch(
    small_pairs, tmp_path, optimizer, tolerance
):
    options = ["--steps", "4", "--set", f"optimizer={optimizer}", "--set", "warmup_steps=0", *SMALL]
    gccg("train", small_pairs, "--out", tmp_path / "one", *options)
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [*launcher, "-m", "gccg_ros.cli", "train", small_pairs, "--out", tmp_path / "two"]
    subprocess.run([*command, *options], env=ONE_THREAD | {"GLOO_SOCKET_IFNAME": "lo"}, check=True)
    one, two = weights_of(tmp_path / "one"), weights_of(tmp_path / "two")
    # Four steps move a weight by about 1e-3. Both amplify rounding, and Muon works in bf16.
    apart = torch.cat([(one[k] - two[k]).abs().ravel() for k in one if k.startswith("network/")])
    assert apart.quantile(0.99) < tolerance


def test_a_distilled_model_samples_in_its_own_few_steps(
    small_model, small_pairs, drive, critic_network, tmp_path
):
    options = ("--steps", 3, "--sampling-steps", 2, "--set", f"critic={critic_network}")
    gccg("distill", small_model, small_pairs, "--out", tmp_path / "run", *options)
    student = (
        "run",
        drive,
        "--model",
        tmp_path / "run/model",
        "--frames",
        ":1",
        "--out",
        tmp_path / "out",
    )
    gccg(*student)
    assert summary(tmp_path / "out")["steps"] == 2
    assert "distilled for at most 2 steps" in refusal(*student, "--steps", 8)
    hashes = [read_manifest(model).sha256 for model in (small_model, tmp_path / "run/model")]
    assert all(hashes[0][name] != hashes[1][name] for name in hashes[0] if "safetensors" in name)


def test_a_matcher_trains_and_localizes(small_pairs, small_model, drive, tmp_path):
    options = (
        "--steps",
        2,
        "--set",
        f"generator={small_model}",
        "--set",
        "widths=[8]",
        "--set",
        "batch_size=2",
    )
    gccg("train", small_pairs, "--preset", "matcher", "--out", tmp_path / "run", *options)
    assert read_any_manifest(tmp_path / "run/model").preset == "matcher"
    matcher = ("--set", f"matcher={tmp_path / 'run/model'}", "--map", drive / "aerial.tif")
    gccg(
        "run", drive, "--model", small_model, "--frames", ":2", "--out", tmp_path / "out", *matcher
    )
    assert sum(summary(tmp_path / "out")["reasons"].values()) == 2


def test_one_command_writes_the_ablation_table(long_drive, tmp_path):
    for name, geometry in (("pairs", "calibrated"), ("unprojected", "none")):
        common = (
            "prepare",
            long_drive,
            "--map",
            long_drive / "aerial.tif",
            "--out",
            tmp_path / name,
        )
        common += ("--set", "grid.size_px=32", "--set", f"geometry={geometry}", "--set", "scans=1")
        gccg(*common, "--frames", ":4")
        assert "overlap" not in gccg(*common, "--frames", "78:", "--split", "test")
    pairs = (tmp_path / "pairs", tmp_path / "unprojected")
    gccg("ablate", *pairs, "--out", tmp_path / "out", "--steps", 1, "--sampling-steps", 1, *SMALL)
    rows = [
        row.split(" | ") for row in (tmp_path / "out/ablation.md").read_text().splitlines()[4:10]
    ]
    assert [row[0] for row in rows[2:5]] == ["| No DRF", "| CP-RSI alone", "| I-RSI alone"]
    assert all(5 < float(row[1]) < 30 for row in rows)
    assert len({read_manifest(m).fingerprint() for m in tmp_path.glob("out/*/model")}) == 6


def test_a_target_lies_under_its_projections(drive, tmp_path):
    gccg("prepare", drive, "--map", drive / "aerial.tif", "--out", tmp_path / "p", "--frames", "7:")
    pair = PairSet(tmp_path / "p", "train")[0]
    clear = pair.layers[..., codes.I_VIEW] == codes.VIEW_CLEAR
    warp = pair.layers[..., codes.I_RGB].mean(axis=2)[clear]
    by_shift = {
        shift: np.corrcoef(warp, np.roll(pair.target, shift, axis=1).mean(axis=2)[clear])[0, 1]
        for shift in range(-15, 16)
    }
    assert abs(max(by_shift, key=by_shift.get)) <= 2


def test_overlap_with_training_places_is_reported_and_left_out(
    small_pairs, small_model, drive, tmp_path
):
    pairs = shutil.copytree(small_pairs, tmp_path / "pairs")
    again = ("prepare", drive, "--map", drive / "aerial.tif", "--out", pairs)
    assert "4 of them overlap training places" in gccg(*again, "--set", "grid.size_px=32")
    assert len(PairSet(pairs, "train")) == 8
    assert "prepared with other options" in refusal(*again)
    assert "4 pairs overlap" in refusal("evaluate", "images", pairs, "--model", small_model)


def test_evaluation_prints_baselines_and_says_what_it_could_not_compute(
    small_pairs, small_model, tmp_path
):
    command = (
        "evaluate",
        "images",
        small_pairs,
        "--model",
        small_model,
        "--keep-overlap",
        "--steps",
        1,
    )
    output = gccg(*command)
    for text in ("| Flat grey |", "| I-RSI |", "| CP-RSI |", "| 11.33 |", "Sim_s is not computed"):
        assert text in output

    ports = [onnx.helper.make_tensor_value_info(n, 1, [1, 3, 8, 8]) for n in ("image", "features")]
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("Identity", ["image"], ["features"])], "g", *([p] for p in ports)
    )
    versions = {"opset_imports": [onnx.helper.make_opsetid("", 18)], "ir_version": 9}
    onnx.save(onnx.helper.make_model(graph, **versions), tmp_path / "safa.onnx")
    gccg(*command, "--safa", tmp_path / "safa.onnx", "--out", tmp_path / "scores.json")
    tile = json.loads((tmp_path / "scores.json").read_text())["regions"]["tile"]
    assert 0 < tile["Flat grey"]["sim_s"] < tile["CP-RSI"]["sim_s"] < 0.5


def test_pixel_scores_of_known_pictures():
    real = np.random.default_rng(0).integers(60, 180, (192, 192, 1), np.uint8).repeat(3, axis=2)
    region = np.zeros((192, 192), bool)
    region[40:160, 30:150] = True
    fainter = np.where(region[..., None], real // 2 + 60, 255).astype(np.uint8)
    score = Scorer(real, region, 0.2)
    scores = score(fainter)
    assert scores["detail"] == pytest.approx(0.5, abs=0.01)
    assert min(scores["brightness_correlation"], scores["edge_correlation"]) > 0.99
    assert score(real + 10)["psnr_db"] == pytest.approx(28.13, abs=0.01)
    flat = score(np.full_like(real, 128))
    assert flat["edge_correlation"] == 0 and flat["detail"] < 1e-6


def test_a_split_rows_prior_is_where_the_benchmark_crops():
    """The benchmark's steps on a tile with two marks: at the camera, and 10 m ahead of it."""
    yaw_rad, pixel_m, (shift_x, shift_y, turn) = 0.7, 0.19583, (0.5, -0.5, 1.0)
    forward, left = np.array(
        [[math.cos(yaw_rad), math.sin(yaw_rad)], [-math.sin(yaw_rad), math.cos(yaw_rad)]]
    )
    marks_m = [ahead_m * forward - 0.26 * left for ahead_m in (1.08, 11.08)]
    u, v = np.meshgrid(np.arange(1280) - 639.5, np.arange(1280) - 639.5)
    bands = [
        255 * np.exp(-((u - e / pixel_m) ** 2 + (v + n / pixel_m) ** 2) / 8) for e, n in marks_m
    ]
    tile = PIL.Image.fromarray(np.dstack([*bands, u * 0]).astype(np.uint8))

    def shifted(image, right_m, down_m):
        matrix = (1, 0, right_m / pixel_m, 0, 1, down_m / pixel_m)
        return image.transform(image.size, PIL.Image.AFFINE, matrix, PIL.Image.BILINEAR)

    at_camera = shifted(tile.rotate(-math.degrees(yaw_rad)), 1.08, 0.26)
    crop = np.asarray(shifted(at_camera, -shift_x * 20, shift_y * 20).rotate(turn * 10), float)

    truth = GeoPose(49.0, 8.4, yaw_rad)
    prior = LocalFrame(truth).to_local(Row("", 0, (shift_x, shift_y, turn)).prior(truth))
    for band, mark_m in enumerate(marks_m):
        in_crop_m = [np.average(axis, weights=crop[..., band]) * pixel_m for axis in (u, -v)]
        in_prior_m = (np.linalg.inv(prior) @ [*mark_m, 0, 1])[:2] - [1.08, -0.26]
        assert in_prior_m == pytest.approx(in_crop_m, abs=0.1)


def test_split_lists_read_the_same_however_they_were_saved(real_data, tmp_path):
    clean = real_data("kitti/splits/test2_files.txt")
    resaved = "\ufeff\n" + clean.read_text().replace("\n", "  \r\n\r\n").replace("/", "\\")
    (tmp_path / "list.txt").write_bytes(resaved.encode())
    rows = read_split_list(tmp_path / "list.txt")
    assert rows == read_split_list(clean) and len(rows) == 200
    assert (rows[0].drive, rows[0].key) == ("2011_09_26/2011_09_26_drive_0005_sync", 48)
    (tmp_path / "list.txt").write_text(clean.read_text().replace(" 0.37390798", " 0,37390798"))
    with pytest.raises(GccgError, match="line 2"):
        read_split_list(tmp_path / "list.txt")


def test_fords_lists_fix_the_test_offsets_and_the_training_rows(tmp_path):
    lines = [f"{1501822000000000 + n}.txt 1 0 0 0 42.3 -83.2 42.3 -83.2" for n in range(1600)]
    training = tmp_path / "2017-08-04/V2/Log3/grd_sat_quaternion_latlon.txt"
    write_text(training, "\n".join(lines))
    assert len(read_split_list(training)) == 1500
    write_text(test := training.with_stem(f"{training.stem}_test"), f"{lines[0]} 0.5 -0.25 1")
    truth = GeoPose(42.3, -83.2, 0.0)
    prior = LocalFrame(truth).to_local(read_split_list(test)[0].prior(truth))
    # The crop moves right by the first shift, back by the second, and turns clockwise.
    assert [*prior[:2, 3], math.degrees(math.atan2(*prior[1::-1, 0]))] == pytest.approx(
        [5, -10, -10]
    )


def test_pairs_from_benchmark_tiles_and_a_split_list_equal_those_from_the_map(drive, tmp_path):
    name = "2011_09_26/2011_09_26_drive_0001_sync"
    source = KittiDrive(shutil.copytree(drive, tmp_path / "raw" / name))
    imagery, tile_grid = (
        open_map(str(drive / "aerial.tif")),
        Grid(size_px=1000, extent_m=195.83, anchor="robot"),
    )
    for tile, centre in source.tile_centres().items():
        rgba = imagery.crop(LocalFrame(centre), rigid.from_euler([0, 0, 0], np.pi / 2), tile_grid)
        write_image(tmp_path / "satmap" / tile, rgba[..., :3])
    (tmp_path / "list.txt").write_text(f"{name}/0000000006.png\n{name}/0000000002.png\n")
    listed = ("--list", tmp_path / "list.txt", "--map", tmp_path / "satmap")
    gccg("prepare", tmp_path / "raw", *listed, "--out", tmp_path / "tiles")
    gccg("prepare", drive, "--map", drive / "aerial.tif", "--out", tmp_path / "map")
    from_tiles, from_map = PairSet(tmp_path / "tiles", "train"), PairSet(tmp_path / "map", "train")
    assert len(from_tiles) == 2
    assert np.array_equal(from_tiles[1].layers, from_map[6].layers)
    assert difference(from_tiles[1].target, from_map[6].target).mean() < 2


def test_simulation_is_the_same_in_parallel_and_resumes(real_data, tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos/tartu").symlink_to(real_data("orthophotos/tartu"))
    common = ("prepare", tmp_path / "photos", "--validation-drives", 1)
    gccg(*common, "--out", tmp_path / "a", "--simulate", 1, "--workers", 1)
    gccg(*common, "--out", tmp_path / "a", "--simulate", 2, "--workers", 1)
    assert "overlap" not in gccg(*common, "--out", tmp_path / "b", "--simulate", 2, "--workers", 2)
    resumed, parallel = PairSet(tmp_path / "a", "train"), PairSet(tmp_path / "b", "train")
    assert len(resumed) == len(parallel) >= 6
    assert all(np.array_equal(resumed[i].layers, parallel[i].layers) for i in range(len(resumed)))
    assert PairSet(tmp_path / "a", "validation").sites[0].startswith("tartu/validation")


def test_land_cover_is_learned_from_windows_of_simulated_surround_pairs(real_data, drive, tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos/tartu").symlink_to(real_data("orthophotos/tartu"))
    drives = ("--simulate", 1, "--validation-drives", 0, "--workers", 1)
    grid = ("--view", "surround", "--set", "grid.size_px=32")
    gccg("prepare", tmp_path / "photos", *drives, *grid, "--out", pairs := tmp_path / "pairs")
    quick = ("--set", "land_cover_only=true", "--set", "learning_rate=0.01", "--set", "ema_decay=0")
    gccg("train", pairs, "--out", tmp_path / "run", "--steps", 60, *SMALL, *quick)
    log = EventAccumulator(str(tmp_path / "run/tensorboard")).Reload()
    losses = [event.value for event in log.Scalars("loss/land_cover")]
    assert np.mean(losses[-10:]) < 0.7 * np.mean(losses[:5])
    gccg("train", pairs, "--model", tmp_path / "run/model", "--out", tmp_path / "all", "--steps", 1)
    gccg(
        "run", drive, "--model", tmp_path / "all/model", "--frames", ":1", "--out", tmp_path / "out"
    )
    assert picture(tmp_path / "out", "overhead", 0).shape == (32, 32, 3)


def test_my_drive_and_my_map_give_a_better_one_step_model(long_drive, tmp_path, monkeypatch):
    """As the manual has it, away from the checkout, on a map in colours that no model has met."""
    monkeypatch.chdir(tmp_path)
    with rasterio.open(long_drive / "aerial.tif") as file:
        profile, pixels = file.profile, file.read()
    with rasterio.open("city.tif", "w", **profile) as file:
        file.write(np.uint8(pixels * np.array([0.3, 0.35, 0.6])[:, None, None]).clip(1))
    common = ("prepare", long_drive, "--map", "city.tif", "--out", "my_pairs", "--every", 3)
    gccg(*common, "--frames", ":18", "--workers", 1)
    gccg(*common, "--frames", "75:", "--workers", 1, "--split", "validation")
    brief = ("--set", "batch_size=2", "--set", "warmup_steps=2", "--set", "learning_rate=0.002")
    gccg("train", "my_pairs", "--model", "compact", "--out", "tuned", "--steps", 25, *brief)
    models = ("--model", "tuned/model", "--beside", "compact")
    gccg("evaluate", "images", "my_pairs", *models, "--out", "scores.json")
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert scores["steps"] == 1
    for region in scores["regions"].values():
        assert region["Generated"]["psnr_db"] > region["compact"]["psnr_db"] + 2


def test_the_imagenet_inception_names_a_cat_and_its_distance_is_frechets():
    try:
        network = Inception(IMAGENET_WEIGHTS)
    except OSError as error:
        pytest.skip(f"its weights cannot be downloaded: {error}")
    assert network.logits(network.features(skimage.data.chelsea())).argmax() in range(281, 286)
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(2, 40, 6)) @ rng.normal(size=(2, 6, 6)) + [[[0]], [[1]]]
    a, b = np.cov(first.T), np.cov(second.T)
    expected = np.square(first.mean(0) - second.mean(0)).sum()
    expected += np.trace(a + b - 2 * scipy.linalg.sqrtm(a @ b).real)
    assert frechet_distance(first, second) == pytest.approx(expected)


def test_a_bag_prepared_in_stretches_gives_the_pairs_of_one_job(drive, tmp_path, monkeypatch):
    gccg("convert", drive, "--out", tmp_path / "bag")
    common = ("prepare", tmp_path / "bag", "--map", drive / "aerial.tif", "--workers", 1)
    gccg(*common, "--set", "scans=1", "--out", tmp_path / "one")
    monkeypatch.setattr("gccg_ros_tools.pairs.recorded._JOB_FRAMES", 3)
    gccg(*common, "--set", "scans=1", "--out", tmp_path / "three")
    one, three = (PairSet(tmp_path / name, "train") for name in ("one", "three"))
    assert len(list((tmp_path / "three/train").iterdir())) == 3 and len(three) == len(one) == 8
    assert all(np.array_equal(one[i].layers, three[i].layers) for i in range(8))

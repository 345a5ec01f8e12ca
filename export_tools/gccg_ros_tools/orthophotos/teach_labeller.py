"""Trains the labeller's head: `python -m gccg_ros_tools.orthophotos.teach_labeller ORTHOPHOTOS`.

No set labels every class, so a pixel's label is the set of classes that it may have, one bit each.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from tqdm import trange

from gccg_ros.files import read_rgb, read_text
from gccg_ros.geometry import land_cover
from gccg_ros.models.weights import save_half
from gccg_ros.simulation.rasters import blur, disc
from gccg_ros_tools.orthophotos import estonia, labeller, naip, pardubice, tartu, uc_merced
from gccg_ros_tools.scenes.crowns import find_crowns
from gccg_ros_tools.training.loop import place
from gccg_ros_tools.training.optimizer import Optimizer

_PAVED, _GRASS, _TREE, _BUILDING = (1 << n for n in range(land_cover.LABELLED_CLASSES))
_ANY = _PAVED | _GRASS | _TREE | _BUILDING
_CROP_PX, _STEPS, _BATCH = 10 * labeller.TOKEN_PX, 1500, 8
_WHOLE_TILES = {"agricultural": _GRASS, "forest": _TREE, "parkinglot": _PAVED}
_WHOLE_TILES |= {"freeway": _ANY - _BUILDING, "runway": _PAVED | _GRASS}
_WHOLE_TILES |= {"denseresidential": _TREE | _BUILDING, "intersection": _ANY}
_TARTU_DISCS_M = {
    _TREE: "1065,49,31 1136,67,35 1224,102,22 1285,155,19 1355,194,12 1153,199,16 1004,32,19 "
    "1452,287,14 1531,190,16 1999,116,31 2034,90,16 2161,239,18 2271,257,19 "
    "2223,173,11 738,57,19 431,53,12 ",
    _GRASS: "44,176,40 53,255,35 527,176,16 475,149,12 646,246,14 835,233,11 686,114,12 "
    "413,97,14 2528,252,9 123,97,12 ",
    _BUILDING: "281,79,31 338,145,26 461,211,9 1355,142,12 563,18,12 352,303,16 ",
    _PAVED: "233,167,11 598,75,12 607,255,9 1408,128,11 ",
}
"""Model-labelled, because no set labels bare trees: east, south and radius in the training part."""
_WEIGHTS = {_BUILDING: 3.0, _TREE: 3.0, _GRASS: 2.0, _PAVED: 1.5}
Example = tuple[np.ndarray, np.ndarray]
"""A photo at the labeller's scale, and each pixel's possible classes."""


def teach(folder: Path) -> None:
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    sets = (_of_pardubice, _of_naip, _of_estonia, _of_tartu, _of_uc_merced)
    examples = [_tensors(rng, *example) for each in sets for example in each(rng, folder)]
    place(head := labeller.Head(), torch.device("cpu"))
    optimizer = Optimizer(head.parameters(), "muon", 6e-3)
    for step in trange(_STEPS, disable=None):
        batch = [examples[index] for index in rng.integers(len(examples), size=_BATCH)]
        pixels, tokens, possible, weights = (torch.cat(part) for part in zip(*batch, strict=True))
        share = (head(pixels, tokens).softmax(dim=1) * possible).sum(dim=1)
        (-weights * (share + 0.02).log()).mean().backward()  # Bounded, as some labels are wrong.
        optimizer.step(1 - step / _STEPS)
    save_half(head.state_dict(), labeller.WEIGHTS)


def _tensors(rng: np.random.Generator, photo: np.ndarray, bits: np.ndarray) -> list[Tensor]:
    """A crop, turned and in another flight's colours."""
    top, left = rng.integers(np.array(bits.shape) - _CROP_PX + 1)
    turns, window = int(rng.integers(4)), np.s_[top : top + _CROP_PX, left : left + _CROP_PX]
    photo, bits = (np.rot90(each[window], turns) for each in (photo, bits))
    grey = photo.mean(axis=2, keepdims=True)
    bits = _narrowed(photo, bits)[::2, ::2]
    photo = grey + (photo - grey) * rng.uniform(0.6, 1.4)
    photo = 128 * (photo.clip(0) / 128) ** rng.uniform(0.8, 1.4) * rng.normal(1, 0.025, 3)
    possible = np.array([bits >> n & 1 for n in range(land_cover.LABELLED_CLASSES)])
    weights = np.select([bits == each for each in _WEIGHTS], list(_WEIGHTS.values()), 1)
    labels = (torch.tensor(each)[None].float() for each in (possible, weights))
    return [*labeller.describe(photo.clip(0, 255).astype(np.uint8)), *labels]


def _narrowed(photo: np.ndarray, bits: np.ndarray) -> np.ndarray:
    """Plain green is alive and plain, lit grey is not, even where a crown hides a mapped road."""
    red, green, blue = cv2.split(cv2.GaussianBlur(np.float32(photo), (0, 0), 0.8) + 10)
    alive = (green > 1.16 * blue) & (green > 1.02 * red)
    built = (green < 1.06 * blue) & (green > 125)
    by_colour = np.select([alive, built], [_TREE | _GRASS, _PAVED | _BUILDING], _ANY)
    return np.where(
        bits & by_colour, bits & by_colour, np.where(bits == _BUILDING, bits, by_colour)
    )


def _of_pardubice(rng: np.random.Generator, folder: Path) -> Iterator[Example]:
    photo, corner_m = pardubice.read(folder / "pardubice", "train")
    photo = labeller.at_labelled_scale(photo, pardubice.PIXEL_M)
    labels = json.loads(read_text(folder / "pardubice/labels/pardubice.json"))

    def pixels(points_m: list) -> np.ndarray:
        return ((np.array(points_m) - corner_m) / labeller.PIXEL_M).astype(np.int32)

    bits = np.full(photo.shape[:2], _ANY - _BUILDING, np.uint8)
    greens = {"wood": _TREE, "pitch": _GRASS | _PAVED, "grass": _GRASS | _TREE}
    for area in labels["green"]:
        cv2.fillPoly(bits, [pixels(area["o"])], greens.get(area["t"], _ANY - _BUILDING))
    for area in labels["paved"]:
        cv2.fillPoly(bits, [pixels(area["o"])], _PAVED)
    ways = [(rail["p"], 3.0) for rail in labels["rails"]]
    ways += [(road["p"], road["w"]) for road in labels["roads"] if road["w"] > 3]
    for line_m, width_m in ways:
        cv2.polylines(
            bits, [pixels(line_m)], False, _PAVED, round(0.7 * width_m / labeller.PIXEL_M)
        )
    for column, row in pixels(labels["trees"]).tolist():
        cv2.circle(bits, (column, row), 3, _TREE, -1)
    for building in labels["buildings"]:
        cv2.fillPoly(bits, [pixels(building["o"])], _BUILDING)
    count = 0
    while count < 700:
        top, left = rng.integers(np.array(bits.shape) - _CROP_PX)
        window = np.s_[top : top + _CROP_PX, left : left + _CROP_PX]
        if rng.random() < 0.15 + 4 * np.mean(bits[window] != _ANY - _BUILDING):
            count += 1
            yield photo[window], _with_woods(photo[window], bits[window])


def _with_woods(photo: np.ndarray, bits: np.ndarray) -> np.ndarray:
    """The vectors lack most woods and all fields. Texture tells their middles, not their edges."""
    crowns = blur(find_crowns(np.asarray(photo, np.float32), bits == _BUILDING, bits == _PAVED), 3)
    green = np.asarray(photo[..., 1], np.float32)
    smooth = blur(np.abs(green - blur(green, 2)) / (green + 20), 2) < 0.025
    either = (bits & (_TREE | _GRASS)) == _TREE | _GRASS
    cases = [either & (crowns > 0.7), either & smooth & (crowns < 0.1) & (green > 60)]
    return np.select(cases, [np.uint8(_TREE), bits & (_GRASS | _PAVED)], bits)


def _of_naip(rng: np.random.Generator, folder: Path) -> Iterator[Example]:
    """Infrared tells plants, and every tree has a point."""
    paths = naip.tiles(folder / "naip", "train")
    for index in rng.permutation(len(paths))[:250]:
        bands = labeller.at_labelled_scale(naip.read(paths[index]), naip.PIXEL_M)
        red, infrared = np.float32(bands[..., 0]), np.float32(bands[..., 3])
        ndvi = (infrared - red) / (infrared + red + 1)
        no_tree = np.ones(red.shape, np.uint8)
        for column, row in naip.trees_px(paths[index]) * naip.PIXEL_M / labeller.PIXEL_M:
            no_tree[int(row), int(column)] = 0
        tree_m = cv2.distanceTransform(no_tree, cv2.DIST_L2, 3) * labeller.PIXEL_M
        green, lit = ndvi > 0.2, infrared > 110
        grey = bands[..., 2] > 0.9 * red
        cases = [
            green & (tree_m < 3),
            green & lit & (tree_m > 8),
            green,
            lit & (ndvi < -0.05) & grey,
        ]
        bits = np.select(cases, [_TREE, _GRASS, _TREE | _GRASS, _PAVED | _BUILDING], _ANY)
        yield bands[..., :3], bits.astype(np.uint8)


def _of_estonia(_: np.random.Generator, folder: Path) -> Iterator[Example]:
    for photo, buildings, vehicles in estonia.boxed_photos(folder / "estonia_20cm"):
        cases = [
            buildings > 0,
            cv2.dilate(vehicles, disc(9)) > 0,
            cv2.dilate(buildings, disc(31)) > 0,
        ]
        bits = np.select(cases, [_BUILDING, _PAVED, _ANY], _ANY - _BUILDING).astype(np.uint8)
        photo = labeller.at_labelled_scale(photo, estonia.PIXEL_M)
        yield from [
            (photo, cv2.resize(bits, photo.shape[1::-1], None, 0, 0, cv2.INTER_NEAREST))
        ] * 5


def _of_tartu(_: np.random.Generator, folder: Path) -> Iterator[Example]:
    photo = labeller.at_labelled_scale(tartu.read(folder / "tartu", "train"), tartu.PIXEL_M)
    bits, windows = np.full(photo.shape[:2], _ANY, np.uint8), []
    for kind, discs in _TARTU_DISCS_M.items():
        for words in discs.split():
            column, row, radius = (round(int(m) / labeller.PIXEL_M) for m in words.split(","))
            cv2.circle(bits, (column, row), radius, kind, -1)
            top, left = np.clip([row - 110, column - 110], 0, np.array(bits.shape) - 220)
            windows.append(np.s_[top : top + 220, left : left + 220])
    yield from [(photo[window], bits[window]) for window in windows] * 4


def _of_uc_merced(_: np.random.Generator, folder: Path) -> Iterator[Example]:
    for kind, bits in _WHOLE_TILES.items():
        for path in sorted((folder / "uc_merced/Images" / kind).glob("*.tif"))[::3]:
            photo = labeller.at_labelled_scale(read_rgb(path), uc_merced.PIXEL_M)
            yield photo, np.full(photo.shape[:2], bits, np.uint8)


if __name__ == "__main__":
    teach(Path(sys.argv[1]))

"""Estonian tiles of 200 m at 0.20 m, with COCO boxes around buildings and vehicles."""

import functools
import json
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from gccg_ros.files import read_rgb, read_text
from gccg_ros.simulation.place import Place, Site
from gccg_ros_tools.orthophotos.labelled import with_roads

CREDIT = (
    "Estonian orthophotos: Estonian Land Board open data; "
    "boxes from MajnunMan/High-resolution-aerial-imagery-dataset (MIT)"
)
PIXEL_M = 0.2


def sites(folder: Path, split: str) -> list[Site]:
    """All tiles train: their positions are unknown, so none can be held out safely."""
    paths = sorted(folder.glob("images/*.jpg")) if split == "train" else []
    return [functools.partial(_place, path) for path in paths]


def _place(path: Path) -> Place:
    return with_roads(Place(f"estonia/{path.stem}", read_rgb(path), PIXEL_M, leaf_on=False))


def boxed_photos(folder: Path) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Each photo, with masks of its buildings and of its vehicles."""
    coco = json.loads(read_text(folder / "annotations-test_20.json"))
    names = {category["id"]: category["name"] for category in coco["categories"]}
    for entry in coco["images"]:
        photo = read_rgb((folder / "images" / entry["file_name"]).with_suffix(".jpg"))
        gradient = np.dstack(np.gradient(cv2.GaussianBlur(np.float32(photo[..., 1]), (0, 0), 1)))
        buildings, vehicles = np.zeros((2, *photo.shape[:2]), np.uint8)
        for box in coco["annotations"]:
            name = names[box["category_id"]]
            if box["image_id"] == entry["id"] and name in ("Building", "Car", "Bus", "Truck"):
                mask = buildings if name == "Building" else vehicles
                cv2.fillConvexPoly(mask, _best_rectangle(box["bbox"], gradient), 1)
        yield photo, buildings, vehicles


def _best_rectangle(box: list[float], gradient: np.ndarray) -> np.ndarray:
    """Of the turned rectangles that just fit an upright box, the one along the strongest edges.

    Their corners are where a circle about the box's centre cuts its four sides.
    """
    half = np.array(box[2:]) / 2
    radii = np.linspace(half.max(), np.hypot(*half), 24)
    x, y = np.sqrt(np.maximum(radii**2 - half[:, None] ** 2, 0))[::-1]
    top, right = np.full(24, half[1]), np.full(24, half[0])
    pairs = [np.array([[a * x, top], [right, b * y]]) for a in (1, -1) for b in (1, -1)]
    halves = np.concatenate(pairs, axis=2).transpose(2, 0, 1)
    corners = np.concatenate([halves, -halves], axis=1) * 0.93 + box[:2] + half
    sides = np.roll(corners, -1, axis=1) - corners
    samples = corners[:, :, None] + sides[:, :, None] * np.linspace(0.1, 0.9, 16)[:, None]
    column, row = np.clip(samples, 0, np.array(gradient.shape[1::-1]) - 1).astype(int).T
    lengths = np.linalg.norm(sides, axis=2).T + 1e-6
    across = gradient[row, column, 0] * sides.T[0] - gradient[row, column, 1] * sides.T[1]
    strength = np.abs(across).sum(axis=(0, 1)) / lengths.sum(axis=0)
    slender = lengths.min(axis=0) < 0.15 * lengths.max(axis=0)
    return corners[(strength * ~slender).argmax()].astype(np.int32)

"""Derive a local condition for an image. An extractor is written `kind` or `kind:where`."""

import functools
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from gccg_ros.errors import GccgError
from gccg_ros.imagine.conditions import LOCAL
from gccg_ros.imagine.rasters import as_condition, read_raster
from gccg_ros.imagine.vectors import DRAWN, Vectors
from gccg_ros_tools.scenes import annotators
from gccg_ros_tools.scenes.store import Example

Extractor = Callable[[Example], np.ndarray]
_CONDITIONS_OF = {
    "gradient": ("edges",),
    "lsd": ("lines",),
    "canny": ("sketch",),
    "hed": ("edges", "sketch"),
    "mlsd": ("lines",),
    "transformers": DRAWN,
    "geojson": DRAWN,
    "rasters": LOCAL,
}
_SHORTEST_LINE_SHARE = 0.08


def gradient(image: np.ndarray) -> np.ndarray:
    """The strength of the brightness gradient: classical soft edges, not HED."""
    grey = cv2.GaussianBlur(image.mean(axis=2, dtype=np.float32), (0, 0), 0.8)
    return np.minimum(np.hypot(*np.gradient(grey)) * 8, 255).astype(np.uint8)


def lsd(image: np.ndarray) -> np.ndarray:
    """OpenCV's line segment detector: classical, not MLSD."""
    found = cv2.createLineSegmentDetector().detect(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))[0]
    ends_px = np.empty((0, 2, 2)) if found is None else found.reshape(-1, 2, 2)
    lengths_px = np.linalg.norm(ends_px[:, 1] - ends_px[:, 0], axis=1)
    return annotators.drawn_lines(
        ends_px[lengths_px > _SHORTEST_LINE_SHARE * len(image)], len(image)
    )


def canny(image: np.ndarray) -> np.ndarray:
    return cv2.Canny(cv2.GaussianBlur(image, (0, 0), 1.5), 50, 110, L2gradient=True)


CLASSICAL = {"gradient": gradient, "lsd": lsd, "canny": canny}


@functools.cache
def open_extractor(name: str, spec: str) -> Extractor:
    """`name` is the condition's."""
    kind, _, where = (part.strip() for part in spec.partition(":"))
    if name not in _CONDITIONS_OF.get(kind := kind.lower(), ()) or bool(where) == (
        kind in CLASSICAL
    ):
        fitting = [
            k + ":WHERE" * (k not in CLASSICAL) for k, n in _CONDITIONS_OF.items() if name in n
        ]
        raise GccgError(f"'{spec}' cannot make {name}. Set {name} to {' or '.join(fitting)}.")
    if kind == "rasters":
        return functools.partial(_from_rasters, name, _by_stem(Path(where).expanduser()))
    if kind == "geojson":
        return functools.partial(_from_vectors, name, Vectors(Path(where).expanduser()))
    annotate = CLASSICAL.get(kind) or annotators.open_annotator(name, kind, where)
    return lambda example: annotate(example.image)


def recorded(spec: str) -> str:
    """An extractor as manifests name it. Models get shared, so a path keeps only its last part."""
    kind, colon, where = (part.strip() for part in spec.rpartition(":"))
    return (
        kind.lower()
        + colon
        + (Path(where).name if Path(where).expanduser().is_absolute() else where)
    )


def _by_stem(folder: Path) -> dict[str, Path]:
    paths = [p for p in folder.rglob("*") if p.suffix.lower() in (".png", ".tif", ".tiff", ".jpg")]
    if not paths or len({path.stem for path in paths}) < len(paths):
        raise GccgError(f"{folder} must hold one raster for each image, named like it.")
    return {path.stem: path for path in paths}


def _from_rasters(name: str, paths: dict[str, Path], example: Example) -> np.ndarray:
    if example.name not in paths:
        raise GccgError(f"The {name} rasters have none named {example.name}. Add it.")
    return as_condition(name, read_raster(paths[example.name]), example.image.shape[:2])


def _from_vectors(name: str, vectors: Vectors, example: Example) -> np.ndarray:
    if example.footprint is None:
        raise GccgError(
            f"{example.name} is not georeferenced, so vectors cannot be laid on it. "
            "Give GeoTIFFs, or rasters in place of the vectors."
        )
    return vectors.raster(name, example.footprint, example.image.shape[:2])

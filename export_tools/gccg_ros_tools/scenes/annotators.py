"""Pretrained networks that derive conditions.

HED and MLSD are published as pickles, which are never opened here: they come as ONNX files,
which `torch.onnx.export` writes. Both take 512 x 512 pixels. HED takes RGB from 0 to 255 and gives
its side outputs' logits; MLSD takes four channels from -1 to 1 and gives its nine maps.
"""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnxruntime

from gccg_ros.errors import GccgError
from gccg_ros.imagine.conditions import CLASSES
from gccg_ros.runtime.text import model_file

Annotator = Callable[[np.ndarray], np.ndarray]
_ONNX_SIZE_PX = 512
_CLASS_WORDS = {
    "building": ("building", "house", "roof"),
    "road": ("road", "street"),
    "paved": ("impervious", "pavement", "sidewalk", "parking", "developed", "paved"),
    "water": ("water", "river", "lake", "sea"),
    "forest": ("forest", "tree", "woodland"),
    "field": ("field", "agricultur", "grass", "vegetation", "rangeland", "crop"),
    "railway": ("rail",),
}


def open_annotator(name: str, kind: str, where: str) -> Annotator:
    try:
        if kind == "transformers":
            return _transformers_annotator(name, where)
        session = _onnx_session(where)
    except (OSError, ValueError) as error:
        raise GccgError(f"Cannot load {kind}:{where} for {name}: {error}") from None
    if kind == "mlsd":
        return functools.partial(_mlsd, session)
    return functools.partial(_hed if name == "edges" else _scribble, session)


def drawn_lines(ends_px: np.ndarray, size_px: int) -> np.ndarray:
    canvas = np.zeros((size_px, size_px), np.uint8)
    cv2.polylines(canvas, list(np.rint(ends_px).astype(np.int32)), False, 255)
    return canvas


def _onnx_session(where: str) -> Any:
    """`where` is a file, or `owner/model/file.onnx` on the hub."""
    from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidProtobuf

    if not (path := Path(where).expanduser()).is_file():
        if path.suffix != ".onnx" or path.is_absolute() or len(path.parts) < 3:
            raise ValueError("give an ONNX file, or owner/model/file.onnx on the hub.")
        path = model_file("/".join(path.parts[:2]), "/".join(path.parts[2:]))
    try:
        return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    except (Fail, InvalidProtobuf):
        raise ValueError("it is not an ONNX file. Export the network with torch.onnx.") from None


def _run(session: Any, pixels: np.ndarray) -> list[np.ndarray]:
    pixels = cv2.resize(pixels.astype(np.float32), (_ONNX_SIZE_PX,) * 2)
    return session.run(None, {session.get_inputs()[0].name: pixels.transpose(2, 0, 1)[None]})


def _hed(session: Any, image: np.ndarray) -> np.ndarray:
    """The network takes RGB from 0 to 255, and gives the logits of its side outputs."""
    sides = [cv2.resize(side[0, 0], image.shape[1::-1]) for side in _run(session, image)]
    return (255 / (1 + np.exp(-np.clip(np.mean(sides, axis=0), -30, 30)))).astype(np.uint8)


def _scribble(session: Any, image: np.ndarray) -> np.ndarray:
    from skimage.morphology import skeletonize

    return skeletonize(_hed(session, image) > 127).astype(np.uint8) * 255


def _mlsd(session: Any, image: np.ndarray) -> np.ndarray:
    """The output's first map scores line centres; the next four are the offsets to the ends."""
    maps = _run(session, np.dstack([image, np.ones(image.shape[:2])]) / 127.5 - 1)[0][0]
    logits = maps[0]
    peaks = (logits == cv2.dilate(logits, np.ones((3, 3)))) & (logits > np.log(0.1 / 0.9))
    best = np.argsort(-logits[peaks])[:200]
    rows, columns = (index[best] for index in np.nonzero(peaks))
    ends = np.column_stack([columns, rows])[:, None] + maps[1:5, rows, columns].T.reshape(-1, 2, 2)
    return drawn_lines(ends * len(image) / len(logits), len(image))


def _transformers_annotator(name: str, where: str) -> Annotator:
    """A model for depth estimation, or for semantic segmentation."""
    import torch
    import transformers

    from gccg_ros.models.pretrained import DEVICE, pixel_values

    task = "AutoModelForDepthEstimation" if name == "depth" else "AutoModelForSemanticSegmentation"
    model = getattr(transformers, task).from_pretrained(where, use_safetensors=True).to(DEVICE)
    processor = transformers.ImageProcessingMixin.get_image_processor_dict(where)[0]
    statistics = (processor["image_mean"], processor["image_std"])
    size = processor["size"]
    size_px = size if isinstance(size, int) else max(size.values())
    labels = [model.config.id2label[n].lower() for n in range(len(model.config.id2label))]
    classes = np.array([_class_number(label) for label in labels], np.uint8)
    road = list(CLASSES).index("road")
    if name != "depth" and not (road in classes if name == "roads" else classes.any()):
        raise ValueError(f"its labels {labels[:12]} do not name what {name} shows.")

    @torch.no_grad()
    def annotate(image: np.ndarray) -> np.ndarray:
        output = model(pixel_values([image], size_px, statistics))
        maps = output.predicted_depth[:, None] if name == "depth" else output.logits
        maps = torch.nn.functional.interpolate(maps, image.shape[:2], mode="bilinear")[0].cpu()
        if name == "depth":  # These networks give nearness, which from above is height.
            return cv2.normalize(maps[0].numpy(), None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
        found = classes[maps.argmax(dim=0).numpy()]
        return found if name == "segmentation" else (found == road).astype(np.uint8) * 255

    return annotate


def _class_number(label: str) -> int:
    words = label.replace("_", " ").replace(",", " ").split()
    for name, stems in _CLASS_WORDS.items():
        if any(word.startswith(stems) for word in words):
            return list(CLASSES).index(name)
    return 0

"""How each condition is read back from an image."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from torch import Tensor
from torch.nn import functional

from gccg_ros.imagine.conditions import CLASSES, LOCAL
from gccg_ros.imagine.imaginer import Imaginer
from gccg_ros_tools.evaluation import probes
from gccg_ros_tools.scenes.clouds import is_drawn_over
from gccg_ros_tools.scenes.extractors import gradient
from gccg_ros_tools.scenes.store import Example

Images = Sequence[np.ndarray]


class Reading(NamedTuple):
    measure: str
    read: Callable[[Images], np.ndarray]
    """What each image shows of the condition."""
    wanted: np.ndarray
    """What each scene's condition asks for: whole numbers for classes, else floats."""


def has(example: Example, name: str) -> bool:
    """`name` is a condition or a field of the metadata. Procedural cloud counts only as cloud."""
    scene = example.scene
    if is_drawn_over(example):
        return name == "cloud_percent"
    if name in LOCAL:
        return name in scene.rasters and np.ptp(scene.rasters[name]) > 0
    return bool(example.label) if name == "caption" else name in {*scene.present(), *scene.metadata}


def reading(
    name: str, imaginer: Imaginer, real: list[Example], scored: list[Example], steps: int
) -> Reading | None:
    """Where pixels do not show a condition directly, a probe learns it from the `real` scenes."""
    if name in ("edges", "lines", "sketch"):
        wanted = np.stack([cv2.GaussianBlur(r / 255, (0, 0), 1) for r in _rasters(name, scored)])
        return Reading("correlation with the gradient", _gradients, wanted)
    if name == "content":
        wanted = np.array([example.scene.content for example in scored])
        return Reading("correlation of embeddings", imaginer.image_encoder, wanted)
    if not (real := [example for example in real if has(example, name)]):
        return None
    probe = {"caption": _label, "segmentation": _classes}.get(
        name, functools.partial(_levels if name in LOCAL else _field, name)
    )
    return probe(real, scored, steps)


def _gradients(images: Images) -> np.ndarray:
    return np.stack([gradient(image) for image in images])


def _rasters(name: str, examples: list[Example]) -> np.ndarray:
    return np.stack([example.scene.rasters[name] for example in examples])


def _images(examples: list[Example]) -> Images:
    return [example.image for example in examples]


def _classes(real: list[Example], scored: list[Example], steps: int) -> Reading:
    def loss(logits: Tensor, classes: Tensor) -> Tensor:
        return functional.cross_entropy(logits, classes[:, 0].long())

    targets, wanted = _rasters("segmentation", real)[:, None], _rasters("segmentation", scored)
    probe = probes.fit(
        lambda: probes.dense_network(len(CLASSES)), _images(real), targets, loss, steps
    )
    return Reading("a probe's pixel accuracy", lambda x: probes.predict(probe, x).argmax(1), wanted)


def _levels(name: str, real: list[Example], scored: list[Example], steps: int) -> Reading:
    def loss(output: Tensor, levels: Tensor) -> Tensor:
        return functional.mse_loss(output, levels / 128)

    targets, wanted = _rasters(name, real)[:, None], _rasters(name, scored)[:, None] / 255
    probe = probes.fit(lambda: probes.dense_network(1), _images(real), targets, loss, steps)
    return Reading("correlation with a probe's", functools.partial(probes.predict, probe), wanted)


def _label(real: list[Example], scored: list[Example], steps: int) -> Reading:
    labels = sorted({example.label for example in real + scored})
    targets, wanted = (np.array([labels.index(e.label) for e in part]) for part in (real, scored))
    loss = functional.cross_entropy
    probe = probes.fit(lambda: probes.resnet_18(len(labels)), _images(real), targets, loss, steps)
    return Reading("a probe's accuracy", lambda x: probes.predict(probe, x).argmax(1), wanted)


def _field(name: str, real: list[Example], scored: list[Example], steps: int) -> Reading:
    targets, wanted = (
        np.array([[example.scene.metadata[name]] for example in part], np.float32)
        for part in (real, scored)
    )
    targets = (targets - targets.mean()) / (targets.std() + 1e-6)
    probe = probes.fit(probes.number_network, _images(real), targets, functional.mse_loss, steps)
    return Reading("correlation with a probe's", functools.partial(probes.predict, probe), wanted)

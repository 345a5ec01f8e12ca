"""CRS-Diff's four scores of images from text. One whose network cannot be had is not computed."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from gccg_ros.errors import GccgError
from gccg_ros.imagine.imaginer import Imaginer
from gccg_ros_tools.evaluation import inception, probes
from gccg_ros_tools.evaluation.imagined_sets import generated, photographed, training_and_held_out
from gccg_ros_tools.evaluation.network_scores import Networks
from gccg_ros_tools.evaluation.table import markdown
from gccg_ros_tools.scenes.store import Example
from gccg_ros_tools.training.clip import clip_inputs, load_clip

COLUMNS = {"inception": "Inception Score", "fid": "FID", "clip": "CLIP score"}
COLUMNS |= {"imagenet_inception": "Inception Score*", "imagenet_fid": "FID*"}
COLUMNS |= {"named": "Class named", "accuracy": "Accuracy on real images"}
_RIDGE = 30.0
Scores = dict[str, float | None]


def evaluate_captions(
    imaginers: Mapping[str, Imaginer], folder: Path, limit: int, probe_steps: int, clip: str
) -> dict[str, Scores]:
    """Prints a row for each model. As in the paper, its images come from the held-out captions."""
    splits = [training_and_held_out(folder, each, least_training=0) for each in imaginers.values()]
    real, examples = (photographed(scenes, limit) for scenes in splits[0])
    scorer, rows = _Scorer(real, examples, clip), {}
    for row, imaginer in imaginers.items():
        images = generated(imaginer, examples, ["caption"])
        rows[row] = scorer.of_generated(images)
        rows[row]["accuracy"] = _accuracy(images, examples, examples, probe_steps)
    if real:
        accuracy = _accuracy([example.image for example in real], real, examples, probe_steps)
        rows["As many real training images"] = scorer.of_real() | {"accuracy": accuracy}
    labels = [example.label for example in examples if example.label]
    commonest = max(map(labels.count, set(labels))) / len(labels) if labels else None
    rows["Always the commonest class"] = {"named": commonest, "accuracy": commonest}
    print(markdown("Images", rows, COLUMNS), scorer.notes(COLUMNS), sep="\n\n")
    return rows


class _Scorer(Networks):
    """Holds images against the `held_out` scenes. `real` are as many of the training scenes."""

    def __init__(self, real: Sequence[Example], held_out: Sequence[Example], clip: str) -> None:
        super().__init__()
        self._real, self._held_out, self._clip = real, held_out, None
        try:
            self._clip = load_clip(clip)
        except GccgError as error:
            self.missing["clip"] = str(error).partition("\n")[0].rstrip(".")
        self._of_real = self._features([example.image for example in real])
        self._of_held_out = self._features([example.image for example in held_out])

    def of_generated(self, images: Sequence[np.ndarray]) -> Scores:
        """There is one image for each held-out scene."""
        scores: Scores = dict.fromkeys(COLUMNS)
        for name, metric in self.torch_metrics("inception", "fid").items():
            for image, example in zip(images, self._held_out, strict=True):
                metric.add(image, example.image)
            scores[name] = metric.result()
        if self._clip:
            scores["clip"] = _clip_score(*self._clip, images, self._held_out)
        features = self._features(images)
        return scores | self._in_imagenet(features, features)

    def of_real(self) -> Scores:
        return self._in_imagenet(self._of_real, self._of_held_out)

    def _features(self, images: Sequence[np.ndarray]) -> np.ndarray:
        return np.array([*map(self.inception.features, images)] if self.inception else [])

    def _in_imagenet(self, features: np.ndarray, to_name: np.ndarray) -> Scores:
        """`to_name` are the features that should show the held-out scenes' classes."""
        if not self.inception:
            return {}
        return {
            "imagenet_inception": inception.inception_score(self.inception.logits(features)),
            "imagenet_fid": inception.frechet_distance(features, self._of_held_out),
            "named": _share_named(self._of_real, self._real, to_name, self._held_out),
        }


def _share_named(
    taught: np.ndarray, real: Sequence[Example], features: np.ndarray, prompted: Sequence[Example]
) -> float | None:
    """By a ridge classifier on the real training images' features."""
    labels = np.array(sorted({example.label for example in real} - {""}))
    if len(labels) < 2:
        return None
    mean, targets = taught.mean(axis=0), np.array([labels == example.label for example in real])
    centred = taught - mean
    weights = np.linalg.solve(centred @ centred.T + _RIDGE * np.eye(len(real)), targets)
    found = labels[((features - mean) @ centred.T @ weights + targets.mean(axis=0)).argmax(axis=1)]
    right = [own == e.label for own, e in zip(found, prompted, strict=True) if e.label]
    return float(np.mean(right)) if right else None


@torch.no_grad()
def _clip_score(
    model: Any, tokenizer: Any, images: Sequence[np.ndarray], examples: Sequence[Example]
) -> float:
    """100 times the mean cosine of an image and its caption."""
    cosines = []
    for image, example in zip(images, examples, strict=True):
        inputs = clip_inputs(model, tokenizer, example.captions[0], image)._asdict()
        output = model(**{key: tensor[None] for key, tensor in inputs.items()})
        cosines.append(float(functional.cosine_similarity(output.image_embeds, output.text_embeds)))
    return 100 * float(np.mean(np.maximum(cosines, 0)))


def _accuracy(
    images: Sequence[np.ndarray], of: Sequence[Example], tests: Sequence[Example], steps: int
) -> float | None:
    """Of a ResNet-18 that is trained on `images` with the labels of `of`. Scenes need labels."""
    labelled, tests = [n for n, e in enumerate(of) if e.label], [e for e in tests if e.label]
    if not (labelled and tests and steps):
        return None
    labels = sorted({of[n].label for n in labelled})
    targets = np.array([labels.index(of[n].label) for n in labelled])
    network = probes.fit(
        lambda: probes.resnet_18(len(labels)),
        [images[n] for n in labelled],
        targets,
        functional.cross_entropy,
        steps,
    )
    found = probes.predict(network, [example.image for example in tests]).argmax(axis=1)
    return float(np.mean([labels[n] == e.label for n, e in zip(found, tests, strict=True)]))

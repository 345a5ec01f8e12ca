"""CRS-Diff's four scores of images from text. One whose network cannot be had is not computed."""

import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from gccg_ros.errors import GccgError
from gccg_ros.imagine.imaginer import Imaginer
from gccg_ros_tools.evaluation import inception, probes
from gccg_ros_tools.evaluation.imagined_sets import generated, photographed, training_and_held_out
from gccg_ros_tools.evaluation.network_scores import TorchMetric
from gccg_ros_tools.scenes.store import Example
from gccg_ros_tools.training.clip import clip_inputs, load_clip

_log = logging.getLogger(__name__)
COLUMNS = {"inception": "Inception Score", "fid": "FID", "clip": "CLIP score"}
COLUMNS |= {"imagenet_inception": "Inception Score*", "imagenet_fid": "FID*"}
COLUMNS |= {"named": "Class named", "accuracy": "Accuracy on real images"}
FOOTNOTE = f"* In {inception.WEIGHTS}, which is not the papers' network."
_RIDGE = 30.0
Scores = dict[str, float | None]


def evaluate_captions(
    imaginers: Mapping[str, Imaginer], folder: Path, limit: int, probe_steps: int, clip: str
) -> dict[str, Scores]:
    """A row for each model. As in the paper, its images come from the held-out captions."""
    splits = [training_and_held_out(folder, each, least_training=0) for each in imaginers.values()]
    real, examples = (photographed(scenes, limit) for scenes in splits[0])
    in_imagenet, rows = _imagenet_scorer(real, examples), {}
    for row, imaginer in imaginers.items():
        images = generated(imaginer, examples, ["caption"])
        rows[row] = _papers_scores(images, examples, clip) | in_imagenet(images)
        rows[row]["accuracy"] = _accuracy(images, examples, examples, probe_steps)
    if real:
        images = [example.image for example in real]
        baseline = in_imagenet(None) | {"accuracy": _accuracy(images, real, examples, probe_steps)}
        rows["As many real training images"] = baseline
    labels = [example.label for example in examples if example.label]
    commonest = max(map(labels.count, set(labels))) / len(labels) if labels else None
    return rows | {"Always the commonest class": {"named": commonest, "accuracy": commonest}}


def _papers_scores(images: Sequence[np.ndarray], examples: Sequence[Example], clip: str) -> Scores:
    scores: Scores = dict.fromkeys(COLUMNS)
    for name in ("inception", "fid"):
        try:
            metric = TorchMetric(name)
        except (ImportError, OSError, RuntimeError) as error:
            _log.info("%s: its network is not to be had (%s); install '.[metrics]'.", name, error)
            continue
        for image, example in zip(images, examples, strict=True):
            metric.add(image, example.image)
        scores[name] = metric.result()
    try:
        scores["clip"] = _clip_score(clip, images, examples)
    except GccgError as error:
        _log.info("clip: %s", str(error).partition("\n")[0])
    return scores


def _imagenet_scorer(
    real: Sequence[Example], held_out: Sequence[Example]
) -> Callable[[Sequence[np.ndarray] | None], Scores]:
    """Scores images that were made for the `held_out` scenes; or, given None, the real photos."""
    try:
        network = inception.Inception()
    except OSError as error:
        _log.info("%s cannot be downloaded (%s).", inception.WEIGHTS, error)
        return lambda _: {}
    taught, true = (np.array([network.features(e.image) for e in s]) for s in (real, held_out))

    def score(images: Sequence[np.ndarray] | None) -> Scores:
        own = taught if images is None else np.array([network.features(each) for each in images])
        return {
            "imagenet_inception": inception.inception_score(network.logits(own)),
            "imagenet_fid": inception.frechet_distance(own, true),
            "named": _share_named(taught, real, true if images is None else own, held_out),
        }

    return score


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
def _clip_score(name: str, images: Sequence[np.ndarray], examples: Sequence[Example]) -> float:
    """100 times the mean cosine of an image and its caption."""
    (model, tokenizer), cosines = load_clip(name), []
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

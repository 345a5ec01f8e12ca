"""LPIPS, FID and Sim_s. Where a metric's own network cannot be had, it is not computed."""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import cv2
import numpy as np
import onnxruntime

from gccg_ros.errors import GccgError

if TYPE_CHECKING:
    from gccg_ros_tools.evaluation.inception import Inception

IMAGENET_WEIGHTS = "timm/inception_v3.tv_in1k"
FOOTNOTE = f"* In {IMAGENET_WEIGHTS}, which is not the papers' network."
_MIN_FID_IMAGES = 50


class Metric(Protocol):
    def add(self, image: np.ndarray, real: np.ndarray) -> None: ...

    def result(self) -> float | None: ...


class TorchMetric:
    """torchmetrics' 'lpips' (AlexNet), 'fid' or 'inception' (Inception v3), on uint8 RGB."""

    def __init__(self, name: str) -> None:
        import torch
        from torchmetrics.image.fid import FrechetInceptionDistance
        from torchmetrics.image.inception import InceptionScore
        from torchmetrics.image.lpip import LearnedPerceptualImagePatchSimilarity

        kind = {
            "fid": FrechetInceptionDistance,
            "inception": InceptionScore,
            "lpips": LearnedPerceptualImagePatchSimilarity,
        }[name]
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._name, self._count, self._torch = name, 0, torch
        self._metric: Any = kind(normalize=True).to(self._device)

    def add(self, image: np.ndarray, real: np.ndarray) -> None:
        both = self._torch.from_numpy(np.stack([image, real])).to(self._device)
        made, true = (both.permute(0, 3, 1, 2) / 255).split(1)
        self._count += 1
        if self._name == "fid":
            self._metric.update(made, real=False)
            self._metric.update(true, real=True)
        elif self._name == "inception":
            self._metric.update(made)
        else:
            self._metric.update(made, true)

    def result(self) -> float | None:
        if self._count < 2:
            return None
        value = self._metric.compute()
        return float(value[0] if self._name == "inception" else value)


class ImageNetFid:
    """FID in IMAGENET_WEIGHTS, which is not the papers' network."""

    def __init__(self, features: Callable[[np.ndarray], np.ndarray]) -> None:
        self._features = features
        self._pairs: list[list[np.ndarray]] = []

    def add(self, image: np.ndarray, real: np.ndarray) -> None:
        self._pairs.append([self._features(image), self._features(real)])

    def result(self) -> float | None:
        from gccg_ros_tools.evaluation.inception import frechet_distance

        return frechet_distance(*np.array(self._pairs).swapaxes(0, 1))


class ViewpointSimilarity:
    """The paper's Sim_s, a distance: the mean of (2 - 2 cos) / 4 between SAFA descriptors."""

    def __init__(self, safa: Path) -> None:
        """`safa` is an ONNX graph from (1, 3, height, width) RGB of 0 to 1, to a descriptor."""
        try:
            self._session = onnxruntime.InferenceSession(
                str(safa), providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # ONNX Runtime's errors have no common class.
            raise GccgError(f"Cannot load {safa} ({error}). Give SAFA as an ONNX file.") from None
        self._distances: list[float] = []

    def add(self, image: np.ndarray, real: np.ndarray) -> None:
        self._distances.append(float(2 - 2 * self._describe(image) @ self._describe(real)) / 4)

    def result(self) -> float | None:
        return float(np.mean(self._distances))

    def _describe(self, image: np.ndarray) -> np.ndarray:
        (port,) = self._session.get_inputs()
        if all(isinstance(side, int) for side in port.shape[2:]):
            image = cv2.resize(image, port.shape[:1:-1], interpolation=cv2.INTER_AREA)
        pixels = image.transpose(2, 0, 1)[None].astype(np.float32) / 255
        descriptor = self._session.run(None, {port.name: pixels})[0].ravel()
        return descriptor / max(float(np.linalg.norm(descriptor)), 1e-12)


class Networks:
    """Loads the scores' networks, and notes why one is not to be had."""

    def __init__(self) -> None:
        self.missing: dict[str, str] = {}

    def torch_metrics(self, *names: str) -> dict[str, Metric]:
        """Fresh ones."""
        metrics: dict[str, Metric] = {}
        for name in (name for name in names if name not in self.missing):
            try:
                metrics[name] = TorchMetric(name)
            except (ImportError, OSError, RuntimeError) as error:
                self.missing[name] = f"its network is not to be had ({error}); install '.[metrics]'"
        return metrics

    @functools.cached_property
    def inception(self) -> "Inception | None":
        from gccg_ros_tools.evaluation.inception import Inception

        try:
            return Inception(IMAGENET_WEIGHTS)
        except OSError as error:
            self.missing["imagenet_fid"] = f"its network cannot be downloaded ({error})"
            return None

    def notes(self, titles: Mapping[str, str]) -> str:
        """For below a table with those column titles."""
        lines = [f"{titles[name]} is not computed: {why}." for name, why in self.missing.items()]
        return "\n".join([FOOTNOTE, *lines])


class NetworkMetrics(Networks):
    """Those of GCCG-RSI."""

    def __init__(self, safa: Path | None, count: int) -> None:
        """`count` is how many images each will be given."""
        super().__init__()
        self._safa = safa
        if not safa:
            self.missing["sim_s"] = "it needs SAFA's weights, as --safa FILE.onnx"
        if count < _MIN_FID_IMAGES:
            self.missing["imagenet_fid"] = f"it needs {_MIN_FID_IMAGES} pairs or more"

    def new(self, generated: bool) -> dict[str, Metric]:
        """A baseline, which is not `generated`, is spared the second FID."""
        metrics = self.torch_metrics("lpips", "fid")
        if self._safa:
            metrics["sim_s"] = ViewpointSimilarity(self._safa)
        if generated and "imagenet_fid" not in self.missing and self.inception:
            metrics["imagenet_fid"] = ImageNetFid(self.inception.features)
        return metrics

"""Training samples of CRS-Diff, with their conditions dropped at random."""

import dataclasses
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gccg_ros.imagine.conditions import ALL, LOCAL, Scene
from gccg_ros.imagine.manifest import ImagineManifest
from gccg_ros.runtime.text import TextEncoder
from gccg_ros_tools.scenes.store import SceneSet
from gccg_ros_tools.training.batches import KEEP_CONDITIONS, channels_first, draw
from gccg_ros_tools.training.settings import ImagineSettings

_FIELD_DROPOUT = 0.35


class SceneBatch(NamedTuple):
    target: Tensor
    noise: Tensor
    chance: Tensor
    text: Tensor
    strengths: Tensor
    rasters: Tensor
    content: Tensor
    metadata: Tensor


class SceneSamples(torch.utils.data.Dataset):
    """Like the pairs' samples, they depend only on the seed and on their position in the run."""

    def __init__(
        self,
        scenes: SceneSet,
        manifest: ImagineManifest,
        text: TextEncoder,
        settings: ImagineSettings,
    ) -> None:
        self._scenes, self._manifest, self._text, self._settings = scenes, manifest, text, settings

    def __getitem__(self, position: int) -> SceneBatch:
        manifest, settings = self._manifest, self._settings
        index, rng = draw(settings.seed, position, len(self._scenes))
        example = self._scenes[index]
        scene = self._dropped(rng, example.captioned(int(rng.integers(len(example.captions)))))
        arrays = scene.arrays(
            self._text.features(scene.caption), manifest.size_px, manifest.content_width
        )
        side_px = settings.crop_px or manifest.size_px
        top, left = rng.integers(manifest.size_px - side_px + 1, size=2)
        window = np.s_[top : top + side_px, left : left + side_px]
        image, rasters = example.image[window], arrays["rasters"].transpose(1, 2, 0)[window]
        if settings.augment and rng.random() < 0.5:
            image, rasters = image[:, ::-1], rasters[:, ::-1]
        chance = rng.random(4, np.float32)
        if self._tells_cloud(example.scene):
            chance[KEEP_CONDITIONS] = 1
        channels, cells, _ = manifest.diffusion.latent_shape
        cells = cells * side_px // manifest.size_px
        return SceneBatch(
            channels_first(image) / 127.5 - 1,
            torch.from_numpy(rng.standard_normal((1, channels, cells, cells), np.float32)),
            torch.from_numpy(chance),
            **{name: torch.tensor(array) for name, array in arrays.items() if name != "rasters"},
            rasters=channels_first(rasters),
        )

    def _dropped(self, rng: np.random.Generator, scene: Scene) -> Scene:
        dropout = self._settings.dropout.model_dump()
        strengths = {name: float(rng.random() >= dropout[name]) for name in ALL}
        if rng.random() < self._settings.dropout.all_local:
            strengths |= dict.fromkeys(LOCAL, 0.0)
        metadata = {n: v for n, v in scene.metadata.items() if rng.random() >= _FIELD_DROPOUT}
        if self._tells_cloud(scene):
            cloud = {"cloud_percent": scene.metadata["cloud_percent"]}
            metadata = (metadata if strengths["metadata"] else {}) | cloud
            strengths["metadata"] = 1.0
        return dataclasses.replace(scene, strengths=strengths, metadata=metadata)

    def _tells_cloud(self, scene: Scene) -> bool:
        return self._settings.clear_by_default and scene.metadata.get("cloud_percent", 0) > 0

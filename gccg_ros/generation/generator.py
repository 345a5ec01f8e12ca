"""The third stage: conditions in, overhead image out."""

import logging
from collections.abc import Callable

import numpy as np

from gccg_ros.errors import GccgError
from gccg_ros.generation.finish import Finisher
from gccg_ros.generation.overhead import Overhead
from gccg_ros.generation.settings import GenerationSettings
from gccg_ros.geometry.patch import Layout, Patch, require_layers
from gccg_ros.runtime.manifest import Diffusion, Manifest
from gccg_ros.runtime.sampler import Sampler
from gccg_ros.runtime.select import open_backend
from gccg_ros.survey.layers import ALL_CONDITIONS

_log = logging.getLogger(__name__)


class Generator:
    """The same conditions and seed always give the same image."""

    def __init__(
        self, settings: GenerationSettings, report: Callable[[str], object] = _log.info
    ) -> None:
        folder = settings.model_folder
        self.manifest = settings.manifest()
        require_layers(self.manifest.channels, ALL_CONDITIONS)
        self.diffusion = _sampling(self.manifest, settings)
        self.backend = backend = open_backend(folder, self.manifest, settings, report)
        report(
            f"Model '{self.manifest.name}' on {backend.name} ({backend.device}, "
            f"{backend.precision}), DDIM steps: {self.diffusion.steps}"
        )
        prompt = _encoded_prompt(self.manifest, settings)
        self.sample = Sampler(backend, self.diffusion, settings.seed, prompt).sample
        """The network's own image."""
        self._finish = Finisher(self.manifest, self.sample)
        self.tones = self._finish.tones

    def require_layout(self, layout: Layout) -> None:
        if layout != self.manifest.layout:
            raise GccgError(
                f"The model '{self.manifest.name}' is for the grid {self.manifest.layout}, but "
                f"the synchronizer has {layout}. Give both stages the same model and view."
            )

    def generate(self, conditions: Patch) -> Overhead:
        self.require_layout(conditions.layout)
        return self._finish(conditions)


def _encoded_prompt(manifest: Manifest, settings: GenerationSettings) -> np.ndarray | None:
    if manifest.text_encoder is not None:
        from gccg_ros.runtime.text import TextEncoder

        encoder = TextEncoder.of_model(manifest.text_encoder, settings.text_encoder)
        return encoder.prompt_features(settings.prompt)
    if settings.prompt:
        raise GccgError(
            f"The model '{manifest.name}' takes no prompt. Leave it empty, or fine-tune the model "
            "with 'gccg train --set captions=true'."
        )
    return None


def _sampling(manifest: Manifest, settings: GenerationSettings) -> Diffusion:
    own = manifest.diffusion
    if settings.guidance not in (0, 1) and own.guidance == 1:
        raise GccgError(f"The model '{manifest.name}' was not trained for guidance. Leave it at 0.")
    if settings.steps > own.max_steps:
        raise GccgError(
            f"The model '{manifest.name}' was distilled for at most {own.max_steps} steps, "
            f"not {settings.steps}. Ask for fewer, or use the model that it was distilled from."
        )
    chosen = {"steps": settings.steps or own.steps, "guidance": settings.guidance or own.guidance}
    return own.updated(chosen)

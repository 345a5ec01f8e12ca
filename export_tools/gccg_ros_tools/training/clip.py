"""Fine-tune CLIP on captioned scenes, as CRS-Diff does to get its text encoder."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from accelerate import Accelerator
from torch import Tensor
from transformers import CLIPModel, CLIPTokenizer

from gccg_ros import files
from gccg_ros.errors import GccgError
from gccg_ros.models.pretrained import CLIP, pixel_values
from gccg_ros.runtime.manifest import BaseManifest
from gccg_ros_tools.scenes.store import SceneSet
from gccg_ros_tools.training.batches import draw
from gccg_ros_tools.training.loop import Task, run_loop, start_accelerator
from gccg_ros_tools.training.settings import ClipSettings


class Captioned(NamedTuple):
    input_ids: Tensor
    pixel_values: Tensor


def load_clip(name: str) -> tuple[CLIPModel, CLIPTokenizer]:
    try:
        model = CLIPModel.from_pretrained(name, use_safetensors=True)
        return model.float(), CLIPTokenizer.from_pretrained(name)
    except (OSError, ValueError) as error:
        raise GccgError(
            f"Cannot load CLIP from '{name}': {error}\nGive the hub name or the folder of a "
            "transformers CLIP with safetensors weights."
        ) from None


def clip_inputs(model: CLIPModel, tokenizer: CLIPTokenizer, caption: str, image: Any) -> Captioned:
    length = model.config.text_config.max_position_embeddings
    ids = tokenizer(caption, padding="max_length", truncation=True, max_length=length).input_ids
    pixels = pixel_values([image], model.config.vision_config.image_size, CLIP)[0]
    return Captioned(torch.tensor(ids), pixels.cpu())


class _Samples(torch.utils.data.Dataset):
    def __init__(self, scenes: SceneSet, clip: tuple[CLIPModel, CLIPTokenizer], seed: int) -> None:
        self._scenes, self._clip, self._seed = scenes, clip, seed

    def __getitem__(self, position: int) -> Captioned:
        index, rng = draw(self._seed, position, len(self._scenes))
        example = self._scenes[index]
        return clip_inputs(*self._clip, str(rng.choice(example.captions)), example.image)


class _Contrastive:
    def __init__(self, accelerator: Accelerator) -> None:
        self.parts: dict[str, Any] = {}
        self._accelerator = accelerator

    def backward(self, forward: Callable[..., Any], batch: Captioned) -> dict[str, Tensor]:
        loss = forward(**batch._asdict(), return_loss=True)["loss"]
        self._accelerator.backward(loss)
        return {"contrastive": loss.detach()}


def train_clip(folder: Path, out: Path, settings: ClipSettings) -> None:
    """`out/model` becomes a transformers folder, for the setting `text_encoder`."""
    accelerator, scenes = start_accelerator(settings), SceneSet(folder, "train")
    if settings.batch_size < 2 * accelerator.num_processes:
        raise GccgError("CLIP learns from other scenes' captions: give each process 2 or more.")
    model, tokenizer = clip = load_clip(settings.base)

    def save(path: Path, average: Any, manifest: BaseManifest) -> None:
        with files.atomic(path) as draft:
            average.save_pretrained(draft)
            tokenizer.save_pretrained(draft)
            record = manifest.model_dump_json(include={"credits", "training"}, indent=2)
            (draft / "training.json").write_text(record)

    task = Task(
        model,
        BaseManifest(name="clip", preset="clip", credits=(), training=(), sha256={}),
        _Contrastive(accelerator),
        _Samples(scenes, clip, settings.seed),
        scenes,
        validate=lambda *_: None,
        loader_workers=False,
        save=save,
    )
    run_loop(accelerator, task, settings, out)

"""Safetensors files, read strictly and written in half precision."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import torch
from safetensors.torch import load_file, save

from gccg_ros.errors import GccgError

_HARMLESS_BUFFERS = ("position_ids",)
"""Constants that some releases of transformers save and others compute."""


def refuse_mismatch(origin: object, missing: Iterable[str], unexpected: Iterable[str]) -> None:
    for problem, names in (("lacks", missing), ("has the unknown", unexpected)):
        harmful = sorted(name for name in names if not name.endswith(_HARMLESS_BUFFERS))
        if harmful:
            raise GccgError(
                f"{origin} {problem} weights {', '.join(harmful[:8])}"
                f"{' and more' * (len(harmful) > 8)}. Use the file that belongs to this model."
            )


def load_into(module: torch.nn.Module, *paths: Path) -> None:
    """The files hold its tensors between them."""
    tensors = {name: tensor for path in paths for name, tensor in load_file(path).items()}
    refuse_mismatch(paths[0], *module.load_state_dict(tensors, strict=False))


def save_half(tensors: Mapping[str, torch.Tensor], path: Path) -> None:
    halves = {name: tensor.detach().cpu().half().contiguous() for name, tensor in tensors.items()}
    for name, tensor in halves.items():
        if not tensor.isfinite().all():
            raise GccgError(f"The weight {name} is not finite. Train with a lower learning_rate.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(save(halves, {"format": "pt"}))

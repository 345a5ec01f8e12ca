"""The state of a run in one safetensors file: no pickle, and never half written."""

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from gccg_ros import files
from gccg_ros.errors import GccgError
from gccg_ros.settings import S

FORMAT_VERSION = 1
FILE = "checkpoint.safetensors"
WITHOUT_EFFECT = {"checkpoint_every", "validate_every"}
"""Settings that may change when a run is resumed."""
PATHS = ("base", "critic", "generator", "text_encoder")
"""Settings that may be paths. Models get shared, so a run's record keeps only their last part."""


def save(path: Path, step: int, run: Mapping[str, Any], parts: Mapping[str, Any]) -> None:
    """`parts` have a `state_dict` of tensors. `run` is whatever decides the outcome."""
    tensors = {
        f"{part}/{name}": tensor.contiguous()
        for part, owner in parts.items()
        for name, tensor in owner.state_dict().items()
    }
    metadata = {"format_version": str(FORMAT_VERSION), "step": str(step), "run": json.dumps(run)}
    with files.atomic(path) as draft:
        try:
            save_file(tensors, draft, metadata)
        except SafetensorError as error:
            raise GccgError(
                f"Cannot write {path}: {error}. Free some space, and run it again to go on from "
                "the last checkpoint."
            ) from None


def settings_of(folder: Path, defaults: S) -> S:
    """Those of the run in that folder, if there is one to resume: a preset may have changed."""
    unreadable = contextlib.suppress(OSError, SafetensorError, KeyError, TypeError)
    with unreadable, safe_open(folder / FILE, "pt") as file:  # `restore` reports a damaged one.
        saved, fields = json.loads(file.metadata()["run"]), type(defaults).model_fields
        own = {name: saved[name] for name in fields if name in saved}
        return defaults.parse(own | defaults.model_dump(include={*PATHS, *WITHOUT_EFFECT}), folder)
    return defaults


def restore(path: Path, run: Mapping[str, Any], parts: Mapping[str, Any]) -> int:
    """Load the parts, and return how many steps are done."""
    try:
        with safe_open(path, "pt") as file:
            metadata, keys = file.metadata(), file.keys()
            if int(metadata["format_version"]) > FORMAT_VERSION:
                raise GccgError(f"{path} is from a later release. Upgrade gccg_ros.")
            saved, wanted = json.loads(metadata["run"]), json.loads(json.dumps(run))
            changed = [f"{k} was {v}" for k, v in saved.items() if wanted.get(k, v) != v]
            if changed:
                raise GccgError(
                    f"{path} belongs to a run with other settings or data ({'; '.join(changed)}). "
                    "Repeat those to resume, or choose another --out."
                )
            for part, owner in parts.items():
                own = [key for key in keys if key.startswith(f"{part}/")]
                owner.load_state_dict({key.partition("/")[2]: file.get_tensor(key) for key in own})
    except (SafetensorError, KeyError, TypeError) as error:
        raise GccgError(f"{path} is damaged ({error}). Delete it to start again.") from None
    return int(metadata["step"])

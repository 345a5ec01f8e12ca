"""A network as a model folder: one diffusers subfolder per part, and the manifest."""

import json
import pkgutil
from pathlib import Path
from typing import Any

from safetensors.torch import load_file
from torch import nn

from gccg_ros import files
from gccg_ros.models.network import OverheadNetwork
from gccg_ros.models.weights import load_into, save_half
from gccg_ros.runtime.manifest import (
    BaseManifest,
    Manifest,
    read_manifest,
    verify_files,
    write_manifest,
)

_WEIGHTS = "diffusion_pytorch_model.safetensors"
_PROMPT = "prompt/embedding.safetensors"


def save_model(folder: Path, network: nn.Module, manifest: BaseManifest) -> None:
    files.require_unused(folder)
    with files.atomic(folder) as draft:
        parts: dict[str, Any] = dict(network.named_children())
        for name, part in parts.items():
            save_half(part.state_dict(), draft / name / _WEIGHTS)
            config = json.loads(part.to_json_string())
            config.pop("_name_or_path", None)  # A path on the machine that trained it.
            (draft / name / "config.json").write_text(json.dumps(config, indent=2) + "\n")
        if isinstance(network, OverheadNetwork) and network.prompt is not None:
            save_half({"prompt": network.prompt}, draft / _PROMPT)
        names = [path.relative_to(draft).as_posix() for path in draft.glob("*/*")]
        write_manifest(draft, manifest, names)


def load_network(folder: Path, manifest: BaseManifest) -> Any:
    """The manifest's kind of network, in float32 and in evaluation mode."""
    verify_files(folder, manifest)
    return read_network(folder, manifest)


def read_network(folder: Path, manifest: BaseManifest) -> Any:
    """The same, from files that have been verified."""
    whole, parts = pkgutil.resolve_name(manifest.NETWORK), {}
    for name, kind in whole.PARTS.items():
        own = [file for file in manifest.sha256 if Path(file).match(f"{name}/*.safetensors")]
        if own:
            config = json.loads(files.read_text(folder / name / "config.json"))
            parts[name] = kind.from_config(config)
            load_into(parts[name], *(folder / file for file in own))
    if _PROMPT in manifest.sha256:
        parts["prompt"] = load_file(folder / _PROMPT)["prompt"].float()
    return whole(**parts).eval()


def load_generator(folder: Path) -> tuple[OverheadNetwork, Manifest]:
    manifest = read_manifest(folder)
    return load_network(folder, manifest), manifest

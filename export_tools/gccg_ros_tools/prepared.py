"""What folders of prepared pairs and of prepared scenes have in common."""

import functools
import hashlib
import json
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from gccg_ros import files
from gccg_ros.errors import GccgError
from gccg_ros.settings import Settings, read_versioned
from gccg_ros_tools.parallel import in_parallel

SPLITS = ("train", "validation", "test")
T = TypeVar("T")
Job = Callable[[], list[T]]


def start_or_resume(path: Path, info: Settings) -> None:
    """`path` is the file that describes the folder."""
    wanted = info.model_dump(mode="json")
    if not path.exists():
        files.require_unused(path.parent)
        files.write_text(path, info.model_dump_json(indent=2))
    elif read_versioned(path, wanted["format_version"]) != wanted:
        raise GccgError(
            f"{path.parent} was prepared with other options (see its {path.name}). "
            "Repeat those to go on, or choose another --out."
        )


def run_jobs(
    folder: Path, jobs: Mapping[str, Job[T]], write: Callable[[Path, list[T]], None], workers: int
) -> None:
    """`jobs` maps '<split>/<name>' to the call that makes its items. Finished ones are skipped."""
    pending = [name for name in jobs if not (folder / name).exists()]
    calls = [functools.partial(_run, write, folder / name, jobs[name]) for name in pending]
    list(in_parallel(calls, workers))


def _run(write: Callable[[Path, list[T]], None], job_folder: Path, job: Job[T]) -> None:
    write(job_folder, job())


def read_index(split_folder: Path) -> tuple[list[Path], list[dict[str, Any]]]:
    """Each item's file of arrays, and its entry in its job's index."""
    paths, entries = [], []
    for index in sorted(split_folder.glob("[!.]*/index.json")):
        try:
            own = json.loads(index.read_text())
        except ValueError:
            raise GccgError(f"{index} is damaged. Delete its folder and prepare again.") from None
        for number, entry in enumerate(own):
            paths.append(index.with_name(f"{number}.npz"))
            entries.append(entry)
    return paths, entries


def content_digest(paths: list[Path]) -> str:
    """Wherever the folder lies. A file's last bytes hold the checksums of its arrays."""
    digest = hashlib.sha256()
    for path in filter(Path.is_file, paths):
        with path.open("rb") as file:
            file.seek(max(path.stat().st_size - 512, 0))
            digest.update(file.read())
    return digest.hexdigest()[:16]


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with np.load(path, allow_pickle=False) as arrays:
            return dict(arrays)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise GccgError(
            f"{path} is damaged ({error}). Delete {path.parent} and run 'gccg prepare' again."
        ) from None


def spread_indices(length: int, count: int) -> list[int]:
    return np.linspace(0, length - 1, min(count, length)).astype(int).tolist()

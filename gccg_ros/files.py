"""Reading with errors for users, and writing that is all or nothing."""

import contextlib
import hashlib
import os
import shutil
import signal
import threading
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import PIL.Image
import yaml

from gccg_ros.errors import GccgError
from gccg_ros.limits import MAX_TEXT_BYTES, require_image_size

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_FORMATS = ["PNG", "JPEG", "TIFF", "WEBP", "BMP", "PPM"]


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise GccgError(f"{path} is over {MAX_TEXT_BYTES >> 20} MB. Check that it is the file.")
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise GccgError(f"{path} is missing. Restore it, or correct the path.") from None
    except UnicodeDecodeError:
        raise GccgError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        values = yaml.safe_load("\n".join(map(str.rstrip, read_text(path).splitlines()))) or {}
    except yaml.YAMLError as error:
        raise GccgError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(values, dict):
        raise GccgError(f"{path} must hold lines of the form 'name: value'.")
    return {str(name): value for name, value in values.items()}


def read_rgb(path: Path) -> np.ndarray:
    """An image file as (height, width, 3) uint8."""
    if not path.is_file():
        raise GccgError(f"{path} is missing. Restore it, or correct the path.")
    require_image_file(path)
    bgr = cv2.imread(str(path), cv2.IMREAD_COLOR)
    if bgr is None:
        raise GccgError(f"{path} is corrupt or not an image. Copy it again from its source.")
    return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)


def require_image_file(path: Path) -> None:
    """By its header alone."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", PIL.Image.DecompressionBombWarning)
            with PIL.Image.open(path, formats=_FORMATS) as image:
                require_image_size(*image.size, f"{path}, an image")
    except PIL.Image.DecompressionBombError:
        raise GccgError(f"{path} is an image far over the limits. Scale it down.") from None
    except (OSError, SyntaxError, ValueError):
        raise GccgError(f"{path} is corrupt or not an image. Copy it again.") from None


def encode_image(image: np.ndarray, suffix: str, *parameters: int) -> bytes:
    """An RGB or grey image in the format that `suffix` names."""
    bgr = cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if image.ndim == 3 else image
    return cv2.imencode(suffix, bgr, parameters)[1].tobytes()


def write_image(path: Path, image: np.ndarray) -> None:
    with atomic(path) as draft:
        draft.write_bytes(encode_image(image, path.suffix))


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8")


def append_text(path: Path, text: str) -> None:
    """All of it, or nothing."""
    size = path.stat().st_size
    try:
        with path.open("a", encoding="utf-8") as file:
            file.write(text)
    except OSError:
        os.truncate(path, size)
        raise


@contextlib.contextmanager
def scratch(path: Path) -> Iterator[Path]:
    """A hidden name on the disk of `path`. What has it at the end is removed."""
    folder = path if path.is_dir() else path.parent
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield (draft := folder / f".{path.name}.{os.getpid()}.partial")
    finally:
        remove(draft)


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a draft path for a file or a new folder. It becomes `path` if the block succeeds.

    A folder that exists already is filled, for it may be a mount, or where the user stands.
    """
    with scratch(path := path.resolve()) as draft:
        yield draft
        if draft.is_dir() and path.is_dir():
            with uninterrupted():
                for part in list(draft.iterdir()):
                    part.replace(path / part.name)
        else:
            draft.replace(path)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold back STOP_SIGNALS until the block has written things that belong together."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    held: list[int] = []
    handlers = [signal.signal(n, lambda number, _: held.append(number)) for n in STOP_SIGNALS]
    try:
        yield
    finally:
        for number, handler in zip(STOP_SIGNALS, handlers, strict=True):
            signal.signal(number, handler)
    if held:
        signal.raise_signal(held[0])


def on_stop_signals(handler: Callable[[int, Any], object] = signal.default_int_handler) -> None:
    """By default all act as Ctrl-C does. SIGHUP stays ignored where it is, as under nohup."""
    for number in STOP_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, handler)


def require_unused(folder: Path) -> None:
    """Refuse an output folder that holds anything."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise GccgError(f"{folder} exists and is not an empty folder. Choose another --out.")


def sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()

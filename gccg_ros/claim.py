"""One writer for each output, which also clears what a killed one has left."""

import contextlib
import fcntl
import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

from gccg_ros import files
from gccg_ros.errors import GccgError


@contextlib.contextmanager
def claimed(out: Path) -> Iterator[None]:
    """`out` is a file or a folder, and need not exist. The system frees a dead process's claim."""
    out = out.resolve()
    with contextlib.ExitStack() as stack:
        if out.is_dir():  # It may be all that can be written, as in a container.
            _lock(stack, out, os.O_RDONLY, out)
        if out.name and (not out.exists() or os.access(out.parent, os.W_OK)):
            out.parent.mkdir(parents=True, exist_ok=True)
            _lock(stack, marker := out.with_name(f".{out.name}.lock"), os.O_CREAT | os.O_RDWR, out)
            stack.callback(marker.unlink, missing_ok=True)
        beside = out.parent.glob(f".{glob.escape(out.name)}.*.partial")
        for draft in (*beside, *out.glob(".*.partial"), *out.glob("*/.*.partial")):
            if _is_abandoned(draft):
                files.remove(draft)
        yield


def _lock(stack: contextlib.ExitStack, path: Path, flags: int, out: Path) -> None:
    descriptor = os.open(path, flags, 0o666)
    stack.callback(os.close, descriptor)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        taken = not os.path.samestat(os.fstat(descriptor), path.stat())
    except (BlockingIOError, FileNotFoundError):
        taken = True
    if taken:
        raise GccgError(f"Another command is writing {out}. Wait for it, or choose another --out.")


def _is_abandoned(draft: Path) -> bool:
    """A draft's name ends in its process's number, which may have come round to this one."""
    found = re.search(r"\.(\d+)\.partial$", draft.name)
    return bool(found and (int(found[1]) == os.getpid() or not Path("/proc", found[1]).exists()))

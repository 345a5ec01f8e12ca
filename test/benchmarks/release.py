"""`gccg run` beside another checkout's: `release.py CHECKOUT ROUNDS RECORDING [OPTIONS...]`.

The two take turns, in new processes. A frame's time is that of the whole recording less that of
its first frame, over the other frames, so it has the files and the report in it.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

HERE = Path(__file__).parents[2]


def run(checkout, *arguments):
    """Seconds until the first picture and until the end, peak MiB, and the number of frames."""
    with tempfile.TemporaryDirectory() as out:
        started_s = time.time()
        process = subprocess.Popen(
            [sys.executable, "-m", "gccg_ros.cli", "run", *arguments, "--out", out],
            cwd=checkout,
            env=os.environ | {"PYTHONPATH": str(Path(checkout, "export_tools").absolute())},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
        ended_s = time.time()
        if status:
            raise SystemExit(f"gccg run failed in {checkout}. Give absolute paths.")
        first_s = min(path.stat().st_mtime for path in Path(out, "overhead").iterdir())
        frames = json.loads(Path(out, "summary.json").read_text())["frames"]
    return first_s - started_s, ended_s - started_s, usage.ru_maxrss / 1024, frames


def figures(checkout, arguments):
    _, one_s, first_mib, _ = run(checkout, *arguments, "--frames", "0:1")
    first_s, all_s, peak_mib, frames = run(checkout, *arguments)
    return (all_s - one_s) / (frames - 1) * 1e3, first_s, first_mib, peak_mib


if __name__ == "__main__":
    other, rounds, *arguments = sys.argv[1:]
    for checkout in (other, HERE):
        run(checkout, *arguments, "--frames", "0:1")  # Fills the caches.
    rows = np.array([[figures(c, arguments) for c in (other, HERE)] for _ in range(int(rounds))])
    for name, own in zip(("The other", "This"), np.median(rows, axis=0), strict=True):
        text = "{:.1f} ms a frame; first picture after {:.2f} s, with {:.0f} MiB; peak {:.0f} MiB"
        print(f"{name}:", text.format(*own))
    print("Times as fast, a frame:", np.round(rows[:, 0, 0] / rows[:, 1, 0], 2))

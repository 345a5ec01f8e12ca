"""Time and peak memory of `gccg run` on a drive made ten times as long, as a folder and as a bag.

python test/benchmarks/scaling.py KITTI_DRIVE [OPTIONS OF gccg run...]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

GCCG = [sys.executable, "-m", "gccg_ros.cli"]


def lengthened(drive, folder, count):
    """The drive forwards, backwards, and so on, as links."""
    folder.mkdir()
    for path in [*drive.parent.glob("calib_*.txt"), *drive.glob("calib_*.txt")]:
        (folder / path.name).symlink_to(path)
    times = np.datetime64("2020-01-01T00:00:00", "ns") + np.arange(count) * 10**8
    for sensor in ("image_02", "velodyne_points"):
        files = sorted((drive / sensor / "data").iterdir())
        files += files[-2:0:-1]
        (folder / sensor / "data").mkdir(parents=True)
        (folder / sensor / "timestamps.txt").write_text("".join(f"{t}\n" for t in times))
        for number in range(count):
            file = files[number % len(files)]
            (folder / sensor / f"data/{number:010d}{file.suffix}").symlink_to(file)
    return folder


def measure(*arguments):
    started_s = time.perf_counter()
    process = subprocess.Popen(
        [*GCCG, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"gccg {arguments[0]} failed")
    return f"{time.perf_counter() - started_s:.1f} s, {usage.ru_maxrss / 1024:.0f} MiB"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        for count in (60, 600):
            folder = lengthened(Path(sys.argv[1]).absolute(), Path(name) / f"drive{count}", count)
            bag, out = Path(name) / f"bag{count}", Path(name) / "out"
            measure("convert", folder, "--out", bag)
            for kind, source in (("folder", folder), ("bag", bag)):
                figures = measure("run", source, "--out", out, *sys.argv[2:])
                print(f"{count} frames, {kind}: {figures}", flush=True)

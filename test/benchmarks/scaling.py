"""Time and peak memory of each command, on 30 frames of a drive and on 300, and on a city's map.

python test/benchmarks/scaling.py KITTI_DRIVE MAP [COMMAND...]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import rasterio
from rasterio.windows import Window

GCCG = [sys.executable, "-m", "gccg_ros.cli"]


def lengthened(drive, folder, count):
    """The drive forwards, backwards, and so on, as links."""
    folder.mkdir()
    for path in [*drive.parent.glob("calib_*.txt"), *drive.glob("calib_*.txt")]:
        (folder / path.name).symlink_to(path)
    period = np.timedelta64(100, "ms")
    times = np.datetime64("2020-01-01T00:00:00", "ns") + np.arange(count) * period
    for sensor in ("image_02", "velodyne_points", "oxts"):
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
    wall_s, cpu_s = time.perf_counter() - started_s, usage.ru_utime + usage.ru_stime
    figures = f"{wall_s:.1f} s ({cpu_s:.1f} s of CPU), {usage.ru_maxrss / 1024:.0f} MiB"
    return figures + ", and it failed" * bool(status)


def in_a_city(path, out, side_px=100_000):
    """The map, in the middle of an empty one."""
    with rasterio.open(path) as small:
        moved = small.transform @ rasterio.Affine.translation(-side_px // 2, -side_px // 2)
        profile = small.profile | {"width": side_px, "height": side_px, "transform": moved}
        profile |= {"tiled": True, "blockxsize": 512, "blockysize": 512, "compress": "deflate"}
        with rasterio.open(out, "w", **profile | {"photometric": "rgb"}, sparse_ok=True) as city:
            city.write(small.read(), window=Window(side_px // 2, side_px // 2, *small.shape[::-1]))
    return out


def commands(folder, imagery, city, out):
    bag, pairs, on_map = out / "bag", out / "pairs", ("--map", imagery)
    return {
        "convert": ("convert", folder, "--out", bag),
        "run, a folder": ("run", folder, *on_map, "--out", out / "run"),
        "run, a bag, 20 km of map": ("run", bag, "--map", city, "--out", out / "run"),
        "doctor": ("doctor", bag, *on_map),
        "mosaic": ("mosaic", folder, "--out", out / "mosaic.tif"),
        "calibrate": ("calibrate", folder, "--out", out / "calibration.yaml"),
        "prepare": ("prepare", folder, *on_map, "--split", "test", "--out", pairs),
        "evaluate images": ("evaluate", "images", pairs),
        "evaluate poses": ("evaluate", "poses", folder, *on_map, "--starts", "2"),
    }


if __name__ == "__main__":
    drive, imagery = (Path(path).absolute() for path in sys.argv[1:3])
    with tempfile.TemporaryDirectory() as name:
        city = in_a_city(imagery, Path(name) / "city.tif")
        print(f"imagine: {measure('imagine', 'houses', '--out', Path(name) / 'imagined.png')}")
        for count in (30, 300):
            folder = lengthened(drive, Path(name) / f"drive{count}", count)
            for title, arguments in commands(
                folder, imagery, city, Path(name) / f"{count}"
            ).items():
                if title in sys.argv[3:] or not sys.argv[3:]:
                    print(f"{title}, {count} frames: {measure(*arguments)}", flush=True)

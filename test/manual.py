"""Follows a page of the manual as a user would, on a simulated drive."""

import json
import re
import shlex
from pathlib import Path

import numpy as np

from gccg_ros.files import write_image, write_text
from support import ROOT, gccg

KITTI = "2011_09_26_drive_0002_sync"
NOT_AT_HAND, TOO_SLOW = {"raw_data", "RSICD"}, {"orthophotos", "export"}
"""Such commands are only parsed here. Other tests run their like, on small models."""
STAND_INS = {
    ":4000": ":12",
    "4500:": "24:",
    "20": "1",
    "generator=my_model": "generator=tuned/model",
} | dict.fromkeys(["49.0145,8.4325,-170", "49.0146,8.4335,160"], "58.3492,26.6815,-63")
_ONE_STEP = ("--steps", 1, "--set", "batch_size=2", "--set", "precision=fp32")
SHORTER = {
    "run": ("--frames", ":2"),
    "mosaic": ("--frames", ":8"),
    "convert": ("--frames", ":2"),
    "prepare": ("--workers", 1, "--every", 8),
    "imagine": ("--steps", 1),
    "train": _ONE_STEP,
    "distill": _ONE_STEP,
    "benchmark": ("--limit", 1, "--rounds", 1, "--baselines"),
}


def commands_in(text):
    commands = re.findall(r"^(?:\.venv/bin/)?gccg (.*)", text.replace("\\\n", ""), re.MULTILINE)
    return [shlex.split(command, comments=True) for command in commands]


def write_users_files(folder, long_drive):
    """What the manual's commands take for granted, by the names that it gives them."""
    gccg("convert", long_drive, "--frames", ":32", "--out", folder / "my_bag")
    (folder / "2011_09_26").mkdir()
    (folder / "out").mkdir()
    (folder / "sheets").mkdir()
    links = dict.fromkeys(
        ["kitti_drive", "another_bag", "out/demo_drive", f"2011_09_26/{KITTI}"], long_drive
    )
    links |= dict.fromkeys(
        ["city.tif", "satmap", "my_photos/a.tif", "sheets/a.tif"], long_drive / "aerial.tif"
    )
    write_text(folder / "my_photos/a.txt", "a road")
    for name, target in (links | {"gccg_ros": ROOT / "gccg_ros"}).items():
        (folder / name).symlink_to(target)
    write_image(folder / "roads.png", np.eye(32, dtype=np.uint8) * 255)
    write_image(folder / "photo.png", np.full((40, 50, 3), 90, np.uint8))
    write_image(folder / "mask.png", np.eye(40, 50, dtype=np.uint8) * 255)
    corners = [[8, 49], [8, 49.0003], [8.0003, 49.0003]]
    shapes = {"LineString": corners, "Polygon": [corners]}
    features = [{"type": kind, "coordinates": points} for kind, points in shapes.items()]
    write_text(folder / "town.geojson", json.dumps({"features": features}))
    write_text(
        folder / "roads.geojson",
        '{"type": "LineString", "coordinates": [[26.68, 58.35], [26.69, 58.34]]}',
    )
    return folder


def follow(text, capsys):
    for block in re.findall(r"```sh\n(.*?)```", text, re.DOTALL):
        for words in commands_in(block) if NOT_AT_HAND.isdisjoint(block.split()) else ():
            if TOO_SLOW.isdisjoint(words):
                gccg(*(STAND_INS.get(word, word) for word in words), *SHORTER.get(words[0], ()))
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(code, {})
        assert "GeoPose(" in capsys.readouterr().out or Path("fields.png").exists()

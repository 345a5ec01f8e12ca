"""The manual keeps up with the product."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

from gccg_ros.cli import main
from gccg_ros.files import write_image, write_text
from gccg_ros.fusion.fix import Reason
from reference_pages import PAGES
from support import ROOT, gccg

DOCUMENTS = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
KITTI = "2011_09_26_drive_0002_sync"
RECIPES = ("model_card", "results", "settings", "design", "ros")
"""Pages with no command that a test can afford."""
NOT_AT_HAND, TOO_SLOW = {"raw_data", "RSICD"}, {"orthophotos", "export"}
"""Such commands are only parsed here. Other tests run their like, on small models."""
STAND_INS = {
    ":4000": ":12",
    "4500:": "24:",
    "20": "1",
    "49.0146,8.4335,160": "58.3492,26.6815,-63",
    "generator=my_model": "generator=tuned/model",
}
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


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_generated_pages_are_current(path):
    assert path.read_text() == PAGES[path](), "run 'make docs'"


@pytest.mark.parametrize("document", DOCUMENTS, ids=lambda path: path.name)
def test_links_lead_somewhere_and_commands_parse(document):
    text = document.read_text()
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (document.parent / target).exists(), target
    for words in commands_in(text):
        assert main.build_parser().parse_args(words).run


def test_every_verdict_is_explained():
    page = (ROOT / "docs/localization.md").read_text()
    assert [reason for reason in Reason if f"`{reason.value}`" not in page] == []


@pytest.fixture(scope="module")
def users_files(long_drive, tmp_path_factory):
    """What the manual's commands take for granted, by the names that it gives them."""
    folder = tmp_path_factory.mktemp("manual")
    gccg("convert", long_drive, "--frames", ":32", "--out", folder / "my_bag")
    (folder / "2011_09_26").mkdir()
    (folder / "out").mkdir()
    links = dict.fromkeys(
        ["kitti_drive", "another_bag", "out/demo_drive", f"2011_09_26/{KITTI}"], long_drive
    )
    links |= dict.fromkeys(["city.tif", "satmap", "my_photos/a.tif"], long_drive / "aerial.tif")
    write_text(folder / "my_photos/a.txt", "a road")
    for name, target in (links | {"gccg_ros": ROOT / "gccg_ros"}).items():
        (folder / name).symlink_to(target)
    write_image(folder / "roads.png", np.eye(32, dtype=np.uint8) * 255)
    write_text(
        folder / "roads.geojson",
        '{"type": "LineString", "coordinates": [[26.68, 58.35], [26.69, 58.34]]}',
    )
    return folder


@pytest.mark.parametrize(
    "document", [d for d in DOCUMENTS if d.stem not in RECIPES], ids=lambda path: path.name
)
def test_the_manuals_commands_and_python_run(
    document, users_files, text_encoder, monkeypatch, tmp_path, capsys
):
    monkeypatch.chdir(shutil.copytree(users_files, tmp_path / "user", symlinks=True))
    for block in re.findall(r"```sh\n(.*?)```", text := document.read_text(), re.DOTALL):
        for words in commands_in(block) if NOT_AT_HAND.isdisjoint(block.split()) else ():
            if TOO_SLOW.isdisjoint(words):
                gccg(*(STAND_INS.get(word, word) for word in words), *SHORTER.get(words[0], ()))
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(code, {})
        assert "GeoPose(" in capsys.readouterr().out or Path("fields.png").exists()

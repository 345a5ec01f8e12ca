"""The manual keeps up with the product."""

import re

import pytest

from gccg_ros.cli import main
from gccg_ros.fusion.fix import Reason
from gccg_ros_tools.training.settings import DistillSettings, ImagineSettings, TrainSettings
from manual import commands_in, follow
from reference_pages import PAGES
from support import ROOT

DOCUMENTS = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RECIPES = ("model_card", "results", "settings", "design", "ros")
"""Pages with no command that a test can afford."""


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


def test_the_recipes_are_valid_settings():
    kinds = {
        "teacher": TrainSettings,
        "distill": DistillSettings,
        "imagine_critic": ImagineSettings,
    }
    for path in (ROOT / "config/recipes").iterdir():
        assert (plain := kinds[path.stem]()).updated_from_file(path) != plain


def test_every_verdict_is_explained():
    page = (ROOT / "docs/localization.md").read_text()
    assert [reason for reason in Reason if f"`{reason.value}`" not in page] == []


@pytest.mark.parametrize(
    "document", [d for d in DOCUMENTS if d.stem not in RECIPES], ids=lambda path: path.name
)
def test_the_manuals_commands_and_python_run(document, users_folder, capsys):
    follow(document.read_text(), capsys)

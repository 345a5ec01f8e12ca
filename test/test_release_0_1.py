"""What follows the manual of release 0.1.0 keeps working, or CHANGELOG.md has its upgrade step."""

import csv
import re
import subprocess
from importlib import metadata

import pytest
import yaml
from packaging.version import Version

from gccg_ros.cli import main
from launch_stand_ins import launched_nodes
from manual import commands_in, follow
from reference_pages import GROUPS, NODES
from support import ROOT, gccg, summary

RELEASE = "884e3fe"
PAGES = "calibration", "imagine", "install", "localization", "recordings", "running", "training"


def released(path):
    shown = subprocess.run(["git", "show", f"{RELEASE}:{path}"], cwd=ROOT, capture_output=True)
    if shown.returncode:
        pytest.skip(f"this copy has no history that reaches {RELEASE}")
    return shown.stdout.decode()


def names_in(text):
    return re.findall(r"`([\w/.]+)`", text)


def between(text, first, last):
    return text.partition(first)[2].partition(last)[0]


@pytest.mark.parametrize("page", [*PAGES, "model_card", "results"])
def test_its_commands_parse(page):
    commands = commands_in(released(f"docs/{page}.md"))
    assert commands and all(main.build_parser().parse_args(words).run for words in commands)


@pytest.mark.parametrize("page", ["running", "localization", "imagine"])
def test_its_commands_and_python_run(page, users_folder, capsys):
    follow(released(f"docs/{page}.md"), capsys)


def test_pip_takes_this_for_a_newer_version():
    old = between(released("package.xml"), "<version>", "</version>")
    assert Version(metadata.version("gccg_ros")) > Version(old)


def test_its_settings_and_its_parameter_file_are_taken():
    documented = set(re.findall(r"^\| `(\w+)`", released("docs/settings.md"), re.MULTILINE))
    assert len(documented) > 80
    assert documented <= {name for *_, group in GROUPS for name in group.model_fields}
    for node, block in yaml.safe_load(released("config/gccg.yaml")).items():
        NODES[node.rpartition("/")[2]].parse(block["ros__parameters"], node)


def test_its_output_files_have_their_fields(drive, tmp_path):
    gccg("run", drive, "--frames", ":2", "--map", drive / "aerial.tif", "--out", tmp_path)
    table = between(released("docs/running.md"), "| Output |", "\n\n")
    outputs = [name for row in table.splitlines()[2:] for name in names_in(row.split("|")[1])]
    assert len(outputs) == 7 and all((tmp_path / name).exists() for name in outputs)
    fields = set(names_in(between(table, "`summary.json`", "\n"))) - {"frame", "reason"}
    assert len(fields) == 6 and fields <= summary(tmp_path).keys()
    with (tmp_path / "poses.csv").open() as file:
        assert f"`{','.join(next(csv.reader(file)))}`" in released("docs/localization.md")


def test_its_launch_arguments_reach_the_nodes(monkeypatch):
    topics = dict.fromkeys(["image", "camera_info", "points", "odometry", "start_fix"], "mine")
    settings = {
        "model": "m",
        "backend": "onnx",
        "base_frame": "b",
        "map": "a.tif",
        "start": "1,2,3",
    }
    replay = {"source": "bag", "frames": "1:", "rate": 2.0}
    flags = dict.fromkeys(["loop", "lockstep", "use_sim_time"], "true")
    arguments = topics | settings | replay | flags | {"namespace": "car"}
    nodes = launched_nodes(monkeypatch, "replay.launch.py", **arguments)
    assert [node.executable for node in nodes] == [*NODES, "replay"]
    given = {name: value for node in nodes for name, value in node.parameters.items()}
    assert (settings | replay | dict.fromkeys(flags, True)).items() <= given.items()
    assert {"__ns:=/car", *(f"{topic}:=mine" for topic in topics)} <= set(nodes[0].arguments)
    (node,) = launched_nodes(monkeypatch, "gccg.launch.py", single_process="true")
    assert node.executable == "overhead"


def test_its_topics_have_their_types(ros, drive):
    rows = between(released("docs/ros.md"), "| Topic | Type |", "\n\n").splitlines()[2:]
    types = {
        f"/{topic}": row.split("|")[2].split(",")[0].strip()
        for row in rows
        for topic in names_in(row.split("|")[1])
    }
    ros.start("all_nodes", map=drive / "aerial.tif")
    ros.until(lambda: all(ros.statuses[node] for node in NODES))

    def differing():
        now = {
            name: kinds[0].split("/")[-1] for name, kinds in ros.node.get_topic_names_and_types()
        }
        return {topic[1:] for topic, kind in types.items() if now.get(topic) != kind}

    private = {"conditions", "conditions/layout", "conditions/motion", "overhead/layers"}
    ros.until(lambda: differing() == private, timeout_s=20)
    assert len(types) == 14 and private <= set(names_in((ROOT / "CHANGELOG.md").read_text()))

"""Writes the settings' reference and the nodes' configuration from their definitions."""

import json
import typing

from gccg_ros.fusion.settings import FusionSettings
from gccg_ros.generation.settings import GenerationSettings, ModelChoice
from gccg_ros.geometry.grid import Grid
from gccg_ros.geometry.patch import Layout
from gccg_ros.imagine.imaginer import ImaginerSettings
from gccg_ros.matching.settings import MatchingSettings
from gccg_ros.nodes import settings as nodes
from gccg_ros.recordings.settings import SourceSettings
from gccg_ros.runtime.settings import BackendSettings
from gccg_ros.sensors.settings import SensorSettings
from gccg_ros.survey.settings import SurveySettings
from gccg_ros_tools.scenes.settings import SceneSettings
from gccg_ros_tools.training import settings as training
from support import ROOT

GROUPS = [
    ("Model", "`run`, `evaluate`, synchronizer, generator", ModelChoice),
    ("Back end", "`run`, `evaluate`, generator, localizer", BackendSettings),
    ("Sampling", "`run`, `evaluate`, generator", GenerationSettings),
    ("Survey", "`run`, `prepare`, synchronizer", SurveySettings),
    ("Matching", "`run`, `evaluate`, localizer", MatchingSettings),
    ("Fusion", "`run`, `evaluate`, localizer", FusionSettings),
    ("Sensors", "every command that reads a bag, synchronizer, replay", SensorSettings),
    ("Recordings", "every command that reads a bag, replay", SourceSettings),
    ("Synchronizer node", "synchronizer", nodes.SynchronizerSettings),
    ("Localizer node", "localizer", nodes.LocalizerSettings),
    ("Replay node", "replay", nodes.ReplaySettings),
    ("Layout", "`prepare`", Layout),
    ("Grid", "`prepare`, as `grid.NAME`", Grid),
    ("Training loop", "`train`, `distill`, `ablate`", training.LoopSettings),
    ("Diffusion training", "`train`, `ablate`", training.DenoisingSettings),
    ("Generator training", "`train`, `ablate`", training.TrainSettings),
    ("Distillation", "`distill`", training.DistillSettings),
    ("Matcher training", "`train --preset matcher`", training.MatcherSettings),
    ("Imagining", "`imagine`, and `evaluate` of its models", ImaginerSettings),
    ("Scenes", "`prepare --preset imagine-compact` or `imagine-paper`", SceneSettings),
    ("CRS-Diff training", "`train` with those presets", training.ImagineSettings),
    ("Dropout", "stage 2 of those, as `dropout.NAME`", training.Dropout),
    ("CLIP training", "`train --preset clip`", training.ClipSettings),
]
NODES = {
    "synchronizer": nodes.SynchronizerSettings,
    "generator": nodes.GeneratorSettings,
    "localizer": nodes.LocalizerSettings,
}
INTRODUCTION = """# Settings

<!-- Written by `make docs` from the definitions. -->

On the command line, give settings as `--set NAME=VALUE` or in a YAML file as `--config FILE`. For
the nodes they are read-only ROS parameters; `config/gccg.yaml` lists them. An unknown name is
refused with the nearest valid one.
"""
PARTS = {
    "Model": """## On the vehicle

Most vehicles need only `map`, `map_error_m`, `base_frame` and `publish_tf`.
""",
    "Layout": """## Training

A vehicle needs none of these. The defaults are the compact generator's; each preset's own are in
`export_tools/gccg_ros_tools/training/presets.py`.
""",
    "Imagining": "## CRS-Diff\n\nSee [its page](imagine.md).\n",
}
BOUNDS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}


def allowed(field):
    if typing.get_origin(field.annotation) is typing.Literal:
        return ", ".join(f"`{choice}`" for choice in typing.get_args(field.annotation))
    return ", ".join(
        f"{sign} {getattr(rule, key):g}"
        for rule in field.metadata
        for key, sign in BOUNDS.items()
        if hasattr(rule, key)
    )


def settings_page():
    lines = [INTRODUCTION]
    for title, users, group in GROUPS:
        lines += [PARTS[title]] if title in PARTS else []
        defaults = group().model_dump(mode="json")
        lines += [
            f"### {title}\n\nFor {users}.\n",
            "| Name | Default | Allowed | Meaning |",
            "|---|---|---|---|",
        ]
        for name in group.__annotations__:
            if (field := group.model_fields[name]).description:
                lines.append(
                    f"| `{name}` | `{json.dumps(defaults[name])}` | {allowed(field)} "
                    f"| {field.description} |"
                )
        lines.append("")
    return "\n".join(lines)


def configuration():
    lines = ["# Every parameter at its default. Copy it, and launch with config:=YOUR_COPY."]
    lines.append("# Written by `make docs`; docs/settings.md explains each name.")
    for node, group in NODES.items():
        lines += [f"/**/{node}:", "  ros__parameters:"]
        lines += [
            f"    {name}: {json.dumps(value)}"
            for name, value in group().model_dump(mode="json").items()
        ]
    return "\n".join(lines) + "\n"


PAGES = {ROOT / "docs/settings.md": settings_page, ROOT / "config/gccg.yaml": configuration}

if __name__ == "__main__":
    for path, text in PAGES.items():
        path.write_text(text())

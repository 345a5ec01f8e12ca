"""The launch files, on stand-ins for `launch`."""

from pathlib import Path

import yaml

from launch_stand_ins import launched_nodes

CONFIG = """
/**:
  ros__parameters: {backend: onnx}
/**/localizer:
  ros__parameters: {map: "%s", start: "", map_error_m: 0.5}
"""


def localizer_of(monkeypatch, tmp_path, configured_map, **arguments):
    (config := tmp_path / "mine.yaml").write_text(CONFIG % configured_map)
    node = launched_nodes(monkeypatch, "gccg.launch.py", config=config, **arguments)[-1]
    assert node.executable == "localizer" and config.read_text() == CONFIG % configured_map
    file = Path(node.arguments[node.arguments.index("--params-file") + 1])
    return node.parameters, yaml.safe_load(file.read_text())["/**/localizer"]["ros__parameters"]


def test_an_argument_beats_every_block_of_the_file(monkeypatch, tmp_path):
    given, from_file = localizer_of(monkeypatch, tmp_path, "", map="city.tif")
    assert given["map"] == "city.tif" and from_file == {"start": "", "map_error_m": 0.5}


def test_a_map_in_the_file_starts_the_localizer(monkeypatch, tmp_path):
    assert localizer_of(monkeypatch, tmp_path, "city.tif")[1]["map"] == "city.tif"


def test_a_replay_ends_the_launch_unless_rviz_is_open_in_the_frame_that_takes_clicks(monkeypatch):
    assert launched_nodes(monkeypatch, "replay.launch.py", source="bag")[-1].ends_all
    options = {"source": "bag", "rviz": "true", "map": "city.tif"}
    *_, replay, rviz = launched_nodes(monkeypatch, "replay.launch.py", **options)
    assert not replay.ends_all and rviz.ends_all and rviz.arguments[2:4] == ["-f", "map"]

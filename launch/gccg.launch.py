"""Start the synchronizer, the generator and, given a map, the localizer."""

import atexit
import tempfile
from pathlib import Path

import yaml
from launch.actions import DeclareLaunchArgument, OpaqueFunction, SetLaunchConfiguration
from launch.substitutions import LaunchConfiguration, PathJoinSubstitution
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue
from launch_ros.substitutions import FindPackageShare

from launch import LaunchDescription

TOPICS = {
    "image": "The camera's Image or CompressedImage topic.",
    "camera_info": "Its CameraInfo topic, if that is not the one beside the image.",
    "points": "The LiDAR's PointCloud2 topic.",
    "odometry": "The vehicle's Odometry or stamped Twist topic, if it has one.",
    "imu": "An Imu topic with a gyro, if there are several.",
    "start_fix": "The GNSS receiver's NavSatFix topic, if there are several. Every fix is used.",
}
SETTINGS = {
    "model": "A model folder, or a shipped model's name.",
    "view": "forward or surround.",
    "backend": "auto, tensorrt, openvino, onnx or torch.",
    "base_frame": "The vehicle's frame, with z up.",
    "map": "Aerial imagery. With it, the localizer starts.",
    "start": "LAT,LON,YAW_DEG or LAT,LON: the vehicle's rough pose.",
    "datum": "LAT,LON: the origin of the map frame.",
    "publish_tf": "true to publish map -> odom.",
}
TYPES = {"publish_tf": bool}
NODES = {
    "synchronizer": ("model", "view", "base_frame"),
    "generator": ("model", "view", "backend"),
    "localizer": ("map", "start", "backend", "datum", "publish_tf"),
}


def parameter_blocks(tree):
    for name, branch in tree.items() if isinstance(tree, dict) else ():
        yield from [branch or {}] if name == "ros__parameters" else parameter_blocks(branch)


def configure(context):
    """ROS lets a file's block for one node beat the arguments, so they are taken out of a copy.

    `localizing` and `started` tell whether there is a map and a start, in either place.
    """
    given = {name for name in SETTINGS if LaunchConfiguration(name).perform(context)}
    path = Path(LaunchConfiguration("config").perform(context)).expanduser()
    tree = yaml.safe_load(path.read_text(encoding="utf-8-sig"))
    blocks = list(parameter_blocks(tree))
    known = given | {name for block in blocks for name, value in block.items() if value}
    if [block.pop(name) for block in blocks for name in given & {*block}]:
        with tempfile.NamedTemporaryFile("w", suffix=".yaml", delete=False) as copy:
            yaml.safe_dump(tree, copy, sort_keys=False)
        atexit.register((path := Path(copy.name)).unlink)
    values = {"config": path, "localizing": "map" in known, "started": "start" in known}
    return [SetLaunchConfiguration(name, str(value)) for name, value in values.items()]


def nodes(context):
    """An argument that is left empty leaves the configuration file's value alone."""
    given = {name for name in SETTINGS if LaunchConfiguration(name).perform(context)}
    localizing = LaunchConfiguration("localizing").perform(context) == "True"
    executables = {n: names for n, names in NODES.items() if n != "localizer" or localizing}
    if LaunchConfiguration("single_process").perform(context).lower() in ("true", "1"):
        executables = {"all_nodes" if localizing else "overhead": sum(executables.values(), ())}
    sim_time = ParameterValue(LaunchConfiguration("use_sim_time"), value_type=bool)
    return [
        Node(
            package="gccg_ros",
            executable=node,
            namespace=LaunchConfiguration("namespace"),
            parameters=[
                LaunchConfiguration("config"),
                {"use_sim_time": sim_time}
                | {
                    name: ParameterValue(LaunchConfiguration(name), value_type=TYPES.get(name, str))
                    for name in settings
                    if name in given
                },
            ],
            remappings=[(topic, LaunchConfiguration(topic)) for topic in TOPICS],
            output="screen",
        )
        for node, settings in executables.items()
    ]


def generate_launch_description():
    config = PathJoinSubstitution([FindPackageShare("gccg_ros"), "config", "gccg.yaml"])
    arguments = [
        *((topic, topic, text) for topic, text in TOPICS.items()),
        *((name, "", text) for name, text in SETTINGS.items()),
        ("config", config, "A parameter file."),
        ("namespace", "", "The nodes' namespace."),
        ("single_process", "false", "Run the nodes in one process, with no copy between them."),
        ("use_sim_time", "false", "Follow /clock."),
    ]
    return LaunchDescription(
        [
            *(
                DeclareLaunchArgument(name, default_value=default, description=text)
                for name, default, text in arguments
            ),
            OpaqueFunction(function=configure),
            OpaqueFunction(function=nodes),
        ]
    )

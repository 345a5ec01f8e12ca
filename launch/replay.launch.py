"""Replay a KITTI drive, a Ford log or a bag through the nodes, with gccg.launch.py's arguments."""

from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription, OpaqueFunction, Shutdown
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration, PathJoinSubstitution
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue
from launch_ros.substitutions import FindPackageShare

from launch import LaunchDescription

REPLAY = {
    "source": (str, None, "A KITTI drive, a Ford log or a bag."),
    "frames": (str, ":", "A:B: from frame A up to before frame B."),
    "rate": (float, "1.0", "The speed, as a multiple of real time."),
    "loop": (bool, "false", "Start again at the end."),
    "lockstep": (bool, "false", "Wait for each frame's overhead image."),
    "prior_offset": (
        str,
        "auto",
        "EAST_M,NORTH_M,YAW_DEG: the error of a start from the truth; or none.",
    ),
}


def shared(*parts):
    return PathJoinSubstitution([FindPackageShare("gccg_ros"), *parts])


def replay(context):
    """The recording gives the start only if there is a map and no other start.

    The launch ends with the replay; or with RViz, if that is open.
    """
    localizing, started, rviz = (
        LaunchConfiguration(name).perform(context).lower() in ("true", "1")
        for name in ("localizing", "started", "rviz")
    )
    parameters = {
        name: ParameterValue(LaunchConfiguration(name), value_type=kind)
        for name, (kind, _, _) in REPLAY.items()
        if name != "prior_offset" or (localizing and not started)
    }
    topics = ("image", "camera_info", "points")
    player = Node(
        package="gccg_ros",
        executable="replay",
        namespace=LaunchConfiguration("namespace"),
        parameters=[LaunchConfiguration("config"), parameters],
        remappings=[(topic, LaunchConfiguration(topic)) for topic in topics],
        output="screen",
        on_exit=None if rviz else [Shutdown()],  # launch fails on an empty list.
    )
    viewer = Node(
        package="rviz2",
        executable="rviz2",
        namespace=LaunchConfiguration("namespace"),
        arguments=["-d", shared("config", "gccg.rviz"), "-f", "map" if localizing else "odom"],
        parameters=[{"use_sim_time": True}],
        on_exit=[Shutdown()],
    )
    return [player, viewer] if rviz else [player]


def generate_launch_description():
    return LaunchDescription(
        [
            *(
                DeclareLaunchArgument(name, default_value=default, description=text)
                for name, (_, default, text) in REPLAY.items()
            ),
            DeclareLaunchArgument("rviz", default_value="false", description="Open RViz."),
            DeclareLaunchArgument(
                "config",
                default_value=shared("config", "replay.yaml"),
                description="A parameter file.",
            ),
            IncludeLaunchDescription(
                PythonLaunchDescriptionSource(shared("launch", "gccg.launch.py")),
                launch_arguments=[("use_sim_time", "true")],
            ),
            OpaqueFunction(function=replay),
        ]
    )

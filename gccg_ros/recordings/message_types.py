"""The message definitions that bags are read and written with."""

import functools

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

IMAGES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
PACKETS = "velodyne_msgs/msg/VelodyneScan"
LIVOX = tuple(f"livox_{name}/msg/CustomMsg" for name in ("ros_driver2", "ros_driver", "interfaces"))
CLOUDS = ("sensor_msgs/msg/PointCloud2", PACKETS, *LIVOX)
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
TF = "tf2_msgs/msg/TFMessage"
ODOMETRY = "nav_msgs/msg/Odometry"
WHEELS = (
    ODOMETRY,
    "geometry_msgs/msg/TwistWithCovarianceStamped",
    "geometry_msgs/msg/TwistStamped",
)
POSE = "geometry_msgs/msg/PoseStamped"
FIX, IMU = "sensor_msgs/msg/NavSatFix", "sensor_msgs/msg/Imu"


@functools.cache
def typestore(ros1: bool) -> Typestore:
    """These messages are the same in every distribution of a ROS version."""
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    time = "time" if ros1 else "builtin_interfaces/Time"
    definitions = {
        "velodyne_msgs/msg/VelodynePacket": f"{time} stamp\nuint8[1206] data",
        PACKETS: "std_msgs/Header header\nvelodyne_msgs/VelodynePacket[] packets",
        TF: "geometry_msgs/TransformStamped[] transforms",
    }
    for name, definition in definitions.items():
        store.register(get_types_from_msg(definition, name))
    return store

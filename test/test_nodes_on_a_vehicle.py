"""The nodes with a vehicle's sensors: a pose for every frame, and no stale or reused one."""

import dataclasses
import math

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry, Path
from sensor_msgs.msg import NavSatFix, PointCloud2
from std_srvs.srv import Trigger

from gccg_ros.geometry import rigid
from gccg_ros.geometry.geodesy import GeoPose, LocalFrame
from gccg_ros.nodes import wire
from gccg_ros.sensors.messages import matrix_of, stamp_of
from tf2_msgs.msg import TFMessage
from vehicle import frames_and_truth, with_gnss

pytestmark = pytest.mark.ros


class Vehicle:
    """Plays frames to the nodes, each once the last has its answer."""

    def __init__(self, ros, frames):
        self.ros, self.frames = ros, list(frames)
        self.estimates = ros.listen(Odometry, "odometry/global")
        self.datums = ros.listen(NavSatFix, "map_datum", wire.LATCHED)

    def connect(self, number):
        """Sends all of that frame but its readings, until the synchronizer has subscribed."""
        frame, node = self.frames[number][0], self.ros.node
        topics = ["points", "image", *["gnss"] * bool(frame.gnss), "camera_info"]
        topics += ["camera1/image", "camera1/camera_info"] * (len(frame.images) > 1)
        silent = [topic for topic in topics if "info" not in topic]
        self.ros.statuses.clear()
        self.ros.until(
            lambda: (
                all(map(node.count_subscribers, topics))
                and all(len(self.ros.statuses[n]) > 2 for n in ("synchronizer", "localizer"))
            ),
            lambda: self.ros.send(frame, without=silent),
        )

    def play(self, numbers):
        for frame, _ in map(self.frames.__getitem__, numbers):
            self.ros.send(frame)
            self.ros.until(
                lambda ns=frame.stamp_ns: self.estimates and stamp_of(self.estimates[-1]) == ns
            )

    def error(self):
        """Of the newest estimate, in metres and in its standard deviations."""
        estimate, (*_, datum) = self.estimates[-1], self.datums
        truth = next(true for frame, true in self.frames if frame.stamp_ns == stamp_of(estimate))
        true_m = LocalFrame(GeoPose(datum.latitude, datum.longitude)).to_local(truth)[:2, 3]
        error_m = true_m - [estimate.pose.pose.position.x, estimate.pose.pose.position.y]
        covariance = estimate.pose.covariance.reshape(6, 6)[:2, :2]
        return np.hypot(*error_m), math.sqrt(error_m @ np.linalg.solve(covariance, error_m))


def links(messages, parent):
    return [t for message in messages for t in message.transforms if t.header.frame_id == parent]


def test_gnss_and_two_cameras_need_no_options_and_every_frame_has_a_pose(ros, long_drive):
    def with_a_late_camera(frame):
        offset_s = -0.04 if frame.stamp_ns % 10**10 else -0.103  # A nearer one might yet come.
        late = dataclasses.replace(frame.images[0], offset_s=offset_s, number=1)
        backwards = rigid.from_planar(0, 0, math.pi) @ late.base_from_camera
        late = dataclasses.replace(late, base_from_camera=backwards, rgb=late.rgb * 0)
        return dataclasses.replace(frame, images=(*frame.images, late))

    frames = with_gnss(frames_and_truth(long_drive, 48), range(20))
    vehicle = Vehicle(ros, [(with_a_late_camera(frame), true) for frame, true in frames])
    paths, poses = ros.listen(Path, "path"), ros.listen(PoseWithCovarianceStamped, "pose")
    static = ros.listen(TFMessage, "/tf_static", wire.LATCHED)
    ros.start("all_nodes", map=long_drive / "aerial.tif")
    vehicle.connect(0)
    vehicle.play(range(45))
    ros.until(lambda: poses and stamp_of(poses[-1]) == vehicle.frames[44][0].stamp_ns)
    assert len(vehicle.estimates) == 45 > len(poses) and vehicle.error()[0] < 1.5
    assert 5 < vehicle.estimates[-1].twist.twist.linear.x < 15 and len(paths[-1].poses) > 10

    aerial = ros.listen(PointCloud2, "aerial", wire.LATCHED)
    ros.until(lambda: aerial and links(static, "earth"))
    assert aerial[0].header.frame_id == "map" and aerial[0].width > 10**4
    assert np.frombuffer(aerial[0].data, "<f4")[2::4].max() < -5  # Below the generated picture.
    link = links(static, "earth")[0].transform
    origin = GeoPose.from_ecef(matrix_of(link.translation, link.rotation, ""))
    assert origin.lat_deg == pytest.approx(vehicle.datums[0].latitude, abs=1e-8)
    assert ros.status("synchronizer")["/camera1/image unpaired"] == "0"

    client = ros.node.create_client(Trigger, "restart_search")
    ros.until(client.service_is_ready)
    answer = client.call_async(Trigger.Request())
    ros.until(answer.done)
    vehicle.play([45])
    ros.until(lambda: ros.status("localizer")["reason"] not in ("ok", "sideways_only"))
    assert answer.result().success and vehicle.estimates[-1].pose.covariance[0] > 50
    ros.until(lambda: "/points is stale" in ros.status("synchronizer")["message"])
    assert {ros.status(name)["level"] for name in ("localizer", "synchronizer")} == {
        DiagnosticStatus.ERROR
    }


def test_restarted_nodes_reuse_neither_the_start_nor_a_transform(ros, long_drive):
    vehicle = Vehicle(ros, frames_and_truth(long_drive))
    true, transforms = vehicle.frames[0][1], ros.listen(TFMessage, "/tf", 1000)
    start = f"{true.lat_deg},{true.lon_deg},{math.degrees(true.yaw_rad)}"
    own = {"map": long_drive / "aerial.tif", "start": start, "start_radius_m": 2.0}
    front = ros.start("overhead", publish_odometry=True)
    localizer = ros.start("localizer", publish_tf=True, **own)
    vehicle.connect(0)
    vehicle.play(range(30))
    ros.until(lambda: len(links(transforms, "map")) == 30)

    ros.stop(front)
    ros.start("overhead", publish_odometry=True)
    vehicle.connect(35)
    assert len(links(transforms, "map")) == 30
    vehicle.play(range(35, 55))
    ros.until(lambda: len(links(transforms, "map")) == len(links(transforms, "odom")) == 50)
    map_from_odom, odom_from_base = (
        matrix_of(link.translation, link.rotation, "")
        for link in (links(transforms, name)[-1].transform for name in ("map", "odom"))
    )
    position = vehicle.estimates[-1].pose.pose.position
    *by_tf_m, height_m = (map_from_odom @ odom_from_base)[:3, 3]
    assert by_tf_m == pytest.approx([position.x, position.y], abs=0.05) and vehicle.error()[1] < 4
    assert abs(height_m) < 1e-6 < abs(odom_from_base[2, 3])

    ros.stop(localizer)
    ros.start("localizer", **own)
    vehicle.connect(55)
    vehicle.play(range(55, 58))
    assert vehicle.error()[1] < 4

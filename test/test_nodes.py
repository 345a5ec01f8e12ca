"""The nodes, as processes on real rclpy and DDS."""

import dataclasses
import itertools
import re
import signal
import sys
import threading
import time

import numpy as np
import pytest
import yaml
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import MapMetaData, Odometry
from rclpy.qos import qos_profile_sensor_data
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CompressedImage, Image, NavSatFix, PointCloud2

from gccg_ros.errors import FrameError
from gccg_ros.geometry import rigid
from gccg_ros.geometry.geodesy import GeoPose, LocalFrame
from gccg_ros.geometry.transform_buffer import TransformBuffer
from gccg_ros.nodes import main, wire
from gccg_ros.nodes.handover import FORMAT, Handover, pack, unpack
from gccg_ros.nodes.worker import NewestWorker
from gccg_ros.pipeline import Pipeline
from gccg_ros.recordings.kitti import KittiDrive
from gccg_ros.sensors.assembler import add_transforms
from gccg_ros.sensors.messages import matrix_of, stamp_of
from launch_stand_ins import launched_nodes
from support import ROOT, difference, gccg, miscalibrated, picture
from tf2_msgs.msg import TFMessage

pytestmark = pytest.mark.ros
TOPICS = {
    "cp_rsi": "cp_rsi",
    "i_rsi": "i_rsi",
    "overhead": "overhead/image",
    "mask": "overhead/mask",
}


def pixels(message):
    return (
        np.frombuffer(message.data, np.uint8).reshape(message.height, message.width, -1).squeeze()
    )


def number(ros, node, key):
    return int(ros.status(node)[key] or 0)


def sensor_of(ros, drive, **options):
    """A function that sends the drive's first frame, 0.1 s later each time."""
    frame, ticks = KittiDrive(drive).frame(0), itertools.count()

    def send(**changes):
        ros.send(
            dataclasses.replace(frame, stamp_ns=frame.stamp_ns + next(ticks) * 10**8),
            **options | changes,
        )

    return send


def launch(ros, nodes, replay):
    """Start the nodes so that the probe has discovered each of them before the first frame."""
    synchronizer, *_ = [ros.start(n.executable, *n.arguments, **n.parameters) for n in nodes]
    names = ["synchronizer", "generator", *["localizer"] * bool(nodes[-1].parameters.get("map"))]
    ros.until(lambda: all(ros.statuses[name] for name in names))
    synchronizer.send_signal(signal.SIGSTOP)  # The replay waits until this one subscribes.
    try:
        process = ros.start(replay.executable, *replay.arguments, **replay.parameters)
        ros.until(lambda: ros.statuses["replay"])
    finally:
        synchronizer.send_signal(signal.SIGCONT)
    return process


@pytest.mark.parametrize(("source", "single_process"), [("drive", "true"), ("kitti", "false")])
def test_launched_nodes_give_the_pictures_of_gccg_run(
    ros, source, single_process, request, monkeypatch, tmp_path
):
    drive = request.getfixturevalue(source)
    gccg("run", drive, "--out", tmp_path / "run", "--frames", ":6", "--backend", "onnx")
    arguments = {"source": drive, "frames": ":6", "lockstep": "true", "backend": "onnx"}
    arguments["single_process"] = single_process
    names = {
        "namespace": "car",
        "image": "/front/pixels",
        "camera_info": "/front/info",
        "points": "scan",
    }
    *nodes, replay = launched_nodes(monkeypatch, "replay.launch.py", **arguments, **names)
    executables = ["overhead"] if single_process == "true" else ["synchronizer", "generator"]
    assert [node.executable for node in nodes] == executables
    received = {kind: ros.listen(Image, f"/car/{topic}") for kind, topic in TOPICS.items()}
    grids, clocks = (
        ros.listen(MapMetaData, "/car/overhead/grid", wire.LATCHED),
        ros.listen(Clock, "/clock"),
    )
    transforms, clouds = (
        ros.listen(TFMessage, "/tf"),
        ros.listen(PointCloud2, "/car/overhead/cloud"),
    )
    process = launch(ros, nodes, replay)
    ros.until(
        lambda: all(len(each) == 6 for each in (*received.values(), clouds)) and process.poll() == 0
    )

    stamps_ns = [KittiDrive(drive).frame(n).stamp_ns for n in range(6)]
    for kind, messages in received.items():
        assert [stamp_of(message) for message in messages] == stamps_ns
        for n, message in enumerate(messages):
            assert difference(pixels(message), picture(tmp_path / "run", kind, n)).max() <= 1, kind
    assert clocks[-1].clock == wire.time_message(stamps_ns[-1])

    buffer, (grid,) = TransformBuffer(), grids
    for message in transforms:
        add_transforms(buffer, message, False, pytest.fail)
    base_from_grid = buffer.lookup(
        "base_link", received["overhead"][5].header.frame_id, stamps_ns[5]
    )
    base_from_picture = base_from_grid @ matrix_of(
        grid.origin.position, grid.origin.orientation, ""
    )
    bottom_middle_m = base_from_picture @ [
        grid.width / 2 * grid.resolution,
        grid.height * grid.resolution,
        0,
        1,
    ]
    assert bottom_middle_m[:2] == pytest.approx(
        KittiDrive(drive).calibration.base_from_camera[:2, 3], abs=0.1
    )
    first = np.frombuffer(clouds[5].data, "<f4")[:4]
    assert first[:2] == pytest.approx([39.9, 19.9], abs=0.01)
    assert (
        first[3:].view(np.uint8)[2::-1].tolist() == pixels(received["overhead"][5])[0, 0].tolist()
    )


def test_three_launched_nodes_publish_accepted_poses_at_the_sensors_stamp(
    ros, long_drive, monkeypatch
):
    arguments = {
        "source": long_drive,
        "map": long_drive / "aerial.tif",
        "lockstep": "true",
        "rate": 0.7,
    }
    poses, fixes = ros.listen(PoseWithCovarianceStamped, "pose"), ros.listen(NavSatFix, "pose/fix")
    datums, transforms = (
        ros.listen(NavSatFix, "map_datum", wire.LATCHED),
        ros.listen(TFMessage, "/tf", 1000),
    )
    *nodes, replay = launched_nodes(monkeypatch, "replay.launch.py", **arguments)
    launch(ros, nodes, replay)
    last_ns = KittiDrive(long_drive).frame(79).stamp_ns

    def links(**names):
        """By stamp. Each topic arrives in its own time, so the test waits for all of them."""
        return {
            stamp_of(link): link.transform
            for message in transforms
            for link in message.transforms
            if names == {"parent": link.header.frame_id, "child": link.child_frame_id}
        }

    ros.until(
        lambda: (
            ros.status("localizer")["stamp (ns)"] == str(last_ns)
            and len(fixes) == len(poses) >= 5
            and last_ns + 500_000_000 in links(parent="map", child="odom")
            and last_ns in links(parent="odom", child="base_link")
        )
    )

    verdicts = {int(s["stamp (ns)"]): s["reason"] for s in ros.statuses["localizer"] if s["reason"]}
    assert (
        len(verdicts) + number(ros, "localizer", "dropped") >= 79
        and "ambiguous" in verdicts.values()
    )
    assert {verdicts[stamp_of(pose)] for pose in poses} <= {"ok", "sideways_only"}
    pose, fix, stamp_ns = poses[-1].pose, fixes[-1], stamp_of(poses[-1])
    frame = LocalFrame(GeoPose(datums[0].latitude, datums[0].longitude))
    truth = frame.to_local(KittiDrive(long_drive).truth().at(stamp_ns))
    map_from_base = matrix_of(pose.pose.position, pose.pose.orientation, "")
    assert np.linalg.norm(map_from_base[:2, 3] - truth[:2, 3]) < 1.5
    assert frame.to_local(GeoPose(fix.latitude, fix.longitude))[:2, 3] == pytest.approx(
        map_from_base[:2, 3], abs=1e-3
    )
    assert (fix.altitude, fix.status.status, datums[0].altitude, datums[0].status.status) == (
        0,
    ) * 4
    assert 1 < pose.covariance[0] < 10 and pose.covariance[14] >= 1e6

    corrections, odometry = (
        links(parent="map", child="odom"),
        links(parent="odom", child="base_link"),
    )
    assert min(corrections) < stamp_of(poses[0])
    map_from_odom, odom_from_base = (
        matrix_of(t.translation, t.rotation, "")
        for t in (corrections[stamp_ns + 500_000_000], odometry[stamp_ns])
    )
    assert (map_from_odom @ odom_from_base)[:2, 3] == pytest.approx(map_from_base[:2, 3], abs=0.01)


def test_the_nodes_find_the_real_drive_on_its_real_tile(ros, kitti, real_data, monkeypatch):
    fixes, drive = ros.listen(NavSatFix, "pose/fix"), KittiDrive(kitti)
    arguments = {"source": kitti, "map": real_data("kitti/aerial_0002.tif"), "lockstep": "true"}
    *nodes, replay = launched_nodes(monkeypatch, "replay.launch.py", **arguments)
    launch(ros, nodes, replay)
    ros.until(lambda: fixes and stamp_of(fixes[-1]) == drive.frame(37).stamp_ns)
    for fix in fixes:
        true = LocalFrame(drive.truth().at(stamp_of(fix)))
        assert np.hypot(*true.to_local(GeoPose(fix.latitude, fix.longitude))[:2, 3]) < 1.5


def test_a_bad_calibration_is_reported_and_stops_the_poses(ros, long_drive, monkeypatch, tmp_path):
    drive, poses = (
        miscalibrated(long_drive, tmp_path / "drive", [0, 2, 0]),
        ros.listen(PoseWithCovarianceStamped, "pose"),
    )
    arguments = {"source": drive, "map": drive / "aerial.tif", "frames": ":40", "lockstep": "true"}
    *nodes, replay = launched_nodes(
        monkeypatch, "replay.launch.py", **arguments, single_process="true"
    )
    assert [node.executable for node in nodes] == ["all_nodes"]
    process = launch(ros, nodes, replay)
    ros.until(
        lambda: (
            process.poll() == 0
            and ros.status("localizer")["reason"] == "bad_calibration"
            and "gccg calibrate" in ros.status("synchronizer")["message"]
        )
    )
    assert ros.status("synchronizer")["calibration"] == "bad"
    assert all(stamp_of(pose) < KittiDrive(drive).frame(26).stamp_ns for pose in poses)


def test_the_localizer_starts_from_one_fix_without_a_heading_or_from_initialpose(ros, long_drive):
    drive, poses = KittiDrive(long_drive), ros.listen(PoseWithCovarianceStamped, "pose")
    truth, first = drive.truth(), drive.frame(0)
    start = truth.at(first.stamp_ns).offset(6, -8)
    for name, parameters in (
        ("synchronizer", {}),
        ("generator", {}),
        ("localizer", {"map": long_drive / "aerial.tif"}),
    ):
        ros.start(name, **parameters)
    ros.send(first, without=("image", "points"))
    ros.until(lambda: "There is no start" in ros.status("localizer")["message"])
    initial = ros.publisher(PoseWithCovarianceStamped, "initialpose")
    in_map = PoseWithCovarianceStamped(header=wire.header(0, "map"))
    ros.until(
        lambda: "Set the parameter `datum`" in ros.status("localizer")["last error"],
        lambda: initial.publish(in_map),
    )
    gnss = NavSatFix(latitude=start.lat_deg, longitude=start.lon_deg)
    gnss.status.status = 0
    publisher = ros.publisher(NavSatFix, "start_fix")
    ros.until(
        lambda: "no start" not in ros.status("localizer")["message"],
        lambda: publisher.publish(gnss),
    )

    def step(frame):
        ros.send(frame)
        ros.until(lambda: ros.status("localizer")["stamp (ns)"] == str(frame.stamp_ns))
        ros.until(lambda: ros.status("localizer")["searching"] == "False")

    for frame in map(drive.frame, range(0, 78, 2)):
        step(frame)
    found = matrix_of(poses[-1].pose.pose.position, poses[-1].pose.pose.orientation, "")
    error = rigid.inverse(LocalFrame(start).to_local(truth.at(stamp_of(poses[-1])))) @ found
    assert np.linalg.norm(error[:2, 3]) < 1.5 and abs(rigid.yaw_of(error)) < 0.03

    estimates = ros.listen(Odometry, "odometry/global")
    in_map.pose.pose.position.x = 5000.0
    in_map.pose.covariance = np.diag([0.25, 0.25, 0, 0, 0, 0.07]).ravel()  # RViz's.
    initial.publish(in_map)
    reports = len(ros.statuses["localizer"])
    ros.until(lambda: len(ros.statuses["localizer"]) > reports + 1)
    step(drive.frame(78))
    assert ros.status("localizer")["reason"] == "off_the_map"
    ros.until(lambda: estimates)
    assert 100 < estimates[-1].pose.covariance[0] < 110


@pytest.mark.parametrize("qos", [qos_profile_sensor_data, 10], ids=["best_effort", "reliable"])
def test_the_synchronizer_follows_the_publishers_qos(ros, drive, qos):
    ros.start("synchronizer")
    ros.until(lambda: number(ros, "synchronizer", "published") >= 2, sensor_of(ros, drive, qos=qos))
    (reader,) = ros.node.get_subscriptions_info_by_topic("/points")
    assert reader.qos_profile.reliability.name == ("RELIABLE" if qos == 10 else "BEST_EFFORT")


def test_an_incompatible_override_names_the_topic_and_the_policy(ros, drive):
    ros.start("synchronizer", reliability="reliable")
    complaint = "/points is published best-effort, which the reliability policy 'reliable'"
    ros.until(
        lambda: complaint in ros.status("synchronizer")["message"],
        sensor_of(ros, drive, qos=qos_profile_sensor_data),
    )


def test_large_best_effort_messages_arrive_with_the_shipped_profile(ros, kitti):
    ros.start("synchronizer", reliability="best_effort")
    ros.until(lambda: ros.statuses["synchronizer"])
    replay = ros.start("replay", source=kitti, frames=":20", lockstep=True, patience_s=5)
    ros.start("generator")
    ros.until(lambda: replay.poll() == 0 and number(ros, "synchronizer", "paired") == 20)
    assert any(
        float(status["/points rate (Hz)"] or 0) > 0 for status in ros.statuses["synchronizer"]
    )


def test_the_synchronizer_explains_and_survives_each_fault(ros, drive):
    frame, send = KittiDrive(drive).frame(0), sensor_of(ros, drive)
    ros.start("synchronizer")

    def says(text, every=None):
        ros.until(lambda: text in ros.status("synchronizer")["message"], every)

    def recovers():
        before = number(ros, "synchronizer", "published")
        ros.until(lambda: number(ros, "synchronizer", "published") > before + 1, send)

    says("Nothing publishes /image")
    says("No transform connects 'lidar' and 'camera_optical'", lambda: send(without=["/tf_static"]))
    assert number(ros, "synchronizer", "published") == 0
    recovers()
    says("/image is stale", lambda: send(without=["image"]))
    recovers()

    scan = frame.scans[0]
    late = dataclasses.replace(frame, scans=(dataclasses.replace(scan, offset_s=37.0),))
    ticks = itertools.count(frame.stamp_ns + 10**12, 10**8)
    says(
        "; the tolerance is 0.125 s",
        lambda: ros.send(dataclasses.replace(late, stamp_ns=next(ticks))),
    )
    assert float(ros.status("synchronizer")["/image offset (s)"]) == pytest.approx(-37, abs=0.3)
    recovers()

    def short_image():
        stamp_ns = next(ticks)
        ros.send(dataclasses.replace(frame, stamp_ns=stamp_ns, scans=(scan,)), without=["image"])
        head = wire.header(stamp_ns, "camera_optical")
        ros.publisher(Image, "image").publish(
            Image(header=head, height=250, width=828, encoding="rgb8", step=2484)
        )

    says("621000 bytes, but has step 2484 and 0 bytes", short_image)
    recovers()


def test_a_lidar_on_its_own_clock_is_moved_onto_the_cameras(ros, drive):
    frame, images = KittiDrive(drive).frame(0), ros.listen(Image, "i_rsi")
    scans = (dataclasses.replace(frame.scans[0], offset_s=-37.0),)
    ros.start("synchronizer")
    ros.until(
        lambda: images and pixels(images[-1]).any() and number(ros, "synchronizer", "paired"),
        lambda: ros.send(dataclasses.replace(frame, stamp_ns=time.time_ns(), scans=scans)),
    )
    assert float(ros.status("synchronizer")["/points moved by (s)"]) == pytest.approx(37, abs=0.5)


def test_a_looping_replay_and_a_restarted_generator(ros, drive, drive_run):
    images = ros.listen(Image, "overhead/image")
    ros.start("synchronizer", use_sim_time=True)
    generator = ros.start("generator", backend="onnx")
    ros.until(lambda: ros.statuses["generator"] and ros.statuses["synchronizer"])
    ros.start("replay", source=drive, loop=True, lockstep=True, patience_s=10)
    ros.until(lambda: len(images) >= 16)
    for lap_two, n in ((images[8], 0), (images[15], 7)):
        assert difference(pixels(lap_two), picture(drive_run, "overhead", n)).max() <= 1
    generator.kill()
    generator.wait()
    before = len(images)
    ros.start("generator", backend="onnx")
    ros.until(lambda: len(images) > before + 4)


def test_a_slow_generator_takes_the_newest_frame_and_counts_the_others(ros, drive):
    ros.start("synchronizer")
    ros.start("generator", backend="torch")
    ros.until(lambda: number(ros, "generator", "published") >= 1, sensor_of(ros, drive))
    flood = ros.publisher(CompressedImage, "conditions", wire.TF_TOPICS[1][2])
    answers = ros.listen(CompressedImage, "overhead/layers")
    ros.until(
        lambda: flood.get_subscription_count() and "stale" in ros.status("generator")["message"]
    )
    first, messages = Pipeline().process(KittiDrive(drive).frame(0)).observation, []
    for number_sent, stamp_ns in enumerate(range(2 * 10**18, 2 * 10**18 + 8)):
        odometry = dataclasses.replace(first.odometry, stamp_ns=stamp_ns)
        survey = first.survey if number_sent == 5 else None
        data = pack(
            Handover("b", "g", dataclasses.replace(first, odometry=odometry, survey=survey))
        )
        messages.append(CompressedImage(format=FORMAT, data=wire.payload(data)))
    for message in [CompressedImage(format="jpeg"), *messages]:
        flood.publish(message)
    ros.until(lambda: answers and stamp_of(answers[-1]) == stamp_ns)
    ros.until(lambda: "not from a node of this release" in ros.status("generator")["last error"])
    flooded = [unpack(m.format, bytes(m.data)) for m in answers if stamp_of(m) >= 2 * 10**18]
    assert sum(handover.update.survey is not None for handover in flooded) == 1

    def all_accounted_for():
        done, dropped, received = (
            number(ros, "generator", key) for key in ("published", "dropped", "received")
        )
        return dropped > 0 and done + dropped == received

    ros.until(all_accounted_for)


def test_a_generator_for_another_grid_says_so_and_publishes_nothing(ros, drive, small_model):
    answers = ros.listen(CompressedImage, "overhead/layers")
    ros.start("synchronizer", model=small_model)
    ros.start("generator")
    ros.until(
        lambda: "but the synchronizer has 32 px" in ros.status("generator")["message"],
        sensor_of(ros, drive),
    )
    assert not answers


@pytest.mark.parametrize(
    ("node", "parameters", "message"),
    [
        ("synchronizer", {"scan": 3}, "the nearest valid name is 'scans'"),
        ("synchronizer", {"max_pair_gap_s": -1}, "max_pair_gap_s: Input should be greater"),
        ("generator", {"backend": "tensor"}, "backend: Input should be"),
        ("localizer", {}, "Set the parameter `map`"),
        ("replay", {"source": "/nowhere"}, "/nowhere does not exist"),
    ],
)
def test_a_bad_parameter_stops_a_node_with_its_cause(ros, node, parameters, message):
    process = ros.start(node, **parameters)
    assert process.wait(60) == 1
    assert message in process.log.read_text() and "Traceback" not in process.log.read_text()


def test_a_missing_package_names_the_interpreter_and_the_remedy(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "rclpy", None)
    monkeypatch.setenv("FASTRTPS_DEFAULT_PROFILES_FILE", "")
    assert main.generator() == 1
    assert re.search(
        f"{sys.executable} cannot import rclpy.*python -m colcon build", capsys.readouterr().err
    )


def test_the_worker_outlives_a_failure():
    failures, failed, finished = [], threading.Event(), threading.Event()

    def work(item):
        if item == "bad":
            raise FrameError("no good")
        finished.set()

    worker = NewestWorker(work, lambda reason: (failures.append(reason), failed.set()))
    worker.offer("bad")
    assert failed.wait(30)
    worker.offer("good")
    assert finished.wait(30) and failures == ["no good"]
    worker.close()


def test_the_example_filter_fuses_late_fixes_at_their_own_time():
    (node,) = yaml.safe_load((ROOT / "config/ekf.yaml").read_text()).values()
    assert (
        node["ros__parameters"]["smooth_lagged_data"]
        and node["ros__parameters"]["history_length"] > 0.8
    )

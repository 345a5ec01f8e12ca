"""Pairing, TF and their assembly into frames."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import bags
import fake_messages as fake
from gccg_ros.errors import FrameError
from gccg_ros.geometry import rigid
from gccg_ros.geometry.transform_buffer import TransformBuffer, TransformError
from gccg_ros.sensors.assembler import FrameAssembler
from gccg_ros.sensors.pairing import Pairer
from gccg_ros.sensors.settings import SensorSettings

MS = 1_000_000


def feed(pairer, events):
    """`events` are topics and stamps in milliseconds. Returns (cloud, image or None) stamps."""
    sets = [s for topic, ms in events for s in pairer.add(topic, round(ms * MS), ms)]
    return [(s["cloud"], s.get("image")) for s in sets]


def new_pairer():
    return Pairer(["cloud", "image"], 0.05, 20)


def in_step(stamps_ms):
    return [(topic, ms) for ms in stamps_ms for topic in ("image", "cloud")]


@given(period=st.integers(20, 100), phase=st.integers(0, 99), delay=st.integers(-150, 150))
def test_each_cloud_gets_its_nearest_image_whatever_the_arrival_order(period, phase, delay):
    clouds, images = range(1000, 3000, 100), range(phase, 3300, period)
    arrivals = [(ms + delay, "cloud", ms) for ms in clouds] + [(ms, "image", ms) for ms in images]
    pairs = feed(new_pairer(), [event[1:] for event in sorted(arrivals)])
    assert len(pairs) >= len(clouds) - 2 and len({image for _, image in pairs}) == len(pairs)
    for cloud, image in pairs[1:]:  # At the first, the clouds' rate is unknown.
        assert abs(cloud - image) == min(abs(cloud - other) for other in images)


def test_an_image_just_before_its_cloud_pairs_at_once():
    pairer = new_pairer()
    for ms in (0, 100, 200):
        assert feed(pairer, [("image", ms), ("cloud", ms + 8)]) == [(ms + 8, ms)]


def test_a_clock_offset_is_measured_and_explained():
    pairer = new_pairer()
    for ms in range(0, 5000, 100):
        pairs = feed(pairer, [("image", ms - 50), ("image", ms), ("cloud", ms + 37_000)])
        assert pairs == [(ms + 37_000, None)]
    assert "50 on cloud, 100 on image" in pairer.why_unpaired()
    assert "image by -37.000 s; the tolerance is 0.05 s" in pairer.why_unpaired()


def test_a_dead_camera_holds_up_no_cloud_and_no_stale_image_is_reused():
    pairer, alive, dead = new_pairer(), range(0, 1000, 100), range(1000, 2000, 100)
    assert feed(pairer, in_step(alive)) == [(ms, ms) for ms in alive]
    assert feed(pairer, [("cloud", ms) for ms in dead]) == [(ms, None) for ms in dead]
    assert feed(pairer, in_step([2000])) == [(2000, 2000)]


def test_a_camera_that_fires_midway_between_slow_sweeps_serves_each_once():
    pairer = Pairer(["cloud", "image"], SensorSettings().max_pair_gap_s, 20)
    events = [each for n in range(9) for each in (("image", 200 * n - 103), ("cloud", 200 * n))]
    pairs = feed(pairer, [*events, ("image", 1697)])
    assert len({image for _, image in pairs if image}) == len(pairs) == 9


def test_pairing_resumes_when_a_bag_loops():
    pairer, lap = new_pairer(), range(100_000, 105_000, 100)
    assert feed(pairer, in_step([*lap, *lap])) == [(ms, ms) for ms in [*lap, *lap]]
    assert pairer.restarts == 1


def test_a_tiny_step_back_resets_nothing():
    pairer, buffer = new_pairer(), TransformBuffer()
    assert len(feed(pairer, [*in_step([0, 100, 200]), ("cloud", 199.9), *in_step([300])])) == 4
    assert (pairer.restarts, pairer.streams["cloud"].unpaired) == (0, 1)
    for ms in (0, 100, 99.9):
        buffer.add("odom", "base", round(ms * MS), rigid.from_euler([ms, 0, 0]), static=False)
    assert buffer.lookup("odom", "base", 50 * MS)[0, 3] == pytest.approx(50)


def test_a_loop_resets_dynamic_tf_and_keeps_static():
    buffer = TransformBuffer()
    buffer.add("base", "lidar", 0, rigid.from_euler([1, 0, 0]), static=True)
    for second, x_m in [*((s, 100.0) for s in range(30)), (0, 5.0), (1, 7.0)]:
        buffer.add("odom", "base", second * 1000 * MS, rigid.from_euler([x_m, 0, 0]), static=False)
    assert buffer.lookup("odom", "lidar", 500 * MS)[0, 3] == pytest.approx(7)
    with pytest.raises(TransformError, match=r"known from 0\.000 to 1\.000 s, not at 20\.000"):
        buffer.lookup("odom", "lidar", 20_000 * MS)


@given(seed=st.integers(0, 10**6), size=st.integers(2, 8), share=st.floats(0, 1))
def test_lookup_in_a_random_tree_agrees_with_poses_in_its_root(seed, size, share):
    rng, buffer, in_root = np.random.default_rng(seed), TransformBuffer(), [np.eye(4)]
    stamp_ns = round(share * 1e9)
    for child in range(1, size):
        parent, static = int(rng.integers(child)), bool(rng.integers(2))
        turn, spin = Rotation.random(random_state=rng), rng.normal(0, 0.4, 3) * (not static)
        position_m, velocity = rng.normal(size=3), rng.normal(size=3) * (not static)

        def at(t, turn=turn, spin=spin, position_m=position_m, velocity=velocity):
            rotation = (turn * Rotation.from_rotvec(spin * t)).as_matrix()
            return rigid.rigid(rotation, position_m + velocity * t)

        for second in (0, 1):
            buffer.add(f"/f{parent}", f"f{child}", second * 10**9, at(second), static)
        in_root.append(in_root[parent] @ at(stamp_ns / 1e9))
    a, b = rng.integers(size, size=2)
    expected = np.linalg.inv(in_root[a]) @ in_root[b]
    assert np.allclose(buffer.lookup(f"f{a}", f"/f{b}", stamp_ns), expected, atol=1e-9)


def test_a_cycle_in_tf_is_refused():
    buffer = TransformBuffer()
    buffer.add("a", "b", 0, np.eye(4), static=True)
    with pytest.raises(FrameError, match="tree"):
        buffer.add("b", "a", 0, np.eye(4), static=True)


def new_assembler(**settings):
    assembler = FrameAssembler(SensorSettings(**settings), ["/image"], ["/points"], print)
    k = fake.intrinsics(2, 0.5, 0.5)
    assembler.add_camera_info("/image", fake.camera_info((2, 2), k, k))
    return assembler


def readings(assembler, stamp_s):
    assembler.add_reading("/image", fake.image(bytes(12), 2, 2, "rgb8", 6, stamp_s=stamp_s))
    assembler.add_reading("/points", fake.cloud(fake.structured([[5, 0, 0]]), stamp_s=stamp_s))
    return assembler.take()


def mounted(**settings):
    assembler = new_assembler(**settings)
    links = ("base_link", "lidar", 1.0), ("base_link", "camera", 2.0)
    assembler.add_transforms(fake.transforms(*links), static=True)
    return assembler


def test_a_missing_transform_names_both_frames_and_never_becomes_identity():
    assembler = new_assembler()
    assembler.add_transforms(fake.transforms(("base_link", "lidar", 1.0)), static=True)
    given_up = [pair for step in range(7) for pair in readings(assembler, step / 10)]
    assert len(given_up) == 2
    with pytest.raises(FrameError, match=r"'base_link' and 'camera'.*--start-offset"):
        given_up[0].decode()
    assembler.add_transforms(fake.transforms(("base_link", "camera", 2.0)), static=True)
    frames = [pair.decode() for pair in assembler.take()]
    assert [frame.images[0].base_from_camera[0, 3] for frame in frames] == [2.0] * 5


def test_odometry_is_awaited_briefly_and_ground_truth_is_never_taken_for_it():
    assembler = mounted()
    for stamp_s in (0.0, 1.0):
        assembler.add_transforms(
            fake.transforms(("world", "base_link", 9.0), stamp_s=stamp_s), False
        )
    assert readings(assembler, 0.5)[0].decode().odom_from_base is None

    assembler = mounted()
    assembler.add_transforms(fake.transforms(("odom", "base_link", 0.0), stamp_s=1.0), False)
    assert not readings(assembler, 1.05)
    assembler.add_transforms(fake.transforms(("odom", "base_link", 1.0), stamp_s=1.1), False)
    assert assembler.take()[0].decode().odom_from_base[0, 3] == pytest.approx(0.5)
    assert readings(assembler, 3.0)[0].decode().odom_from_base is None  # It has stopped.


def test_an_odometry_topic_is_moved_to_the_base_frame():
    assembler, message = mounted(), bags.odometry(0, "odom", 10.0, "lidar")
    assembler.add_odometry(message)
    assert readings(assembler, 0.0)[0].decode().odom_from_base[0, 3] == pytest.approx(9)


def test_the_base_frame_is_the_static_root_where_there_is_no_base_link():
    assembler = new_assembler()
    assembler.add_transforms(fake.transforms(("rig", "lidar", 1.0), ("rig", "camera", 2.0)), True)
    assembler.add_transforms(fake.transforms(("world", "rig", 5.0)), False)
    assert readings(assembler, 0.0)[0].base_frame == "rig"

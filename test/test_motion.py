"""The trajectory, from scans and from the vehicle's own odometry."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gccg_ros.geometry import rigid
from gccg_ros.geometry.geodesy import LocalFrame
from gccg_ros.motion.trajectory import Odometry, Trajectory
from gccg_ros.recordings.kitti import KittiDrive
from world import World, houses, surveyed

STREET = World(houses())


@pytest.fixture(scope="module")
def street():
    """A metre a frame."""
    return [STREET.frame(n, STREET.pose(n), seen=False) for n in range(26)]


def travelled(poses):
    """x, y and yaw from the first pose to the last, and their standard deviations."""
    motion, covariance = poses[-1].since(poses[0])
    return rigid.to_planar(motion), np.sqrt(covariance.diagonal())


def with_points(frame, points_m):
    return dataclasses.replace(
        frame, scans=(dataclasses.replace(frame.scans[0], points_lidar_m=points_m),)
    )


def test_the_real_drive_is_followed_within_its_covariance(kitti):
    drive = KittiDrive(kitti)
    _, poses = surveyed(map(drive.frame, range(38)))
    start, end = (drive.truth().at(pose.stamp_ns) for pose in (poses[0], poses[-1]))
    true = rigid.inverse(LocalFrame(start).to_local(start)) @ LocalFrame(start).to_local(end)
    found, sigma = travelled(poses)
    assert (np.abs(found - rigid.to_planar(true)) < 3 * sigma).all() and sigma[0] < 0.2


def test_the_scale_holds_in_open_country(long_drive):
    _, poses = surveyed(map(KittiDrive(long_drive).frame, range(41)))
    assert travelled(poses)[0][0] == pytest.approx(40, abs=0.6)


def test_scans_are_deskewed_before_they_are_registered():
    def error_m(keep_times):
        along_m = [2 * n + 0.02 * n**2 for n in range(12)]
        frames = [
            STREET.frame(n, STREET.pose(x), speed_m_s=20 + 0.4 * n, seen=False)
            for n, x in enumerate(along_m)
        ]
        if not keep_times:
            frames = [
                dataclasses.replace(f, scans=(dataclasses.replace(f.scans[0], times_s=None),))
                for f in frames
            ]
        return np.hypot(*travelled(surveyed(frames)[1][1:])[0][:2] - [along_m[-1] - along_m[1], 0])

    assert error_m(True) < min(0.08, error_m(False) / 2)


def test_odom_is_level_though_the_vehicle_starts_on_a_slope():
    hill = World(houses(), lambda x, y: 0.1 * x)
    poses = [hill.pose(n) for n in range(6)]
    last = surveyed(hill.frame(n, pose, odometry=pose, seen=False) for n, pose in enumerate(poses))[
        1
    ][-1]
    assert last.odom_from_base[:3, 3] == pytest.approx([5, 0, 0.5], abs=0.05)


def test_the_noise_of_a_standstill_adds_up_to_no_way():
    _, poses = surveyed(STREET.frame(n, STREET.pose(0), seen=False) for n in range(8))
    assert poses[-1].distance_m == 0 and all(pose.measured for pose in poses)


def test_a_scan_that_fits_nothing_is_bridged_and_clears_nothing(street):
    other = World(houses(1) + [((-9, -7, 0), (9, -3, 4)), ((-9, 3, 0), (9, 7, 4))])
    junk = other.frame(10, other.pose(0, 0, 0.5), seen=False)
    surveyor, poses = surveyed([*street[:10], junk, *street[11:14]])
    assert [n for n, pose in enumerate(poses) if not pose.measured] == [10]
    assert (
        travelled(poses)[0] == pytest.approx([13, 0, 0], abs=0.1)
        and len(surveyor.survey.recent_scans) == 10
    )


def test_a_short_gap_is_registered_and_a_long_one_widens_the_covariance(street):
    found, sigma = travelled(surveyed([*street[:6], *street[13:16]])[1])
    assert found[0] == pytest.approx(15, abs=0.1) and sigma[0] < 0.1
    found, sigma = travelled(surveyed([*street[:4], *street[23:]])[1])
    assert found[0] == pytest.approx(25, abs=1) and 3 < sigma[0] < 10


def test_a_splice_along_a_wall_is_not_taken_for_a_step(kitti):
    frames = [KittiDrive(kitti).frame(number) for number in range(18, 38)]
    spliced = [
        dataclasses.replace(late, stamp_ns=due.stamp_ns)
        for late, due in zip(frames[16:], frames[6:], strict=False)
    ]
    _, poses = surveyed([*frames[:6], *spliced])
    assert not poses[6].measured and poses[-1].measured and travelled(poses)[1][0] > 5


def test_a_frozen_lidar_is_not_taken_for_a_standstill(street):
    frozen = [with_points(frame, street[5].scans[0].points_lidar_m) for frame in street[6:]]
    _, poses = surveyed([*street[:6], *frozen])
    found, sigma = travelled(poses)
    assert not any(pose.measured for pose in poses[6:]) and abs(found[0] - 25) < sigma[0]


def test_scans_that_hold_well_overrule_wrong_wheel_odometry(kitti):
    frames = [KittiDrive(kitti).frame(number) for number in range(8)]
    stuck = [dataclasses.replace(frame, odom_from_base=np.eye(4)) for frame in frames]
    assert travelled(surveyed(stuck)[1])[0] == pytest.approx(
        travelled(surveyed(frames)[1])[0], abs=0.03
    )


@pytest.mark.parametrize(
    "wheels_m", [lambda n: min(n, 4), lambda n: 1.05 * n], ids=["stuck", "too_long"]
)
def test_wheels_that_a_sparse_scene_contradicts_are_not_trusted(street, wheels_m):
    frames = [
        dataclasses.replace(f, odom_from_base=rigid.from_planar(wheels_m(n), 0))
        for n, f in enumerate(street[:15])
    ]
    found, sigma = travelled(surveyed(frames)[1])
    assert abs(found[0] - 14) < min(0.7, 3 * sigma[0])


@pytest.mark.parametrize(
    "boxes",
    [[], [((-999, 5, -1), (999, 6, 5)), ((-999, -6, -1), (999, -5, 5))]],
    ids=["plain", "tunnel"],
)
def test_a_featureless_way_is_left_to_the_wheels_or_else_unknown(boxes):
    world = World(boxes)
    frames = [world.frame(n, world.pose(n), odometry=world.pose(n), seen=False) for n in range(5)]
    _, poses = surveyed(frames)
    assert travelled(poses)[0][0] == pytest.approx(4, abs=0.02) and poses[-1].loose_m > 3.9
    _, poses = surveyed(dataclasses.replace(frame, odom_from_base=None) for frame in frames)
    found, sigma = travelled(poses)
    assert not any(pose.measured for pose in poses[1:]) and abs(found[0] - 4) < sigma[0]


def test_odometry_that_is_reset_is_not_taken_for_a_leap():
    world = World()
    wheels = [rigid.from_planar(x, 0) for x in (500, 501, 502, 0, 1)]
    _, poses = surveyed(
        world.frame(n, world.pose(n), odometry=w, seen=False) for n, w in enumerate(wheels)
    )
    assert travelled(poses)[0][0] == pytest.approx(4, abs=0.05) and not poses[3].measured


def test_a_pose_between_two_frames_is_interpolated():
    trajectory = Trajectory()
    trajectory.add(Odometry(0))
    trajectory.add(Odometry(100, rigid.from_planar(4, 0), np.eye(3), 4.0))
    between = trajectory.at(25)
    assert (between.odom_from_base[0, 3], between.distance_m, between.covariance[0, 0]) == (
        1,
        1,
        0.25,
    )
    assert (trajectory.at(-5).stamp_ns, trajectory.at(500).stamp_ns) == (0, 100)


@given(st.tuples(st.floats(-500, 500), st.floats(-500, 500), st.floats(-3, 3)))
def test_a_turn_about_a_far_point_is_a_straight_line_in_the_logarithm(pivot):
    x_m, y_m, yaw_rad = pivot
    turn = rigid.from_planar(x_m, y_m, yaw_rad) @ rigid.from_planar(-x_m, -y_m)
    assert rigid.planar_log(turn) == pytest.approx(np.multiply([y_m, -x_m, 1], yaw_rad), abs=1e-6)
    assert rigid.planar_exp(rigid.planar_log(turn)) == pytest.approx(turn, abs=1e-6)

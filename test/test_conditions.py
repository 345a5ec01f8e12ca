"""CP-RSI and I-RSI, on worlds whose pictures can be worked out by hand.

The world's ground is z = 0, and its camera stands over the origin and looks along x. On a grid
of 200 pixels over 40 m, the place (x, y) is then at row (40 - x) / 0.2, column (20 - y) / 0.2.
"""

import dataclasses

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from gccg_ros.errors import FrameError
from gccg_ros.files import write_image
from gccg_ros.geometry.camera import EquirectangularCamera, FisheyeCamera, PinholeCamera
from gccg_ros.geometry.grid import Grid
from gccg_ros.geometry.patch import Layout
from gccg_ros.sensors.frame import CameraImage, Frame, Scan
from gccg_ros.survey import layers
from gccg_ros.survey.conditions import seen
from gccg_ros.survey.settings import SurveySettings
from gccg_ros.surveyor import Surveyor
from support import nuscenes_frame

LAYOUT = Layout(grid=Grid(size_px=200))
MARK, MARK_CELL = np.array([10.1, 3.1, 0.0]), (149, 84)
RED, GREY = (255, 0, 0), (90, 90, 90)
PINHOLE = PinholeCamera(900, 900, 500, 500, 449.5, 449.5)
OPTICAL = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])


def pose(position, yaw=0, pitch=0, roll=0):
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_euler("ZYX", [yaw, pitch, roll], degrees=True).as_matrix()
    matrix[:3, 3] = position
    return matrix


def ground():
    x, y = np.meshgrid(np.arange(-9.9, 40, 0.4), np.arange(-19.7, 20, 0.4))
    return np.column_stack([x.ravel(), y.ravel(), np.zeros(x.size)])


def rays_of(camera):
    """Each pixel's ray, from OpenCV or from the definition, not from our camera models."""
    u, v = np.meshgrid(np.arange(camera.width_px), np.arange(camera.height_px))
    if isinstance(camera, EquirectangularCamera):
        turn = ((u + 0.5) / camera.width_px - 0.5) * 2 * np.pi
        dip = ((v + 0.5) / camera.height_px - 0.5) * np.pi
        return np.dstack([np.sin(turn) * np.cos(dip), np.sin(dip), np.cos(turn) * np.cos(dip)])
    k = np.array([[camera.fx_px, 0, camera.cx_px], [0, camera.fy_px, camera.cy_px], [0, 0, 1.0]])
    pixels = np.dstack([u, v]).astype(float).reshape(-1, 1, 2)
    if isinstance(camera, FisheyeCamera):
        flat = cv2.fisheye.undistortPoints(pixels, k, np.array(camera.distortion))
    else:
        flat = cv2.undistortPoints(pixels, k, np.array(camera.distortion or [0.0] * 5))
    return np.dstack([flat.reshape(*u.shape, 2), np.ones(u.shape)])


PINHOLE_RAYS = rays_of(PINHOLE)


def world_frame(points=None, camera=PINHOLE, eye=None, lidar=None, base=None, stamp_s=0.0):
    """A frame of grey ground with a red square of 0.6 m around MARK."""
    eye = pose([0, 0, 1.6]) if eye is None else eye
    lidar = pose([-0.5, 0, 1.9]) if lidar is None else lidar
    base = np.eye(4) if base is None else base
    world_from_camera = eye.copy()
    world_from_camera[:3, :3] = eye[:3, :3] @ OPTICAL
    rays = (PINHOLE_RAYS if camera is PINHOLE else rays_of(camera)) @ world_from_camera[:3, :3].T
    hits = eye[:3, 3] + rays * (eye[2, 3] / np.maximum(-rays[..., 2:], 1e-9))
    red = (np.abs(hits - MARK)[..., :2] < 0.3).all(axis=2)
    rgb = np.where(red[..., None], RED, GREY).astype(np.uint8)
    points = ground() if points is None else points
    in_lidar = (points - lidar[:3, 3]) @ lidar[:3, :3]
    base_from_world = np.linalg.inv(base)
    return Frame(
        round(stamp_s * 1e9),
        (CameraImage(rgb, camera, base_from_world @ world_from_camera),),
        (Scan(in_lidar, base_from_world @ lidar),),
        odom_from_base=base,
    )


def project(frame, layout=LAYOUT, **settings):
    return Surveyor(layout, SurveySettings(**settings)).observe(frame).conditions


def red_cells(rgb):
    return np.argwhere((rgb[..., 0] > 200) & (rgb[..., 1] < 50))


def assert_mark_in_place(conditions):
    assert red_cells(conditions.layers[..., layers.CP_RGB]).tolist() == [list(MARK_CELL)]
    assert tuple(conditions.layers[..., layers.I_RGB][MARK_CELL]) == RED
    assert (
        np.abs(red_cells(conditions.layers[..., layers.I_RGB]).mean(axis=0) - MARK_CELL).max()
        <= 0.6
    )


angles = st.floats(-180, 180)


@settings(max_examples=20)
@given(
    height=st.floats(1.2, 3),
    pitch=st.floats(-5, 25),
    roll=angles,
    lidar=st.tuples(angles, angles, angles),
    base=st.tuples(angles, st.floats(-6, 6), st.floats(-6, 6)),
    base_position=st.tuples(st.floats(-3, 3), st.floats(-1, 1), st.floats(-1, 2.5)),
)
def test_a_marked_point_lands_in_its_pixel_under_any_mounting(
    height, pitch, roll, lidar, base, base_position
):
    frame = world_frame(
        eye=pose([0, 0, height], 0, pitch, roll),
        lidar=pose([-0.7, 0.3, 2.0], *lidar),
        base=pose(base_position, *base),
    )
    assert_mark_in_place(project(frame))


@pytest.mark.parametrize(
    "camera",
    [
        PinholeCamera(900, 700, 600, 600, 440, 330, (-0.25, 0.06, 0.002, -0.001, 0.0)),
        FisheyeCamera(900, 700, 450, 450, 449, 349, (0.04, -0.01, 0.0, 0.0)),
        EquirectangularCamera(3000, 1500),
    ],
)
def test_every_lens_puts_the_mark_in_its_pixel(camera):
    assert_mark_in_place(project(world_frame(camera=camera, eye=pose([0, 0, 2.5]))))


def test_distortion_does_not_fold_outside_points_into_the_image():
    camera = PinholeCamera(900, 700, 600, 600, 449, 349, (-0.3,))
    u_px, _, in_image = camera.project(np.array([[0.3, 1.8], [0, 0], [1, 1]]))
    assert in_image.tolist() == [True, False]
    assert u_px[0] == pytest.approx(449 + 600 * 0.3 * (1 - 0.3 * 0.09))


def test_a_robot_centred_grid_is_about_the_base_frame():
    layout = Layout(grid=Grid(size_px=200, anchor="robot"))
    conditions = project(world_frame(base=pose([-2, 0, 0])), layout)
    assert red_cells(conditions.layers[..., layers.CP_RGB]).tolist() == [
        [39, 84]
    ]  # (20 - 12.1) / 0.2


def test_the_highest_point_of_a_cell_wins():
    conditions = project(world_frame(np.vstack([ground(), MARK + [0, 0, 2.5]])))
    assert tuple(conditions.layers[..., layers.CP_RGB][MARK_CELL]) == GREY
    assert conditions.layers[MARK_CELL][layers.TOP] == round(96 + 38 * np.arcsinh(5))
    assert conditions.layers[MARK_CELL][layers.BOTTOM] == 96


def test_what_a_wall_hides_gets_no_colour_and_is_not_seen_ground():
    y, z = np.meshgrid(np.arange(1, 3, 0.02), np.arange(0, 2, 0.1))
    wall = np.column_stack([np.full(y.size, 6.1), y.ravel(), z.ravel()])
    conditions = project(world_frame(np.vstack([ground(), wall])))
    assert conditions.layers[MARK_CELL][layers.CP_COLOURED] == 0
    assert conditions.layers[MARK_CELL][layers.I_VIEW] == layers.VIEW_HIDDEN
    assert seen(conditions)[MARK_CELL] and not seen(conditions)[150, 83]  # A return, and none.
    assert conditions.layers[149, 116, layers.I_VIEW] == layers.VIEW_CLEAR
    assert conditions.layers[169, 90, layers.CP_COLOURED] == 255  # The wall itself.


def test_scans_accumulate_by_odometry_and_expire():
    surveyor = Surveyor(LAYOUT, SurveySettings(scans=2))
    surveyor.observe(world_frame())
    unmarked = ground()[np.abs(ground() - MARK).max(axis=1) > 1]
    rows = []
    for step in (1, 2):
        x = 2.0 * step
        moved = {"eye": pose([x, 0, 1.6]), "lidar": pose([x, 0, 1.9]), "base": pose([x, 0, 0])}
        frame = world_frame(unmarked, stamp_s=0.1 * step, **moved)
        rows.append(
            red_cells(surveyor.observe(frame).conditions.layers[..., layers.CP_RGB]).tolist()
        )
    assert rows == [[[159, 84]], []]


def test_points_with_times_are_deskewed():
    surveyor = Surveyor(LAYOUT, SurveySettings(scans=1))
    earlier = world_frame(stamp_s=0.0)
    surveyor.observe(dataclasses.replace(earlier, odom_from_base=pose([-2, 0, 0])))
    frame = world_frame(ground() + [1.0, 0, 0], stamp_s=0.1)  # As seen 50 ms earlier, at 20 m/s.
    times_s = np.full(len(ground()), -0.05, np.float32)
    frame = dataclasses.replace(
        frame, scans=(dataclasses.replace(frame.scans[0], times_s=times_s),)
    )
    assert_mark_in_place(surveyor.observe(frame).conditions)


def test_several_lidars_merge():
    points = ground()
    left = world_frame(points[points[:, 1] > 0], lidar=pose([0, 0.6, 1.9], 40, 0, 20))
    right = world_frame(points[points[:, 1] <= 0], lidar=pose([0, -0.6, 1.9], -40))
    conditions = project(dataclasses.replace(right, scans=right.scans + left.scans))
    assert_mark_in_place(conditions)
    assert conditions.layers[149, 116, layers.CP_COLOURED] == 255


def test_the_vehicles_body_is_masked_in_scan_and_image(tmp_path):
    frame = world_frame(np.vstack([ground(), [[2.5, 0.1, 1.0]]]))
    assert project(frame).layers[187, 99, layers.TOP] > 140
    mask = np.zeros((900, 900), np.uint8)
    mask[500:] = 255  # The mark is at row 449.5 + 500 * 1.6 / 10.1 = 529.
    write_image(tmp_path / "mask.png", mask)
    body = {"body_box_m": (-1, 3, -1, 1, 0.2, 2), "body_mask": str(tmp_path / "mask.png")}
    conditions = project(frame, **body)
    assert conditions.layers[187, 99, layers.TOP] < 100
    assert (
        not red_cells(conditions.layers[..., layers.CP_RGB]).size
        and not red_cells(conditions.layers[..., layers.I_RGB]).size
    )
    assert tuple(conditions.layers[..., layers.I_RGB][50, 100]) == GREY


def test_invalid_returns_are_dropped_and_an_empty_scan_has_a_reason():
    frame, bad = world_frame(), np.array([[np.nan, 0, 0], [np.inf, 1, 1], [0, 0, 0], [1e30, 0, 0]])

    def with_points(points):
        return dataclasses.replace(frame, scans=(Scan(points, frame.scans[0].base_from_lidar),))

    mixed = with_points(np.vstack([bad, frame.scans[0].points_lidar_m]))
    assert np.array_equal(project(mixed).layers, project(frame).layers)
    with pytest.raises(FrameError, match="None of the scan's 4 points"):
        project(with_points(bad))


def test_a_base_frame_with_z_down_is_refused():
    with pytest.raises(FrameError, match="z axis points up"):
        project(world_frame(base=pose([0, 0, 0], roll=180)))


def test_the_hand_set_warp_starts_at_the_bottom_of_the_image():
    frame = world_frame()
    rgb = np.repeat(np.arange(900)[:, None, None] // 4, 900, 1).repeat(3, 2).astype(np.uint8)
    frame = dataclasses.replace(frame, images=(dataclasses.replace(frame.images[0], rgb=rgb),))
    column = project(frame, Layout(grid=Grid(size_px=512), geometry="hand_set")).layers[
        ..., layers.I_RGB
    ][:, 256, 0]
    # The far edge is 4096 + 803 away and 283 down: 1.4 degrees under the axis, or row 485 of 900.
    assert abs(int(column[0]) - 485 // 4) <= 1 and column[-1] >= 222


def test_six_cameras_fill_a_robot_centred_grid(real_data):
    frame, layout = nuscenes_frame(real_data("nuscenes")), Layout(grid=Grid(anchor="robot"))
    front_only = project(dataclasses.replace(frame, images=frame.images[:1]), layout).layers
    all_round = project(frame, layout).layers
    assert (front_only[..., layers.I_VIEW] > 0).mean() < 0.2
    assert (all_round[..., layers.I_VIEW] > 0).mean() > 0.9
    for rows in (np.s_[:96], np.s_[96:]):
        for columns in (np.s_[:96], np.s_[96:]):
            assert np.count_nonzero(all_round[rows, columns, layers.CP_COLOURED]) > 300

"""The survey's cells, in a world where the vehicle drives along x from the origin."""

import dataclasses

import numpy as np
import pytest

from gccg_ros.geometry import rigid
from gccg_ros.geometry.camera import PinholeCamera
from gccg_ros.recordings.kitti import KittiDrive
from gccg_ros.sensors.frame import CameraImage
from gccg_ros.survey import layers
from gccg_ros.survey.layers import BARE, GROUND_RGB, STANDING, UPRIGHT_RGB
from world import BASE_FROM_CAMERA, BEAMS_16, BEAMS_32, BLUE, GREY, World, surveyed


def drive(world, count, step_m=1.0, extra=lambda n: (), **options):
    poses = [world.pose(n * step_m) for n in range(count)]
    return [world.frame(n, pose, extra(n), pose, **options) for n, pose in enumerate(poses)]


def survey_of(frames):
    return surveyed(frames)[0].survey.patch()


def places_m(patch):
    return np.dstack(patch.grid.cell_centres_m()) + patch.odom_from_grid[:2, 3]


def within(patch, low, high):
    return ((places_m(patch) > low) & (places_m(patch) < high)).all(axis=2)


TERRAINS = {
    "level": lambda x, y: 0 * x,
    "camber": lambda x, y: -0.05 * np.abs(y),
    "bank": lambda x, y: 0.35 * np.clip(y - 3, 0, 5),
    "hill": lambda x, y: 0.002 * np.maximum(x, 0) ** 2,
}


@pytest.mark.parametrize("terrain", TERRAINS)
@pytest.mark.parametrize("beams_deg", [BEAMS_32, BEAMS_16], ids=["32_beams", "16_beams"])
def test_a_mark_lands_in_place_on_any_ground_with_no_intensity(terrain, beams_deg):
    mark_m = (20.0, 5.0)
    patch = survey_of(drive(World([], TERRAINS[terrain], (mark_m,), beams_deg), 9, 1.5))
    white = patch["ground_red"] > 170
    assert places_m(patch)[white].mean(axis=0) == pytest.approx(mark_m, abs=0.2)
    assert white.sum() * 0.2**2 == pytest.approx(1, abs=0.35)
    assert (patch["cover"][within(patch, (10, -6), (22, 6))] == BARE).mean() > 0.97
    assert not patch["reflectance"].any()


def test_lasers_of_unlike_gain_give_one_reflectance_in_which_paint_stands_out():
    gains = np.random.default_rng(0).uniform(0.4, 2.5, 32)
    patch = survey_of(drive(World(marks=((12.0, 3.0),)), 10, 0.7, gains=gains, seen=False))
    shine = patch["reflectance"].astype(float)
    plain = shine[within(patch, (-12, -12), (10, 12)) & (shine > 0)]
    assert plain.std() < 0.05 * plain.mean()
    paint = shine[within(patch, (11.7, 2.7), (12.3, 3.3)) & (shine > 0)]
    assert paint.mean() / plain.mean() == pytest.approx(240 / 90, rel=0.15)


def test_what_stands_has_its_height_and_colour_and_what_drives_by_drops_out():
    def oncoming(n):
        return [((30 - 2.5 * n, 2, 0), (34 - 2.5 * n, 4, 1.5))]

    patch = survey_of(drive(World([((20, -6, 0), (24, -4, 1.5))]), 18, extra=oncoming))
    side = within(patch, (20, -4.3), (24, -3.7)) & (patch["cover"] == STANDING)
    assert side.sum() >= 10 and np.median(patch.select(UPRIGHT_RGB)[side], axis=0) == pytest.approx(
        BLUE, abs=12
    )
    assert np.median(patch["height"][side]) == pytest.approx(
        layers.encode_height(np.array(1.45)), abs=4
    )
    lane = within(patch, (8, 1.5), (30, 4.5))
    assert (patch["cover"][lane] == STANDING).mean() < 0.01
    assert (patch["ground_blue"][lane] > GREY[2] + 30).mean() < 0.01


def test_standing_still_adds_no_weight_and_a_car_that_leaves_drops_out():
    frames = drive(World(), 12, 0.0, lambda n: [((8, -1, 0), (12, 1, 1.5))] * (n < 2))
    early, late = survey_of(frames[:4]), survey_of(frames)
    assert (survey_of(frames[:2])["cover"] == STANDING).any() and not (
        late["cover"] == STANDING
    ).any()
    assert (
        late["ground_view"][early["ground_view"] > 0]
        == early["ground_view"][early["ground_view"] > 0]
    ).mean() > 0.97
    assert late["ground_view"][within(late, (9, -0.5), (12, 0.5))].all()


def test_the_bonnet_is_found_and_colours_nothing():
    frames = drive(World(), 16, 1.5)
    for frame in frames:
        frame.images[0].rgb[90:] = (200, 30, 30)  # It hides the ground to 7.5 m; the LiDAR's to 4.
    surveyor, _ = surveyed(frames)
    patch = surveyor.survey.patch()
    assert (patch["ground_red"] > patch["ground_green"].astype(int) + 20).sum() == 0
    assert patch.select(GROUND_RGB)[within(patch, (16, -2), (40, 2))].mean(axis=0) == pytest.approx(
        GREY, abs=3
    )
    assert not (surveyor.survey.conditions()["i_view"][162:] == layers.VIEW_CLEAR).any()


def test_no_bonnet_is_found_where_there_is_none(kitti):
    surveyor, _ = surveyed(map(KittiDrive(kitti).frame, range(38)))
    assert (surveyor.survey.conditions()["i_view"][150:160, 90:102] == layers.VIEW_CLEAR).all()
    assert surveyor.survey.patch()["ground_view"].max() > 200


def test_the_window_rolls_and_nothing_wraps_round():
    world = World([((6, 8, 0), (9, 9, 2))], marks=((12.0, 0.0),))
    frames = [dataclasses.replace(f, stamp_ns=2 * f.stamp_ns) for f in drive(world, 16, 7.0)]
    assert (survey_of(frames[:6])["cover"] == STANDING).any()
    patch = survey_of(frames)
    assert patch.odom_from_grid[0, 3] == pytest.approx(105, abs=0.5)
    assert not (patch["cover"] == STANDING).any() and patch["ground_red"].max() < 100


def test_after_lost_motion_the_cells_stay_but_are_not_sure():
    world = World([((20, 8, 0), (24, 9, 2))])
    later = dataclasses.replace(World().frame(60, np.eye(4), seen=False), odom_from_base=None)
    patch = survey_of([*drive(world, 3, 0.1, seen=False), later])
    stands = patch["cover"] == STANDING
    assert stands.any() and not patch["sure"][stands].any()
    assert set(np.unique(layers.sure(patch)["cover"])) == {layers.UNKNOWN, BARE}


def test_darkness_paints_nothing():
    frames = drive(World(), 2)
    frames[1].images[0].rgb[:] = 3
    surveyor, _ = surveyed(frames)
    patch = surveyor.survey.patch()
    assert (
        not surveyor.survey.lit and patch["ground_red"][patch["ground_view"] > 0].min() == GREY[0]
    )


def test_every_camera_paints():
    frame = World().frame(0, np.eye(4))
    back = rigid.from_planar(0, 0, np.pi) @ frame.images[0].base_from_camera
    images = (*frame.images, dataclasses.replace(frame.images[0], base_from_camera=back))
    patch = survey_of([dataclasses.replace(frame, images=images)])
    for low, high in (((6, -2), (14, 2)), ((-14, -2), (-6, 2))):
        assert patch["ground_view"][within(patch, low, high)].all()


def test_the_cameras_tell_what_is_high_behind_a_wall_and_where_the_sky_is_open():
    camera, green, sky = PinholeCamera(480, 240, 280.0, 280.0, 239.5, 120.0), (40, 90, 30), 250
    u_px, v_px = np.meshgrid(np.arange(480), np.arange(240))
    rgb = np.where((u_px < 200)[..., None], np.uint8(green), np.uint8(sky))
    rgb[v_px > 120] = GREY
    world, image = World(), CameraImage(rgb, camera, BASE_FROM_CAMERA)
    poses = [world.pose(x_m) for x_m in range(6)]
    frames = [world.frame(n, pose, odometry=pose, seen=False) for n, pose in enumerate(poses)]
    surveyor, _ = surveyed(dataclasses.replace(frame, images=(image,)) for frame in frames)
    aloft = surveyor.survey.conditions(layers.ALOFT_LAYERS)
    x_m, y_m = aloft.grid.cell_centres_m()
    left, right = (aloft.layers[(x_m > 25) & (abs(y_m - side_m) < 3)] for side_m in (12, -12))
    assert (np.abs(left - [*green, 255]) <= 1).all() and (right[:, 3] < 10).all() and right.all()
    assert not aloft.layers[(x_m < 5) & (abs(y_m) > 15)].any()

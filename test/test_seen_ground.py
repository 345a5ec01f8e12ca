"""Where the mask says seen, the picture shows what was seen, whatever the network drew."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gccg_ros.generation.overlay import PLAIN_TONES, lay_over
from gccg_ros.generation.seen_ground import read_ground
from gccg_ros.pipeline import Pipeline
from gccg_ros.recordings.kitti import KittiDrive
from gccg_ros.survey import layers
from picture_checks import detail_correlation, greenness, spoilt_share

CELL_M, SHADE = 0.2, np.array([0.26, 0.32, 0.42])
ROAD, VERGE, LINE = np.s_[:, 10:70], np.s_[:, 70:86], np.s_[:, 40]


def street():
    """The light that the camera gets from each cell: a road with a white line, and its verge."""
    rgb = np.zeros((96, 96, 3))
    rgb[ROAD], rgb[VERGE], rgb[LINE] = 130, (85, 110, 50), 215
    return rgb


def shown(rgb, drawn=(150, 148, 145), reflectance=0):
    survey = np.zeros((96, 96, len(layers.SURVEYED_LAYERS)), np.uint8)
    survey[..., layers.GROUND], survey[..., layers.REFLECTANCE] = rgb.clip(0, 255), reflectance
    survey[..., layers.GROUND_VIEW] = 150 * rgb.any(axis=2)
    ground = read_ground(survey, CELL_M)
    image = np.broadcast_to(np.uint8(drawn), rgb.shape).copy()
    return lay_over(image, ground, PLAIN_TONES, CELL_M).astype(int), ground.seen


@given(st.tuples(*[st.integers(0, 255)] * 3), st.floats(0.4, 1.15), st.floats(-0.2, 0.2))
def test_road_stays_road_under_any_drawing_exposure_and_white_balance(drawn, exposure, warmth):
    picture, seen = shown(street() * exposure * np.exp([warmth, 0, -warmth]), drawn)
    assert seen[:, 10:86].all() and not seen[:, :10].any()
    assert 110 < picture[:, 15:38].min() <= picture[:, 15:38].max() < 160
    assert (picture[LINE] > picture[:, 36] + 50).all()
    assert greenness(picture)[:, 15:65].max() < 0.03 < 0.1 < greenness(picture)[:, 74:82].min()
    assert (picture[:, :8] == drawn).all()


@pytest.mark.parametrize(
    ("where", "light"),
    [
        (np.s_[30:60], SHADE),
        (np.tri(96, dtype=bool), SHADE),
        (np.s_[50:52], SHADE),
        (np.s_[48:], np.array([0.6, 0.6, 0.6])),
        (np.s_[:], np.linspace(0.7, 1.15, 96)[:, None, None]),
    ],
    ids=["house", "slanting", "pole", "exposure seam", "glare"],
)
def test_lighting_leaves_no_trace_and_the_marking_goes_on_through_it(where, light):
    lit = street()
    lit[where] *= light
    picture, plain = shown(lit)[0], shown(street())[0]
    assert np.abs(picture - plain)[:, 14:34].max() <= 12
    assert np.mean(picture[LINE] > picture[:, 34] + 40) > 0.9


def test_a_marking_that_only_the_network_drew_does_not_show():
    drawn = np.full((96, 96, 3), 130)
    drawn[:, 20], drawn[50:52, 15:35] = 255, 255
    grey = shown(street(), drawn)[0].mean(axis=2)
    assert grey[:, 14:36].max() < 1.12 * np.median(grey[:, 14:36]) < grey[LINE].min() / 1.4


def test_flecks_of_sun_do_not_become_markings_and_yellow_paint_stays():
    rgb = street() * SHADE
    rgb[10:80:9, 20:22] = 130
    rgb[:, 55] = np.array([215, 185, 70]) * SHADE * 1.3
    grey = shown(rgb)[0].mean(axis=2)
    assert grey[:, 18:24].max() < grey[:, 30].mean() + 12
    assert (grey[:, 55] > grey[:, 50] + 25).all()


def test_where_the_camera_is_burnt_out_the_lidars_markings_show():
    reflectance = np.full((96, 96), layers.REFLECTANCE_CODE)
    reflectance[:, 25:27] = 200
    grey = shown(street() * 3, reflectance=reflectance)[0].mean(axis=2)
    assert (grey[:, 25] > grey[:, 18] + 30).all()


def test_ground_too_dark_to_read_is_not_called_seen():
    assert not shown(street() / 20)[1].any()


def test_on_a_real_drive_the_road_has_the_cameras_detail_and_is_never_dark_or_green(kitti):
    drive, pipeline = KittiDrive(kitti), Pipeline()
    results = [pipeline.process(drive.frame(number)) for number in range(20)]
    pairs = [(result.observation.conditions, result.overhead) for result in results]
    assert min(detail_correlation(*pair) for pair in pairs) > 0.8
    assert max(spoilt_share(*pair) for pair in pairs) < 0.01

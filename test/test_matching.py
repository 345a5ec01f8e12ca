"""The search, with a part of the demo's photo as the survey's own features."""

import math

import numpy as np
import pytest

from gccg_ros.geometry import rigid
from gccg_ros.geometry.grid import Grid
from gccg_ros.geometry.patch import SEEN
from gccg_ros.matching import cues
from gccg_ros.matching.correlation import TEMPLATE_CELLS, Template
from gccg_ros.matching.map_features import MapFeatures, cell_grid
from gccg_ros.matching.modes import search_map
from gccg_ros.matching.search import Search
from gccg_ros.simulation.demo_drive import demo_place

PLACE = demo_place()
TRUTH = rigid.from_planar(112.13, -135.31, -1.13)


class Photo:
    def __init__(self, on_the_map=lambda x_m, y_m: x_m < np.inf, place=PLACE):
        self._on_the_map, self._place = on_the_map, place

    def crop(self, frame, local_from_grid, grid: Grid):
        centres_m = (
            np.dstack(grid.cell_centres_m()) @ local_from_grid[:2, :2].T + local_from_grid[:2, 3]
        )
        alpha = self._on_the_map(*centres_m.transpose(2, 0, 1)) * np.uint8(SEEN)
        return np.dstack([self._place.overhead(grid, local_from_grid), alpha])


def found(imagery, search, channels=tuple(cues.CHANNELS), seen=None):
    """The match of a strip of 60 by 30 m about the truth, and its best mode's error."""
    grid = cell_grid(TEMPLATE_CELLS, cues.PIXELS_A_CELL)
    rgba, (x_m, y_m) = (seen or Photo()).crop(None, TRUTH, grid), grid.cell_centres_m()
    rgba[(np.abs(x_m) > 30) | (np.abs(y_m) > 15)] = 0
    features, groups = cues.map_features(rgba), [(cues.CHANNELS[name], 1.0) for name in channels]
    for group, _ in groups:
        features[group] /= np.linalg.norm(features[group])
    match = search_map(
        Template(features, np.eye(4), groups), MapFeatures(imagery, None).window, search
    )
    return match, match.modes and rigid.to_planar(
        rigid.inverse(TRUTH) @ match.modes[0].map_from_base
    )


def near(x_m, y_m, yaw_deg, reach_deg=6):
    return Search(
        TRUTH @ rigid.from_planar(x_m, y_m, math.radians(yaw_deg)), yaw_rad=math.radians(reach_deg)
    )


@pytest.mark.parametrize("channel", cues.CHANNELS)
def test_each_feature_finds_a_shifted_and_turned_view_below_a_cell(channel):
    match, error = found(Photo(), near(7.3, -11.1, 4.4), [channel])
    assert np.abs(error[:2]).max() < 0.1 and abs(math.degrees(error[2])) < 0.2
    assert match.lead > 1 and match.modes[0].map_share == 1


def test_the_maps_edge_neither_moves_the_peak_nor_favours_poses_farther_in():
    match, error = found(Photo(lambda x_m, y_m: y_m < -140), near(15, 0, 2))
    assert np.abs(error[:2]).max() < 0.15 and 0.25 < match.modes[0].map_share < 0.5


def test_off_the_map_there_is_no_mode():
    assert found(Photo(lambda x_m, y_m: y_m > 0), near(0, 0, 0))[0].modes == ()


def test_a_peak_beyond_the_searched_headings_has_no_lead():
    assert found(Photo(), near(0, 0, 4.2, reach_deg=2))[0].lead == 0


def test_an_unknown_heading_is_searched_all_round():
    match, error = found(Photo(), near(9, 12, 140, reach_deg=180))
    assert np.abs(error).max() < 0.1 and match.lead > 2


def test_a_heading_error_that_has_acted_over_a_kilometre_is_searched_along_its_arc():
    ahead = rigid.from_planar(1000, 0)
    reckoned = TRUTH @ rigid.inverse(ahead) @ rigid.from_planar(8, -6, math.radians(8.3)) @ ahead
    to_base = rigid.adjoint(rigid.inverse(ahead))
    search = Search.covering(
        reckoned, to_base @ np.diag([10, 10, math.radians(5)]) ** 2 @ to_base.T
    )
    assert math.dist(reckoned[:2, 3], TRUTH[:2, 3]) > 130 and search.reach_m < 40
    assert np.abs(found(Photo(), search)[1][:2]).max() < 0.15


def test_a_road_that_is_the_same_all_along_gives_a_covariance_that_is_long_along_it():
    class Straight:
        def overhead(self, grid, place_from_grid):
            x_m, y_m = grid.cell_centres_m()
            across = (rigid.inverse(TRUTH) @ place_from_grid)[1]
            left_m = across[0] * x_m + across[1] * y_m + across[3]
            grey = np.interp(
                left_m, np.arange(-30, 30.0), np.random.default_rng(0).uniform(40, 200, 60)
            )
            return np.dstack([grey.astype(np.uint8)] * 3)

    road = Photo(place=Straight())
    match, error = found(road, near(0, 3, 1), ["brightness"], road)
    along_m, sideways_m, _ = np.sqrt(match.modes[0].covariance.diagonal())
    assert abs(error[1]) < 0.1 and along_m > 1.5 > 0.3 > sideways_m and match.lead < 0.3

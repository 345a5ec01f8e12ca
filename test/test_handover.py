"""What one node hands to the next. These need no ROS."""

import dataclasses

import numpy as np
import pytest

from gccg_ros.nodes.handover import FORMAT, Handover, keeping_the_survey, pack, unpack
from gccg_ros.pipeline import Pipeline
from gccg_ros.recordings.kitti import KittiDrive


@pytest.fixture(scope="module")
def first(drive):
    result = Pipeline().process(KittiDrive(drive).frame(0))
    return Handover("base_link", "grid", result.observation, result.overhead)


def later(handover, **changes):
    odometry = dataclasses.replace(handover.update.odometry, stamp_ns=2 * 10**18, **changes)
    update = dataclasses.replace(handover.update, odometry=odometry, survey=None)
    return dataclasses.replace(handover, update=update)


def test_a_handover_comes_through_its_bytes_whole(first):
    own = unpack(FORMAT, pack(first))
    np.testing.assert_equal(vars(own.update.odometry), vars(first.update.odometry))
    np.testing.assert_equal(own.update.survey.layers, first.update.survey.layers)
    np.testing.assert_equal(own.overhead.image, first.overhead.image)
    assert own.update.odometry.epoch


def test_a_dropped_frame_passes_its_survey_on(first):
    merged = keeping_the_survey(first, later(first))
    assert merged.update.survey is first.update.survey and merged.update.stamp_ns == 2 * 10**18


@pytest.mark.parametrize("change", [{"slip_m": 0.1}, {"epoch": "another"}])
def test_a_survey_is_not_passed_on_across_any_slip_or_a_restart(first, change):
    assert keeping_the_survey(first, later(first, **change)).update.survey is None

"""On a vehicle no frame waits for a search, and a late result is carried to the frame at hand."""

import threading

import numpy as np
import pytest

from gccg_ros.localizer import Localizer, Start
from gccg_ros.maps.open_map import open_map
from gccg_ros.pipeline import Pipeline
from gccg_ros.recordings.kitti import KittiDrive
from gccg_ros_tools.evaluation.pose_scores import pose_error


class HeldMatcher:
    """Its searches end only when they are let go."""

    def __init__(self, matcher):
        self._matcher, self.let_go = matcher, threading.Semaphore(0)

    def match(self, *arguments):
        assert self.let_go.acquire(timeout=60)
        return self._matcher.match(*arguments)


@pytest.fixture(scope="module")
def surveyed(long_drive):
    drive, pipeline = KittiDrive(long_drive), Pipeline()
    results = [pipeline.process(drive.frame(number)) for number in drive.numbers[:70]]
    return pipeline, results, drive.truth(), open_map(str(long_drive / "aerial.tif"))


def fixes(surveyed, late_frames, elsewhere_at=None):
    pipeline, results, truth, imagery = surveyed
    matcher, age = HeldMatcher(pipeline.matcher), 0
    localizer = Localizer(matcher, imagery, pipeline.settings, live=True)
    for number, result in enumerate(results):
        true_pose = truth.at(result.observation.stamp_ns)
        if number in (0, elsewhere_at):
            localizer.start(Start(true_pose.offset(500 if number else 8, -8)))
        yield localizer.follow(result.observation), true_pose, localizer.tracker
        localizer.offer(result.observation, result.overhead)
        begun = localizer._background._begun
        if (age := age + 1 if begun else 0) == late_frames:
            matcher.let_go.release()
            begun[0].result()
            age = 0
    matcher.let_go.release()


@pytest.mark.parametrize("late_frames", [1, 8])
def test_late_searches_find_the_pose(surveyed, late_frames):
    found = list(fixes(surveyed, late_frames))
    errors = [pose_error(fix.pose, truth) for fix, truth, _ in found if fix.accepted]
    assert len(errors) > 15 and max(np.hypot(e.along_m, e.sideways_m) for e in errors) < 1


def test_a_search_that_a_new_start_overtook_is_dropped(surveyed):
    matches = [tracker.match for *_, tracker in fixes(surveyed, 8, elsewhere_at=4)]
    assert not any(match and match.modes for match in matches)

"""Overlapping the stages changes no result, and loses none."""

import argparse

import numpy as np
import pytest

from gccg_ros.ahead import ahead
from gccg_ros.cli import run
from gccg_ros.cli.playback import Playback


def test_what_came_before_an_error_is_still_given():
    def items():
        yield from (4, 2, 1)
        raise OSError

    given = []
    with pytest.raises(OSError):
        given.extend(ahead(lambda n: 8 // n, items()))
    with pytest.raises(ZeroDivisionError):
        given.extend(ahead(lambda n: 8 // n, (8, 0, 1)))
    assert given == [2, 4, 8, 1]


def test_a_drive_gives_the_same_bits_with_and_without_overlap(drive):
    run.add_arguments(parser := argparse.ArgumentParser())
    playback = Playback(parser.parse_args([str(drive), "--out=.", f"--map={drive}/aerial.tif"]))
    first, second = ([r for *_, r in playback.play(overlap=each)] for each in (True, False))
    assert len(first) > 1
    for one, other in zip(first, second, strict=True):
        assert np.array_equal(one.overhead.image, other.overhead.image)
        assert (one.fix.pose, one.calibration.state) == (other.fix.pose, other.calibration.state)

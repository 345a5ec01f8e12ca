"""Plant an error of 2 degrees about each axis: when is it flagged, and how well is it recovered?

python test/benchmarks/calibration.py KITTI_DRIVE...
"""

import sys
from pathlib import Path

import numpy as np

from gccg_ros.calibration.agreement import Outlines, turn_of
from gccg_ros.calibration.refine import refine
from gccg_ros.calibration.verdict import State
from gccg_ros.errors import GccgError
from gccg_ros.geometry import rigid
from gccg_ros.recordings.kitti import KittiDrive

sys.path.insert(0, str(Path(__file__).parents[1]))
from calibration_steps import scans_and_images, states, turned

STARTS_EVERY, WAIT_FRAMES = 30, 40


def frames_to_flag(steps):
    return next((n for n, state in enumerate(states(steps), 1) if state is State.BAD), None)


def main(path):
    drive = KittiDrive(Path(path))
    true = scans_and_images(drive, drive.numbers)
    starts = range(0, len(true) - 30, STARTS_EVERY)
    found = list(states(true))
    print(drive.name, {state.value: found.count(state) for state in State})
    for error_deg in (np.zeros(3), *(sign * 2 * axis for axis in np.eye(3) for sign in (1, -1))):
        wrong = [turned(step, error_deg) for step in true]
        try:
            turn = turn_of(refine([Outlines(p[0]) for p in wrong[::2]]).turn_deg)
            left = rigid.to_twist(rigid.inverse(turn_of(error_deg)) @ turn)[3:]
            recovered = f"{np.degrees(np.linalg.norm(left)):.2f} degrees off"
        except GccgError as error:
            recovered = str(error)
        waits = [frames_to_flag(wrong[start : start + WAIT_FRAMES]) for start in starts]
        knocked = frames_to_flag(true[:30] + wrong[30 : 30 + WAIT_FRAMES])
        flagged = f"flagged after {waits} frames, or {knocked and knocked - 30} after a knock"
        print(f"  {error_deg + 0}: {flagged}; {recovered}")


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        main(argument)

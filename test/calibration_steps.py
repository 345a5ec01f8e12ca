"""A drive as the calibration's check sees it: each step is a scan and image, and its odometry."""

import dataclasses

from gccg_ros.calibration.agreement import turn_of
from gccg_ros.calibration.monitor import CalibrationMonitor
from gccg_ros.geometry.patch import Layout
from gccg_ros.survey.settings import SurveySettings
from gccg_ros.surveyor import Surveyor


def scans_and_images(drive, numbers):
    surveyor = Surveyor(Layout(), SurveySettings(scans=1))
    return [
        (surveyor.newest, odometry)
        for odometry in map(surveyor.remember, map(drive.frame, numbers))
    ]


def with_view(step, **changes):
    readings, odometry = step
    return dataclasses.replace(
        readings, view=dataclasses.replace(readings.view, **changes)
    ), odometry


def turned(step, error_deg):
    """As if the stated camera had to be turned by `error_deg` to become the true one."""
    return with_view(step, camera_from_grid=turn_of(error_deg) @ step[0].view.camera_from_grid)


def states(steps):
    monitor = CalibrationMonitor()
    for step in steps:
        monitor.observe(*step)
        yield monitor.status.state

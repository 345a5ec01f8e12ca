"""The names and codes of the layers that a survey gives."""

import dataclasses

import cv2
import numpy as np

from gccg_ros.geometry.patch import Patch

GROUND_RGB = ("ground_red", "ground_green", "ground_blue")
UPRIGHT_RGB = ("upright_red", "upright_green", "upright_blue")
SURVEY_LAYERS = (
    *GROUND_RGB,
    "ground_view",  # How near the cameras saw the ground, from 1 to 255; 0 if they did not.
    "reflectance",  # Of the ground, with REFLECTANCE_CODE for the usual; 0 if it is unknown.
    "cover",  # One of the codes below.
    "height",  # Of what stands there, above the ground's surface; see `encode_height`.
    *UPRIGHT_RGB,  # All 0 if no camera saw it.
    "sure",  # 255, or 0 if it was seen only before the vehicle last lost its motion.
)
SURVEYED_LAYERS = SURVEY_LAYERS[:-1]
"""On a model's grid, which gets only what is sure."""
GROUND, GROUND_VIEW, REFLECTANCE, COVER, HEIGHT, UPRIGHT = slice(0, 3), 3, 4, 5, 6, slice(7, 10)
ALOFT_LAYERS = (
    *("aloft_red", "aloft_green", "aloft_blue"),  # What the cameras saw 5 m over the cell.
    "aloft_filled",  # How rarely that was sky, up to 255; 0 if they never looked there.
)
ALOFT_RGB, ALOFT_FILLED = slice(10, 13), 13
GENERATOR_LAYERS = SURVEYED_LAYERS + ALOFT_LAYERS
REFLECTANCE_CODE = 80
UNKNOWN, BARE, OVERHUNG, STANDING = range(4)
"""No return; ground alone; something with headroom below it; something on the ground."""

CONDITION_LAYERS = (
    *("cp_red", "cp_green", "cp_blue", "cp_coloured", "top_height", "bottom_height"),
    *("i_red", "i_green", "i_blue", "i_view"),
)
"""CP-RSI and I-RSI."""
CP_RGB, CP_COLOURED, TOP, BOTTOM, I_RGB, I_VIEW = slice(0, 3), 3, 4, 5, slice(6, 9), 9
VIEW_HIDDEN, VIEW_CLEAR = 128, 255
"""Values of `i_view`: something stands between camera and ground, or nothing. 0 is out of view."""

ALL_CONDITIONS = CONDITION_LAYERS + GENERATOR_LAYERS

GROUND_CODE, GROUND_STEP_M = 96, 0.5 / 38

BLACK_LEVEL, CODES_A_LOG = 10, 75
LOG_CODE = np.rint(np.log1p(np.arange(256) / BLACK_LEVEL) * CODES_A_LOG).astype(np.uint8)
"""A byte's logarithm as a byte, so that a change of lighting is a constant offset."""


def of_the_survey(names: tuple[str, ...]) -> tuple[str, ...]:
    """Those of a model's or a pair's layers that are not CP-RSI or I-RSI."""
    return tuple(name for name in names if name in GENERATOR_LAYERS)


def encode_height(height_m: np.ndarray) -> np.ndarray:
    """Heights of -3 to 16 m as 1 to 255, finest (1.3 cm) at the ground. 0 means no return."""
    code = GROUND_CODE + 0.5 / GROUND_STEP_M * np.arcsinh(height_m / 0.5)
    return np.where(np.isfinite(height_m), np.clip(np.rint(code), 1, 255), 0).astype(np.uint8)


def sure(survey: Patch) -> Patch:
    """Without the cells whose place is in doubt."""
    kept = cv2.copyTo(survey.layers, survey["sure"], np.zeros_like(survey.layers))
    return dataclasses.replace(survey, layers=kept)

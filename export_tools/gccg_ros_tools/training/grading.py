"""Brings labelled photos of any season, country and resolution near to one look.

Nothing that a vehicle senses tells which flight its map is from, so a model that was taught
them all would draw their mean, or change from one to another between frames.
"""

import cv2
import numpy as np

from gccg_ros.geometry.land_cover import BUILDING, DRAWN_CLASSES, TILED_BUILDING, TREE

SUMMER_RGB = np.array(
    [[143, 141, 146], [104, 116, 84], [78, 95, 78], [116, 118, 130], [158, 108, 92]], np.float32
)
"""Of paving, grass, trees, grey roofs and tiled ones, as on usual web maps."""
_EVENED_SHARE, _FEW_PIXELS = 0.7, 30
_SHARP_PIXEL_M, _SHARPENING_PER_M, _SHARPENING_SIGMA_M = 0.1, 2.6, 0.45
_CROWN_SHARPENING, _SCALE = 1.2, 4


def graded(
    photo: np.ndarray, labels: np.ndarray, cell_m: float, source_pixel_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """The photo, and (rows, columns, DRAWN_CLASSES) shares of each class, in coarser cells."""
    size = photo.shape[1] // _SCALE, photo.shape[0] // _SCALE
    small = np.asarray(cv2.resize(photo, size, interpolation=cv2.INTER_AREA), np.float32)
    planes = [np.float32(labels == number) for number in range(DRAWN_CLASSES)]
    shares = np.dstack([cv2.resize(plane, size, interpolation=cv2.INTER_AREA) for plane in planes])
    roofs = shares[..., BUILDING].copy()
    red, green = (cv2.GaussianBlur(small[..., c] * roofs, (0, 0), 1.5) for c in (0, 1))
    shares[..., TILED_BUILDING] = roofs * (red > 1.13 * green)
    shares[..., BUILDING] -= shares[..., TILED_BUILDING]

    land = shares.reshape(-1, DRAWN_CLASSES)
    sums, counts = land.T @ small.reshape(-1, 3), land.sum(axis=0)[:, None]
    means = (sums + _FEW_PIXELS * SUMMER_RGB) / (counts + _FEW_PIXELS)
    log_gains = land @ (np.log(SUMMER_RGB / means) * _EVENED_SHARE)
    gains = cv2.resize(np.exp(log_gains).reshape(small.shape), photo.shape[1::-1])

    fine = np.float32(photo)
    amount = max(source_pixel_m - _SHARP_PIXEL_M, 0) * _SHARPENING_PER_M
    # Leaves are too fine for a coarse photo, which shows a crown duller than it is.
    crowns = cv2.resize(shares[..., TREE], photo.shape[1::-1])[..., None]
    detail = fine - cv2.GaussianBlur(fine, (0, 0), _SHARPENING_SIGMA_M / cell_m)
    fine += (amount + _CROWN_SHARPENING * crowns) * detail
    return np.clip(fine * gains, 0, 255), shares

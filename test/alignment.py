"""How far a mosaic must move to lie best on aerial imagery."""

from pathlib import Path

import cv2
import numpy as np

from gccg_ros.geometry.geodesy import LocalFrame
from gccg_ros.geometry.grid import Grid
from gccg_ros.maps.open_map import open_map
from gccg_ros.recordings.kitti import KittiDrive

GRID, REACH_PX = Grid(size_px=750, extent_m=150, anchor="robot"), 40


def offset_m(mosaic, imagery, drive, number):
    """Ahead and to the left of the vehicle at a frame, within 8 m; and the edges' correlation."""
    source = KittiDrive(Path(drive))
    frame = LocalFrame(pose := source.truth().at(source.frame(number).stamp_ns))
    own, real = (
        edges(open_map(str(path)).crop(frame, frame.to_local(pose), GRID))
        for path in (mosaic, imagery)
    )
    inner = own[REACH_PX:-REACH_PX, REACH_PX:-REACH_PX]
    _, correlation, _, place_px = cv2.minMaxLoc(cv2.matchTemplate(real, inner, cv2.TM_CCORR_NORMED))
    return np.subtract(REACH_PX, place_px[::-1]) * GRID.cell_m, correlation


def edges(rgba):
    """Brightness blurred by 0.5 m less that blurred by 2 m, of the seen pixels."""
    known = np.float32(rgba[..., 3] == 255)
    grey = rgba[..., :3].mean(axis=2, dtype=np.float32) * known
    fine, coarse = (
        cv2.GaussianBlur(grey, (0, 0), sigma) / (cv2.GaussianBlur(known, (0, 0), sigma) + 1e-3)
        for sigma in (2.5, 10)
    )
    return (fine - coarse) * known

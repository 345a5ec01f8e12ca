"""The localizer on a map that `gccg imagine` has changed: `changed_scenery.py DRIVE MAP`."""

import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import rasterio

from gccg_ros.files import write_image
from gccg_ros.maps.gdal import geotiff_bytes
from support import gccg

PLOT_PX = 40


def with_new_houses(imagery, share, folder):
    """At half the resolution, with that share of its plots built over, roads and all."""
    with rasterio.open(imagery) as file:
        rgb = cv2.resize(
            file.read([1, 2, 3]).transpose(1, 2, 0),
            (file.width // 2, file.height // 2),
            interpolation=cv2.INTER_AREA,
        )
        scale = rasterio.Affine.scale(file.width / rgb.shape[1], file.height / rgb.shape[0])
        place = {"crs": file.crs, "transform": file.transform @ scale}
    (folder / "map.tif").write_bytes(geotiff_bytes(rgb, {}, **place))
    if not share:
        return folder / "map.tif"
    plots = np.random.default_rng(0).random(np.array(rgb.shape[:2]) // PLOT_PX + 1) < share
    mask = plots.repeat(PLOT_PX, axis=0).repeat(PLOT_PX, axis=1)[: len(rgb), : rgb.shape[1]]
    write_image(folder / "mask.png", mask * np.uint8(255))
    edit = "--image", folder / "map.tif", "--mask", folder / "mask.png"
    gccg("imagine", "houses with gardens", *edit, "--out", folder / "changed.tif")
    return folder / "changed.tif"


if __name__ == "__main__":
    for share in (0, 0.3, 0.6, 1):
        with tempfile.TemporaryDirectory() as folder:
            changed = with_new_houses(sys.argv[2], share, Path(folder))
            options = "--map", changed, "--starts", 5, "--queries", "projections"
            print(f"{share:.0%} changed:", gccg("evaluate", "poses", sys.argv[1], *options))

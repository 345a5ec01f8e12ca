"""Writes the README's animation from the drive that `make demo` leaves.

python test/readme_animation.py out/demo_drive docs/demo.gif
"""

import sys
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from gccg_ros.cli.map_picture import MapPicture
from gccg_ros.maps.open_map import open_map
from gccg_ros.pipeline import Pipeline
from gccg_ros.recordings.kitti import KittiDrive
from gccg_ros.survey.layers import CP_RGB

SIDE_PX, EVERY = 160, 5


def titled(picture, title, width_px=SIDE_PX):
    picture = cv2.resize(picture, (width_px, SIDE_PX), interpolation=cv2.INTER_AREA)
    picture = np.pad(picture, ((20, 0), (1, 1), (0, 0)), constant_values=255)
    return cv2.putText(
        picture, title, (3, 14), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (0, 0, 0), 1, cv2.LINE_AA
    )


def main(folder, out):
    drive, pipeline, track, pages = KittiDrive(folder), Pipeline(), MapPicture(), []
    start = drive.truth().at(drive.frame(0).stamp_ns).offset(10, -10, np.radians(5))
    pipeline.localize_from(start, open_map(str(folder / "aerial.tif")))
    for number in drive.numbers:
        result = pipeline.process(frame := drive.frame(number))
        track.note(result.fix, result.observation, pipeline.localizer)
        if number % EVERY == 0:
            on_map = track.draw()
            tiles = [
                titled(frame.images[0].rgb[:, 164:-164], "Camera", 2 * SIDE_PX),
                titled(result.observation.conditions.layers[..., CP_RGB], "Coloured LiDAR"),
                titled(result.overhead.image, "Generated"),
                titled(on_map, f"Pose: {result.fix.reason.value}"),
            ]
            pages.append(
                Image.fromarray(np.hstack(tiles)).quantize(
                    128, Image.Quantize.MAXCOVERAGE, kmeans=2
                )
            )
    pages[0].save(out, save_all=True, append_images=pages[1:], duration=100 * EVERY, loop=0)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

"""Writes the manual's picture of what the shipped CRS-Diff makes of each condition.

python test/imagine_grid.py docs/imagine.jpg
"""

import itertools
import sys
from pathlib import Path

import cv2
import numpy as np

from gccg_ros.files import write_image
from gccg_ros.imagine.conditions import Metadata
from gccg_ros.imagine.imaginer import Imaginer
from gccg_ros.imagine.rasters import picture_of
from gccg_ros.imagine.sheet import sheet
from gccg_ros.imagine.vectors import Feature, draw
from gccg_ros.simulation.demo_drive import demo_place
from gccg_ros_tools.scenes.extractors import canny, gradient, lsd

PROMPTS = (
    *("forest", "houses", "a harbour", "an airport", "a beach", "chaparral", "an orchard"),
    *("rows of parked cars", "a motorway", "a golf course", "rows of houses", "mobile homes"),
    *("a winding river", "a runway", "storage tanks", "Palm Springs"),
)
METADATA = {
    "0.47 m": Metadata(gsd_m=0.47),
    "1.5 m": Metadata(gsd_m=1.5),
    "30% cloud": Metadata(cloud_percent=30),
}


def drawn(column):
    """A bent road at a column, with houses on one side, and a wood and a pond on the other."""

    def box(left, top, width, height):
        return [np.array([[0, 0], [width, 0], [width, height], [0, height]]) + [left, top]]

    features = [
        Feature("field", box(0, 0, 128, 128), True),
        Feature("forest", box(column + 8, 0, 128, 80), True),
    ]
    features += [Feature("water", box(column + 25, 90, 128, 40), True)]
    features += [
        Feature("road", [np.array([[column - 8, 0], [column, 60], [column + 12, 128]])], False, 7)
    ]
    features += [
        Feature("building", box(column - 36, top, 20, 16), True, height_m=8) for top in (12, 50, 90)
    ]
    return draw(features, (128, 128), 0.75)


def titled(tile, title):
    tile = np.pad(tile, ((16, 0), (0, 0), (0, 0)), constant_values=255)
    return cv2.putText(
        tile, title, (1, 12), cv2.FONT_HERSHEY_SIMPLEX, 0.42, (0, 0, 0), 1, cv2.LINE_AA
    )


def town(rows, columns):
    """Streets, and houses along them."""
    rng = np.random.default_rng(0)
    streets = [
        [[0, 60], [220, 75], [columns, 170]],
        [[150, 0], [135, rows]],
        [[340, 0], [380, rows]],
    ]
    features = [Feature("road", [np.array(street)], False, 7) for street in streets]
    for left, top in itertools.product((40, 95, 172, 225, 280, 395, 450), (15, 110, 160, 210)):
        if abs(top + 10 - np.interp(left, (0, 220, columns), (60, 75, 170))) > 26:
            corners = cv2.boxPoints(((left + 12, top + 10), rng.uniform(15, 30, 2).tolist(), 5))
            features.append(Feature("building", [corners], True, height_m=rng.uniform(5, 12)))
    rasters = draw(features, (rows, columns), 0.7)
    return {name: rasters[name] for name in ("roads", "depth")}


def main(out):
    imaginer, photo = Imaginer(), demo_place().photo

    def made(title, prompt="", **conditions):
        return titled(imaginer.imagine(prompt, seed=1, **conditions).image, title)

    tiles = [made(f'"{prompt}"', prompt) for prompt in PROMPTS]
    crop = cv2.resize(photo[250:750, 450:950], (128, 128), interpolation=cv2.INTER_AREA)
    rasters = drawn(42) | {"edges": gradient(crop), "lines": lsd(crop), "sketch": canny(crop)}
    for name, raster in rasters.items():
        prompt = "green fields" if name == "roads" else ""
        tiles += [titled(picture_of(name, raster), name), made(prompt, prompt, **{name: raster})]
    tiles += [made(f'"houses", {name}', "houses", metadata=each) for name, each in METADATA.items()]
    tiles.append(made("content: the photo", content=crop))

    shape, small = (
        (256, 260),
        cv2.resize(photo[:1000, :1016], (260, 256), interpolation=cv2.INTER_AREA),
    )
    mask = cv2.circle(np.zeros(shape, np.uint8), (170, 170), 60, 255, -1)
    large = made(
        "524 x 256 pixels, from roads and depth", "houses", size=(524, 256), **town(256, 524)
    )
    edited = made('a disc redrawn as "houses"', "houses", image=small, mask=mask)
    below = [sheet([large], 1), sheet([titled(small, "a photo"), edited], 2)]
    write_image(out, np.vstack([sheet(tiles, 8), np.hstack(below)]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))

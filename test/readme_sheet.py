"""Writes the README's contact sheet, of evenly spaced held-out pairs with the forward view.

python test/readme_sheet.py pairs docs/generated.jpg
"""

import sys
from pathlib import Path

import numpy as np

from gccg_ros.files import write_image
from gccg_ros.generation.generator import Generator
from gccg_ros.generation.settings import GenerationSettings
from gccg_ros.survey.layers import CP_RGB
from gccg_ros_tools.pairs.store import PairSet


def main(folder, out):
    pairs, generator, columns = PairSet(folder, "validation"), Generator(GenerationSettings()), []
    for pair in pairs.spread(7):
        image = generator.generate(pairs.conditions(pair)).image
        tiles = pair.layers[..., CP_RGB], image, pair.target
        columns.append(
            np.vstack([np.pad(t, [(1,), (1,), (0,)], constant_values=255) for t in tiles])
        )
    write_image(out, np.hstack(columns))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

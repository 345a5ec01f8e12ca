"""Does a prompt steer the generator? One drive trains it on three looks of its map; another tests.

python test/benchmarks/prompts.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import rasterio

from gccg_ros.generation.generator import Generator
from gccg_ros.generation.settings import GenerationSettings
from gccg_ros.runtime.manifest import SHIPPED_MODEL
from gccg_ros_tools.pairs.store import PairSet

sys.path.insert(0, str(Path(__file__).parents[1]))
from support import gccg

LOOKS = {
    "a black and white photograph": np.full((3, 3), 1 / 3),
    "brown autumn colours": np.array([[0.5, 0.7, 0], [0.2, 0.7, 0], [0, 0, 0.75]]),
    "dark, bluish imagery": np.diag([0.5, 0.55, 0.75]),
}


def main(folder):
    for split, options in (("train", ()), ("test", ("--reverse", "--seed", 1))):
        gccg("simulate", "--out", drive := folder / split, "--count", 40, *options)
        with rasterio.open(drive / "aerial.tif") as file:
            profile, pixels = file.profile, file.read()
        for number, (look, mixture) in enumerate(LOOKS.items()):
            with rasterio.open(imagery := folder / f"look{number}.tif", "w", **profile) as file:
                file.write(np.uint8(np.tensordot(mixture, pixels, 1).clip(1, 255)))
            where = ("--map", imagery, "--split", split, "--every", 4, "--out", folder / "pairs")
            gccg("prepare", drive, *where, "--caption", look, "--workers", 1)
    recipe = ("--set", "captions=true", "--set", "batch_size=4", "--set", "learning_rate=0.002")
    gccg(
        "train",
        folder / "pairs",
        "--model",
        SHIPPED_MODEL,
        *recipe,
        "--steps",
        200,
        "--out",
        folder / "run",
    )
    pairs = PairSet(folder / "pairs", "test").spread(100)
    print("PSNR in dB against the map that is:", list(LOOKS))
    for prompt in LOOKS:
        generator = Generator(
            GenerationSettings(model=str(folder / "run/model"), prompt=prompt, steps=1)
        )
        errors = {look: [] for look in LOOKS}
        for pair in pairs:
            image = generator.generate(pairs.conditions(pair)).image
            errors[pair.caption].append(np.mean(np.square(image - pair.target.astype(float))))
        print(
            prompt, [round(float(10 * np.log10(255**2 / np.mean(e))), 1) for e in errors.values()]
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))

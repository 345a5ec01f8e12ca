"""The generated pictures of real drives: `pictures.py OUT_FOLDER RECORDING... [NAME=VALUE...]`.

Prints how the seen road and the house fronts come out over all frames, and writes a contact sheet
of each recording: the camera, I-RSI, the land cover and the picture.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import torch
import yaml

sys.path.insert(0, str(Path(__file__).parents[1]))
from gccg_ros.cli.playback import RunSettings
from gccg_ros.errors import FrameError
from gccg_ros.files import write_image
from gccg_ros.geometry.land_cover import BUILDING
from gccg_ros.models.folder import load_generator
from gccg_ros.models.land_cover_head import decided
from gccg_ros.pipeline import Pipeline
from gccg_ros.recordings.open_source import open_source
from gccg_ros.survey.layers import GENERATOR_LAYERS, I_RGB
from picture_checks import behind_fronts, detail_correlation, spoilt_share

COLOURS = np.uint8([[150, 150, 150], [170, 220, 100], [20, 90, 40], [70, 90, 200], [220, 80, 50]])
SHOWN = 12


@torch.no_grad()
def land_cover(network, conditions, channels=GENERATOR_LAYERS):
    if network.land_cover is None:
        return np.zeros(conditions.layers.shape[:2], int)
    layers = torch.tensor(conditions.select(channels)).permute(2, 0, 1)[None].float()
    shares = decided(network.land_cover(network.drf(layers)))[0].permute(1, 2, 0).numpy()
    return cv2.resize(shares, conditions.layers.shape[:2]).argmax(axis=2)


def measure(path, settings, out):
    pipeline, source = Pipeline(settings), open_source(path, settings)
    network, manifest = load_generator(settings.model_folder)
    details, spoilt, fronts, strips = [], [], [], []
    for entry in source.entries(range(10**9)):
        try:
            result = pipeline.process(frame := entry.load())
        except FrameError:
            continue
        if pipeline.surveyor.newest is None:
            continue
        conditions, overhead = result.observation.conditions, result.overhead
        cover = land_cover(network, conditions, manifest.channels)
        x_m, y_m = (each.ravel() for each in conditions.grid.cell_centres_m())
        in_first = pipeline.surveyor.newest.view.project(np.array([x_m, y_m, 0 * x_m]))[2]
        details.append(detail_correlation(conditions, overhead, in_first.reshape(cover.shape)))
        spoilt.append(spoilt_share(conditions, overhead))
        fronts += [np.mean(cover[place] >= BUILDING) for place in behind_fronts(conditions)]
        camera = cv2.resize(frame.images[0].rgb, cover.shape, interpolation=cv2.INTER_AREA)
        strips.append(
            np.hstack([camera, conditions.layers[..., I_RGB], COLOURS[cover], overhead.image])
        )
    shown = [strips[n] for n in np.linspace(0, len(strips) - 1, SHOWN).astype(int)]
    write_image(
        out / f"{path.name}.png",
        np.vstack([np.hstack(shown[n : n + 2]) for n in range(0, SHOWN, 2)]),
    )
    print(
        f"{path.name}: {len(strips)} frames. Seen road: detail correlates",
        f"{np.nanmean(details):.2f} (least {np.nanmin(details):.2f}, over",
        f"{np.isfinite(details).sum()} frames); dark or green at most {np.nanmax(spoilt):.1%}.",
        f"Mostly building behind {np.sum(np.array(fronts) > 0.5)} of {len(fronts)} tall fronts.",
        flush=True,
    )


def main(out, *words):
    changes = dict(word.split("=") for word in words if "=" in word)
    settings = RunSettings(check_calibration=False)
    settings = settings.updated({name: yaml.safe_load(text) for name, text in changes.items()})
    for word in words:
        if "=" not in word:
            measure(Path(word), settings, Path(out))


if __name__ == "__main__":
    main(*sys.argv[1:])

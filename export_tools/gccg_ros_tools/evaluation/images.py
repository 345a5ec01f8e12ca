"""Score a generator on pairs, beside three baselines and the paper's own figures."""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from gccg_ros.ahead import ahead
from gccg_ros.errors import GccgError
from gccg_ros.generation.generator import Generator
from gccg_ros.survey import layers as codes
from gccg_ros_tools.evaluation.network_scores import NetworkMetrics
from gccg_ros_tools.evaluation.pixel_scores import Scorer, mean_scores
from gccg_ros_tools.evaluation.table import Row, markdown
from gccg_ros_tools.pairs.overlap import overlapping
from gccg_ros_tools.pairs.pair import Pair
from gccg_ros_tools.pairs.store import PairSet
from gccg_ros_tools.prepared import spread_indices

NETWORK_COLUMNS = {"lpips": "LPIPS", "fid": "FID", "imagenet_fid": "FID*", "sim_s": "Sim_s"}
COLUMNS = {
    "psnr_db": "PSNR",
    "ssim": "SSIM",
    "brightness_correlation": "Brightness corr.",
    "edge_correlation": "Edge corr.",
    "detail": "Detail",
    **NETWORK_COLUMNS,
}
_PAPER_FOV_DEG = 84.5
_MIN_VIEW_SHARE = 0.05
Picture = Callable[[Pair], np.ndarray]


def published(psnr_db: float, ssim: float, lpips: float, fid: float, sim_s: float) -> Row:
    return {"psnr_db": psnr_db, "ssim": ssim, "lpips": lpips, "fid": fid, "sim_s": sim_s}


PAPER = {
    "GCCG-RSI as published, KITTI": published(11.33, 0.145, 0.684, 39.58, 0.334),
    "GCCG-RSI as published, Ford": published(11.25, 0.139, 0.698, 45.87, 0.326),
}


def held_out(
    folder: Path, split: str | None, limit: int, keep_overlap: bool
) -> tuple[PairSet, list[int]]:
    """A split, by default the test or else the validation split, and the pairs to score."""
    pairs = PairSet(folder, split or "test")
    pairs = pairs if len(pairs) or split else PairSet(folder, "validation")
    indices = np.arange(len(pairs))
    if split != "train" and not keep_overlap:
        indices = indices[~overlapping(pairs, PairSet(folder, "train"))]
        if dropped := len(pairs) - len(indices):
            print(f"{dropped} pairs overlap training places and are left out (see --keep-overlap).")
    if not len(indices):
        raise GccgError(f"{folder} has no held-out pairs. Prepare some with --split test.")
    return pairs, indices[spread_indices(len(indices), limit)].tolist()


def picture_of(generator: Generator, pairs: PairSet) -> Picture:
    generator.require_layout(pairs.info.layout)
    return lambda pair: generator.generate(pairs.conditions(pair)).image


def baselines(pairs: PairSet) -> dict[str, Picture]:
    layers = {"I-RSI": codes.I_RGB, "CP-RSI": codes.CP_RGB}
    if "i_view" not in pairs.info.channels:
        layers = {"The survey's ground": codes.GROUND}
    return {
        "Flat grey": lambda pair: np.full_like(pair.target, 128),
        **{name: functools.partial(_layers, rgb) for name, rgb in layers.items()},
    }


def _layers(rgb: slice, pair: Pair) -> np.ndarray:
    return pair.layers[..., rgb]


def score_pictures(
    pictures: Mapping[str, Picture],
    pairs: PairSet,
    indices: list[int],
    coverage: np.ndarray,
    networks: NetworkMetrics,
) -> dict[str, dict[str, Row]]:
    """By region, then by picture. The networks see whole tiles only."""
    layout = pairs.info.layout
    scores: dict[str, dict[str, list[dict[str, float]]]] = {}
    metrics = {name: networks.new(name not in baselines(pairs)) for name in pictures}

    def scored(pair: Pair) -> tuple[Pair, dict[str, np.ndarray]]:
        regions = {"wedge": layout.grid.wedge(_PAPER_FOV_DEG) & coverage, "tile": coverage}
        if layout.geometry == "calibrated" and "i_view" in pairs.info.channels:
            view = (pair.layers[..., codes.I_VIEW] > 0) & coverage
            regions = {"view": view, **regions} if view.mean() > _MIN_VIEW_SHARE else regions
        images = {name: np.ascontiguousarray(picture(pair)) for name, picture in pictures.items()}
        for region_name, region in regions.items():
            score = Scorer(pair.target, region, layout.grid.cell_m)
            for name, image in images.items():
                scores.setdefault(region_name, {}).setdefault(name, []).append(score(image))
        return pair, images

    chosen = (pairs[index] for index in indices)
    for pair, images in tqdm(ahead(scored, chosen), total=len(indices), disable=None):
        for name, image in images.items():
            for metric in metrics[name].values():
                metric.add(image * coverage[..., None], pair.target * coverage[..., None])
    results: dict[str, dict[str, Any]] = {
        region: {name: mean_scores(each) for name, each in rows.items()}
        for region, rows in scores.items()
    }
    for name, own in metrics.items():
        results["tile"][name] |= {
            key: own[key].result() if key in own else None for key in NETWORK_COLUMNS
        }
    return results


def evaluate_images(
    generators: Mapping[str, Generator], pairs: PairSet, indices: list[int], safa: Path | None
) -> dict[str, Any]:
    """`generators` are by the titles of their rows."""
    networks, generator = NetworkMetrics(safa, len(indices)), next(iter(generators.values()))
    pictures = {title: picture_of(each, pairs) for title, each in generators.items()}
    pictures |= baselines(pairs)
    results = score_pictures(pictures, pairs, indices, generator.manifest.coverage(), networks)
    print(
        f"Means over {len(indices)} {'simulated' if pairs.info.simulated else 'recorded'} pairs.\n"
    )
    pixel_columns = {key: title for key, title in COLUMNS.items() if key not in NETWORK_COLUMNS}
    for region, title in (("view", "In the camera's view"), ("wedge", "In the 84.5 degree wedge")):
        if region in results:
            print(markdown(title, results[region], pixel_columns), end="\n\n")
    print(markdown("Over the masked tile", results["tile"] | PAPER, COLUMNS), end="\n\n")
    print(networks.notes(COLUMNS))
    facts = {
        "pairs": len(indices),
        "simulated": pairs.info.simulated,
        "steps": generator.diffusion.steps,
    }
    return {**facts, "regions": results, "published": PAPER, "not_computed": networks.missing}

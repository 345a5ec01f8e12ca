"""The paper's Tables 3 and 4: train every variant with one budget, and score them alike."""

from pathlib import Path
from typing import Any, NamedTuple

from accelerate import PartialState

from gccg_ros import files
from gccg_ros.errors import GccgError
from gccg_ros.generation.generator import Generator
from gccg_ros.generation.settings import GenerationSettings
from gccg_ros_tools.evaluation import images
from gccg_ros_tools.evaluation.network_scores import NetworkMetrics
from gccg_ros_tools.evaluation.table import Row, markdown
from gccg_ros_tools.pairs.store import PairSet
from gccg_ros_tools.training.generating import train
from gccg_ros_tools.training.settings import TrainSettings


class Variant(NamedTuple):
    title: str
    projected: bool
    changes: dict[str, Any]
    published: Row


VARIANTS = {
    "plain": Variant(
        "No projection, no DRF",
        False,
        {"attention": False},
        images.published(10.05, 0.134, 0.731, 43.88, 0.445),
    ),
    "no_projection": Variant(
        "No projection", False, {}, images.published(10.16, 0.135, 0.718, 43.51, 0.437)
    ),
    "no_drf": Variant(
        "No DRF", True, {"attention": False}, images.published(10.31, 0.132, 0.713, 42.12, 0.382)
    ),
    "cp_rsi_only": Variant(
        "CP-RSI alone",
        True,
        {"inputs": ["cp_rsi"]},
        images.published(10.28, 0.134, 0.721, 42.18, 0.362),
    ),
    "i_rsi_only": Variant(
        "I-RSI alone",
        True,
        {"inputs": ["i_rsi"]},
        images.published(10.38, 0.124, 0.708, 43.58, 0.412),
    ),
    "full": Variant(
        "Both, with DRF", True, {}, images.published(11.33, 0.145, 0.684, 39.58, 0.334)
    ),
}


def ablate(
    folders: dict[bool, Path],
    out: Path,
    preset: str,
    settings: TrainSettings,
    sampling_steps: int,
    limit: int,
    safa: Path | None,
) -> None:
    """`folders` has the projected pairs under True, and the same ones unprojected under False."""
    sets = {projected: PairSet(folder, "train") for projected, folder in folders.items()}
    if sets[False].info.layout.geometry != "none" or len(sets[False]) != len(sets[True]):
        raise GccgError(
            f"{folders[False]} must hold the same pairs as {folders[True]}, prepared with "
            "--set geometry=none."
        )
    settings = settings.updated({"reads": "projections"})  # As in the paper, in every variant.
    for name, variant in VARIANTS.items():
        train(folders[variant.projected], out / name, preset, settings.updated(variant.changes))
    if not PartialState().is_main_process:
        return
    rows: dict[str, Row] = {}
    for name, variant in VARIANTS.items():
        model = str(out / name / "model")
        generator = Generator(GenerationSettings(model=model, steps=sampling_steps))
        pairs, indices = images.held_out(
            folders[variant.projected], None, limit, keep_overlap=False
        )
        networks = NetworkMetrics(safa, len(indices))
        pictures = {variant.title: images.picture_of(generator, pairs)}
        coverage = generator.manifest.coverage()
        rows |= images.score_pictures(pictures, pairs, indices, coverage, networks)["tile"]
    pictures = images.baselines(pairs)
    rows |= images.score_pictures(pictures, pairs, indices, coverage, networks)["tile"]
    rows |= {f"{variant.title}, as published": variant.published for variant in VARIANTS.values()}
    kind = "simulated" if pairs.info.simulated else "recorded"
    budget = f"{settings.steps} steps" if settings.steps else f"{settings.epochs} epochs"
    text = (
        f"Preset {preset}. Each variant trained for {budget} with batches of "
        f"{settings.batch_size}, on {len(sets[True])} {kind} pairs. Scored on {len(indices)} "
        f"held-out pairs, over the masked tile. DDIM steps: {generator.diffusion.steps}.\n\n"
        f"{markdown('Variant', rows, images.COLUMNS)}\n"
    )
    files.write_text(out / "ablation.md", text)
    print(text)

"""Train the matcher to find a generated query in changed imagery."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor
from torch.nn import functional
from torch.utils.tensorboard import SummaryWriter

from gccg_ros.errors import GccgError
from gccg_ros.generation.generator import Generator
from gccg_ros.generation.settings import GenerationSettings
from gccg_ros.matching.settings import Query
from gccg_ros.matching.trained import MAP_PATCH_PX, query_layers
from gccg_ros.models.folder import load_network
from gccg_ros.models.matcher import MatcherNetwork, build_matcher
from gccg_ros.runtime.manifest import FEATURE_CELL_M, MatcherManifest, read_matcher_manifest
from gccg_ros.survey.layers import CONDITION_LAYERS
from gccg_ros_tools.pairs.pair import SURROUNDINGS
from gccg_ros_tools.pairs.store import PairSet
from gccg_ros_tools.training.batches import channels_first, draw, with_other_sensors
from gccg_ros_tools.training.denoising import channels_last
from gccg_ros_tools.training.loop import Task, run_loop, start_accelerator
from gccg_ros_tools.training.map_changes import another_year
from gccg_ros_tools.training.settings import MatcherSettings

_log = logging.getLogger(__name__)
_QUERY_PX, _QUERY_CELLS = 192, 64
_SHIFTS = (49, 25)
"""Positions searched along and across the way: the first is the hard direction."""
_QUERIES: tuple[Query, ...] = ("both", "both", "both", "generated", "projections")
_REVERSED_SHARE = 0.15
_CACHED_IMAGES = 20_000


class Match(NamedTuple):
    query: Tensor
    map_rgba: Tensor
    truth: Tensor
    """A distribution over the positions; all zero where the map shows another place."""


class Matches(torch.utils.data.Dataset):
    def __init__(self, pairs: PairSet, generator: Generator, seed: int) -> None:
        self._pairs, self._generator, self._seed = pairs, generator, seed
        self._generated: dict[int, np.ndarray] = {}

    def __getitem__(self, position: int) -> Match:
        index, rng = draw(self._seed, position, len(self._pairs))
        pair = self._pairs[index]
        conditions = self._pairs.conditions(pair)
        if (generated := self._generated.get(index)) is None:
            overhead = self._generator.generate(conditions)
            generated = np.dstack([overhead.image, overhead.mask])
            if len(self._generated) < _CACHED_IMAGES:
                self._generated[index] = generated
        kind = _QUERIES[rng.integers(len(_QUERIES))]
        layers = with_other_sensors(rng, conditions.select(CONDITION_LAYERS), CONDITION_LAYERS)
        query = query_layers(generated[..., :3], generated[..., 3], layers, kind)
        query = cv2.resize(query, (_QUERY_PX,) * 2, interpolation=cv2.INTER_NEAREST_EXACT)
        surroundings = pair.surroundings
        if rng.random() < 0.5:
            query, surroundings = query[:, ::-1], surroundings[:, ::-1]

        # The same street backwards fits sideways and nowhere along: the hardest wrong place.
        elsewhere = rng.random() < _REVERSED_SHARE
        row, column = (rng.integers(2 * shifts - 1) for shifts in _SHIFTS)
        margin_px = SURROUNDINGS.size_px // 2 - _QUERY_CELLS
        rows, columns = (2 * (_QUERY_CELLS + shifts - 1) for shifts in _SHIFTS)
        window = surroundings[:: -1 if elsewhere else 1][margin_px - row :, margin_px - column :]
        rgb = another_year(rng, np.ascontiguousarray(window[:rows, :columns]), SURROUNDINGS.cell_m)
        down, across = np.ogrid[: _SHIFTS[0], : _SHIFTS[1]]
        truth = np.exp(-((down - row / 2) ** 2 + (across - column / 2) ** 2) / (2 * 0.6**2))
        return Match(
            channels_first(query),
            channels_first(cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA)),
            torch.from_numpy(np.float32(truth / truth.sum() * (not elsewhere))),
        )


class Matching:
    """Choose among all positions and 'not here', whose score is 0.

    That makes a score a likelihood ratio, so that its level tells whether the map fits at all.
    """

    def __init__(self, accelerator: Accelerator) -> None:
        self.parts: dict[str, Any] = {}
        self._accelerator = accelerator

    def backward(self, forward: Callable[..., Any], batch: Match) -> dict[str, Tensor]:
        query, map_features = forward(*channels_last(batch.query, batch.map_rgba))
        own = _choice_loss(_scores(query, map_features), batch.truth)
        other = _choice_loss(_scores(query, map_features.roll(1, 0)), batch.truth * 0)
        self._accelerator.backward(own + other)
        return {"own_map": own.detach(), "other_map": other.detach()}


def _scores(query: Tensor, map_features: Tensor) -> Tensor:
    shape = map_features.shape[2:]
    product = torch.fft.rfft2(query, shape).conj() * torch.fft.rfft2(map_features)
    return torch.fft.irfft2(product.sum(dim=1), shape)[:, : _SHIFTS[0], : _SHIFTS[1]]


def _choice_loss(scores: Tensor, truth: Tensor) -> Tensor:
    scores, truth = scores.flatten(1) - np.log(scores[0].numel()), truth.flatten(1)
    answers = torch.cat([truth, 1 - truth.sum(dim=1, keepdim=True)], dim=1)
    return functional.cross_entropy(functional.pad(scores, (0, 1)), answers)


@torch.no_grad()
def _validate(
    matches: Matches, count: int, network: MatcherNetwork, log: SummaryWriter, step: int
) -> None:
    errors_m, device = [], next(network.parameters()).device
    for match in (matches[position] for position in range(count)):
        if match.truth.any():
            scores = _scores(
                *network(match.query[None].to(device), match.map_rgba[None].to(device))
            )
            found, true = (divmod(int(v.argmax()), _SHIFTS[1]) for v in (scores, match.truth))
            errors_m.append(np.abs(np.subtract(found, true)) * FEATURE_CELL_M)
    if errors_m:
        along, sideways = (np.array(errors_m) < 1.5).mean(axis=0)
        log.add_scalar("validation/along_within_1.5_m", along, step)
        log.add_scalar("validation/sideways_within_1.5_m", sideways, step)
        _log.info("Step %d: within 1.5 m, along %.2f, sideways %.2f", step, along, sideways)


def train_matcher(
    pairs_folder: Path, out: Path, settings: MatcherSettings, start: Path | None = None
) -> None:
    accelerator = start_accelerator(settings)
    pairs, held_out = PairSet(pairs_folder, "train"), PairSet(pairs_folder, "validation")
    generator = Generator(
        GenerationSettings(
            model=settings.generator,
            steps=settings.generator_steps,
            threads=torch.get_num_threads(),
        )
    )
    generator.require_layout(pairs.info.layout)
    if pairs.info.layout.grid.extent_m != _QUERY_CELLS * FEATURE_CELL_M:
        raise GccgError(f"A matcher needs a grid of 40 m, not {pairs.info.layout.grid}.")
    if settings.batch_size < 2 * accelerator.num_processes:
        raise GccgError("A matcher learns from other pairs' maps: give each process 2 or more.")
    if start:
        manifest = read_matcher_manifest(start)
        network = load_network(start, manifest)
    else:
        network = build_matcher(settings.features, settings.widths)
        manifest = MatcherManifest(
            name="matcher",
            preset="matcher",
            layout=pairs.info.layout.updated({"grid": {"size_px": _QUERY_PX}}),
            channels=CONDITION_LAYERS,
            map_size_px=MAP_PATCH_PX,
            credits=(),
            training=(),
            sha256={},
        )
    checked, count = Matches(held_out, generator, seed=0), min(len(held_out), 200)
    task = Task(
        network,
        manifest,
        Matching(accelerator),
        Matches(pairs, generator, settings.seed),
        pairs,
        lambda average, log, step: _validate(checked, count, average, log, step),
        loader_workers=False,
    )
    run_loop(accelerator, task, settings, out)

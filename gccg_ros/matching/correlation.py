"""The scores of a template at every pose of a search, by FFT."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from gccg_ros.geometry import rigid
from gccg_ros.geometry.patch import pixel_map
from gccg_ros.matching.cues import CELL_M, CHANNELS
from gccg_ros.matching.map_features import cell_grid
from gccg_ros.matching.search import Search

TEMPLATE_CELLS = 256
_GRID = cell_grid(TEMPLATE_CELLS)
_MIN_MAP_SHARE, _FULL_CREDIT_SHARE = 0.05, 0.2
_SAME_WINDOW_CELLS, _SAME_SHARE_RAD = 6, math.radians(4)
_WHITENING_FLOOR, _WHITENING_BINS = 0.5, 2.0


@dataclass(frozen=True)
class Template:
    features: np.ndarray
    """(channels, TEMPLATE_CELLS, TEMPLATE_CELLS). Each group of channels has unit energy."""
    base_from_grid: np.ndarray
    groups: Sequence[tuple[slice, float]]
    """Channels that are scored together, and their weight."""

    @functools.cached_property
    def energy(self) -> np.ndarray:
        """Each cell's share of the whole."""
        parts = [
            weight**2 * np.square(self.features[group]).sum(axis=0) for group, weight in self.groups
        ]
        return (total := functools.reduce(np.add, parts)) / max(total.sum(), 1e-12)

    def halves(self, forward: np.ndarray) -> list["Template"]:
        """What lies behind its centre of energy and ahead of it. `forward` is in the base frame."""
        ahead_m = np.dstack(_GRID.cell_centres_m()) @ (forward @ self.base_from_grid[:2, :2])
        front = ahead_m > (ahead_m * self.energy).sum()
        return [
            dataclasses.replace(self, features=self.features * part) for part in (~front, front)
        ]


@dataclass(frozen=True)
class Surface:
    """Of one heading. The base's position in a cell is `-(corner + (row, column)) * CELL_M`."""

    turn_rad: float
    """From the middle of the search."""
    yaw_rad: float
    corner: np.ndarray
    scores: np.ndarray
    """NaN off the map."""
    map_share: np.ndarray


def whitened(features: np.ndarray) -> np.ndarray:
    """One or two channels, with the frequencies that hold the most energy turned down.

    Those are of kerbs and lines, which fit anywhere along a road and would drown the few things
    that fit in one place only.
    """
    size = features.shape[1:]
    spectrum = cv2.dft(cv2.merge([*features, np.zeros(size, np.float32)][:2]))
    power = cv2.transform(cv2.multiply(spectrum, spectrum), np.ones((1, 2)))
    power = cv2.resize(np.fft.fftshift(power), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    power = cv2.GaussianBlur(power, (0, 0), _WHITENING_BINS / 2)
    gain = 1 / np.sqrt(power + _WHITENING_FLOOR * power.mean())
    gain = np.fft.ifftshift(cv2.resize(gain, size))
    white = cv2.idft(cv2.multiply(spectrum, cv2.merge([gain, gain])))
    return np.stack(cv2.split(white)[: len(features)])


def correlate(
    template: Template, window_at: Callable[[np.ndarray, int], np.ndarray], search: Search
) -> Iterator[Surface]:
    """The middle heading first. `window_at(corner, size)` gives the map's channels, then its mask.

    Each group of channels counts in its own deviations. A score is divided by the root of the
    share that lies on the map, so that a wrong pose scores alike at the map's edge and inside it.
    """
    size = cv2.getOptimalDFTSize(TEMPLATE_CELLS + 2 * math.ceil(search.reach_m / CELL_M))
    side, turns_rad = size - TEMPLATE_CELLS + 1, search.turns_rad
    corner, weights = None, None
    middle = len(turns_rad) // 2
    for index in (*range(middle, len(turns_rad)), *range(middle - 1, -1, -1)):
        map_from_base = search.centre(turns_rad[index])
        wanted = np.rint(-map_from_base[:2, 3] / CELL_M).astype(int) - size // 2
        if corner is None or np.abs(wanted - corner).max() > _SAME_WINDOW_CELLS:
            *channels, mask = window_at(corner := wanted, size)
            whole, spectra = mask.all(), [cv2.dft(channel, channel) for channel in channels]
            mask_spectrum = None if whole else cv2.dft(mask)
            share, share_rad = np.ones((side, side), np.float32), math.inf
        yaw_rad = rigid.yaw_of(map_from_base)
        turned_from_grid = rigid.from_planar(0, 0, yaw_rad) @ template.base_from_grid
        if mask_spectrum is not None and not abs(turns_rad[index] - share_rad) < _SAME_SHARE_RAD:
            (product,) = _products([template.energy], turned_from_grid, [mask_spectrum])
            share, share_rad = _shifts(product, side), turns_rad[index]
        scores = np.full((side, side), np.nan, np.float32)
        if share.max() > _MIN_MAP_SHARE:
            products = _products(
                _with_turned_edges(template.features, turned_from_grid), turned_from_grid, spectra
            )
            weights = _weights(products, template) if weights is None else weights
            total = np.zeros((size, size), np.float32)
            for weight, product in zip(weights, products, strict=True):
                cv2.scaleAdd(product, weight, total, total)
            scores = _shifts(total, side) / np.sqrt(np.maximum(share, _FULL_CREDIT_SHARE))
            scores[share < _MIN_MAP_SHARE] = np.nan
        yield Surface(turns_rad[index], yaw_rad, corner + TEMPLATE_CELLS // 2, scores, share)


def _with_turned_edges(features: np.ndarray, turned_from_grid: np.ndarray) -> list[np.ndarray]:
    """The edges' directions turn with the template, by twice its angle."""
    channels, twice_rad = list(features), 2 * rigid.yaw_of(turned_from_grid)
    x, y = channels[CHANNELS["edges"]]
    cos = math.cos(twice_rad)
    sin = math.sin(twice_rad)
    channels[CHANNELS["edges"]] = (
        cv2.addWeighted(x, cos, y, sin, 0),
        cv2.addWeighted(y, cos, x, -sin, 0),
    )
    return channels


def _products(
    channels: Sequence[np.ndarray], turned_from_grid: np.ndarray, map_spectra: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """The spectrum of each channel's scores. All spectra are packed in OpenCV's way."""
    padding = len(map_spectra[0]) - TEMPLATE_CELLS
    matrix, products = pixel_map(_GRID, rigid.inverse(turned_from_grid), _GRID), []
    for channel, map_spectrum in zip(channels, map_spectra, strict=True):
        turned = cv2.warpAffine(
            channel, matrix, channel.shape, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        )
        padded = cv2.copyMakeBorder(turned, 0, padding, 0, padding, cv2.BORDER_CONSTANT)
        products.append(
            cv2.mulSpectrums(map_spectrum, cv2.dft(padded, padded), 0, padded, conjB=True)
        )
    return products


def _shifts(product: np.ndarray, side: int) -> np.ndarray:
    return cv2.idft(product, flags=cv2.DFT_SCALE | cv2.DFT_REAL_OUTPUT)[:side, :side].copy()


def _weights(products: Sequence[np.ndarray], template: Template) -> list[float]:
    """For each channel. By Parseval, a product's norm is the deviation of its scores."""
    weights = np.zeros(len(products))
    for group, weight in template.groups:
        weights[group] = weight / max(cv2.norm(functools.reduce(cv2.add, products[group])), 1e-6)
    return weights.tolist()

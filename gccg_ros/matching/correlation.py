"""The scores of a template at every pose of a search, by FFT."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import scipy.fft

from gccg_ros.geometry import rigid
from gccg_ros.geometry.patch import resample
from gccg_ros.matching.cues import CELL_M, CHANNELS
from gccg_ros.matching.map_features import cell_grid
from gccg_ros.matching.search import Search

TEMPLATE_CELLS = 256
_GRID = cell_grid(TEMPLATE_CELLS)
_MIN_MAP_SHARE, _FULL_CREDIT_SHARE = 0.05, 0.2
_SAME_WINDOW_CELLS = 6
_WHITENING_FLOOR, _WHITENING_BINS = 0.5, 2.0


@dataclass(frozen=True)
class Template:
    features: np.ndarray
    """(channels, TEMPLATE_CELLS, TEMPLATE_CELLS). Each group of channels has unit energy, or none."""
    base_from_grid: np.ndarray
    groups: Sequence[tuple[slice, float]]
    """Channels that are scored together, and their weight."""


@dataclass(frozen=True)
class Surface:
    """Of one heading. The base's position in a cell is `-(corner + (row, column)) * CELL_M`."""

    yaw_rad: float
    corner: np.ndarray
    scores: np.ndarray
    """NaN off the map."""
    map_share: np.ndarray


def whitened(features: np.ndarray) -> np.ndarray:
    """(channels, rows, columns), with the frequencies that hold the most energy turned down.

    Those are of kerbs and lines, which fit anywhere along a road and would drown the few things
    that fit in one place only.
    """
    spectrum = scipy.fft.rfft2(features)
    power = np.fft.fftshift((spectrum.real**2 + spectrum.imag**2).sum(axis=0), axes=0)
    power = np.fft.ifftshift(cv2.GaussianBlur(power, (0, 0), _WHITENING_BINS), axes=0)
    spectrum /= np.sqrt(power + _WHITENING_FLOOR * power.mean() + 1e-12)
    return scipy.fft.irfft2(spectrum, features.shape[1:], overwrite_x=True)


def correlate(
    template: Template, window_at: Callable[[np.ndarray, int], np.ndarray], search: Search
) -> list[Surface]:
    """By rising heading. `window_at(corner, size)` gives the map's channels, then its mask.

    Each group of channels counts in its own deviations. A score is divided by the root of the
    share that lies on the map, so that a wrong pose scores alike at the map's edge and inside it.
    """
    size = scipy.fft.next_fast_len(TEMPLATE_CELLS + 2 * math.ceil(search.reach_m / CELL_M), True)
    side, turns_rad = size - TEMPLATE_CELLS + 1, search.turns_rad
    energy = sum(
        weight**2 * np.square(template.features[group]).sum(axis=0)
        for group, weight in template.groups
    )
    energy /= max(np.sum(energy), 1e-12)
    surfaces, corner, weights = {}, None, None
    middle = len(turns_rad) // 2
    for index in (*range(middle, len(turns_rad)), *range(middle - 1, -1, -1)):
        map_from_base = search.centre(turns_rad[index])
        wanted = np.rint(-map_from_base[:2, 3] / CELL_M).astype(int) - size // 2
        if corner is None or np.abs(wanted - corner).max() > _SAME_WINDOW_CELLS:
            window = window_at(corner := wanted, size)
            whole, empty = window[-1].all(), not window[-1].any()
            map_spectrum = (
                None if empty else scipy.fft.rfft2(window[:-1] if whole else window).conj()
            )
        yaw_rad = rigid.yaw_of(map_from_base)
        scores, share = np.full((2, side, side), [[[np.nan]], [[whole]]], np.float32)
        if map_spectrum is not None:
            layers = [*template.features, *([] if whole else [energy])]
            products = _spectrum(_turned(layers, template.base_from_grid, yaw_rad), size)
            products *= map_spectrum
            if not whole:
                share = _shifts(products[-1], side)
            if share.max() > _MIN_MAP_SHARE:
                weights = _weights(products, template) if weights is None else weights
                total = sum(
                    weight * product for weight, product in zip(weights, products, strict=False)
                )
                scores = _shifts(total, side) / np.sqrt(np.maximum(share, _FULL_CREDIT_SHARE))
                scores[share < _MIN_MAP_SHARE] = np.nan
        surfaces[index] = Surface(yaw_rad, corner + TEMPLATE_CELLS // 2, scores, share)
    return [surfaces[index] for index in sorted(surfaces)]


def _turned(layers: Sequence[np.ndarray], base_from_grid: np.ndarray, yaw_rad: float) -> np.ndarray:
    """Along the map's axes, and centred on the base."""
    turned_from_grid = rigid.from_planar(0, 0, yaw_rad) @ base_from_grid
    grid_from_turned = rigid.inverse(turned_from_grid)
    turned = np.stack([resample(layer, _GRID, grid_from_turned, _GRID) for layer in layers])
    (x, y), twice_rad = turned[CHANNELS["edges"]], 2 * rigid.yaw_of(turned_from_grid)
    cos, sin = math.cos(twice_rad), math.sin(twice_rad)
    turned[CHANNELS["edges"]] = x * cos + y * sin, y * cos - x * sin
    return turned


def _spectrum(layers: np.ndarray, size: int) -> np.ndarray:
    # Rows first, while the padding's rows of zeros can still be left out.
    return scipy.fft.fft(scipy.fft.rfft(layers, size), size, axis=1, overwrite_x=True)


def _shifts(product: np.ndarray, side: int) -> np.ndarray:
    return scipy.fft.irfft(scipy.fft.ifft(product.conj(), axis=0)[:side], len(product))[:, :side]


def _weights(products: np.ndarray, template: Template) -> np.ndarray:
    """For each channel. By Parseval, a product's norm is the deviation of its scores."""
    weights = np.zeros(len(template.features), np.float32)
    for group, weight in template.groups:
        product = products[group].sum(axis=0)
        weights[group] = weight / max(math.sqrt(np.square(product.view(np.float32)).sum()), 1e-6)
    return weights

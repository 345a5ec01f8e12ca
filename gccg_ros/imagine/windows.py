"""Images of any size, and edits, from a network that sees one window.

Each step is taken in overlapping windows, whose results are blended (MultiDiffusion, Bar-Tal et al.
2023). The windows lie elsewhere at every step, so a narrow overlap leaves no seam. An edit starts
from the noised photo (SDEdit), and after each step what is to be kept is put back (RePaint).
"""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
from tqdm import tqdm

from gccg_ros.imagine.conditions import Shape
from gccg_ros.imagine.edit import Edit
from gccg_ros.runtime.backend import Backend, Call
from gccg_ros.runtime.manifest import Diffusion
from gccg_ros.runtime.sampler import Sampler
from gccg_ros.runtime.schedule import signal_variance

Rasters = Mapping[str, np.ndarray]
Conditions = Callable[[Rasters], Mapping[str, np.ndarray]]
"""From one window's rasters to the inputs of the graph `condition`."""
_OVERLAP_SHARE = 0.25
_GOLDEN_SHARE = (math.sqrt(5) - 1) / 2
"""Shifts by multiples of it stay far from each other."""


class Windows:
    """Squares of `side` cells that cover a canvas, with weights that fade towards their rims."""

    def __init__(self, canvas: Shape, side: int, turn: int, needed: np.ndarray | None) -> None:
        """Each `turn` has other places. A window that has no `needed` cell is left out."""
        overlap = round(side * _OVERLAP_SHARE)
        stride, self._side, self._columns = side - overlap, side, canvas[1]
        shift = round(turn * _GOLDEN_SHARE % 1 * stride)
        tops, lefts = (
            np.unique(np.arange(-shift, cells, stride).clip(0, cells - side)).tolist()
            for cells in canvas
        )
        self._lefts = {
            top: [
                left
                for left in lefts
                if needed is None or needed[top : top + side, left : left + side].any()
            ]
            for top in tops
        }
        inside = np.minimum(np.arange(side), np.arange(side)[::-1]) + 0.5
        self._fade = np.sin(np.minimum(inside / overlap, 1, dtype=np.float32) * np.pi / 2) ** 2

    def __len__(self) -> int:
        return sum(map(len, self._lefts.values()))

    def blend(
        self, work: Callable[[int, int], np.ndarray], channels: int, scale: int = 1
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Rows of the result, as soon as no later window reads them. Zero where none was.

        `work(top, left)` gives a window's (channels, rows, columns), with `scale` to a cell.
        """
        side, fade = self._side * scale, self._fade.repeat(scale)
        weight = np.outer(fade, fade)
        sums = np.zeros((channels + 1, side, self._columns * scale), np.float32)
        tops = list(self._lefts)
        for top, following in zip(tops, [*tops[1:], tops[-1] + self._side], strict=True):
            for left in self._lefts[top]:
                own = sums[..., left * scale : left * scale + side]
                own[:-1] += work(top, left) * weight
                own[-1] += weight
            done = (following - top) * scale
            blended = sums[:-1, :done] / np.maximum(sums[-1, :done], 1e-12)
            yield slice(top * scale, following * scale), blended
            sums = np.roll(sums, -done, axis=1)
            sums[:, side - done :] = 0


class _Latent:
    """Of the whole canvas, in half precision. It is written in bands of rows.

    A `variance` is the share of the signal that the next step expects.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        seed: int,
        known: np.ndarray | None,
        redrawn: np.ndarray | None,
    ) -> None:
        """An edit has the photo's latent as `known`, and says which cells are `redrawn`."""
        self.cells, self._rng = np.zeros(shape, np.float16), np.random.default_rng(seed)
        self._known, self._redrawn = known, redrawn

    def begin(self, band: slice, variance: float) -> None:
        self.cells[:, band] = self._noised(band, variance)

    def advance(self, band: slice, own: np.ndarray, fresh: float, variance: float) -> None:
        """To a step's result, with that weight of `fresh` noise."""
        own += fresh * self._rng.standard_normal(own.shape, np.float32)
        if self._redrawn is not None:
            own = np.where(self._redrawn[band], own, self._noised(band, variance))
        self.cells[:, band] = own

    def _noised(self, band: slice, variance: float) -> np.ndarray:
        """The photo with noise, or else noise alone."""
        noise = self._rng.standard_normal(self.cells[:, band].shape, np.float32)
        if self._known is None:
            return noise
        return variance**0.5 * self._known[:, band] + (1 - variance) ** 0.5 * noise


class WindowedSampler(Sampler):
    """Besides one window's work, it holds only the image and its latent."""

    def __init__(self, backend: Backend, diffusion: Diffusion, size_px: int, share: float) -> None:
        """`size_px` is a window's side, and `share` an edit's amount."""
        diffusion = diffusion.updated({"steps": max(math.ceil(diffusion.steps * share), 1)})
        super().__init__(backend, diffusion, seed=0, share=share)
        self._variances = np.append(signal_variance(diffusion)[self._timesteps], 1.0)
        self._channels, self._side, _ = diffusion.latent_shape
        takes = backend.inputs["step"]
        self._own = {name: backend.buffer(takes[name]) for name in ("latent", "noise")}
        self._size_px, self._cell_px = size_px, size_px // self._side

    def paint(
        self, shape: Shape, rasters: Rasters, conditions: Conditions, seed: int, edit: Edit | None
    ) -> np.ndarray:
        """A uint8 RGB image. The `rasters` have its shape."""
        if edit is None and shape == (self._size_px, self._size_px):
            self.reseed(seed)
            return self.sample(**conditions(rasters))
        rows, columns = (max(math.ceil(px / self._cell_px), self._side) for px in shape)
        canvas, known, redrawn = (rows, columns), None, None
        if edit is not None:
            known, redrawn = self._encoded(edit.photo.rgb(), canvas), self._cells_of(edit.redrawn)
        turns = [Windows(canvas, self._side, step, redrawn) for step in range(len(self._timesteps))]
        latent = _Latent((self._channels, *canvas), seed, known, redrawn)
        for top in range(0, rows, self._side):
            latent.begin(slice(top, top + self._side), self._variances[0])
        self._denoise(latent, turns, rasters, conditions)
        image = self._decoded(latent.cells, turns[0], shape)
        return image if edit is None else edit.laid_on_photo(image)

    def _denoise(
        self, latent: _Latent, turns: Sequence[Windows], rasters: Rasters, conditions: Conditions
    ) -> None:
        """There is one of the `turns` for each step."""

        def condition(top: int, left: int) -> None:
            self._write(conditions({name: self._cut(r, top, left) for name, r in rasters.items()}))
            self._backend.run(self._calls[0])

        def denoise(step: int, top: int, left: int) -> np.ndarray:
            if rasters:
                condition(top, left)
            progress.update()
            return self._on_window(self._calls[1 + step], latent.cells, top, left)

        condition(0, 0)
        with tqdm(total=sum(map(len, turns)), unit="window", delay=1, disable=None) as progress:
            for step, windows in enumerate(turns):
                *_, fresh = self._weights[step]
                for band, own in windows.blend(functools.partial(denoise, step), self._channels):
                    latent.advance(band, own, fresh, self._variances[step + 1])

    def _on_window(self, call: Call, latent: np.ndarray, top: int, left: int) -> np.ndarray:
        """With no fresh noise, which must be the same in all windows that share a cell."""
        window = latent[None, :, top : top + self._side, left : left + self._side]
        self._own["latent"].write(window.astype(np.float32))
        inputs = {name: self._own.get(name, buffer) for name, buffer in call.inputs.items()}
        self._backend.run(Call(call.graph, inputs, call.output))
        return call.output.read()[0]

    def _encoded(self, photo: np.ndarray, canvas: Shape) -> np.ndarray:
        latent = np.empty((self._channels, *canvas), np.float16)
        image = self._backend.buffer(self._backend.inputs["latent"]["image"])
        call = Call("latent", {"image": image}, self._backend.output("latent"))

        def encode(top: int, left: int) -> np.ndarray:
            image.write(self._cut(photo, top, left)[None])
            self._backend.run(call)
            return call.output.read()[0]

        for band, own in Windows(canvas, self._side, 0, None).blend(encode, self._channels):
            latent[:, band] = own
        return latent

    def _decoded(self, latent: np.ndarray, windows: Windows, shape: Shape) -> np.ndarray:
        call, image = Call("decoder", {"latent": None}, self._image), np.empty((*shape, 3), "uint8")

        def decode(top: int, left: int) -> np.ndarray:
            return self._on_window(call, latent, top, left).transpose(2, 0, 1)

        for band, own in windows.blend(decode, 3, self._cell_px):
            image[band] = self._bytes(own[:, : len(image[band]), : shape[1]].transpose(1, 2, 0))
        return image

    def _cut(self, pixels: np.ndarray, top: int, left: int) -> np.ndarray:
        """A window's part, mirrored where the canvas is larger than the image."""
        part = pixels[top * self._cell_px :, left * self._cell_px :]
        part = part[: self._size_px, : self._size_px]
        missing = [(0, self._size_px - side) for side in part.shape[:2]]
        return np.pad(part, missing + [(0, 0)] * (part.ndim - 2), "symmetric")

    def _cells_of(self, pixels: np.ndarray) -> np.ndarray:
        """Whether any of a cell's pixels is true."""
        for axis in range(2):
            firsts = np.arange(0, pixels.shape[axis], self._cell_px)
            pixels = np.logical_or.reduceat(pixels, firsts, axis)
        missing = [(0, max(self._side - cells, 0)) for cells in pixels.shape]
        return np.pad(pixels, missing, "symmetric")

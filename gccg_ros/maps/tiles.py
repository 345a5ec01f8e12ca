"""Plain image files whose names tell where they lie."""

import functools
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import pyproj

from gccg_ros.errors import FrameError, GccgError
from gccg_ros.files import require_image_file
from gccg_ros.geometry.geodesy import GeoPose, LocalFrame
from gccg_ros.geometry.patch import GENERATED, SEEN

_TO_MERCATOR = pyproj.Transformer.from_crs("EPSG:4326", "EPSG:3857", always_xy=True)
_WORLD_M = 2 * np.pi * 6378137
_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp")


class XyzSheet:
    """One level of a folder of `z/x/y.png` Web Mercator tiles, with y counted from north."""

    def __init__(self, level: Path) -> None:
        self.name, self._level = str(level), level
        example = next((p for p in level.glob("*/*") if p.suffix.lower() in _SUFFIXES), None)
        if example is None:
            raise GccgError(
                f"{level} has no tiles named x/y.png or x/y.jpg. Correct the map's path."
            )
        self._tile_px = len(_tile(example))
        self.size_px = (self._tile_px << int(level.name),) * 2
        self._flipped = (level.parent / "tilemapresource.xml").exists()  # gdal2tiles' default, TMS.
        named = [name for name in (example.parent.name, example.stem) if name.isdecimal()]
        x, y = (np.array([*named, 0, 0][:2], float) + 0.5) / 2 ** int(level.name) - 0.5
        lon_deg, lat_deg = _TO_MERCATOR.transform(
            x * _WORLD_M, y * _WORLD_M * (1 if self._flipped else -1), direction="INVERSE"
        )
        self.somewhere = GeoPose(lat_deg, lon_deg)
        """The middle of one of its tiles."""

    @property
    def pixel_m(self) -> float:
        return _WORLD_M * np.cos(np.radians(self.somewhere.lat_deg)) / self.size_px[0]

    def has_tile_within(self, radius_m: float, place: GeoPose) -> bool:
        (x, y), *_ = self.pixels(np.array([place.lon_deg]), np.array([place.lat_deg]))
        y, reach = self.size_px[1] - y if self._flipped else y, radius_m / self.pixel_m
        if not np.isfinite(y):
            return False
        first, last = (np.array([[x - reach, y - reach], [x + reach, y + reach]])) // self._tile_px
        return any(
            path.stem.isdecimal() and first[1] <= int(path.stem) <= last[1]
            for column in range(int(first[0]), int(last[0]) + 1)
            for path in (self._level / str(column)).glob("*.*")
        )

    def pixels(self, lon_deg: np.ndarray, lat_deg: np.ndarray) -> np.ndarray:
        x_m, y_m = _TO_MERCATOR.transform(lon_deg, lat_deg)
        return (np.column_stack([x_m, -y_m]) / _WORLD_M + 0.5) * self.size_px

    def read(self, left: int, top: int, right: int, bottom: int, step: int) -> np.ndarray:
        side = self._tile_px
        columns = range(left // side, (right - 1) // side + 1)
        rows = range(top // side, (bottom - 1) // side + 1)
        mosaic = np.vstack([np.hstack([self._at(x, y) for x in columns]) for y in rows])
        return _reduced(mosaic[top % side :, left % side :][: bottom - top, : right - left], step)

    def _at(self, x: int, y: int) -> np.ndarray:
        y = self.size_px[1] // self._tile_px - 1 - y if self._flipped else y
        paths = (self._level / str(x) / f"{y}{suffix}" for suffix in _SUFFIXES)
        path = next(filter(Path.is_file, paths), None)
        tile = _tile(path) if path else np.zeros((self._tile_px, self._tile_px, 4), np.uint8)
        size = self._tile_px, self._tile_px
        return (
            tile if tile.shape[:2] == size else cv2.resize(tile, size, None, 0, 0, cv2.INTER_AREA)
        )


class CentredSheet:
    """A north-up picture whose centre, not its corner, is at a known position."""

    def __init__(self, path: Path, centre: GeoPose, pixel_m: float) -> None:
        self.name, self._path, self._pixel_m = str(path), path, pixel_m
        self._frame = LocalFrame(centre)

    @functools.cached_property
    def size_px(self) -> tuple[int, int]:
        height, width, _ = _tile(self._path).shape
        return width, height

    def pixels(self, lon_deg: np.ndarray, lat_deg: np.ndarray) -> np.ndarray:
        poses = [
            self._frame.to_local(GeoPose(*place)) for place in zip(lat_deg, lon_deg, strict=True)
        ]
        return np.array(poses)[:, :2, 3] * [1, -1] / self._pixel_m + np.array(self.size_px) / 2

    def read(self, left: int, top: int, right: int, bottom: int, step: int) -> np.ndarray:
        return _reduced(_tile(self._path)[top:bottom, left:right], step)


def _tile(path: Path) -> np.ndarray:
    try:
        return _decoded(path, path.stat().st_mtime_ns)
    except (OSError, SyntaxError, GccgError) as error:
        raise FrameError(f"The map tile {path} is damaged ({error}). Restore it.") from None


@functools.lru_cache(maxsize=32)
def _decoded(path: Path, _modified_ns: int) -> np.ndarray:
    require_image_file(path)
    with PIL.Image.open(path, formats=["PNG", "JPEG", "WEBP"]) as image:
        rgba = np.array(image.convert("RGBA"))
    if np.isin(alpha := rgba[::8, ::8, 3], (0, GENERATED, SEEN)).sum() < alpha.size / 2:
        rgba[..., 3] = SEEN * (rgba[..., 3] > 0)  # It was cut from imagery with infrared.
    return rgba


def _reduced(rgba: np.ndarray, step: int) -> np.ndarray:
    size = (-(-rgba.shape[1] // step), -(-rgba.shape[0] // step))
    return cv2.resize(rgba, size, interpolation=cv2.INTER_AREA)

"""A generated image, and its files, which say that they are synthetic."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from gccg_ros import files
from gccg_ros.errors import GccgError
from gccg_ros.imagine.footprint import Footprint
from gccg_ros.maps.gdal import geotiff_bytes

_MARK = {
    "synthetic": "true",
    "Software": "gccg imagine",
    "Description": "A synthetic image. It shows no real place.",
    "DigitalSourceType": "trainedAlgorithmicMedia",
}
_EDITED_MARK = _MARK | {
    "Description": "An edited image. Some or all of it is synthetic.",
    "DigitalSourceType": "compositeWithTrainedAlgorithmicMedia",
}


@dataclass(frozen=True)
class Imagined:
    image: np.ndarray
    """uint8 RGB."""
    footprint: Footprint | None
    record: dict[str, str]
    """How it was made."""
    edited: bool = False
    alpha: np.ndarray | None = None
    """That of an edited photo with transparent parts."""

    def save(self, path: str | Path) -> list[Path]:
        """A .png or a .tif. A georeferenced image gets a GeoTIFF beside its PNG."""
        paths = [path := Path(path)]
        if self.footprint is not None and path.suffix.lower() == ".png":
            paths.append(path.with_suffix(".tif"))
        for each in paths:
            require_replaceable(each)
        for each in paths:
            with files.atomic(each) as draft:
                (self._write_png if each.suffix.lower() == ".png" else self._write_tiff)(draft)
        return paths

    def _pixels(self) -> np.ndarray:
        return self.image if self.alpha is None else np.dstack([self.image, self.alpha])

    def _notes(self) -> dict[str, str]:
        return (_EDITED_MARK if self.edited else _MARK) | self.record

    def _write_png(self, path: Path) -> None:
        notes = PngImagePlugin.PngInfo()
        for key, text in self._notes().items():
            notes.add_text(key, text)
        Image.fromarray(self._pixels()).save(path, "PNG", pnginfo=notes, compress_level=2)

    def _write_tiff(self, path: Path) -> None:
        place, notes = {}, self._notes()
        if (footprint := self.footprint) is not None:
            transform = footprint.crs_from_pixel(self.image.shape[:2])
            place = {"crs": footprint.crs, "transform": transform}
        tags = notes | {"TIFFTAG_IMAGEDESCRIPTION": notes["Description"]}
        path.write_bytes(geotiff_bytes(self._pixels(), tags, **place))


def require_replaceable(path: Path) -> None:
    """Only a file that was generated may be overwritten."""
    if path.suffix.lower() not in (".png", ".tif", ".tiff"):
        raise GccgError(f"Cannot write {path}. End its name in .png or .tif.")
    if not path.exists():
        return
    try:
        with Image.open(path) as image:
            description = image.info.get("Description") or image.getexif().get(0x010E)
    except (OSError, Image.DecompressionBombError):
        description = None
    if description not in (_MARK["Description"], _EDITED_MARK["Description"]):
        raise GccgError(f"{path} exists, and 'gccg imagine' did not write it. Choose another name.")

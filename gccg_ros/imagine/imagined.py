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


@dataclass(frozen=True)
class Imagined:
    image: np.ndarray
    """uint8 RGB."""
    footprint: Footprint | None
    record: dict[str, str]
    """How it was made."""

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

    def _write_png(self, path: Path) -> None:
        notes = PngImagePlugin.PngInfo()
        for key, text in (_MARK | self.record).items():
            notes.add_text(key, text)
        Image.fromarray(self.image).save(path, "PNG", pnginfo=notes)

    def _write_tiff(self, path: Path) -> None:
        place, width = {}, self.image.shape[1]
        if self.footprint is not None:
            place = {"crs": self.footprint.crs, "transform": self.footprint.crs_from_pixel(width)}
        tags = _MARK | self.record | {"TIFFTAG_IMAGEDESCRIPTION": _MARK["Description"]}
        path.write_bytes(geotiff_bytes(self.image, tags, **place))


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
    if description != _MARK["Description"]:
        raise GccgError(f"{path} exists, and 'gccg imagine' did not write it. Choose another name.")

"""RSICD, fMoW and Million-AID as they are published, and a folder of images with captions."""

import calendar
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from gccg_ros import files
from gccg_ros.errors import GccgError
from gccg_ros.imagine.conditions import Metadata, Scene
from gccg_ros.imagine.rasters import read_raster
from gccg_ros_tools.scenes.store import Example

_IMAGES = (".jpg", ".jpeg", ".png", ".tif", ".tiff")
_SPLITS = {"train": "train", "val": "validation", "valid": "validation"}
_SPLITS |= {"validation": "validation", "test": "test"}


@dataclass(frozen=True)
class Photo:
    path: Path
    split: str
    captions: tuple[str, ...]
    label: str = ""
    metadata: dict[str, float] = field(default_factory=dict)
    """`gsd_m` is that of the file's own pixels."""
    box_px: tuple[int, ...] = ()
    """Left, top, width and height of the subject, where the image is much more than that."""

    def load(self, size_px: int) -> Example:
        footprint, metadata = None, dict(self.metadata)
        if self.path.suffix.lower().startswith(".tif"):
            raster = read_raster(self.path)
            image, footprint = raster.on_black().rgb(), raster.footprint
        else:
            image = files.read_rgb(self.path)
        if self.box_px:
            left, top, width, height = self.box_px
            side = min(round(1.5 * max(width, height, 32)), *image.shape[:2])
            corner = np.array([top + height // 2, left + width // 2]) - side // 2
            top, left = np.clip(corner, 0, np.array(image.shape[:2]) - side)
            image = image[top : top + side, left : left + side]
        if "gsd_m" in metadata:
            metadata["gsd_m"] *= float(np.sqrt(image.shape[0] * image.shape[1])) / size_px
        if footprint is not None:
            metadata |= footprint.metadata((size_px, size_px))
        shrinking = min(image.shape[:2]) > size_px
        image = cv2.resize(
            image, (size_px,) * 2, interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_CUBIC
        )
        scene = Scene(metadata=metadata)
        return Example(self.path.stem, image, self.captions, self.label, scene, footprint)


def find_photos(folder: Path, split: str) -> tuple[list[Photo], str]:
    """The photos and their credit. `split` is for those that the data set puts in none."""
    if (folder / "dataset_rsicd.json").is_file():
        reader, credit = _rsicd, "RSICD (Lu et al. 2017), for research"
    elif any(folder.glob("*/*/*/*_rgb.json")):
        reader, credit = _fmow, "Functional Map of the World (Christie et al. 2018), by its licence"
    elif any(folder.glob("train/*/**/P[0-9][0-9][0-9][0-9][0-9][0-9][0-9].*")):
        reader, credit = _million_aid, "Million-AID (Long et al. 2021), for research"
    else:
        reader = _caption_list if (folder / "captions.jsonl").is_file() else _caption_files
        credit = "Images and captions that the user supplied, under their own terms"
    try:
        photos = list(reader(folder, split))
    except (ValueError, KeyError, TypeError, IndexError) as error:
        raise GccgError(
            f"The captions or metadata in {folder} are not as published ({error!r}). "
            "Download them again."
        ) from None
    if not photos:
        raise GccgError(
            f"{folder} holds no RSICD, fMoW or Million-AID, no captions.jsonl, and no images with "
            "a .txt file of the same name. Give the data set's top folder."
        )
    return photos, credit


def _rsicd(folder: Path, split: str) -> Iterator[Photo]:
    for entry in json.loads(files.read_text(folder / "dataset_rsicd.json"))["images"]:
        path = folder / "RSICD_images" / entry["filename"]
        captions = tuple(sentence["raw"].strip() for sentence in entry["sentences"])
        yield Photo(path, _SPLITS[entry["split"]], captions, _label_in_name(path))


def _fmow(folder: Path, split: str) -> Iterator[Photo]:
    """Its test split has no categories without a further download, and is left out."""
    for part in ("train", "val"):
        for path in sorted(folder.glob(f"{part}/*/*/*_rgb.json")):
            record, label = json.loads(files.read_text(path)), path.parent.parent.name
            values = {"date": record["timestamp"][:10], "gsd_m": record["gsd"]}
            values["cloud_percent"] = record["cloud_cover"]
            if numbers := re.findall(r"-?\d+\.?\d*", record.get("raw_location", "")):
                corners = np.array(numbers, float).reshape(-1, 2)
                values["lon_deg"], values["lat_deg"] = (corners.min(0) + corners.max(0)) / 2
            metadata = Metadata.parse(values, path).known()
            # Month and cloud are each left out of one caption in five, as in the paper.
            plain = f"a satellite image of {_in_words(label)}"
            month = f" in {calendar.month_name[int(metadata['month'])]}"
            cloud = f" with {metadata['cloud_percent']:.0f}% cloud cover"
            captions = (plain + month + cloud,) * 3 + (plain + month, plain + cloud)
            box_px = tuple(record["bounding_boxes"][0]["box"])
            yield Photo(path.with_suffix(".jpg"), _SPLITS[part], captions, label, metadata, box_px)


def _million_aid(folder: Path, split: str) -> Iterator[Photo]:
    """A class is a path of two or three folders. Its test split has no labels, and is left out."""
    for path in _images(folder / "train"):
        widest, label = path.relative_to(folder / "train").parts[0], path.parent.name
        plain = f"a satellite image of {_in_words(label)}"
        yield Photo(path, "train", (plain, f"{plain}, {_in_words(widest)}"), label)


def _caption_list(folder: Path, split: str) -> Iterator[Photo]:
    listing = folder / "captions.jsonl"
    for number, line in enumerate(files.read_text(listing).split("\n"), 1):
        if not line.strip():
            continue
        try:
            entry = {key.strip().lower(): value for key, value in json.loads(line).items()}
            path, captions = folder / entry["file"], entry.get("captions") or entry["caption"]
            captions = tuple(map(_tidy, [captions] if isinstance(captions, str) else captions))
            own_split = _SPLITS[(entry.get("split") or split).strip().lower()]
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise GccgError(
                f"{listing}, line {number}: {error!r}. Write it like "
                '{"file": "a.jpg", "captions": ["a forest"], "split": "train"}.'
            ) from None
        given = {name: entry[name] for name in Metadata.model_fields if name in entry}
        metadata = Metadata.parse(given, f"{listing}, line {number}").known()
        yield Photo(path, own_split, captions, entry.get("label", _label_in_name(path)), metadata)


def _caption_files(folder: Path, split: str) -> Iterator[Photo]:
    images = _images(folder)
    texts = {p.with_suffix(""): p for p in folder.rglob("*") if p.suffix.lower() == ".txt"}
    for path in images if texts else ():
        text = texts.get(path.with_suffix(""))
        lines = files.read_text(text).splitlines() if text else []
        if not (captions := tuple(filter(None, map(_tidy, lines)))):
            raise GccgError(f"{path} has no caption. Write one in {path.with_suffix('.txt')}.")
        yield Photo(path, split, captions, "" if path.parent == folder else path.parent.name)


def _images(folder: Path) -> list[Path]:
    return sorted(p for p in folder.rglob("[!.]*") if p.suffix.lower() in _IMAGES)


def _label_in_name(path: Path) -> str:
    """RSICD names a file `<class>_<number>`, or by a bare number where it has no class."""
    return match[1].lower() if (match := re.fullmatch(r"([A-Za-z]+)_\d+", path.stem)) else ""


def _tidy(caption: str) -> str:
    return " ".join(caption.split())


def _in_words(label: str) -> str:
    return label.replace("_", " ").replace("-", " ")

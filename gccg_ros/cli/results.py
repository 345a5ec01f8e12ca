"""The output folder of `gccg run`."""

import json
import sys
from array import array
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from gccg_ros import files
from gccg_ros.calibration.verdict import State
from gccg_ros.cli.map_picture import MapPicture, map_crop
from gccg_ros.cli.poses import PoseTable
from gccg_ros.cli.report import Report
from gccg_ros.errors import GccgError
from gccg_ros.pipeline import Pipeline, Result
from gccg_ros.recordings.source import Entry
from gccg_ros.sensors.frame import Frame
from gccg_ros.survey.layers import CP_RGB, I_RGB

_PICTURES = ("cp_rsi", "i_rsi", "overhead", "mask")
_DOCUMENTS = ("summary.json", "report.html", "poses.csv")
_MARKER = ".gccg-run"
"""Lists the files that a run wrote in its folder, which are all that the next run may replace."""


class Results:
    """An earlier run's files are removed when the first frame is ready. No others are touched."""

    def __init__(self, folder: Path, source: str, pipeline: Pipeline, expected: int) -> None:
        self._folder, self._pipeline = folder, pipeline
        self._documents = _DOCUMENTS if pipeline.settings.map else _DOCUMENTS[:-1]
        self._earlier = _earlier_files(folder, self._documents)
        folder.mkdir(parents=True, exist_ok=True)
        self.frames, self.complete = 0, False
        self.skipped: list[dict[str, Any]] = []
        self._latency_ms: dict[str, array[float]] = defaultdict(lambda: array("f"))
        self._report, self._poses, self._map = Report(expected), PoseTable(), MapPicture()
        self._source = source
        self._calibration: Counter[str] = Counter()

    def skip(self, entry: Entry, reason: str) -> None:
        self.skipped.append({"frame": entry.number, "reason": reason})
        self._poses.add_without_fix(entry.number, entry.stamp_ns, "skipped")

    def add(self, number: int, frame: Frame, result: Result) -> None:
        if not self.frames:
            for path in self._earlier:
                path.unlink(missing_ok=True)
            files.write_text(self._folder / _MARKER, "\n".join(self._documents) + "\n")
        conditions, overhead, fix = (
            result.observation.conditions.layers,
            result.overhead,
            result.fix,
        )
        images = (conditions[..., CP_RGB], conditions[..., I_RGB], overhead.image, overhead.mask)
        names = [f"{name}/{number:010d}.png" for name in _PICTURES]
        with (self._folder / _MARKER).open("a") as marker:
            print(*names, file=marker)
        with files.uninterrupted():
            for name, image in zip(names, images, strict=True):
                files.write_image(self._folder / name, image)
            for stage, duration_ms in result.latency_ms.items():
                self._latency_ms[stage].append(duration_ms)
            if fix is None:
                self._poses.add_without_fix(number, frame.stamp_ns, "no_start")
            else:
                self._poses.add(number, fix)
                self._map.note(fix, result.observation)
            if self.frames % self._report.stride == 0:
                self._show(number, dict(zip(_PICTURES, images, strict=True)), frame, result)
            self.frames += 1
        self._calibration[result.calibration.state.value] += 1
        if result.calibration.problem and self._calibration[State.BAD.value] == 1:
            tqdm.write(f"Frame {number}: {result.calibration.problem}", sys.stderr)

    def close(self) -> None:
        """Write the summary, the poses and the report of the frames so far, if there are any."""
        if not self.frames:
            return
        generator, settings = self._pipeline.generator, self._pipeline.settings
        summary = {
            "frames": self.frames,
            "skipped": self.skipped,
            "complete": self.complete,
            "source": self._source,
            "model": generator.manifest.name,
            "backend": generator.backend.name,
            "device": generator.backend.device,
            "precision": generator.backend.precision,
            "steps": generator.diffusion.steps,
            "grid": generator.manifest.layout.grid.model_dump(),
            "calibration": self._calibration,
            "latency_ms": {
                stage: {f"p{p}": round(float(np.percentile(times_ms, p)), 2) for p in (50, 95)}
                for stage, times_ms in self._latency_ms.items()
            },
            # A URL's query or user name may be a key, and results get shared.
            "settings": settings.model_dump(
                mode="json", exclude={"map"} if "://" in settings.map else None
            ),
        }
        with files.uninterrupted():
            if settings.map:
                summary |= {"accepted": self._poses.accepted, "reasons": self._poses.reasons}
                files.write_text(self._folder / "poses.csv", self._poses.text())
            files.write_text(self._folder / "summary.json", json.dumps(summary, indent=2) + "\n")
            self._report.write(self._folder / "report.html", summary)

    def closing_line(self) -> str:
        accepted = f", {self._poses.accepted} poses accepted" * bool(self._pipeline.settings.map)
        counts = f"{self.frames} frames, {len(self.skipped)} skipped{accepted}"
        return f"{counts}. Report: {(self._folder / 'report.html').absolute()}"

    def _show(
        self, number: int, pictures: dict[str, np.ndarray], frame: Frame, result: Result
    ) -> None:
        caption = f"scans {result.observation.scans}, {result.latency_ms['total']:.0f} ms"
        if result.fix is not None and (localizer := self._pipeline.localizer) is not None:
            pictures["map"] = self._map.draw(localizer, result.fix)
            pictures["crop"] = map_crop(localizer, result.fix, result.observation)
            caption += f", {result.fix.reason.value}"
        self._report.add(number, caption, {"camera": frame.images[0].rgb, **pictures})


def _earlier_files(folder: Path, documents: tuple[str, ...]) -> list[Path]:
    """An earlier run's files. Refuses a folder with others under a name that we may write."""
    marker = folder / _MARKER
    listed = set(marker.read_text().split()) if marker.is_file() else set()
    patterns = [f"{name}/{'[0-9]' * 10}.png" for name in _PICTURES]
    earlier = []
    for path in sorted(p for pattern in (*patterns, *_DOCUMENTS) for p in folder.glob(pattern)):
        if path.relative_to(folder).as_posix() in listed:
            earlier.append(path)
        elif path.suffix == ".png" or path.name in documents:
            raise GccgError(
                f"{path} was not written by 'gccg run', and could be overwritten. "
                "Choose another --out."
            )
    return earlier

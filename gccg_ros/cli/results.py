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
from gccg_ros.cli import poses
from gccg_ros.cli.map_picture import MapPicture
from gccg_ros.cli.playback import Playback
from gccg_ros.cli.report import Report
from gccg_ros.cli.route_view import route_view
from gccg_ros.errors import GccgError
from gccg_ros.geometry.geodesy import GeoPose, LocalFrame
from gccg_ros.pipeline import Result
from gccg_ros.recordings.source import Entry
from gccg_ros.sensors.frame import Frame
from gccg_ros.survey.layers import CP_RGB, I_RGB

_PICTURES = ("cp_rsi", "i_rsi", "overhead", "mask")
_DOCUMENTS = (
    "summary.json",
    "report.html",
    "poses.csv",
    "trajectory.tum",
    "truth.tum",
    "track.geojson",
)
_MARKER = ".gccg-run"
"""Lists the files that a run wrote in its folder, which are all that the next run may replace."""


class Results:
    """An earlier run's files are removed when the first frame is ready. No others are touched."""

    def __init__(self, folder: Path, playback: Playback, record: Path | None) -> None:
        self._folder, self._playback, self._pipeline = folder, playback, playback.pipeline
        self._map_frame = self._pipeline.settings.map_frame_on_earth()
        self._documents = _DOCUMENTS if playback.imagery else _DOCUMENTS[:2]
        self._earlier = _earlier_files(folder, self._documents)
        self._recorder = None
        if record:
            from gccg_ros.cli.recorder import Recorder

            self._recorder = Recorder(record)
        folder.mkdir(parents=True, exist_ok=True)
        self.frames, self.complete = 0, False
        self.skipped: list[dict[str, Any]] = []
        self._latency_ms: dict[str, array[float]] = defaultdict(lambda: array("f"))
        self._report, self._map = Report(playback.source.count(playback.frames)), MapPicture()
        self._rows: list[poses.Row] = []
        self._calibration: Counter[str] = Counter()
        self._faults: Counter[str] = Counter()

    def skip(self, entry: Entry, reason: str) -> None:
        self.skipped.append({"frame": entry.number, "reason": reason})
        localizer, stamp_ns = self._pipeline.localizer, entry.stamp_ns
        estimate = localizer.coast(stamp_ns) if localizer and stamp_ns is not None else None
        self._add_row(entry.number, stamp_ns, "skipped", estimate)

    def add(self, number: int, frame: Frame, result: Result) -> None:
        if (fix := result.fix) is None or (localizer := self._pipeline.localizer) is None:
            self._add_row(number, frame.stamp_ns, "no_start", None)
        else:
            self._add_row(number, frame.stamp_ns, fix.reason.value, (fix.pose, fix.covariance))
            self._map.note(fix, result.observation, localizer)
        if self._recorder is not None:
            self._recorder.add(
                result, self._map_frame, self._rows[-1].truth if self._rows else None
            )
        self._calibration[result.calibration.state.value] += 1
        if result.calibration.problem and self._calibration[State.BAD.value] == 1:
            tqdm.write(f"Frame {number}: {result.calibration.problem}", sys.stderr)
        if frame.faults and not frame.images:  # Its sweep has served, but it has no picture.
            self.skipped.append({"frame": number, "reason": frame.faults[0]})
        else:
            self._faults.update(result.faults)
            self._add_pictures(number, frame, result)

    def _add_row(
        self,
        number: int,
        stamp_ns: int | None,
        reason: str,
        estimate: tuple[GeoPose, np.ndarray] | None,
    ) -> None:
        if self._pipeline.localizer is None:
            return
        if self._map_frame is None and estimate is not None:
            self._map_frame = LocalFrame(self._pipeline.localizer.first_place or estimate[0])
        truth = None if stamp_ns is None else self._playback.truth.at(stamp_ns)
        self._rows.append(poses.Row(number, stamp_ns, reason, estimate, truth))
        if self.frames:
            files.append_text(self._folder / "poses.csv", poses.csv_line(self._rows[-1]))

    def _add_pictures(self, number: int, frame: Frame, result: Result) -> None:
        if not self.frames:
            for path in self._earlier:
                path.unlink(missing_ok=True)
            files.write_text(self._folder / _MARKER, "\n".join(self._documents) + "\n")
            if self._rows:
                files.write_text(self._folder / "poses.csv", poses.as_csv(self._rows))
        conditions, overhead = result.observation.conditions.layers, result.overhead
        images = (conditions[..., CP_RGB], conditions[..., I_RGB], overhead.image, overhead.mask)
        names = [f"{name}/{number:010d}.png" for name in _PICTURES]
        files.append_text(self._folder / _MARKER, " ".join(names) + "\n")
        with files.uninterrupted():
            for name, image in zip(names, images, strict=True):
                files.write_image(self._folder / name, image)
            for stage, duration_ms in result.latency_ms.items():
                self._latency_ms[stage].append(duration_ms)
            if self.frames % self._report.stride == 0:
                self._show(number, dict(zip(_PICTURES, images, strict=True)), frame, result)
            self.frames += 1

    def close(self) -> None:
        """Write the summary, the poses and the report of the frames so far, if there are any."""
        if self._recorder is not None:
            self._recorder.close()
        if not self.frames:
            return
        generator, settings = self._pipeline.generator, self._pipeline.settings
        summary = {
            "frames": self.frames,
            "skipped": self.skipped,
            "complete": self.complete,
            "faults": self._faults,
            "source": self._playback.source.name,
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
            route = None
            if (imagery := self._playback.imagery) is not None:
                summary |= self._write_poses()
            files.write_text(self._folder / "summary.json", json.dumps(summary, indent=2) + "\n")
            if imagery is not None:
                route = route_view(self._rows, imagery)
            self._report.write(self._folder / "report.html", summary, route)

    def closing_line(self) -> str:
        counts = f"{self.frames} frames, {len(self.skipped)} skipped"
        if self._rows:
            counts += f". Poses: {poses.verdicts_in_words(self._rows)}"
        return f"{counts}. Report: {(self._folder / 'report.html').absolute()}"

    def _write_poses(self) -> dict[str, Any]:
        """Returns their part of the summary."""
        rows, frame, summary = self._rows, self._map_frame, poses.summary_of(self._rows)
        texts = {"track.geojson": poses.as_geojson(rows)}
        if frame is not None:
            summary["datum"] = {"lat": frame.datum.lat_deg, "lon": frame.datum.lon_deg}
            estimates = [(row.stamp_ns, row.estimate[0] if row.estimate else None) for row in rows]
            texts["trajectory.tum"] = poses.as_tum(estimates, frame)
            texts["truth.tum"] = poses.as_tum([(row.stamp_ns, row.truth) for row in rows], frame)
        if (localizer := self._pipeline.localizer) and localizer.last:
            summary["map_offset_m"] = localizer.last.map_offset_m.round(3).tolist()
        for name, text in texts.items():
            if text:
                files.write_text(self._folder / name, text)
        return summary

    def _show(
        self, number: int, pictures: dict[str, np.ndarray], frame: Frame, result: Result
    ) -> None:
        caption = f"scans {result.observation.scans}, {result.latency_ms['total']:.0f} ms"
        if result.fix is not None:
            pictures |= {"map": self._map.draw(), "crop": self._map.crop()}
            caption += f", {result.fix.reason.value}"
        camera = {"camera": frame.images[0].rgb} if frame.images else {}
        self._report.add(number, caption, camera | pictures)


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

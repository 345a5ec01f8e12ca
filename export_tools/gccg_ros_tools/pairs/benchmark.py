"""The split lists of the cross-view benchmark (Shi and Li, HighlyAccurate)."""

import logging
import math
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gccg_ros.errors import GccgError
from gccg_ros.files import read_text
from gccg_ros.geometry import rigid
from gccg_ros.geometry.geodesy import GeoPose, LocalFrame

_log = logging.getLogger(__name__)
_KITTI = re.compile(r"(\d{4}_\d\d_\d\d/[\w]+_sync)/(\d{10})\.png", re.IGNORECASE)
_FORD = re.compile(r"(\d{16})\.(?:txt|png)", re.IGNORECASE)
_SHIFT_M, _TURN_DEG = 20.0, 10.0
_GPS_FROM_CAMERA = rigid.from_euler([1.08, -0.26, 0])
_FORD_TRAINING_LIST = "grd_sat_quaternion_latlon.txt"
_FORD_TRAINING_ROWS = {
    "2017-10-26/v2/log1": [(4500, 8500)],
    "2017-10-26/v2/log2": [(0, 3150), (6000, 9200), (11000, 15000)],
    "2017-08-04/v2/log3": [(0, 1500)],
    "2017-10-26/v2/log4": [(0, 7466)],
    "2017-08-04/v2/log5": [(0, 3200), (5300, 9900), (10500, 11130)],
    "2017-08-04/v2/log6": [(1000, 3500), (4500, 5000), (7000, 7857)],
}
"""The benchmark trains on only these rows of each log's list."""


@dataclass(frozen=True)
class Row:
    drive: str
    """A KITTI drive's path below the data set's root; empty for Ford."""
    key: int
    """KITTI's frame number, or the stamp of Ford's image in nanoseconds."""
    offsets: tuple[float, ...]
    """A test list's shifts along and across the road, and its rotation, each from -1 to 1."""
    base_from_centre: np.ndarray = field(default_factory=_GPS_FROM_CAMERA.copy, compare=False)
    """What the crop is centred on: KITTI's camera, or Ford's body."""

    def prior(self, truth: GeoPose) -> GeoPose:
        """The pose at which the benchmark's crop is taken. Its loader negates the listed shifts."""
        ahead, left, turn = self.offsets
        error = rigid.from_euler(
            [-ahead * _SHIFT_M, -left * _SHIFT_M, 0], -math.radians(turn * _TURN_DEG)
        )
        frame = LocalFrame(truth)
        camera = frame.to_local(truth) @ self.base_from_centre @ error
        return frame.to_earth(camera @ rigid.inverse(self.base_from_centre))


def read_split_list(path: Path) -> list[Row]:
    rows = []
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        if not (words := line.split()):
            continue
        kitti, ford = _KITTI.fullmatch(words[0].replace("\\", "/")), _FORD.fullmatch(words[0])
        try:
            numbers = tuple(map(float, words[1:]))
            if kitti and len(numbers) in (0, 3) and all(abs(value) <= 1 for value in numbers):
                rows.append(Row(kitti[1].lower(), int(kitti[2]), numbers))
            elif ford:  # After its pose and its tile come the shifts across and along.
                offsets = (numbers[9], numbers[8], numbers[10]) if len(numbers) == 11 else ()
                rows.append(Row("", int(ford[1]) * 1000, offsets, np.eye(4)))
            else:
                raise ValueError
        except ValueError:
            raise GccgError(
                f"{path}, line {number}: '{line[:80]}' is not a row of a split list. A row is "
                "DATE/DRIVE/FRAME.png, then none or three numbers from -1 to 1, between spaces."
            ) from None
    if not rows:
        raise GccgError(f"{path} lists no frames. Give one of the benchmark's split lists.")
    log = "/".join(path.absolute().parts[-4:-1]).lower()
    if path.name == _FORD_TRAINING_LIST and log in _FORD_TRAINING_ROWS:
        return [row for first, stop in _FORD_TRAINING_ROWS[log] for row in rows[first:stop]]
    return rows


def by_source(root: Path, rows: list[Row]) -> dict[Path, dict[int, Row]]:
    """The rows by key, for each listed drive that is at or below `root`."""
    drives: dict[str, dict[int, Row]] = {}
    for row in rows:
        drives.setdefault(row.drive, {})[row.key] = row
    found, root = {}, root.resolve()
    for drive, its_rows in drives.items():
        name = Path(drive).name
        places = [root] if name in ("", root.name) else [root / drive, root / name]
        if place := next(filter(Path.exists, places), None):
            found[place] = its_rows
    if not found:
        raise GccgError(
            f"None of the list's drives is in {root}. Give the folder of KITTI's dates."
        )
    if missing := len(rows) - sum(map(len, found.values())):
        _log.warning(
            "%d of the list's %d rows are repeated or not in %s.", missing, len(rows), root
        )
    return found

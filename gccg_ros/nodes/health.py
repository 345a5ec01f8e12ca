"""A node's counts and problems, as a diagnostic status and in the log."""

import time
from collections import Counter
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus, KeyValue

_LOG_EVERY_S = 5.0
_ERROR_LASTS_S = 2.0


class Fault(str):
    """A problem that is an ERROR, such as a dead sensor or a lost pose. Others are warnings."""


class Health:
    def __init__(self, name: str, logger: Any) -> None:
        self._name, self._logger = name, logger
        self.counts = Counter(published=0, failed=0)
        self._last_error, self._failed_s = "", -float("inf")
        self._logged_s = dict.fromkeys(("error", "warning"), -float("inf"))

    def fail(self, reason: str) -> None:
        """One frame is lost."""
        self.counts["failed"] += 1
        self.report(reason)

    def report(self, reason: str) -> None:
        """An error that lasts for a moment."""
        self._last_error, self._failed_s = reason, time.monotonic()
        if self._due("error"):
            self._logger.error(reason)

    def status(self, values: dict[str, object], problems: list[str]) -> DiagnosticStatus:
        level = DiagnosticStatus.WARN if problems else DiagnosticStatus.OK
        if any(isinstance(problem, Fault) for problem in problems):
            level = DiagnosticStatus.ERROR
        if problems and self._due("warning"):
            self._logger.warning(" ".join(problems))
        if time.monotonic() - self._failed_s < _ERROR_LASTS_S:
            level, problems = DiagnosticStatus.ERROR, [self._last_error, *problems]
        values = {**self.counts, **values, "last error": self._last_error}
        return DiagnosticStatus(
            level=level,
            name=self._name,
            message=" ".join(dict.fromkeys(problems)) or "OK",
            hardware_id="gccg_ros",
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )

    def _due(self, kind: str) -> bool:
        due = time.monotonic() - self._logged_s[kind] > _LOG_EVERY_S
        if due:
            self._logged_s[kind] = time.monotonic()
        return due

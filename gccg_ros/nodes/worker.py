"""A thread that always works on the newest item."""

import threading
import traceback
from collections.abc import Callable
from typing import Generic, TypeVar

from gccg_ros.errors import GccgError

T = TypeVar("T")


class NewestWorker(Generic[T]):
    """An item that is still waiting when the next one comes is dropped, and counted."""

    def __init__(
        self,
        work: Callable[[T], None],
        fail: Callable[[str], None],
        merge: Callable[[T, T], T] = lambda _, newest: newest,
    ) -> None:
        """`merge` may save something of a dropped item in the newest."""
        self.dropped = 0
        self._work, self._fail, self._merge = work, fail, merge
        self._waiting: T | None = None
        self._closed = False
        self._change = threading.Condition()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def offer(self, item: T) -> None:
        with self._change:
            self.dropped += self._waiting is not None
            self._waiting = item if self._waiting is None else self._merge(self._waiting, item)
            self._change.notify()

    def close(self) -> None:
        with self._change:
            self._closed = True
            self._change.notify()
        self._thread.join()

    def _serve(self) -> None:
        while True:
            with self._change:
                self._change.wait_for(lambda: self._closed or self._waiting is not None)
                item, self._waiting = self._waiting, None
                if self._closed or item is None:
                    return
            try:
                self._work(item)
            except GccgError as error:
                self._fail(str(error))
            except Exception:  # A fault of ours must not end the thread unseen.
                self._fail(traceback.format_exc())

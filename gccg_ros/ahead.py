"""Lets a stage work on the next items while its results are being used."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import cv2

A = TypeVar("A")
B = TypeVar("B")


def give_opencv_one_thread() -> None:
    """For the whole process. The stages have threads of their own, and OpenCV would split its work
    only while they are idle, which makes a result's last bits depend on timing."""
    cv2.setNumThreads(1)


def ahead(work: Callable[[A], B], items: Iterable[A], count: int = 2) -> Iterator[B]:
    """As `map`, errors and their order included, but with `work` on one thread of its own."""
    pending: deque[Future[B]] = deque()
    thread, remaining, failure = ThreadPoolExecutor(1, "ahead"), iter(items), None
    try:
        while True:
            try:
                pending.append(thread.submit(work, next(remaining)))
            except Exception as error:
                failure = error
                break
            if len(pending) > count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        thread.shutdown(cancel_futures=True)
    if not isinstance(failure, StopIteration):
        raise failure

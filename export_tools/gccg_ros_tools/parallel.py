"""Run calls in worker processes, with a progress bar."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import TypeVar

import cv2
from tqdm import tqdm

T = TypeVar("T")


def in_parallel(calls: Sequence[Callable[[], T]], workers: int) -> Iterator[T]:
    """The results in order. A call is a `functools.partial` of a module's function."""
    if min(workers, len(calls)) <= 1:
        yield from (call() for call in tqdm(calls, unit="job", disable=None))
        return
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker)
    try:
        futures = [pool.submit(call) for call in calls]
        yield from (future.result() for future in tqdm(futures, unit="job", disable=None))
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    cv2.setNumThreads(1)
    os.environ["OMP_NUM_THREADS"] = "1"  # For torch, if a call comes to import it.
    threading.Thread(target=_end_with_the_parent, daemon=True).start()


def _end_with_the_parent() -> None:
    """One that was killed cannot end its workers, which would wait for ever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)

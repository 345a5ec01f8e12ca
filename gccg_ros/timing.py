"""How long each stage of a frame takes."""

import contextlib
import time
from collections.abc import Iterator


@contextlib.contextmanager
def timed(latency_ms: dict[str, float], stage: str) -> Iterator[None]:
    """Adds the block's duration to the stage's."""
    started_s = time.perf_counter()
    yield
    latency_ms[stage] = latency_ms.get(stage, 0.0) + (time.perf_counter() - started_s) * 1e3

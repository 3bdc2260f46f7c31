"""When liveprof's own process collects garbage.

A tick or a frame makes thousands of tuples but few cycles, so young collections can be rare. Full
ones must still happen, since each worker that ends leaves some old cycles behind.
"""

import contextlib
import gc
import threading
import time
from collections.abc import Iterator

from liveprof import faults

THRESHOLDS = (20_000, 3, 1)
SHARE_FOR_FULL_COLLECTIONS = 0.002
LEAST_SECONDS_BETWEEN = 5.0
_NEVER = 2**30


def collect_seldom() -> None:
    gc.set_threshold(*THRESHOLDS)


@contextlib.contextmanager
def collecting_by_cost() -> Iterator[None]:
    """Spaces full collections by how long the last one took, because each holds up the keys."""
    has_ended, before = threading.Event(), gc.get_threshold()

    def collect_now_and_then() -> None:
        cost = 0.0
        while not has_ended.wait(max(cost / SHARE_FOR_FULL_COLLECTIONS, LEAST_SECONDS_BETWEEN)):
            began = time.thread_time()
            gc.collect()
            cost = time.thread_time() - began

    gc.freeze()
    gc.set_threshold(THRESHOLDS[0], _NEVER, _NEVER)
    faults.start_thread("garbage", collect_now_and_then)
    try:
        yield
    finally:
        has_ended.set()
        gc.set_threshold(*before)

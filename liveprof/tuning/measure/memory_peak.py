"""The peak memory of a trial with several processes. The kernel keeps only that of the largest."""

import contextlib
import time
from collections.abc import Callable, Iterator

import psutil

POLL_SECONDS = 0.5
MAX_COST = 0.01  # As a share of a core. More would slow the pairs that use every core.
GROWTH = 1.05


class _RateLimit:
    """Spaces out the runs of a job, so that it costs no more than `MAX_COST`."""

    def __init__(self) -> None:
        self._next = 0.0

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._next

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        started = time.thread_time()
        yield
        cost = time.thread_time() - started
        self._next = time.monotonic() + max(POLL_SECONDS, cost / MAX_COST)


class MemoryPeak:
    """Pages that forked workers share count once."""

    def __init__(self, keeper: int) -> None:
        self.bytes = 0
        self._keeper = keeper
        self._resident = 0  # When the proportional size was last read.
        self._listing, self._measuring = _RateLimit(), _RateLimit()

    def poll(self) -> None:
        if not self._listing.is_due:
            return
        family = []
        with self._listing.running(), contextlib.suppress(psutil.Error):
            family = psutil.Process(self._keeper).children(recursive=True)
        if len(family) < 2:
            return
        # The proportional size takes a walk over all page tables. The resident size is free, and
        # shows any growth but that from writing to shared pages.
        resident = _sum(family, lambda each: each.memory_info().rss)
        if self._measuring.is_due or resident > self._resident * GROWTH:
            self._resident = resident
            with self._measuring.running():
                self.bytes = max(self.bytes, _sum(family, lambda each: each.memory_full_info().pss))


def _sum(family: list[psutil.Process], size_of: Callable[[psutil.Process], int]) -> int:
    total = 0
    for process in family:
        with contextlib.suppress(psutil.Error):
            total += size_of(process)
    return total

"""Counters, over the whole run and over a rolling window."""

from collections import deque
from collections.abc import Hashable, Iterable, Mapping
from enum import Enum, auto
from typing import Generic, NamedTuple, TypeVar

from liveprof.analysis.snapshot import Period
from liveprof.protocol.clock import SECOND

WINDOW = 10 * SECOND
MAX_ENTRIES = 1024  # In the window. Only a source that floods us has more.

KeyT = TypeVar("KeyT", bound=Hashable)


class Reading(Enum):
    """What the counters in a batch mean."""

    CHANGE = auto()
    TOTAL = auto()  # Of an epoch that we know: anything beyond our own sums was missed.
    BASELINE = auto()  # Of a new epoch: all of it came before we looked.


class Moment(NamedTuple):
    time: int
    reading: Reading


class Ledger(Generic[KeyT]):
    def __init__(self) -> None:
        self._total: dict[KeyT, int] = {}
        self._recent: dict[KeyT, int] = {}
        self._before_us: dict[KeyT, int] = {}
        self.entries: deque[tuple[int, dict[KeyT, int]]] = deque()

    def __getitem__(self, period: Period) -> Mapping[KeyT, int]:
        """Keys at zero are absent."""
        return self._recent if period is Period.RECENT else self._total

    def in_epoch(self, key: KeyT) -> int:
        """The source's own total, which includes what came before we looked."""
        return self._total.get(key, 0) + self._before_us.get(key, 0)

    def record(self, moment: Moment, counts: Iterable[tuple[KeyT, int]]) -> None:
        if moment.reading is Reading.BASELINE:
            self._before_us = {key: -total for key, total in self._total.items()}
            self._before_us |= {key: count - self._total.get(key, 0) for key, count in counts}
            return
        if moment.reading is Reading.TOTAL:
            counts = [(key, count - self.in_epoch(key)) for key, count in counts]
        changes = {key: count for key, count in counts if count > 0}
        total, recent = self._total, self._recent
        for key, count in changes.items():
            total[key] = total.get(key, 0) + count
            recent[key] = recent.get(key, 0) + count
        if changes:
            self.entries.append((moment.time, changes))

    def advance(self, time: int) -> None:
        entries, recent = self.entries, self._recent
        while entries and (entries[0][0] <= time - WINDOW or len(entries) > MAX_ENTRIES):
            for key, count in entries.popleft()[1].items():
                if left := recent[key] - count:
                    recent[key] = left
                else:
                    del recent[key]

    def forget(self, key: KeyT) -> None:
        for counts in (self._total, self._recent, self._before_us, *(c for _, c in self.entries)):
            counts.pop(key, None)


def per_second(count: float, span: int) -> float | None:
    return count * SECOND / span if span else None

"""Counters, over the whole run and over a rolling window."""

from collections import deque
from collections.abc import Hashable, Iterable, Mapping
from enum import Enum, auto
from typing import Generic, NamedTuple, TypeVar

from liveprof.analysis.model.snapshot import Period
from liveprof.protocol.clock import SECOND

WINDOW = 10 * SECOND
MAX_ENTRIES = 1024  # In the window. Only a source that floods us has more.

KeyT = TypeVar("KeyT", bound=Hashable)


class Reading(Enum):
    """What the counters in a batch mean."""

    CHANGE = auto()
    TOTAL = auto()  # Of an epoch that we know: anything beyond our own sums was missed.
    BASELINE = auto()  # Of a new epoch: all of it came before we looked.
    PAST = auto()  # Ours, but from before the window.


class BatchContext(NamedTuple):
    time: int
    reading: Reading


class WindowedCounter(Generic[KeyT]):
    def __init__(self) -> None:
        self._total: dict[KeyT, int] = {}
        self._before_us: dict[KeyT, int] = {}
        # The window is only summed when somebody looks. A seek passes many that nobody does.
        self._recent: dict[KeyT, int] = {}
        self._summed: deque[tuple[int, dict[KeyT, int]]] = deque()
        self._unsummed: deque[tuple[int, dict[KeyT, int]]] = deque()

    def __getitem__(self, period: Period) -> Mapping[KeyT, int]:
        """Keys at zero are absent."""
        if period is Period.TOTAL:
            return self._total
        while self._unsummed:
            self._summed.append(self._unsummed.popleft())
            _add(self._recent, self._summed[-1][1])
        return self._recent

    def in_epoch(self, key: KeyT) -> int:
        """The source's own total, which includes what came before we looked."""
        return self._total.get(key, 0) + self._before_us.get(key, 0)

    def restated(self, reading: Reading) -> Mapping[KeyT, int]:
        """What a new ledger must record: our own totals as the past, then a baseline."""
        if reading is Reading.PAST:
            return self._total
        return {key: n for key in self._total | self._before_us if (n := self.in_epoch(key))}

    def record(self, moment: BatchContext, counts: Iterable[tuple[KeyT, int]]) -> None:
        if moment.reading is Reading.BASELINE:
            self._before_us = {key: -total for key, total in self._total.items()}
            self._before_us |= {key: count - self._total.get(key, 0) for key, count in counts}
            return
        if moment.reading is Reading.TOTAL:
            counts = [(key, count - self.in_epoch(key)) for key, count in counts]
        self.add(moment, {key: count for key, count in counts if count > 0})

    def add(self, moment: BatchContext, changes: dict[KeyT, int]) -> None:
        """It keeps `changes`, which are all above zero."""
        _add(self._total, changes)
        if changes and moment.reading is not Reading.PAST:
            self._unsummed.append((moment.time, changes))

    def advance(self, time: int) -> None:
        summed, unsummed, recent = self._summed, self._unsummed, self._recent
        while entries := summed or unsummed:
            if entries[0][0] > time - WINDOW and len(summed) + len(unsummed) <= MAX_ENTRIES:
                return
            _, changes = entries.popleft()
            for key, count in changes.items() if entries is summed else ():
                if left := recent[key] - count:
                    recent[key] = left
                else:
                    del recent[key]

    def forget(self, key: KeyT) -> None:
        entries = (changes for _, changes in (*self._summed, *self._unsummed))
        for counts in (self._total, self._recent, self._before_us, *entries):
            counts.pop(key, None)


def _add(sums: dict[KeyT, int], changes: dict[KeyT, int]) -> None:
    known = sums.get
    for key, count in changes.items():
        sums[key] = known(key, 0) + count


def per_second(count: float, span: int) -> float | None:
    return count * SECOND / span if span else None

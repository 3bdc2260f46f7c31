from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from liveprof.analysis.model.basics import Period
from liveprof.analysis.windows.window import MAX_ENTRIES, WINDOW, BatchContext, Meaning

Counts = dict[Any, int]


class Sums:
    """A column of numbers that add up."""

    __slots__ = ("_before_us", "_entries", "_recent", "_summed", "_total")

    def __init__(self) -> None:
        self._total: Counts = {}
        self._before_us: Counts = {}
        # The window is only summed when somebody looks. A seek passes many that nobody looks at.
        self._recent: Counts = {}
        self._entries: list[tuple[int, Counts]] = []  # A deque would take 600 bytes, even if empty.
        self._summed = 0  # How many of the first entries are in `_recent`.

    def add(self, context: BatchContext, values: Iterable[tuple[Hashable, int | None]]) -> None:
        counts = {key: count for key, count in values if count}
        if context.meaning is Meaning.BASELINE:
            self._before_us = {key: -total for key, total in self._total.items()}
            self._before_us |= {key: count - self.total(key) for key, count in counts.items()}
            return
        if context.meaning is Meaning.TOTAL:
            missed = ((key, count - self.in_epoch(key)) for key, count in counts.items())
            counts = {key: count for key, count in missed if count > 0}
        _add(self._total, counts)
        if counts and context.meaning is not Meaning.PAST:
            self._entries.append((context.time, counts))

    def advance(self, time: int) -> None:
        entries, recent, old = self._entries, self._recent, max(len(self._entries) - MAX_ENTRIES, 0)
        while old < len(entries) and entries[old][0] <= time - WINDOW:
            old += 1
        for _, changes in entries[: min(old, self._summed)]:
            for key, count in changes.items():
                if left := recent[key] - count:
                    recent[key] = left
                else:
                    del recent[key]
        del entries[:old]
        self._summed = max(self._summed - old, 0)

    def over(self, period: Period) -> Counts:
        if period is Period.TOTAL:
            return dict(self._total)
        for _, changes in self._entries[self._summed :]:
            _add(self._recent, changes)
        self._summed = len(self._entries)
        return dict(self._recent)

    def total(self, key: Hashable) -> int:
        return self._total.get(key, 0)

    def in_epoch(self, key: Hashable) -> int:
        return self._total.get(key, 0) + self._before_us.get(key, 0)

    def all_in_epoch(self) -> Counts:
        keys = self._total | self._before_us
        return {key: count for key in keys if (count := self.in_epoch(key))}

    def forget(self, key: Hashable) -> None:
        entries = (changes for _, changes in self._entries)
        for counts in (self._total, self._recent, self._before_us, *entries):
            counts.pop(key, None)


def _add(sums: Counts, changes: Mapping[Any, int]) -> None:
    known = sums.get
    for key, count in changes.items():
        sums[key] = known(key, 0) + count

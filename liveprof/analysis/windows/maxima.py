from collections import deque
from collections.abc import Hashable, Iterable
from typing import Any

from liveprof.analysis.model.basics import Period
from liveprof.analysis.windows.window import MAX_ENTRIES, WINDOW, BatchContext, Meaning

Values = dict[Any, int]


class Maxima:
    """A column of which the largest value counts."""

    def __init__(self) -> None:
        self._total: Values = {}
        self._in_epoch: Values = {}
        self._recent: deque[tuple[int, Values]] = deque(maxlen=MAX_ENTRIES)

    def add(self, context: BatchContext, values: Iterable[tuple[Hashable, int]]) -> None:
        seen = dict(values)
        if context.meaning is Meaning.BASELINE:
            self._in_epoch = seen
            return
        if context.meaning is Meaning.TOTAL:
            # A maximum cannot be subtracted. Only one above all that we have seen was missed.
            seen = {key: value for key, value in seen.items() if value > self.in_epoch(key)}
        _raise_to(self._in_epoch, seen)
        _raise_to(self._total, seen)
        if seen and context.meaning is not Meaning.PAST:
            self._recent.append((context.time, seen))

    def advance(self, time: int) -> None:
        while self._recent and self._recent[0][0] <= time - WINDOW:
            self._recent.popleft()

    def over(self, period: Period) -> Values:
        if period is Period.TOTAL:
            return dict(self._total)
        maxima: Values = {}
        for _, seen in self._recent:
            _raise_to(maxima, seen)
        return maxima

    def total(self, key: Hashable) -> int:
        return self._total.get(key, 0)

    def in_epoch(self, key: Hashable) -> int:
        return self._in_epoch.get(key, 0)

    def forget(self, key: Hashable) -> None:
        for values in (self._total, self._in_epoch, *(seen for _, seen in self._recent)):
            values.pop(key, None)


def _raise_to(maxima: Values, values: Values) -> None:
    known = maxima.get
    for key, value in values.items():
        if value > known(key, 0):
            maxima[key] = value

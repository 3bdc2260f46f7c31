from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from liveprof.analysis.model.basics import Period
from liveprof.analysis.windows.sums import Counts, Sums
from liveprof.analysis.windows.window import BatchContext, Meaning
from liveprof.protocol import latency


class Histograms:
    """A column of histograms. They are most of a tick, so each has sums of its own, by bucket."""

    def __init__(self) -> None:
        self._by_key: dict[Any, Sums] = defaultdict(Sums)

    def add(self, context: BatchContext, values: Iterable[tuple[Hashable, Sequence[int]]]) -> None:
        if context.meaning is Meaning.BASELINE:
            for sums in self._by_key.values():
                sums.add(context, ())
        for key, buckets in values:
            self._by_key[key].add(context, latency.decode(buckets).items())

    def advance(self, time: int) -> None:
        for sums in self._by_key.values():
            sums.advance(time)

    def over(self, period: Period) -> dict[Any, Counts]:
        return {key: counts for key, sums in self._by_key.items() if (counts := sums.over(period))}

    def total(self, key: Hashable) -> tuple[int, ...]:
        return latency.encode(self._by_key[key].over(Period.TOTAL))

    def in_epoch(self, key: Hashable) -> tuple[int, ...]:
        return latency.encode(self._by_key[key].all_in_epoch())

    def forget(self, key: Hashable) -> None:
        self._by_key.pop(key, None)

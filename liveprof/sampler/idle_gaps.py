"""Looks up what the host was doing while a GPU was idle.

Most gaps are shorter than the time between samples. So a sample counts, with its whole weight, only
if it was taken during a gap. Over many gaps, that gives each cause its true share.
"""

import bisect
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence, Set
from typing import NamedTuple

from liveprof.attach.connect.counter_file import EndedSpan
from liveprof.protocol.events.gpu import GapCollection, GapTime
from liveprof.protocol.events.stacks import COLLECTING
from liveprof.protocol.schema import Event

ROUNDS_KEPT = 1024  # A gap is reported once it has ended. This reaches back 20 s or more.

ThreadSample = tuple[int, int, str]  # A tid, a stack and a state.


class _Round(NamedTuple):
    instant: int
    weight: int
    samples: Sequence[ThreadSample]


class IdleGaps:
    def __init__(self) -> None:
        self._rounds: deque[_Round] = deque(maxlen=ROUNDS_KEPT)

    def add_round(self, instant: int, weight: int, samples: Sequence[ThreadSample]) -> None:
        self._rounds.append(_Round(instant, weight, samples))

    def events(self, gaps: Iterable[EndedSpan], tids: Set[int], now: int) -> Iterator[Event]:
        """A gap has its GPU's number in place of a tid. Only the samples of `tids` count."""
        times: Counter[tuple[int, str, int, str]] = Counter()
        for gap in gaps:
            first, last = (
                bisect.bisect(self._rounds, time, key=lambda each: each.instant)
                for time in (gap.start, gap.start + gap.duration)
            )
            for instant, weight, samples in map(self._rounds.__getitem__, range(first, last)):
                for tid, stack, state in (each for each in samples if each[0] in tids):
                    times[tid, f"cuda:{gap.inner_tid}", stack, state] += weight
                if any(state == COLLECTING for _, _, state in samples):
                    yield GapCollection(max(now - instant, 0))
        yield from (GapTime(*key, time) for key, time in times.items())

from collections import deque
from collections.abc import Mapping

from liveprof.analysis.model.snapshot import Period
from liveprof.analysis.windows.counter import MAX_ENTRIES, WINDOW, BatchContext, Reading
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import OpCalls


class LongestCalls:
    """Each op's longest call. Unlike a sum, a keyframe's maximum cannot be subtracted."""

    def __init__(self) -> None:
        self._total: dict[int, int] = {}
        self._in_epoch: dict[tuple[int, int], int] = {}
        self._recent: deque[tuple[int, dict[int, int]]] = deque(maxlen=MAX_ENTRIES)

    def add(self, batch: Batch, moment: BatchContext) -> None:
        if moment.reading is Reading.BASELINE:
            self._in_epoch.clear()
        seen: dict[int, int] = {}
        for each in batch[OpCalls]:
            record = self._in_epoch.get((each.op, each.caller), 0)
            if each.longest > record:
                self._in_epoch[each.op, each.caller] = each.longest
            was_missed = moment.reading is Reading.TOTAL and each.longest > record
            if moment.reading in (Reading.CHANGE, Reading.PAST) or was_missed:
                seen[each.op] = max(seen.get(each.op, 0), each.longest)
        _raise_to(self._total, seen)
        if moment.reading is not Reading.PAST:
            self._recent.append((moment.time, seen))

    def restated(self, op: int, caller: int, reading: Reading) -> int:
        if reading is Reading.PAST:
            return self._total.get(op, 0)
        return self._in_epoch.get((op, caller), 0)

    def advance(self, time: int) -> None:
        while self._recent and self._recent[0][0] <= time - WINDOW:
            self._recent.popleft()

    def over(self, period: Period) -> Mapping[int, int]:
        if period is Period.TOTAL:
            return self._total
        longest: dict[int, int] = {}
        for _, seen in self._recent:
            _raise_to(longest, seen)
        return longest


def _raise_to(maxima: dict[int, int], values: Mapping[int, int]) -> None:
    for key, value in values.items():
        if value >= maxima.get(key, 0):
            maxima[key] = value

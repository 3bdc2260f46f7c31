"""The calls of a capture, laid out in rows for each thread."""

import bisect
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.names import Names
from liveprof.analysis.model.snapshot import CaptureRow, ProcessSnapshot
from liveprof.protocol.batch import Batch
from liveprof.protocol.events.core import Calls

BACKGROUND = 0  # As a thread's id.
MAX_CALLS = 1 << 20
MAX_ROWS = 64
_LONGEST = 2**61
_STREAM_BIT, _STREAM_NUMBER_BITS = 30, 24  # As STREAM_TID in `shim/src/record/capture.h` has them.


class TimedCall(NamedTuple):
    start: int  # From the start of the capture. It can be negative.
    end: int
    op: int


class Row:
    """Calls that do not overlap, in order."""

    def __init__(self) -> None:
        self.starts, self.ends, self.ops = array("q"), array("q"), array("Q")

    def __getitem__(self, index: int) -> TimedCall:
        return TimedCall(self.starts[index], self.ends[index], self.ops[index])

    def __iter__(self) -> Iterator[TimedCall]:
        return map(TimedCall, self.starts, self.ends, self.ops)

    def append(self, start: int, end: int, op: int) -> None:
        self.starts.append(start)
        self.ends.append(end)
        self.ops.append(op)

    def within(self, start: float, end: float) -> range:
        first = bisect.bisect_left(self.ends, start)
        # One that takes no time belongs to the stretch that it starts.
        while first < len(self.ends) and self.starts[first] < start == self.ends[first]:
            first += 1
        return range(first, bisect.bisect_left(self.starts, end, first))


class Timeline:
    def __init__(self, capture: CaptureRow, batches: Iterable[Batch]) -> None:
        self.capture = capture
        self.names = Names()
        by_thread: dict[int, Row] = defaultdict(Row)
        span, count = min(capture.capture.duration, _LONGEST), 0
        for batch in batches:
            self.names.add(batch)
            for calls in batch[Calls] if count < MAX_CALLS else ():
                count += len(calls.ops)
                for tid, op, age, duration in zip(*calls, strict=False):
                    start = span - min(age, _LONGEST)
                    by_thread[tid].append(start, start + min(duration, _LONGEST), op)
        self.threads = {tid: stacked(unsorted) for tid, unsorted in sorted(by_thread.items())}


def thread_of(process: ProcessSnapshot, inner_tid: int) -> tuple[int, str]:
    """A thread's tid and name. One that was too brief to be seen in `/proc` has neither."""
    for thread in process.metrics[Period.TOTAL].threads:
        if thread.inner_tid == inner_tid:
            return thread.tid, thread.name
    if inner_tid >> _STREAM_BIT == 1:
        ordinal, stream = divmod(inner_tid - (1 << _STREAM_BIT), 1 << _STREAM_NUMBER_BITS)
        return inner_tid, f"cuda:{ordinal} stream {stream}"
    return inner_tid, "background" if inner_tid == BACKGROUND else f"thread {inner_tid}"


def _in_order(calls: Row) -> list[int]:
    """Their indexes, with each caller before its callees. Calls come in the order of their ends."""
    order = sorted(range(len(calls.ends)), key=calls.ends.__getitem__)[::-1]
    order.sort(key=calls.starts.__getitem__)
    return order


def stacked(calls: Row) -> list[Row]:
    """Each goes to the first row that is free, which is the one below its caller's."""
    rows: list[Row] = []
    for index in _in_order(calls):
        start = calls.starts[index]
        row = next((row for row in rows if row.ends[-1] <= start), None)
        if row is None:
            if len(rows) == MAX_ROWS:
                continue
            rows.append(row := Row())
        row.append(start, calls.ends[index], calls.ops[index])
    return rows

"""Each gap in a GPU's work during a capture, with what the host was doing then."""

import bisect
import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from liveprof.analysis.model.rows.activities import BACKWARD_NODE, COLLECTIVE_OP, OPERATOR
from liveprof.analysis.model.rows.kernels import GRAPH_LAUNCH
from liveprof.analysis.steps.gpu_gaps import Cause
from liveprof.analysis.steps.phases import LOADER_LABEL
from liveprof.analysis.views.timeline import Row, Timeline

SHORTEST_GAP = 100_000
CAUSES = tuple(Cause)  # In a lane of gaps, each one's op is an index into these.

# The first of these whose calls cover so much of a gap is its cause.
_LEAST_COVERS = {Cause.DATA: 0.5, Cause.COLLECTIVE: 0.5, Cause.LAUNCHES: 0.3}


def idle_lanes(timeline: Timeline, collections: Sequence[int]) -> dict[str, Row]:
    """By device. `collections` are times at which Python was seen to collect garbage."""
    by_device: dict[str, list[Row]] = defaultdict(list)
    for row in (row for rows in timeline.threads.values() for row in rows):
        by_device[timeline.names.op(row.ops[0]).device].append(row)
    origin = timeline.capture.time - timeline.capture.capture.duration
    host = _Host(timeline, by_device.pop("cpu", []), sorted(each - origin for each in collections))
    lanes: dict[str, Row] = defaultdict(Row)
    for device, rows in sorted(by_device.items()):
        for start, end in _gaps_in(rows):
            lanes[device].append(start, end, CAUSES.index(host.cause_between(start, end)))
    return lanes


def _gaps_in(rows: Sequence[Row]) -> Iterator[tuple[int, int]]:
    until = None
    for start, end, _ in heapq.merge(*rows):
        if until is not None and start - until >= SHORTEST_GAP:
            yield until, start
        until = end if until is None else max(until, end)


class _Host:
    def __init__(self, timeline: Timeline, rows: Sequence[Row], collections: Sequence[int]) -> None:
        self._rows, self._collections = rows, collections
        ops = {op for row in rows for op in row.ops}
        self._causes = {op: _cause_of(timeline.names.op(op).name) for op in ops}

    def cause_between(self, start: int, end: int) -> Cause:
        if bisect.bisect(self._collections, start) < bisect.bisect(self._collections, end):
            return Cause.GC
        covers: Counter[Cause] = Counter()
        for row in self._rows:
            own: Counter[Cause] = Counter()
            for call in map(row.__getitem__, row.within(start, end)):
                own[self._causes[call.op]] += min(call.end, end) - max(call.start, start)
            covers |= own  # Rows lie under each other, so their times must not be added.
        causes = (c for c, least in _LEAST_COVERS.items() if covers[c] >= least * (end - start))
        return next(causes, Cause.PYTHON)


def _cause_of(call: str) -> Cause:
    if call.startswith(LOADER_LABEL):
        return Cause.DATA
    if COLLECTIVE_OP.match(call):
        return Cause.COLLECTIVE
    is_op = OPERATOR.fullmatch(call) or call.startswith((BACKWARD_NODE, GRAPH_LAUNCH))
    return Cause.LAUNCHES if is_op else Cause.PYTHON

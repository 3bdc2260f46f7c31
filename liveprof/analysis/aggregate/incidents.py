"""What happened at one moment: marks, captures, losses, gaps, and running out of memory."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from liveprof.analysis.aggregate.aggregator import Aggregator
from liveprof.analysis.model.basics import Origin, Period
from liveprof.analysis.model.names import Names
from liveprof.analysis.model.rows.memory import HolderRow, OutOfMemoryRow
from liveprof.analysis.model.snapshot import CaptureRow, MarkRow, Metrics, ProcessSnapshot
from liveprof.analysis.windows.counter_table import CounterTables
from liveprof.analysis.windows.window import WINDOW, BatchContext
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import core as e
from liveprof.protocol.events.gpu import OutOfMemory
from liveprof.protocol.events.memory import MemoryAccount, Owner
from liveprof.protocol.schema import Event

INCIDENTS_KEPT = 1000
OWNERS_OF_A_FAILURE = 10
_KINDS = (e.Mark, e.Capture, e.Loss, e.HookGap)

EventT = TypeVar("EventT")


class IncidentAggregator(Aggregator):
    def __init__(self, names: Names, tables: CounterTables) -> None:
        super().__init__(names, tables)
        self._incidents: deque[tuple[int, Event]] = deque(maxlen=INCIDENTS_KEPT)
        self._owners: Sequence[Owner] = ()
        self._walked_at = 0

    def add(self, batch: Batch, context: BatchContext) -> None:
        for account in batch[MemoryAccount]:
            self._owners, self._walked_at = batch[Owner], batch.time - account.age
        for kind in _KINDS:
            self._incidents.extend((batch.time, each) for each in batch.tables.get(kind, ()))
        self._incidents.extend(
            (batch.time, self._with_owners(each, batch.time)) for each in batch[OutOfMemory]
        )

    def _with_owners(self, failure: OutOfMemory, now: int) -> OutOfMemory:
        """A later walk would be of no use, since the exception frees what the frames held."""
        own = [(each.path, each.bytes) for each in self._owners if each.device == failure.device]
        if failure.owners or not own:
            return failure
        largest = sorted(own, key=lambda each: -each[1])[:OWNERS_OF_A_FAILURE]
        return failure._replace(owners=tuple(largest), age_of_owners=max(now - self._walked_at, 0))

    def incidents(self) -> Iterable[tuple[int, Event]]:
        return self._incidents

    def fill_metrics(self, metrics: Metrics, now: int) -> Metrics:
        since = now - WINDOW if metrics.period is Period.RECENT else 0
        gaps = (min(gap.duration, end - since) for end, gap in self._of(e.HookGap) if end > since)
        return replace(metrics, unhooked=sum(gaps))

    def fill_process(self, process: ProcessSnapshot) -> ProcessSnapshot:
        origin = process.origin
        return replace(
            process,
            marks=tuple(MarkRow(time, mark.label) for time, mark in self._of(e.Mark)),
            captures=tuple(CaptureRow(time, origin.source, c) for time, c in self._of(e.Capture)),
            losses=tuple(loss.text for _, loss in self._of(e.Loss)),
            out_of_memory=tuple(
                self._out_of_memory(origin, *each) for each in self._of(OutOfMemory)
            ),
        )

    def _of(self, kind: type[EventT]) -> Iterator[tuple[int, EventT]]:
        return ((time, each) for time, each in self._incidents if isinstance(each, kind))

    def _out_of_memory(self, origin: Origin, time: int, event: OutOfMemory) -> OutOfMemoryRow:
        op, line = self._names.op_name, self._names.line
        holders = (HolderRow(op(each[0]), line(each[1]), *each[2:]) for each in event.holders)
        return OutOfMemoryRow(
            origin,
            time,
            *event[:4],
            op(event.op),
            line(event.line),
            tuple(holders),
            event.owners,
            event.age_of_owners,
        )

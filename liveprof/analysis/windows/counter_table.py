"""Counters over the whole run and over the rolling window, as their schemas declare them."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.counters import Counters
from liveprof.analysis.windows.column import Column
from liveprof.analysis.windows.histograms import Histograms
from liveprof.analysis.windows.maxima import Maxima
from liveprof.analysis.windows.sums import Sums
from liveprof.analysis.windows.window import MAX_ENTRIES, WINDOW, BatchContext, Meaning
from liveprof.protocol import merging
from liveprof.protocol.batch import Batch
from liveprof.protocol.events.core import ProcessTimes, Tick
from liveprof.protocol.events.stacks import SampleRounds
from liveprof.protocol.schema import (
    HOOKS_SCOPE,
    PAST_SCOPE,
    PROCESS_SCOPE,
    SCHEMAS,
    STACKS_SCOPE,
    Event,
    Rule,
)

RowT = TypeVar("RowT", bound=Event)

# A batch reports on a scope if it has that scope's counter of time.
_MARKERS: dict[str, Any] = {
    PROCESS_SCOPE: ProcessTimes,
    HOOKS_SCOPE: Tick,
    STACKS_SCOPE: SampleRounds,
}
# A field with the rule LAST needs no column, since the latest rows are kept.
_COLUMNS: dict[Rule, Callable[[], Column]] = {
    Rule.SUM: Sums,
    Rule.MAX: Maxima,
    Rule.HISTOGRAM: Histograms,
}


class CounterTable(Generic[RowT]):
    """One kind of counter. A key is the value of its key field, or a tuple if not just one."""

    def __init__(self, kind: Any) -> None:
        self._kind, self.schema = kind, SCHEMAS[kind]
        self.latest: dict[Any, RowT] = {}
        self.columns = {
            field: _COLUMNS[rule]() for field, rule in self.schema.rules.items() if rule in _COLUMNS
        }

    def add(self, context: BatchContext, rows: Sequence[RowT]) -> None:
        if not rows and context.meaning is not Meaning.BASELINE:
            return
        width = len(self.schema.key)
        by_key = {row[0] if width == 1 else row[:width]: row for row in rows}
        if len(by_key) < len(rows):
            self.add(context, merging.combined(self._kind, rows))
            return
        self.latest |= by_key
        fields = dict(zip(self._kind._fields, zip(*rows, strict=True), strict=False))
        for field, column in self.columns.items():
            column.add(context, zip(by_key, fields.get(field, ()), strict=True))

    def forget(self, key: Hashable) -> None:
        self.latest.pop(key, None)
        for column in self.columns.values():
            column.forget(key)

    def to_keyframe(self, scope: str) -> Iterator[RowT]:
        """In the past scope, our own totals. In its own scope, the source's."""
        readers = [
            (self._kind._fields.index(field), each.total if scope == PAST_SCOPE else each.in_epoch)
            for field, each in self.columns.items()
        ]
        for key, latest in self.latest.items():
            row = list(latest)
            for place, read in readers:
                if row[place] is not None:  # What is unknown must not turn into a zero.
                    row[place] = read(key)
            yield self._kind._make(row)


class CounterTables:
    """Every counter of one source."""

    def __init__(self) -> None:
        self._tables: dict[Any, CounterTable[Any]] = {}
        self._time = self._trimmed_at = 0
        self._untrimmed = 0  # Batches since then.

    def __getitem__(self, kind: type[RowT]) -> CounterTable[RowT]:
        if kind not in self._tables:
            self._tables[kind] = CounterTable(kind)
        return self._tables[kind]

    def add(self, batch: Batch, context: BatchContext) -> None:
        # A baseline also starts those counters anew that it has no rows of.
        kinds = {**self._tables, **batch.tables} if batch.keyframe else batch.tables
        for kind in kinds:
            if SCHEMAS[kind].rules and _MARKERS[SCHEMAS[kind].scope] in batch:
                self[kind].add(context, batch[kind])

    def advance(self, time: int) -> None:
        """Between two looks, the windows are only trimmed often enough to stay small."""
        self._time = time
        if time >= self._trimmed_at + WINDOW or (count := self._untrimmed + 1) >= MAX_ENTRIES:
            self._trim()
        else:
            self._untrimmed = count

    def _trim(self) -> None:
        self._trimmed_at, self._untrimmed = self._time, 0
        for table in self._tables.values():
            for column in table.columns.values():
                column.advance(self._time)

    def to_keyframe(self, scope: str) -> Iterator[Event]:
        for own_scope, marker in _MARKERS.items():
            if scope in (own_scope, PAST_SCOPE) and not self[marker].latest:
                yield marker(
                    *(0 for field in marker._fields if field not in marker._field_defaults)
                )
        for table in self._tables.values():
            if scope in (table.schema.scope, PAST_SCOPE):
                yield from table.to_keyframe(scope)

    def over(self, period: Period) -> Counters:
        self._trim()
        columns, known = {}, set()
        for kind, table in self._tables.items():
            for field, column in table.columns.items():
                if values := column.over(period):
                    columns[kind, field] = values
                if any(getattr(row, field) is not None for row in table.latest.values()):
                    known.add((kind, field))
        return Counters(columns, known)

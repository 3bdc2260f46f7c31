"""A trace of DRAM requests by address: DRAMsim3's, Ramulator's, or anyone's table of them."""

import itertools
import os
from collections.abc import Iterator, Sequence

from liveprof.formats.importers.simulators import address_columns, dram_dialects
from liveprof.formats.importers.simulators.address_rows import Row, RowReader
from liveprof.formats.importers.simulators.dram_tensors import DramTensors
from liveprof.formats.importers.simulators.simulation_counter import (
    MAX_IN_FLIGHT,
    MAX_ROWS_PER_TICK,
    SimulationCounter,
)
from liveprof.formats.importers.stream import TICKS, Stream
from liveprof.formats.importers.tables import cells, headings
from liveprof.formats.importers.tables.cells import NumberedLine
from liveprof.formats.importers.tables.headings import Table
from liveprof.formats.sorting import Sorter
from liveprof.protocol.batch import Batch
from liveprof.protocol.events.core import Notice
from liveprof.protocol.events.simulation import SIMULATED_NS, Request
from liveprof.text import formatting
from liveprof.text.decoding import text_of

SAMPLE_LINES = 2000
_NO_TABLE = "All its requests are unmapped. To name their tensors, add --allocations TABLE."


def recognises(start: bytes) -> bool:
    lines = text_of(start).splitlines()[: headings.LINES_SEARCHED]
    return address_columns.looks_like_one(start) or dram_dialects.dialect_of(lines) is not None


def batches(stream: Stream) -> Iterator[Batch]:
    lines = cells.numbered(stream.lines())
    sample = _sample_of(lines, stream)
    dialect = dram_dialects.dialect_of([line[1] for line in sample if line], stream.name)
    if dialect:
        rewritten = dialect.as_table(itertools.chain(sample, lines))
        lines, sample = rewritten, list(itertools.islice(rewritten, len(sample) + 1))
    table = address_columns.table_of([line for line in sample if line], stream.name)
    notices = dialect.notices if dialect else ()
    return _Import(stream, table, notices).batches(itertools.chain(sample, lines))


def _sample_of(lines: Iterator[NumberedLine | None], stream: Stream) -> list[NumberedLine | None]:
    sample = []
    for line in lines:
        sample.append(line)
        if len(sample) == SAMPLE_LINES or stream.has_caught_up:
            break
    return sample


class _Import:
    def __init__(self, stream: Stream, table: Table, notices: Sequence[str]) -> None:
        self._stream, self._table = stream, table
        clock = table.columns["cycle"].clock if "cycle" in table.columns else "index"
        self._counter = SimulationCounter(
            stream.name, None, SIMULATED_NS if clock == headings.NANOSECONDS else clock
        )
        self._counter.awaits_pops = address_columns.has_events(table)
        self._tensors = DramTensors(
            stream.allocations, self._counter, clock, is_growing=stream.is_growing
        )
        self._reader = RowReader(stream.name, table, self._tensors.holds)
        self._notices = [*notices, *address_columns.notices(table, os.path.basename(stream.name))]
        if not stream.allocations and not table.columns.keys() & {"tensor_id", "tensor_name"}:
            self._notices.append(_NO_TABLE)
        self._bad_lines_counted = self._stray_pops = self._first_stray_pop = 0

    def batches(self, lines: Iterator[NumberedLine | None]) -> Iterator[Batch]:
        rows = self._rows(lines)
        if "cycle" in self._table.columns and not self._stream.is_growing:
            rows = self._sorted(rows)
        for row in rows:
            if row is None:
                self._update()
                yield from self._counter.tick()
                self._tensors.is_stale = self._stream.is_growing
            else:
                self._take(row)
        self._update()
        yield from self._counter.finish(self._reader.losses())

    def _rows(self, lines: Iterator[NumberedLine | None]) -> Iterator[Row | None]:
        """Yields the rows, and None wherever a tick should end."""
        for line in lines:
            if line is None:
                yield None
            elif row := self._reader.read(*line, is_unended=line[0] == self._stream.unended_line):
                yield row

    def _sorted(self, rows: Iterator[Row | None]) -> Iterator[Row | None]:
        """Rows may be logged as they complete, channel by channel, or sorted in a spreadsheet."""
        sorter = Sorter()
        for row in filter(None, rows):
            sorter.add(tuple(row))
        stride = min(max(sorter.count // TICKS, 1), MAX_ROWS_PER_TICK)
        for number, record in enumerate(sorter, 1):
            yield Row._make(record)
            if not number % stride:
                self._stream.progress("Adding up", number / sorter.count)
                yield None

    def _take(self, row: Row) -> None:
        if not row.is_pop:
            serial = self._tensors.serial_of(row)
            request = Request(
                row.cycle, row.popped, row.is_write, row.address, serial, row.core, row.channel
            )
            self._counter.push(request, row.size or 0)
        elif not self._counter.pop(row.cycle, row.address, row.is_write):
            self._stray_pops += 1
            self._first_stray_pop = self._first_stray_pop or row.line

    def _update(self) -> None:
        """Brings the notices and the count of what was dropped up to date."""
        self._counter.dropped += self._reader.bad_count - self._bad_lines_counted
        self._bad_lines_counted = self._reader.bad_count
        notices = [*self._notices, *self._tensors.notices, *self._reader.notices()]
        if self._stray_pops:
            notices.append(
                f"It has {formatting.counted(self._stray_pops, 'pop')} with no push among the "
                f"{MAX_IN_FLIGHT:,} that can be in flight, the first on line "
                f"{self._first_stray_pop}."
            )
        self._counter.probe_events = [Notice("table", text) for text in notices]

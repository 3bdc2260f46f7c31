"""The `kernel_details.csv` of Ascend's profiler, which lists an NPU's kernels and nothing else."""

import itertools
import os
from collections.abc import Iterator

from liveprof.errors import LiveprofError
from liveprof.formats.importers.calls import playback
from liveprof.formats.importers.calls.lanes import Lanes
from liveprof.formats.importers.calls.trace import Trace
from liveprof.formats.importers.chrome.ascend import kernel_name
from liveprof.formats.importers.stream import Stream
from liveprof.formats.importers.tables import cells, headings, numbers
from liveprof.formats.importers.tables.headings import TIME_UNITS, RoleSpec, Table
from liveprof.formats.importers.tables.numbers import CellError
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import core as e
from liveprof.text import formatting
from liveprof.text.decoding import text_of

SAMPLE_LINES = 2000
HEADER_LINES = 20
MAX_TIME = 2**61
MAX_DEVICES = 256

_ROLES = {
    "name": RoleSpec(("(?:op|kernel)?name",)),
    "start": RoleSpec(("(?:task)?start(?:time)?",), TIME_UNITS),
    "duration": RoleSpec(("(?:task)?duration",), TIME_UNITS),
    "core": RoleSpec(("acceleratorcore|tasktype",)),
    "device": RoleSpec(("deviceid",)),
    "stream": RoleSpec(("streamid",)),
}


def recognises(start: bytes) -> bool:
    lines = text_of(start).splitlines()[:HEADER_LINES]
    rows = (cells.cells(line, cells.separator_of([line])) for line in lines)
    return any(
        headings.columns_in(row[: headings.MAX_COLUMNS], _ROLES).keys()
        >= {"name", "duration", "core"}
        for row in rows
    )


def batches(stream: Stream) -> Iterator[Batch]:
    lines = filter(None, cells.numbered(stream.lines()))
    sample = list(itertools.islice(lines, SAMPLE_LINES))
    table = headings.table_of(sample, _ROLES, stream.name)
    for role in ("start", "duration"):
        if role not in table.columns or table.columns[role].clock != headings.NANOSECONDS:
            advice = "Its headings should be `Start Time(us)` and `Duration(us)`."
            raise table.lacking(stream.name, f"has each kernel's {role}, with its unit", advice)
    reader = _Reader(table, stream.name)
    for number, text in itertools.chain(sample, lines):
        reader.take(number, cells.cells(text, table.separator))
    return playback.play(reader.finish(), stream.progress)


class _Reader:
    def __init__(self, table: Table, name: str) -> None:
        self._table, self._name = table, name
        self._trace = Trace()
        self._lanes = Lanes(self._trace, name)
        self._numbers = {
            role: table.numbers(role) for role in table.columns.keys() - {"name", "core"}
        }
        self._first_fault = ""

    def take(self, line: int, row: list[str]) -> None:
        table = self._table
        if (
            cells.is_blank(row)
            or table.is_title(line, row)
            or table.is_header(row)
            or cells.is_total(row)
        ):
            return
        try:
            start, duration, device, stream = (
                self._number(role, row) for role in ("start", "duration", "device", "stream")
            )
            if max(start, duration) >= MAX_TIME or device >= MAX_DEVICES:
                raise CellError("a number is too large")
            if len(row) > len(table.headings):
                raise CellError("it has more cells than the table has columns")
        except CellError as error:
            self._trace.dropped += 1
            self._first_fault = self._first_fault or f"Line {line}: {error}."
            return
        op = self._trace.op(kernel_name(table.columns["name"].cell(row)), f"npu:{device}", "op")
        self._trace.add_call(start, duration, self._lanes.stream(0, f"npu:{device}", stream), op)

    def _number(self, role: str, row: list[str]) -> int:
        cell = column.cell(row) if (column := self._table.columns.get(role)) else ""
        if role in ("device", "stream") and (
            numbers.is_absent(cell) or not numbers.is_number(cell)
        ):
            return 0
        try:
            return self._numbers[role].read(cell)
        except CellError as error:
            raise CellError(f"the {role} {cell[:40]!r} {error}") from None

    def finish(self) -> Trace:
        trace, name = self._trace, self._name
        if rounded := self._numbers["start"].rounded:
            raise LiveprofError(
                f"A spreadsheet has rounded the start times in {name}, as to {rounded}. Open the "
                "file that the profiler wrote."
            )
        notices = trace.repair_times()
        if not trace.extents:
            raise LiveprofError(
                f"No line of {name} could be read as a kernel. {self._first_fault}".strip()
            )
        if "device" not in self._table.columns:
            notices.append("The table does not say which NPU it is of, so that is called npu:0.")
        if trace.dropped:
            lines = formatting.counted(trace.dropped, "line")
            trace.losses.append(f"{lines} could not be read. {self._first_fault}")
        (process,) = trace.processes
        process.definition = process.definition._replace(command=os.path.basename(name))
        process.probe_events = [e.Notice("trace", text) for text in notices]
        return trace

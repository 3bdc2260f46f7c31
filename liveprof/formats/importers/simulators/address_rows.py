"""Reads the rows of a DRAM trace, and accounts for each line that is not a request."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from liveprof.errors import LiveprofError
from liveprof.formats.importers.simulators import address_columns
from liveprof.formats.importers.simulators.address_columns import TRUTHS, kind_of
from liveprof.formats.importers.tables import cells, headings, numbers
from liveprof.formats.importers.tables.headings import Table
from liveprof.formats.importers.tables.numbers import CellError, NotWholeError
from liveprof.text import formatting

MAX_SUBJECT = 2**16 - 1  # The highest number of a core or a channel, as in the shim.
LINES_NAMED = 3
LINES_COMPARED = 16  # The last line is compared with this many, to tell whether it was cut.
EARLIEST_DATE = 10**18  # In nanoseconds since 1970. No simulation is that long.

_OPTIONAL = ("popped", "latency", "size", "core", "channel", "tensor_id", "tensor_size")


class Row(NamedTuple):
    """Rows sort by their cycle, and then by their line."""

    cycle: int
    line: int
    is_pop: bool
    is_write: bool
    address: int
    popped: int | None
    size: int | None
    core: int | None
    channel: int | None
    tensor_id: int | None
    tensor_name: str
    tensor_size: int | None


class _LineError(ValueError):
    """Its text is a clause, which the caller puts after the number of the line."""


class RowReader:
    def __init__(self, name: str, table: Table, is_mapped: Callable[[int], bool]) -> None:
        self._name, self._table, self._columns = name, table, table.columns
        self._notices: list[str] = []
        self._readers = {
            role: table.numbers(role, is_exact=role == "tensor_id")
            for role in ("cycle", *_OPTIONAL)
            if role in table.columns
        }
        self._optional = [role for role in _OPTIONAL if role in table.columns]
        is_hex = self._are_addresses_hex(is_mapped)
        self._readers["address"] = table.numbers("address", is_hex=is_hex, is_exact=True)
        self._width = len(table.headings) or table.width
        self._origin = self._first_date()
        self._last_rows: deque[list[str]] = deque(maxlen=LINES_COMPARED)
        self._bad_lines: list[tuple[int, str]] = []
        self._first_note = ""
        self._requests = self._notes = self._unsized = 0
        self.bad_count = 0

    def _are_addresses_hex(self, is_mapped: Callable[[int], bool]) -> bool:
        column = self._columns["address"]
        addresses = self._table.sample(column.position)
        if column.base or numbers.has_bare_hex(addresses):
            return column.base != "dec"
        # A hex address may have no letters. Then only the table of allocations shows its base.
        digits = [
            each for each in addresses if each.isascii() and each.isdigit() and len(each) < 17
        ]
        as_hex, as_decimal = (
            sum(is_mapped(int(each, base)) for each in digits) for base in (16, 10)
        )
        if as_hex > 2 * as_decimal:
            self._notices.append("Its addresses are taken as hex, since more are then in a tensor.")
            return True
        if numbers.has_lost_digits(addresses):
            raise LiveprofError(f"{self._name}: {numbers.LOST_DIGITS}")
        return False

    def _first_date(self) -> int:
        """Returns the earliest time if the times count from 1970, and otherwise 0."""
        times = []
        for row in self._table.rows if "cycle" in self._columns else ():
            try:
                times.append(self._number("cycle", row))
            except _LineError:
                continue
        first = min(times, default=0)
        return first if first >= EARLIEST_DATE and self._columns["cycle"].unit else 0

    def read(self, line: int, text: str, *, is_unended: bool = False) -> Row | None:
        row = cells.cells(text, self._table.separator)
        if not row or cells.is_comment(row):
            return None
        try:
            if is_unended and self._seems_cut(row):
                raise _LineError("it seems to have been cut short")
            request = self._request(line, row)
        except _LineError as error:
            self._skip_line(line, row, str(error))
            return None
        self._requests += 1
        self._last_rows.append(row)
        return request

    def _seems_cut(self, row: list[str]) -> bool:
        """Whether the row is shorter than the rows before it, which all end alike."""
        ends = {(len(each), len(each[-1])) for each in self._last_rows}
        if len(self._last_rows) < LINES_COMPARED:
            return False
        is_shorter = len(ends) == 1 and (len(row), len(row[-1])) < min(ends)
        return len(row) < min(ends)[0] or (
            is_shorter and numbers.is_number(self._last_rows[-1][-1])
        )

    def _request(self, line: int, row: list[str]) -> Row:
        columns = self._columns
        if len(row) > self._width and not cells.is_comment(row[self._width :]):
            raise _LineError(f"it has {len(row)} cells, and the table {self._width} columns")
        is_write = self._flag(row, 0, "access", "is_write", "is_read")
        is_pop = self._flag(row, 1, "event", "is_pop", "is_push")
        address = self._number("address", row)
        cycle = self._number("cycle", row) if "cycle" in columns else self._requests + 1
        values = {
            role: self._number(role, row)
            for role in self._optional
            if not numbers.is_absent(columns[role].cell(row))
        }
        if max(values.get("core", 0), values.get("channel", 0)) > MAX_SUBJECT:
            raise _LineError(f"a core or a channel is over {MAX_SUBJECT:,}")
        popped = cycle + values["latency"] if "latency" in values else values.get("popped")
        if popped is not None and popped < cycle:
            raise _LineError("it is popped before it is pushed")
        if cycle < self._origin:
            raise _LineError("its time is before those of the first lines")
        self._unsized += "size" in columns and "size" not in values and not is_pop
        name = columns["tensor_name"].cell(row) if "tensor_name" in columns else ""
        return Row(
            cycle - self._origin,
            line,
            is_pop,
            is_write,
            address,
            None if popped is None else popped - self._origin,
            values.get("size"),
            values.get("core"),
            values.get("channel"),
            values.get("tensor_id"),
            "" if numbers.is_absent(name) else name,
            values.get("tensor_size"),
        )

    def _flag(self, row: list[str], index: int, worded: str, true: str, false: str) -> bool:
        """Reads a column of words, or one of truth values. Returns False if there is neither."""
        for role in (worded, true, false):
            if column := self._columns.get(role):
                cell = column.cell(row)
                value = kind_of(cell)[index] if role == worded else TRUTHS.get(cell.lower())
                if value is None:
                    choices = (
                        ("read nor write", "push nor pop")[index] if role == worded else "0 nor 1"
                    )
                    raise _LineError(f"{cell[:40]!r} is neither {choices}")
                return value != (role == false)
        return False

    def _number(self, role: str, row: list[str]) -> int:
        cell = self._columns[role].cell(row)
        try:
            return self._readers[role].read(cell)
        except CellError as error:
            heading = self._columns[role].heading or role
            advice = " of cycles. Give its unit, as in `time (ns)`" * (
                role == "cycle" and numbers.is_number(cell) and isinstance(error, NotWholeError)
            )
            raise _LineError(f"the {heading} {cell[:40]!r} {error}{advice}") from None

    def _skip_line(self, line: int, row: list[str], cause: str) -> None:
        table = self._table
        if cells.is_blank(row) and "\0" not in "".join(row):
            return
        if table.is_title(line, row) or table.is_header(row) or cells.is_total(row):
            return
        self._check_same_table(line, row)
        if not self._requests and not table.headings and len(row) != table.width:
            return  # A title.
        if self._is_like_a_request(row):
            self.bad_count += 1
            if len(self._bad_lines) < LINES_NAMED:
                self._bad_lines.append((line, cause))
        else:
            self._notes += 1
            text = formatting.quoted([table.separator.join(row)])
            self._first_note = self._first_note or f"line {line}: {text}"

    def _is_like_a_request(self, row: list[str]) -> bool:
        """Tells a damaged request from a note.

        NUL bytes count, since a crash leaves them behind.
        """
        if sum(map(numbers.is_number, row)) >= min(len(row) / 3, 2) or "\0" in "".join(row):
            return True
        access = self._columns.get("access")
        return access is not None and kind_of(access.cell(row))[0] is not None

    def _check_same_table(self, line: int, row: list[str]) -> None:
        """Refuses the file if this line shows that those before or after it would be misread."""
        address = self._columns["address"].cell(row)
        reader = self._readers["address"]
        if not reader.is_hex and numbers.is_number(address) and numbers.has_bare_hex([address]):
            raise LiveprofError(
                f"{self._name}, line {line}: {address} is hex, but earlier addresses were taken "
                "as decimal. Put 0x in front of each."
            )
        if self._requests and not cells.has_numbers(row) and self._notes < LINES_COMPARED:
            found = headings.columns_in(row[: headings.MAX_COLUMNS], address_columns.ROLES)
            if "address" in found and 2 * len(found) > len(row) > 1:
                raise LiveprofError(
                    f"{self._name}, line {line} starts another table, with the headings "
                    f"{formatting.quoted(row)}. Give each table a file of its own."
                )

    def _causes(self) -> str:
        return " ".join(f"Line {line}: {cause}." for line, cause in self._bad_lines)

    def notices(self) -> list[str]:
        messages = [*self._notices, self._causes()]
        if self._notes:
            messages.append(
                f"It has {formatting.counted(self._notes, 'line')} "
                "with no request, the first being "
                f"{self._first_note}."
            )
        if self._unsized:
            messages.append(
                f"The bytes leave out {formatting.counted(self._unsized, 'request')} with no size."
            )
        if self._origin:
            messages.append("Its times are dates, and are counted from the first.")
        for role, reader in self._readers.items():
            if reader.rounded:
                heading = self._columns[role].heading or role
                messages.append(f"A spreadsheet may have rounded the {heading} {reader.rounded!r}.")
        return list(filter(None, messages))

    def losses(self) -> list[str]:
        """Returns a message about the unreadable lines. Raises if no line was a request."""
        if not self._requests:
            advice = "Each needs read or write, and whole numbers in plain decimal or hex."
            raise LiveprofError(
                f"No line of {self._name} could be read as a request. {self._causes() or advice}"
            )
        lines = ", ".join(str(line) for line, _ in self._bad_lines)
        lines += ", …" * (self.bad_count > LINES_NAMED)
        return (
            [f"{formatting.counted(self.bad_count, 'line')} could not be read: {lines}."]
            if lines
            else []
        )

"""The table of `--allocations`: each tensor's id, name, address and size, and when it lives."""

import io
import itertools
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from liveprof.errors import LiveprofError
from liveprof.formats.content import Content
from liveprof.formats.importers.simulators import address_map
from liveprof.formats.importers.simulators.address_map import NEVER, Allocation
from liveprof.formats.importers.tables import cells, headings, numbers
from liveprof.formats.importers.tables.headings import (
    SIZE_UNITS,
    TIME_UNITS,
    Column,
    RoleSpec,
    Table,
)
from liveprof.formats.importers.tables.numbers import CellError, Numbers
from liveprof.formats.other_kinds import other_kind
from liveprof.text import formatting
from liveprof.text.decoding import UNDECODABLE, text_of

MAX_SIZE = 32 << 20
MAX_TENSORS = 1 << 17

_TENSOR = "(?:tensor|buffer|buf|alloc|allocation|region|operand)?"
_MEMORY = "(?:dram|mem|memory|phys|physical)?"
_ADDRESS = "(?:addr|address|adr)"
_TIME = "(?:time|timestamp|at|ts)"
_DECLARED = "(?:alloc|allocated|allocation|malloc|declared?|created?|birth|born)"
_RELEASED = "(?:freed?|dealloc|deallocated|deallocation|released?|death|died)"


def _time_headings(event: str, edge: str) -> tuple[str, ...]:
    """The patterns of headings for the time of an event.

    A word such as `end` could also mean an address, so it needs a suffix that makes it a time.
    """
    return (
        f"{event}{_TIME}?",
        f"{edge}(?:{_TIME}|(?=.))(?!{headings.BASE})",
        f"(?:cycle|{_TIME})(?:{event}|{edge})",
    )


_ROLES = {
    "id": RoleSpec((f"{_TENSOR}id|tid|uid", f"{_TENSOR}(?:index|idx|no|nr|num|number)")),
    "name": RoleSpec((f"{_TENSOR}name", f"{_TENSOR}label|tensor|buffer|operand")),
    "address": RoleSpec(
        (
            f"{_TENSOR}{_MEMORY}(?:base|start|starting|begin|first)?{_MEMORY}{_ADDRESS}(?:base|start|begin)?",
            f"{_MEMORY}base|ptr|pointer|dataptr",
            f"{_MEMORY}(?:start|begin|(?:start|byte)?offset)",
        ),
        SIZE_UNITS,
    ),
    "size": RoleSpec(
        (
            f"{_TENSOR}(?:total|byte|mem|memory)?(?:size|sz)",
            f"{_TENSOR}(?:n|num|numberof|total)?(?=.*b)|bytecount",
            "(?:byte)?(?:length|len)",
        ),
        SIZE_UNITS,
    ),
    "end": RoleSpec(
        (f"{_MEMORY}(?:end|ending|stop|last){_ADDRESS}|{_ADDRESS}end|end(?:offset)?",), SIZE_UNITS
    ),
    "declared": RoleSpec(_time_headings(_DECLARED, "(?:start|begin)"), TIME_UNITS),
    "released": RoleSpec(_time_headings(_RELEASED, "(?:end|stop)"), TIME_UNITS),
}
_LIFETIME = ("declared", "released")
_ADVICE = "Give it a header line, such as: id,name,address,size"

Rows = dict[int, list[str]]  # By their line.


class AllocationTable(NamedTuple):
    allocations: list[Allocation]
    notices: list[str]  # What was assumed, or left out.


def read(path: Path, clock: str, *, is_growing: bool = False) -> AllocationTable:
    """Lifetimes are used if they are on the trace's `clock`."""
    lines = [line for line in cells.numbered(_lines_of(path, is_growing)) if line]
    table = headings.table_of(lines, _ROLES, str(path))
    rows = {n: row for n, text in lines if (row := cells.cells(text, table.separator))}
    rows = {n: row for n, row in rows.items() if _may_be_a_tensor(table, n, row)}
    data = {n: row for n, row in rows.items() if sum(map(numbers.is_number, row)) >= 2}
    notices: list[str] = []
    if table.headings:
        _check_columns(table, clock, path, notices)
        data = {n: row for n, row in rows.items() if n in data or _has_address_or_size(table, row)}
        table = replace(table, rows=list(data.values()))
    elif data:
        table = _guessed(replace(table, rows=list(data.values())), data, path)
        notices.append(table.guess(path.name))
    if not data and not (is_growing and table.headings):
        raise LiveprofError(f"{path} has no rows with an address and a size. {_ADVICE}")
    if len(data) > MAX_TENSORS:
        raise _too_large(path)
    allocations = _parsed(table, data, path, notices)
    if notes := [n for n in rows if n not in data and (table.headings or n > min(data))]:
        first = formatting.quoted([table.separator.join(rows[notes[0]])])
        notices.append(
            f"{path.name} has {formatting.counted(len(notes), 'line')} "
            "with no tensor, the first being "
            f"line {notes[0]}: {first}."
        )
    if any(UNDECODABLE in each.name for each in allocations):
        notices.append(f"{path.name} is not UTF-8, so some names have {UNDECODABLE} for a letter.")
    return AllocationTable(allocations, [*table.notices(path.name), *notices])


def _lines_of(path: Path, is_growing: bool) -> list[str]:
    try:
        with path.open("rb") as file:
            content = Content(io.BytesIO(packed := file.read(MAX_SIZE + 1)))
    except OSError as error:
        raise LiveprofError(f"Cannot read {path}: {error.strerror or error}.") from None
    whole = content.start(MAX_SIZE + 1)
    if max(len(whole), len(packed)) > MAX_SIZE:
        raise _too_large(path)
    if content.damage:
        raise LiveprofError(f"Cannot read {path}. {content.damage}")
    if kind := other_kind(whole):
        raise LiveprofError(f"{path} is not a table of text. It is {kind}.")
    lines = io.StringIO(text_of(whole).replace("\r\r\n", "\n"), newline=None).read().split("\n")
    if len(lines) > 2 * MAX_TENSORS:
        raise _too_large(path)
    return lines[:-1] if is_growing else lines


def _too_large(path: Path) -> LiveprofError:
    return LiveprofError(f"{path} is too large: the limit is {MAX_TENSORS:,} tensors, in 32 MiB.")


def _may_be_a_tensor(table: Table, line: int, row: list[str]) -> bool:
    return not (
        cells.is_blank(row)
        or cells.is_total(row)
        or table.is_title(line, row)
        or table.is_header(row)
    )


def _has_address_or_size(table: Table, row: list[str]) -> bool:
    """One number in the column of the address, size or end shows that the row is a tensor."""
    columns = (table.columns[role] for role in ("address", "size", "end") if role in table.columns)
    return len(row) > 1 and any(numbers.is_number(column.cell(row)) for column in columns)


def _check_columns(table: Table, clock: str, path: Path, notices: list[str]) -> None:
    columns = table.columns
    if "address" not in columns:
        raise table.lacking(str(path), "has the address", _ADVICE)
    if "size" in columns:
        columns.pop("end", None)
    elif "end" not in columns:
        raise table.lacking(str(path), "has the size in bytes, KiB, MiB or GiB", _ADVICE)
    if any(columns[role].clock != clock for role in _LIFETIME if role in columns):
        notices.append(f"The times in {path.name} are not on the trace's clock.")
        for role in _LIFETIME:
            columns.pop(role, None)


def _readers(table: Table, path: Path) -> dict[str, Numbers]:
    samples = {role: table.sample(column.position) for role, column in table.columns.items()}
    addresses = [*samples["address"], *samples.get("end", ())]
    if numbers.has_lost_digits(addresses):
        raise LiveprofError(f"{path}: {numbers.LOST_DIGITS}")
    readers = {}
    for role in samples.keys() - {"name"}:
        is_address = role in ("address", "end")
        is_hex = (
            numbers.has_bare_hex(addresses)
            if is_address
            else numbers.has_hex_amounts(samples[role])
        )
        readers[role] = table.numbers(role, is_hex=is_hex, is_exact=is_address or role == "id")
    return dict(sorted(readers.items(), key=lambda item: table.columns[item[0]].position))


def _parsed(table: Table, rows: Rows, path: Path, notices: list[str]) -> list[Allocation]:
    readers, name = _readers(table, path), table.columns.get("name")
    width = len(table.headings) or min(map(len, rows.values()))
    # Where spaces separate, a name in the last column may have some too.
    has_long_names = name is not None and name.position == width - 1 and table.separator == " "
    found = []
    for line, row in rows.items():
        if len(row) > width and not has_long_names:
            raise LiveprofError(
                f"{path}, line {line} has {len(row)} cells, and the table {width} columns. Put "
                "quotes around any cell that has the separator in it."
            )
        values = {}
        for role, reader in readers.items():
            cell = table.columns[role].cell(row)
            try:
                if not (role in _LIFETIME and numbers.is_absent(cell)):
                    values[role] = reader.read(cell)
            except CellError as error:
                raise LiveprofError(
                    f"{path}, line {line}: the {role} {cell[:40]!r} {error}."
                ) from None
        _check_order(values, f"{path}, line {line}")
        text = (
            ""
            if name is None
            else " ".join(row[name.position :])
            if has_long_names
            else name.cell(row)
        )
        found.append((text, values))
    notices += (
        f"A spreadsheet may have rounded the {role} {reader.rounded!r} of {path.name}."
        for role, reader in readers.items()
        if reader.rounded
    )
    ends = [values for _, values in found if "end" in values]
    if has_last_bytes := bool(ends) and all(v["end"] % 2 > v["address"] % 2 for v in ends):
        notices.append(f"Each end in {path.name} is odd, so it is taken as its tensor's last byte.")
    return [
        Allocation(
            values.get("id", index),
            text,
            values["address"],
            values["end"] + has_last_bytes - values["address"] if ends else values["size"],
            values.get("declared", 0),
            values.get("released", NEVER),
        )
        for index, (text, values) in enumerate(found)
    ]


def _check_order(values: dict[str, int], where: str) -> None:
    if values.get("end", NEVER) < values["address"]:
        raise LiveprofError(f"{where}: the end is below the address.")
    if values.get("released", NEVER) < values.get("declared", 0):
        raise LiveprofError(f"{where}: the tensor is freed before it is allocated.")


def _guessed(table: Table, rows: Rows, path: Path) -> Table:
    """Guesses the columns of a table that has no header.

    It tries each order in which ids are unique and tensors do not overlap, and takes the one that
    leaves the least unused space between the tensors.
    """
    width = min(map(len, rows.values()))
    numeric = [i for i in range(width) if all(numbers.is_number(row[i]) for row in rows.values())]
    named = dict(zip(["name"], (i for i in range(width) if i not in numeric), strict=False))
    roles = ("id", "address", "size")[-len(numeric) :]
    guesses, cause = [], ""
    for order in itertools.permutations(numeric) if len(numeric) in (2, 3) else ():
        positions = {**dict(zip(roles, order, strict=True)), **named}
        guess = replace(
            table, columns={role: Column(position) for role, position in positions.items()}
        )
        try:
            found = _parsed(guess, rows, path, [])
        except LiveprofError as error:
            cause = cause or f" {error}"
            continue
        if len({each.id for each in found}) == len(found) and not address_map.overlaps(found):
            extent = max(e.address + e.size for e in found) - min(e.address for e in found)
            guesses.append((sum(each.size for each in found) / (extent or 1), guess))
    # A single tensor leaves no gaps in any order, so it needs a hex address to tell.
    if not guesses or (len(rows) == 1 and not (guesses := _with_hex_address(guesses))):
        raise LiveprofError(f"It cannot be told which column of {path} is which. {_ADVICE}.{cause}")
    return max(guesses, key=lambda guess: guess[0])[1]


def _with_hex_address(guesses: list[tuple[float, Table]]) -> list[tuple[float, Table]]:
    return [
        (packing, table)
        for packing, table in guesses
        if not table.columns["address"].cell(table.rows[0]).isdecimal()
    ]

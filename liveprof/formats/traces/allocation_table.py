"""The table of `--allocations`: each tensor's id, name, address and size."""

import bisect
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from liveprof.errors import LiveprofError
from liveprof.formats.traces import tables
from liveprof.formats.traces.stream import text_of

MAX_SIZE = 32 << 20
MAX_TENSORS = 1 << 17
_SAMPLE = 200
_NESTING_SEARCHED = 16
_COLUMNS = {
    "id": "(tensor)?(id|index|no|number)",
    "name": "(tensor)?name|tensor|label",
    "address": "(dram|base|start)?addr(ess)?|base|start|offset",
    "size": "(size|length|len)(in)?(bytes|b)?|n?(um)?bytes",
    "end": "end(addr(ess)?)?",
}
_ADVICE = "Give it a header line, such as: id,name,address,size"


class Allocation(NamedTuple):
    id: int
    name: str
    address: int
    size: int


class AddressMap:
    """By the same rule as the shim: of those that hold an address, the one that starts last."""

    def __init__(self, allocations: Sequence[Allocation]) -> None:
        self._spans = sorted((each.address, i, each.size) for i, each in enumerate(allocations))
        self._starts = [start for start, _, _ in self._spans]

    def index_at(self, address: int) -> int | None:
        end = bisect.bisect_right(self._starts, address)
        for place in range(end - 1, max(end - _NESTING_SEARCHED, 0) - 1, -1):
            start, index, size = self._spans[place]
            if address < start + size:
                return index
        return None

    def overlaps(self) -> int:
        spans = (span for span in self._spans if span[2])
        return sum(a[0] + a[2] > b[0] for a, b in itertools.pairwise(spans))


def read(path: Path, *, is_growing: bool = False) -> list[Allocation]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_SIZE + 1)
    except OSError as error:
        raise LiveprofError(f"Cannot read {path}: {error.strerror or error}.") from None
    lines = text_of(content).splitlines(keepends=True)
    if len(content) > MAX_SIZE or len(lines) > 2 * MAX_TENSORS:
        raise LiveprofError(f"{path} is too large: the limit is {MAX_TENSORS:,} tensors.")
    if is_growing and lines and not lines[-1].endswith("\n"):
        lines.pop()
    separator = tables.separator_of(lines[:_SAMPLE])
    rows = {n: row for n, line in enumerate(lines, 1) if (row := tables.cells(line, separator))}
    return _allocations(rows, path)


def _allocations(rows: dict[int, list[str]], path: Path) -> list[Allocation]:
    for line, row in itertools.islice(rows.items(), 20):
        header = tables.header_in(row, _COLUMNS)
        if "address" in header and header.keys() & {"size", "end"}:
            # Notes, totals and the header again have no address.
            data = {n: r for n, r in rows.items() if n > line and _has_numbers(r)}
            return _parsed(data, header, path)
    data = {line: row for line, row in rows.items() if _has_numbers(row)}
    if not data:
        raise LiveprofError(f"{path} has no rows with an address and a size. {_ADVICE}")
    return _guessed(data, path)


def _has_numbers(row: list[str]) -> bool:
    return sum(map(tables.is_number, row)) >= 2 and not row[0].startswith("#")


def _parsed(rows: dict[int, list[str]], header: dict[str, int], path: Path) -> list[Allocation]:
    is_hex = {
        name: tables.has_bare_hex(cell for row in rows.values() for cell in row[place : place + 1])
        for name, place in header.items()
    }
    allocations, width = [], min(map(len, rows.values()), default=0)
    for index, (line, row) in enumerate(rows.items()):
        values = {}
        for name in header.keys() - {"name"}:
            cell = "".join(row[header[name] : header[name] + 1])
            try:
                values[name] = tables.number(cell, is_hex=is_hex[name])
            except ValueError:
                raise LiveprofError(
                    f"{path}, line {line}: the {name} {cell[:40]!r} is not a whole number."
                ) from None
        # Where spaces separate, a name in the last column may have some too.
        place = header.get("name", len(row))
        name = " ".join(row[place : place + 1 + (len(row) - width) * (place == width - 1)])
        size = values.get("size", max(values.get("end", 0) - values["address"], 0))
        allocations.append(Allocation(values.get("id", index), name, values["address"], size))
    return allocations


def _guessed(rows: dict[int, list[str]], path: Path) -> list[Allocation]:
    """Of the orders in which ids differ and tensors do not overlap, the one that packs best."""
    width = min(map(len, rows.values()))
    numeric = [i for i in range(width) if all(tables.is_number(row[i]) for row in rows.values())]
    named = dict(zip(["name"], (i for i in range(width) if i not in numeric), strict=False))
    roles = ("id", "address", "size")[-len(numeric) :]
    readings = []
    for order in itertools.permutations(numeric) if len(numeric) in (2, 3) else ():
        try:
            found = _parsed(rows, {**dict(zip(roles, order, strict=True)), **named}, path)
        except LiveprofError:
            continue
        if len({each.id for each in found}) == len(found) and not AddressMap(found).overlaps():
            span = max(e.address + e.size for e in found) - min(e.address for e in found)
            readings.append((sum(each.size for each in found) / (span or 1), found))
    if not readings:
        raise LiveprofError(f"It cannot be told which column of {path} is which. {_ADVICE}")
    return max(readings, key=lambda reading: reading[0])[1]

"""A trace of DRAM requests by address: DRAMsim3's, Ramulator's, or anyone's table of them."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from liveprof.analysis import words
from liveprof.errors import LiveprofError
from liveprof.formats.traces import address_columns, allocation_table, tables
from liveprof.formats.traces.address_columns import IS_POP, IS_WRITE, TRUTHS, Columns
from liveprof.formats.traces.allocation_table import AddressMap, Allocation
from liveprof.formats.traces.simulation_tally import SimulationTally
from liveprof.formats.traces.stream import Stream, text_of
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import Notice
from liveprof.protocol.simulation import UNMAPPED, DramTensor, Request

SAMPLE_LINES = 2000
MAX_SUBJECT = 2**16 - 1  # Of a core or a channel, as in the shim.
_NO_TABLE = "All its requests are unmapped. To name their tensors, add --allocations TABLE."


def recognises(start: bytes) -> bool:
    return address_columns.looks_like_one(text_of(start).splitlines()[:200])


def batches(stream: Stream) -> Iterator[Batch]:
    lines = stream.lines()
    sample: list[str | None] = []
    for line in lines:
        sample.append(line)
        if len(sample) == SAMPLE_LINES or (line is None and stream.is_growing):
            break
    columns = address_columns.columns_of([line for line in sample if line], stream.name)
    tally = SimulationTally(stream.name, None, "cycles" if "cycle" in columns.places else "index")
    tensors = _Tensors(stream.allocations, tally, is_growing=stream.is_growing)
    reader = _Reader(stream.name, columns, tensors, tally)
    for line in itertools.chain(sample, lines):
        if line is None:
            yield from tally.tick()
            tensors.is_stale = stream.is_growing
        else:
            reader.take(line)
    yield from tally.finish(reader.losses())


class _Tensors:
    def __init__(self, path: Path | None, tally: SimulationTally, *, is_growing: bool) -> None:
        self._path, self._tally, self._is_growing = path, tally, is_growing
        self._allocations: list[Allocation] = []
        self._serials: dict[int, int] = {}
        self._map = AddressMap([])
        self.is_stale = False
        if path:
            self._read(path)
        else:
            tally.knowledge.append(Notice("table", _NO_TABLE))

    def _read(self, path: Path) -> None:
        known, self.is_stale = len(self._allocations), False
        if len(read := allocation_table.read(path, is_growing=self._is_growing)) <= known:
            return
        self._allocations, self._map = read, AddressMap(read)
        for serial, each in enumerate(read[known:], known + 1):
            self._serials[each.id] = serial
            self._tally.events.append(DramTensor(serial, *each, self._tally.cycle, None))
        if (overlaps := self._map.overlaps()) and not known:
            text = (
                f"{words.counted(overlaps, 'tensor')} of {path.name} overlap another. A request "
                "counts for the one that starts last."
            )
            self._tally.knowledge.append(Notice("overlaps", text))

    def serial_of(self, address: int, tensor_id: int | None) -> int:
        if tensor_id is not None:
            serial = self._serials.get(tensor_id, UNMAPPED)
        else:
            serial = UNMAPPED if (index := self._map.index_at(address)) is None else index + 1
        if serial == UNMAPPED and self.is_stale and self._path:
            self._read(self._path)
            return self.serial_of(address, tensor_id)
        return serial


class _Reader:
    def __init__(
        self, name: str, columns: Columns, tensors: _Tensors, tally: SimulationTally
    ) -> None:
        self._name, self._columns, self._tensors, self._tally = name, columns, tensors, tally
        self._is_hex = self._are_addresses_hex()
        self._line = self._requests = 0
        self._bad_lines: list[int] = []
        self._bad_count = 0
        extra = len(columns.sample[0]) - len(columns.places)
        if extra > 0 and not columns.has_header:
            text = f"It has no header line, so {words.counted(extra, 'column')} could not be used."
            tally.knowledge.append(Notice("columns", text))

    def _are_addresses_hex(self) -> bool:
        addresses = self._columns.column("address")
        if tables.has_bare_hex(addresses):
            return True
        # Hex can have digits alone, and then only the table tells.
        digits = [
            each for each in addresses if each.isascii() and each.isdigit() and len(each) < 17
        ]
        as_hex, as_decimal = (
            sum(self._tensors.serial_of(int(each, base), None) != UNMAPPED for each in digits)
            for base in (16, 10)
        )
        return as_hex > 2 * as_decimal

    def take(self, line: str) -> None:
        self._line += 1
        row = tables.cells(line, self._columns.separator)
        try:
            self._take_row(row)
        except (ValueError, KeyError, IndexError):
            self._pass_over(row)

    def _take_row(self, row: list[str]) -> None:
        places = self._columns.places

        def number(name: str) -> int | None:
            cell = "".join(row[places[name] : places[name] + 1]) if name in places else ""
            return tables.number(cell) if cell else None

        address = tables.number(row[places["address"]], is_hex=self._is_hex)
        cycle = tables.number(row[places["cycle"]]) if "cycle" in places else self._requests + 1
        if "access" in places:
            is_write = IS_WRITE[row[places["access"]].lower()]
        else:
            is_write = TRUTHS[row[places["is_write"]].lower()]
        if "event" in places and IS_POP[row[places["event"]].lower()]:
            self._tally.pop(cycle, address, is_write)
        else:
            core, channel, size = number("core"), number("channel"), number("size")
            if max(core or 0, channel or 0) > MAX_SUBJECT:
                raise ValueError
            is_id = "tensor" in places and "".join(row[places["tensor"] :][:1]).isdecimal()
            serial = self._tensors.serial_of(address, number("tensor") if is_id else None)
            self._tally.push(
                Request(cycle, None, is_write, address, serial, core, channel), size or 0
            )
        self._requests += 1

    def _pass_over(self, row: list[str]) -> None:
        address = row[self._columns.places["address"] :][:1]
        if (
            not self._is_hex
            and all(map(tables.is_number, address))
            and tables.has_bare_hex(address)
        ):
            raise LiveprofError(
                f"{self._name}, line {self._line}: {address[0]} is hex, but earlier addresses "
                "were taken as decimal. Put 0x in front of each."
            )
        # Titles, notes and headers are no requests.
        is_like_one = sum(map(tables.is_number, row)) >= min(len(row) / 3, 2) > 0
        if (
            is_like_one
            and not row[0].startswith("#")
            and (self._requests or len(row) == len(self._columns.sample[0]))
        ):
            self._bad_count += 1
            self._tally.dropped += 1
            self._bad_lines += [self._line] * (len(self._bad_lines) < 3)

    def losses(self) -> list[str]:
        if not self._requests:
            raise LiveprofError(
                f"No line of {self._name} could be read as a request. Each needs read or write, "
                "and whole numbers in plain decimal or hex."
            )
        lines = ", ".join(map(str, self._bad_lines)) + ", …" * (self._bad_count > 3)
        return [f"{words.counted(self._bad_count, 'line')} could not be read: {lines}."] * bool(
            lines
        )

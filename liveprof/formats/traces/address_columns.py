"""Works out which column of a DRAM trace is which, from its header or else from what is in it."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from liveprof.errors import LiveprofError
from liveprof.formats.traces import tables

IS_WRITE = {
    **dict.fromkeys(("read", "r", "rd", "ld", "load", "movin", "p_mem_rd", "p_fetch"), False),
    **dict.fromkeys(("write", "w", "wr", "st", "store", "movout", "p_mem_wr", "boff"), True),
}
IS_POP = {
    **dict.fromkeys(("push", "req", "request", "issue", "in"), False),
    **dict.fromkeys(("pop", "resp", "response", "done", "complete", "out"), True),
}
TRUTHS = {"0": False, "1": True, "false": False, "true": True}

_COLUMNS = {
    "address": "(dram|mem|memory|physical|phys)?addr(ess)?(hex|dec)?",
    "cycle": "(core|dram|sim)?(cycles?|clock|clk|ticks?)|time(stamp)?",
    "size": "(req|request)?(size|bytes|length)(bytes)?",
    "core": "(core|cpu|npu)(id)?",
    "channel": "(dram|mem)?(channel|ch|chan)(id)?|memid",
    "tensor": "tensor(id)?",
    "is_write": "(is)?write|we",
}
_ADVICE = "Give it a header line, such as: cycle,event,access,address,core,channel"


class Columns(NamedTuple):
    separator: str
    places: dict[str, int]
    sample: list[list[str]]
    has_header: bool

    def column(self, name: str) -> list[str]:
        return [row[self.places[name]] for row in self.sample]


def looks_like_one(lines: Sequence[str]) -> bool:
    separator = tables.separator_of(lines)
    rows = list(filter(None, (tables.cells(line, separator) for line in lines)))
    requests = sum(
        any(map(tables.is_number, row)) and any(cell.lower() in IS_WRITE for cell in row)
        for row in rows
    )
    headers = (tables.header_in(row, _COLUMNS) for row in rows[:20])
    return 2 * requests > len(rows) or any(
        "address" in each and "cycle" in each for each in headers
    )


def columns_of(lines: Sequence[str], name: str) -> Columns:
    separator = tables.separator_of(lines)
    rows = list(filter(None, (tables.cells(line, separator) for line in lines)))
    headers = [h for row in rows[:20] if "address" in (h := tables.header_in(row, _COLUMNS))]
    data = [row for row in rows if any(map(tables.is_number, row)) and row[0][:1] != "#"]
    width = max((counts := Counter(map(len, data))), key=counts.__getitem__, default=0)
    sample = [row for row in data if len(row) == width]
    if not sample:
        raise LiveprofError(f"{name} has no requests.")
    columns = [[cell.lower() for cell in column] for column in zip(*sample, strict=True)]
    places = {role: i for role, i in max(headers, key=len, default={}).items() if i < width}
    has_header = "address" in places
    for role, words in (("access", IS_WRITE), ("event", IS_POP)):
        for index, column in enumerate(columns):
            if 2 * sum(cell in words for cell in column) > len(column):
                places.setdefault(role, index)
    if not places.keys() & {"access", "is_write"}:
        raise LiveprofError(f"No column of {name} tells reads from writes. {_ADVICE}")
    if not has_header:
        places |= _guessed(columns, places["access"], name)
    return Columns(separator, places, sample, has_header)


def _guessed(columns: list[list[str]], access: int, name: str) -> dict[str, int]:
    numeric = [
        i for i, each in enumerate(columns) if 2 * sum(map(tables.is_number, each)) > len(each)
    ]
    if len(numeric) == 1:  # As Ramulator's.
        return {"address": numeric[0]}
    in_hex = [
        i
        for i in numeric
        if any(c[:2] == "0x" for c in columns[i]) or tables.has_bare_hex(columns[i])
    ]
    rising = [i for i in numeric if i not in in_hex and _rises(columns[i])]
    if len(numeric) == 2 and len(rising) == 1:
        return {"cycle": rising[0], "address": next(i for i in numeric if i != rising[0])}
    if (numeric, access) == ([0, 2], 1) and 2 not in in_hex:  # As DRAMsim3's.
        return {"address": 0, "cycle": 2}
    changing = [i for i in rising if len(set(columns[i])) > 1]
    if len(in_hex) == 1 and len(changing) == 1:
        return {"address": in_hex[0], "cycle": changing[0]}
    raise LiveprofError(f"It cannot be told which column of {name} is which. {_ADVICE}")


def _rises(column: list[str]) -> bool:
    numbers = [tables.number(cell) for cell in column if cell.isdecimal() and len(cell) < 17]
    return numbers == sorted(numbers)

"""Works out which column of a DRAM trace is which, from its header or else from what is in it."""

import functools
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from liveprof.errors import LiveprofError
from liveprof.formats.importers.tables import cells, headings, numbers
from liveprof.formats.importers.tables.cells import NumberedLine
from liveprof.formats.importers.tables.headings import (
    SIZE_UNITS,
    TIME_UNITS,
    Column,
    RoleSpec,
    Table,
)
from liveprof.text import formatting
from liveprof.text.decoding import text_of

# DRAMSim2 takes a locked write, `P_LOCK_WR`, for a read.
_READS = "read|r|rd|ld|load|movin|pmemrd|plockrd|plockwr|pfetch|i?fetch|prefetch"
_WRITES = "write|w|wr|st|store|movout|pmemwr|boff|writeback"
_PUSHES = "push|pushed|req|request|issued?|enq|enqueued?|send|sent|arrived?|arrival|start|begin"
_POPS = (
    "pop|popped|resp|rsp|response|done|completed?|completion|deq|dequeued?|recv|received?|return|"
    "reply|depart|departure|finish|finished|end"
)
_ACCESS, _EVENT = (
    f"(?P<read>{_READS})|(?P<write>{_WRITES})",
    f"(?P<push>{_PUSHES}|in)|(?P<pop>{_POPS}|out)",
)
# One cell may give both the access and the event, as `ReadReq` and `pop_write` do.
_KINDS = [
    re.compile(f"(?:dram|mem)?(?:{first})?(?:{second})?")
    for first, second in ((_ACCESS, _EVENT), (_EVENT, _ACCESS))
]
TRUTHS = {
    **dict.fromkeys(("0", "0.0", "false", "f", "no", "n"), False),
    **dict.fromkeys(("1", "1.0", "true", "t", "yes", "y"), True),
}

_CYCLE = (
    "(?:core|cpu|npu|dram|mem|sim|current)?(?:cycles?|cyc|clock(?:cycles?)?|clk|ticks?)"
    "(?:no|number|count)?"
)
_TIME = "(?:sim|simulation|simulated)?(?:time|timestamps?|ts|t)"
_NUMBER = "(?:id|no|num|number|index|idx)?"


def _time_headings(event: str, alone: str) -> tuple[str, str]:
    """Returns the patterns of two kinds of heading for the time of an event.

    The first are in cycles, and the second in any unit. The words in `alone` need no suffix.
    """
    return (
        f"(?:{event}){_CYCLE}|{_CYCLE}(?:{event})",
        f"(?:{event})(?:{_TIME}|at|(?=.)(?!{headings.BASE}))|{_TIME}(?:{event})|{alone}",
    )


_PUSHED, _POPPED = (
    _time_headings(f"{_PUSHES}|in", "push|pushed|issued"),
    _time_headings(f"{_POPS}|out", "pop|popped"),
)
ROLES = {
    "address": RoleSpec(
        (
            "(?:dram|mem|memory|physical|phys|p)(?:addr|address|adr)",
            "(?:req|request|access|start|byte|target)?(?:addr|address|adr)",
        )
    ),
    "cycle": RoleSpec((_PUSHED[0], _CYCLE, _PUSHED[1], _TIME), TIME_UNITS),
    "popped": RoleSpec(_POPPED, TIME_UNITS),
    "latency": RoleSpec(("(?:dram|mem|req|request)?(?:latency|lat|duration)",), TIME_UNITS),
    "tensor_id": RoleSpec(("tensor(?:id|no|num|number|index|idx)",)),
    "tensor_name": RoleSpec(("tensorname", "name")),
    "tensor_size": RoleSpec(("tensor(?:size|(?=.*b))",), SIZE_UNITS),
    "tensor": RoleSpec(("tensor",)),
    "size": RoleSpec(
        (
            "(?:req|request|access|transfer|data|byte)?(?:size|sz)",
            "(?:req|request|n|num)?(?=.*b)",
            "length|len",
        ),
        SIZE_UNITS,
    ),
    "core": RoleSpec((f"(?:core|cpu|npu){_NUMBER}",)),
    "channel": RoleSpec((f"(?:dram|mem|memory)?(?:channel|ch|chan){_NUMBER}|memid",)),
    "is_write": RoleSpec(("(?:is)?(?:write|wr|store)(?:flag|enable|en)?|we|wen",)),
    "is_read": RoleSpec(("(?:is)?(?:read|rd|load)(?:flag|enable|en)?",)),
    "is_pop": RoleSpec(("is(?:pop|resp|response)",)),
    "is_push": RoleSpec(("is(?:push|req|request)",)),
    # The content of these columns decides their role. Their headings only help to recognise the
    # header line.
    "access": RoleSpec(
        ("(?:access|op|operation|cmd|command|req|request)(?:type|kind)?|type|kind|rw|readwrite",)
    ),
    "event": RoleSpec(("event(?:type|kind)?|pushpop|phase|stage|action",)),
}
_EXAMPLE = "cycle,event,access,address,core,channel"
_ADVICE = f"Give it a header line, such as: {_EXAMPLE}"
_LOG_LINE = re.compile(
    r"\W?(\d{4}[-/]\d\d[-/]\d\d[ T])?\d\d:\d\d:\d\d|\W*(trace|debug|info|warn|warning|error)\W|"
    r"[IWEF]\d{4,8} \d\d:\d\d|\[[^\]]{1,40}\] ",
    re.IGNORECASE,
)


def _kind(cell: str) -> re.Match[str] | None:
    text = re.sub(r"[ _.-]", "", cell.lower())
    return _KINDS[0].fullmatch(text) or _KINDS[1].fullmatch(text)


@functools.lru_cache(maxsize=1024)
def kind_of(cell: str) -> tuple[bool | None, bool | None]:
    """Returns whether the word means a write, and whether it means a pop. None is unknown."""
    if found := _kind(cell):
        return (
            bool(found["write"]) if found["read"] or found["write"] else None,
            bool(found["pop"]) if found["push"] or found["pop"] else None,
        )
    return None, None


def _first_lines(start: bytes) -> list[NumberedLine]:
    lines = cells.numbered(text_of(start).splitlines()[: headings.LINES_SEARCHED])
    return [line for line in lines if line]


def looks_like_one(start: bytes) -> bool:
    lines = [text for _, text in _first_lines(start)]
    separator = cells.separator_of(lines)
    rows = [row for line in lines if not cells.is_blank(row := cells.cells(line, separator))]
    data = list(filter(cells.has_numbers, rows))
    requests = sum(any(kind_of(cell)[0] is not None for cell in row) for row in data)
    headers = (headings.columns_in(row[: headings.MAX_COLUMNS], ROLES) for row in rows[:20])
    return (2 * requests > len(data) and 4 * requests > len(rows)) or any(
        "address" in each and each.keys() & {"cycle", "access", "is_write", "is_read"}
        for each in headers
    )


def why_not_one(start: bytes) -> str | None:
    """Explains a file that may have been meant as a table of requests, but was not recognised."""
    lines = _first_lines(start)
    if _is_log(lines):
        return _LOG
    try:
        table = headings.table_of(lines, ROLES, "It")
    except LiveprofError:
        return None
    if "address" in table.columns and "size" in table.columns:
        return "If it lists tensors, give it with --allocations, beside a trace of DRAM requests."
    if table.headings and table.rows and "\0" not in "".join(table.headings):
        return (
            f"It is a table with the headings {formatting.quoted(table.headings)}. "
            "One of DRAM requests "
            f"has such as these: {_EXAMPLE}"
        )
    return None


_LOG = (
    "It is a log, and not ONNXim's. To show its DRAM requests, make a table of them, one a line, "
    f"with a header such as: {_EXAMPLE}"
)


def _is_log(lines: Sequence[NumberedLine]) -> bool:
    texts = [text for _, text in lines if text.strip()]
    return 2 * sum(bool(_LOG_LINE.match(text)) for text in texts) > len(texts)


def table_of(lines: Sequence[NumberedLine], name: str) -> Table:
    try:
        return _table_of(lines, name)
    except LiveprofError:
        if _is_log(lines):
            raise LiveprofError(f"{name} is not a table. {_LOG}") from None
        raise


def _table_of(lines: Sequence[NumberedLine], name: str) -> Table:
    table = headings.table_of(lines, ROLES, name)
    if table.headings and "address" not in table.columns:
        raise table.lacking(name, "has the address", _ADVICE)
    if not table.headings:
        table = replace(table, rows=[row for row in table.rows if len(row) == table.width])
    if not table.rows:
        raise LiveprofError(f"{name} has no requests.")
    event = table.columns.get("event")
    _find_kind_columns(table, name)
    if not table.headings:
        table.columns |= {
            role: Column(position) for role, position in _guessed(table, name).items()
        }
    _check_events(table, event, name)
    _drop_needless_roles(table)
    return table


def _find_kind_columns(table: Table, name: str) -> None:
    """Finds the columns that tell reads from writes, and pushes from pops."""
    columns = table.columns
    headed = {role: columns.pop(role) for role in ("access", "event") if role in columns}
    taken = {column.position for role, column in columns.items() if not role.startswith("is_")}
    positions = [
        *(each.position for each in headed.values()),
        *range(min(table.width, headings.MAX_COLUMNS)),
    ]
    for index, role in enumerate(("access", "event")):
        for position in (each for each in positions if each not in taken):
            kinds = [kind_of(cell)[index] for cell in table.sample(position)]
            # Under a matching heading, one known word is enough. Rows with other words are reported
            # later.
            is_headed = any(position == column.position for column in headed.values())
            if 2 * kinds.count(None) < len(kinds) * (2 if is_headed else 1):
                columns.setdefault(role, Column(position))
    for role, flags in (("access", ("is_write", "is_read")), ("event", ("is_pop", "is_push"))):
        for spare in [each for each in (role, *flags) if each in columns][1:]:
            del columns[spare]
    if not columns.keys() & {"access", "is_write", "is_read"}:
        raise table.lacking(
            name, "tells reads from writes, with words such as `read` and `write`", _ADVICE
        )


def _check_events(table: Table, headed: Column | None, name: str) -> None:
    """Refuses a table with more stages of a request than a push and a pop.

    The extra rows would be counted as requests of their own.
    """
    if column := table.columns.get("event"):
        sample = table.sample(column.position)
        stages = {cell: (found["push"], found["pop"]) for cell in sample if (found := _kind(cell))}
    elif (column := headed) and column.position in table.unused():
        stages = {cell: (cell.lower(), None) for cell in table.sample(column.position)}
    else:
        return
    seen: dict[tuple[str, int], set[str]] = defaultdict(set)
    for row in table.rows:
        for side, stage in enumerate(stages.get(column.cell(row), ())):
            seen[table.columns["address"].cell(row), side].update(filter(None, [stage]))
    if any(len(each) > 1 for each in seen.values()):
        raise LiveprofError(
            f"In {name}, {table.label(column.position)} has "
            f"{formatting.quoted(stages)}, and it cannot be "
            "told at which a request enters DRAM and at which it leaves. Keep two, and call them "
            "push and pop."
        )


def _drop_needless_roles(table: Table) -> None:
    """Leaves out the columns that others make needless, or that are of no use alone."""
    columns = table.columns
    if tensor := columns.pop("tensor", None):
        sample = [cell for cell in table.sample(tensor.position) if not numbers.is_absent(cell)]
        is_id = all(re.fullmatch(r"\d+(\.0+)?", cell) for cell in sample)
        columns.setdefault("tensor_id" if is_id else "tensor_name", tensor)
    if not columns.keys() & {"tensor_id", "tensor_name"}:
        columns.pop("tensor_size", None)
    is_timed = "cycle" not in columns or has_events(table)
    for role in ("popped", "latency"):
        if role in columns and (is_timed or columns[role].clock != columns["cycle"].clock):
            del columns[role]
        is_timed |= role in columns


def has_events(table: Table) -> bool:
    """Whether pops have rows of their own."""
    return bool(table.columns.keys() & {"event", "is_pop", "is_push"})


def notices(table: Table, name: str) -> list[str]:
    messages, columns = table.notices(name), table.columns
    if not table.headings and not _has_known_order(table):
        messages.insert(0, table.guess(name))
    if (cycle := columns.get("cycle")) and table.headings:
        label = table.label(cycle.position)
        if cycle.clock == headings.NANOSECONDS:
            messages.append(f"Times are from {label}, so what is called a cycle is a nanosecond.")
        elif not cycle.unit and not re.search("cyc|clock|clk|tick", cycle.heading, re.IGNORECASE):
            messages.append(
                f"{label} has no unit, and is taken as cycles. Give one as in `time (ns)`."
            )
    return messages


def _has_known_order(table: Table) -> bool:
    """Whether the columns are in Ramulator's or DRAMsim3's order, so that nothing was guessed."""
    cycle, address = table.columns.get("cycle"), table.columns["address"]
    return cycle is None or (
        (address.position, cycle.position) == (0, 2)
        and _is_hex(table.sample(0))
        and (len(table.rows) == 1 or len(set(table.sample(2))) > 1)
    )


def _guessed(table: Table, name: str) -> dict[str, int]:
    columns = [table.sample(position) for position in range(min(table.width, headings.MAX_COLUMNS))]
    numeric = [
        i for i, each in enumerate(columns) if 2 * sum(map(numbers.is_number, each)) > len(each)
    ]
    if len(numeric) == 1:  # This is Ramulator's format.
        return {"address": numeric[0]}
    in_hex = [i for i in numeric if _is_hex(columns[i])]
    rising = [i for i in numeric if i not in in_hex and _rises(columns[i])]
    if len(numeric) == 2 and len(rising) == 1:
        return {"cycle": rising[0], "address": next(i for i in numeric if i != rising[0])}
    if numeric == [0, 2] and table.columns["access"].position == 1 and 2 not in in_hex:
        return {"address": 0, "cycle": 2}  # This is DRAMsim3's format.
    changing = [i for i in rising if len(set(columns[i])) > 1]
    if len(in_hex) == 1 and len(changing) == 1:
        return {"address": in_hex[0], "cycle": changing[0]}
    raise LiveprofError(f"It cannot be told which column of {name} is which. {_ADVICE}")


def _is_hex(column: list[str]) -> bool:
    return any(cell[:2].lower() == "0x" for cell in column) or numbers.has_bare_hex(column)


def _rises(column: list[str]) -> bool:
    values = [int(cell) for cell in column if cell.isdecimal() and len(cell) < 21]
    return values == sorted(values)

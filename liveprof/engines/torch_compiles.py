"""Reads from outside the log that Dynamo always keeps of its last 64 compiles."""

import re
from collections import defaultdict
from typing import NamedTuple

from liveprof.cpython.heap import Heap
from liveprof.cpython.interpreter import Interpreter
from liveprof.protocol.events import Compiles

MAX_ENTRIES = 64
MAX_GUARD = 120
_MICROSECOND = 1000

_COMPILE_ID = re.compile(r"(\d{1,9})/(\d{1,9})")  # The function's number, and that of the compile.
_AT_THE_LIMIT = re.compile(r"(?i)(recompile|cache.?size).?limit")
_QUOTED_VALUE = re.compile(r"""(==|!=) (['"]).*""")


class _Entry(NamedTuple):
    number: int
    function: tuple[str, str, int] | None  # The entry that meets the limit has none.
    end: int
    duration: int
    guard: str
    has_given_up: bool


def compiles_in(python: Interpreter, heap: Heap) -> list[Compiles]:
    """Those of the functions that were compiled more than once. May raise UnreadableError."""
    log = heap.follow(python.modules(heap).get("torch._dynamo.utils", 0), "_compilation_metrics")
    by_function: dict[str, list[_Entry]] = defaultdict(list)
    for entry in heap.deque_items(log, MAX_ENTRIES) if log else ():
        fields = heap.attributes(entry)
        if found := _COMPILE_ID.fullmatch(heap.string(fields.get("compile_id", 0)) or ""):
            by_function[found[1]].append(_entry_of(heap, fields, int(found[2])))
    return [each for each in map(_summary_of, by_function.values()) if each and each.compiles > 1]


def _entry_of(heap: Heap, fields: dict[str, int], number: int) -> _Entry:
    name, file, reason, failure, failure_type = (
        heap.string(fields.get(each, 0)) or ""
        for each in ("co_name", "co_filename", "recompile_reason", "fail_reason", "fail_type")
    )
    line, start, duration = (
        heap.count(fields.get(each, 0)) or 0
        for each in ("co_firstlineno", "start_time_us", "duration_us")
    )
    return _Entry(
        number,
        (name, file, line) if name else None,
        min((start + duration) * _MICROSECOND, 2**63 - 1),
        min(duration * _MICROSECOND, 2**63 - 1),
        _guard_in(reason),
        bool(_AT_THE_LIMIT.search(failure + failure_type)),
    )


def _guard_in(reason: str) -> str:
    """Its comment quotes the source, and a string that it compares may be the user's data."""
    guard = reason.partition("#")[0].partition("\n")[0]
    guard = _COMPILE_ID.sub("", guard, count=1).lstrip(": ").strip()
    return _QUOTED_VALUE.sub(r"\1 '***'", guard)[:MAX_GUARD]


def _summary_of(entries: list[_Entry]) -> Compiles | None:
    """A backward pass is compiled later, and has an entry with no function too."""
    named = [each for each in entries if each.function and not each.has_given_up]
    if not (named and (function := named[-1].function)):
        return None
    return Compiles(
        *function,
        compiles=named[-1].number + 1,
        latest=named[-1].end,
        duration=sum(each.duration for each in named) // len(named),
        guard=next((each.guard for each in reversed(entries) if each.guard), ""),
        has_given_up=any(each.has_given_up for each in entries),
    )

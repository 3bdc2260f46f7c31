"""Reads from outside what Dynamo always keeps: its last 64 compiles, and its graph breaks."""

import re
from collections import defaultdict
from typing import NamedTuple

from liveprof.cpython.heap import MAX_ITEMS, Heap
from liveprof.cpython.interpreter import Interpreter
from liveprof.protocol.events.compiles import Compiles, GraphBreak

MAX_ENTRIES = MAX_BREAKS = 64
MAX_GUARD = 120
_MICROSECOND = 1000

RESUMED = re.compile(r"(?:torch_dynamo_resume_in_)+(\w+?)(?:_at_\d+)+$")  # After a graph break.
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
    why_eager: str


def read(python: Interpreter, heap: Heap) -> list[Compiles | GraphBreak]:
    """May raise UnreadableError."""
    utils = python.modules(heap).get("torch._dynamo.utils", 0)
    return [
        *_compiles_in(heap, heap.follow(utils, "_compilation_metrics")),
        *_breaks_in(heap, heap.follow(utils, "graph_break_reasons")),
    ]


def _breaks_in(heap: Heap, reasons: int) -> list[GraphBreak]:
    """Each recompile lists the same breaks again."""
    breaks: dict[GraphBreak, None] = {}
    for reason in list(heap.parts(reasons, MAX_ITEMS) if reasons else ())[-4 * MAX_BREAKS :]:
        stack = heap.follow(reason, "user_stack")
        for frame in list(heap.parts(stack, MAX_ITEMS) if stack else ())[-1:]:
            name, file = (
                heap.string(heap.follow(frame, each)) or "?" for each in ("name", "filename")
            )
            line = heap.count(heap.follow(frame, "lineno")) or 0
            text = _first_line(heap.string(heap.follow(reason, "reason")) or "")
            breaks[GraphBreak(RESUMED.sub(r"\1", name), file, line, text)] = None
    return list(breaks)[:MAX_BREAKS]


def _first_line(reason: str) -> str:
    """The rest has hints, and may quote the program's data."""
    return reason.strip().partition("\n")[0][:MAX_GUARD]


def _compiles_in(heap: Heap, log: int) -> list[Compiles]:
    by_function: dict[str, list[_Entry]] = defaultdict(list)
    for entry in heap.deque_items(log, MAX_ENTRIES) if log else ():
        fields = heap.attributes(entry)
        if found := _COMPILE_ID.fullmatch(heap.string(fields.get("compile_id", 0)) or ""):
            by_function[found[1]].append(_entry_of(heap, fields, int(found[2])))
    return list(filter(None, map(_summary_of, by_function.values())))


def _entry_of(heap: Heap, fields: dict[str, int], number: int) -> _Entry:
    name, file, reason, failure, failure_type = (
        heap.string(fields.get(each, 0)) or ""
        for each in ("co_name", "co_filename", "recompile_reason", "fail_reason", "fail_type")
    )
    line, start, duration = (
        heap.count(fields.get(each, 0)) or 0
        for each in ("co_firstlineno", "start_time_us", "duration_us")
    )
    has_graph = heap.count(fields.get("graph_op_count", 0)) is not None
    has_given_up = bool(_AT_THE_LIMIT.search(failure + failure_type))
    why_eager = ""
    if name and not (has_graph or has_given_up):
        why_eager = _first_line(failure) or "It was skipped"
    return _Entry(
        number,
        (RESUMED.sub(r"\1", name), file, line) if name else None,
        min((start + duration) * _MICROSECOND, 2**63 - 1),
        min(duration * _MICROSECOND, 2**63 - 1),
        _guard_in(reason),
        has_given_up,
        why_eager,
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
        why_eager=named[-1].why_eager,
    )

"""What compiles and graph breaks add to the JSON report and the text report."""

from collections.abc import Iterator
from typing import Any

from liveprof.analysis.model.snapshot import ProcessSnapshot
from liveprof.analysis.views import compiles
from liveprof.text import formatting
from liveprof.text.text_table import Line, table

ROWS_SHOWN = 10


def compile_records(process: ProcessSnapshot) -> Iterator[dict[str, Any]]:
    for each in process.compiles:
        yield {
            **process.origin._asdict(),
            "function": each.function,
            "file": each.file,
            "line": each.first_line,
            "compiler": each.compiler,
            "count": each.compiles,
            "mean": each.duration,
            "eager": each.has_given_up or bool(each.why_eager),
            "reason": each.why_eager or each.guard or None,
        }


def break_records(process: ProcessSnapshot) -> Iterator[dict[str, Any]]:
    return (process.origin._asdict() | each._asdict() for each in process.graph_breaks)


def lines(process: ProcessSnapshot) -> Iterator[Line]:
    rows = [(formatting.place(row.place), row.what, row.why) for row in compiles.rows_of(process)]
    return iter(table("Compiles", "<where <what <why", rows, ROWS_SHOWN))

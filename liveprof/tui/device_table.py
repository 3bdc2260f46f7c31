"""The table of tensor memory by device, whose details have each time that it ran out."""

from liveprof.analysis import words
from liveprof.analysis.snapshot import HolderRow, MemoryRow
from liveprof.tui.baseline import Change, by_size
from liveprof.tui.columns import Column, figure_column, name_column
from liveprof.tui.page import facts, heading, section
from liveprof.tui.table import TableSpec
from liveprof.tui.text import Line, wrapped
from liveprof.tui.view import View

FAILURES_SHOWN = 5

_HOLDER_COLUMNS: list[Column[HolderRow]] = [
    name_column("op and line", 30, lambda row: words.site(row.op, row.line), widest=80),
    figure_column("live", 9, lambda row: row.bytes, words.size),
    figure_column("tensors", 8, lambda row: row.tensors, words.number),
]


def _details(row: MemoryRow, view: View, width: int) -> list[Line]:
    summary = [
        ("live", f"{words.size(row.live_bytes)} {words.growth(row.growth)}"),
        ("peak", words.size(row.peak_bytes)),
        (
            "allocator",
            row.pool
            and f"{words.size(row.pool.allocated)} of {words.size(row.pool.reserved)} reserved",
        ),
    ]
    lines = [*wrapped(row.device, width, "strong"), *facts(summary, width)]
    snapshot = view.snapshot
    failures = [each for each in snapshot.process(row.origin).failures if each.device == row.device]
    for failure in failures[::-1][:FAILURES_SHOWN]:
        lines += heading(f"Out of memory at {words.clock_time(failure.time - snapshot.start)}")
        lines += wrapped(words.failure(failure), width)
        lines += section(
            "Largest holders then, of tensors made since the attach",
            _HOLDER_COLUMNS,
            failure.holders,
            width,
        )
    return lines


DEVICES: TableSpec[MemoryRow] = TableSpec(
    title=lambda _: "By device",
    rows=lambda view: sorted(view.rows(lambda f: f.memory), key=lambda row: row.device == "cpu"),
    columns=[
        name_column("device", 8, lambda row: row.device),
        figure_column("live", 9, lambda row: row.live_bytes, words.size, "Made since the attach."),
        figure_column("peak", 9, lambda row: row.peak_bytes, words.size),
        figure_column("growth", 12, lambda row: row.growth, words.growth, dispensable=1),
        figure_column(
            "allocated",
            10,
            lambda row: row.pool and row.pool.allocated,
            words.size,
            "All its tensors, also those from before the attach.",
        ),
        figure_column(
            "reserved",
            10,
            lambda row: row.pool and row.pool.reserved,
            words.size,
            "Taken from the driver. Far more than is allocated means a cache, or fragmentation.",
        ),
    ],
    origin=lambda row: row.origin,
    identity=lambda row: row.device,
    details=_details,
    change=Change(lambda row: row.live_bytes, by_size, "In what is live."),
    when_empty=lambda _: "",
)

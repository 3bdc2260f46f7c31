"""The table of tensor memory by device. A row's details list its out-of-memory errors."""

from liveprof.analysis.model import phrases
from liveprof.analysis.model.rows.memory import HolderRow, MemoryRow
from liveprof.text import formatting, times
from liveprof.tui.view import View
from liveprof.tui.widgets.baseline import Change, by_size
from liveprof.tui.widgets.columns import Column, metric_column, name_column
from liveprof.tui.widgets.page import facts, heading, section
from liveprof.tui.widgets.table import TableSpec
from liveprof.tui.widgets.text import Line, wrapped

OUT_OF_MEMORY_ERRORS_SHOWN = 5

_HOLDER_COLUMNS: list[Column[HolderRow]] = [
    name_column("op and line", 30, lambda row: formatting.site(row.op, row.line), max_width=80),
    metric_column("live", 9, lambda row: row.bytes, formatting.size),
    metric_column("tensors", 8, lambda row: row.tensors, formatting.number),
]
_OWNER_COLUMNS: list[Column[tuple[str, int]]] = [
    name_column("owner", 30, lambda row: row[0], max_width=80),
    metric_column("bytes", 9, lambda row: row[1], formatting.size),
]


def _details(row: MemoryRow, view: View, width: int) -> list[Line]:
    summary = [
        ("live", f"{formatting.size(row.live_bytes)} {formatting.growth(row.growth)}"),
        ("peak", formatting.size(row.peak_bytes)),
        (
            "allocator",
            row.pool
            and (
                f"{formatting.size(row.pool.allocated)} of "
                f"{formatting.size(row.pool.reserved)} reserved"
            ),
        ),
    ]
    lines = [*wrapped(row.device, width, "strong"), *facts(summary, width)]
    snapshot = view.snapshot
    errors = [
        each for each in snapshot.process(row.origin).out_of_memory if each.device == row.device
    ]
    for error in errors[::-1][:OUT_OF_MEMORY_ERRORS_SHOWN]:
        lines += heading(f"Out of memory at {times.moment(error.time, snapshot.start)}")
        lines += wrapped(phrases.failure(error), width)
        title = f"Who kept it, {formatting.duration(error.age_of_owners)} before"
        lines += section(title, _OWNER_COLUMNS, error.owners, width)
        lines += section(
            "Largest holders then, of tensors made since the attach",
            _HOLDER_COLUMNS,
            error.holders,
            width,
        )
    return lines


DEVICES: TableSpec[MemoryRow] = TableSpec(
    title=lambda _: "By device",
    rows=lambda view: sorted(view.rows(lambda f: f.memory), key=lambda row: row.device == "cpu"),
    columns=[
        name_column("device", 8, lambda row: row.device),
        metric_column(
            "live", 9, lambda row: row.live_bytes, formatting.size, "Made since the attach."
        ),
        metric_column(
            "peak",
            9,
            lambda row: row.peak_bytes,
            formatting.size,
            "The most that was live at once.",
        ),
        metric_column(
            "growth",
            12,
            lambda row: row.growth,
            formatting.growth,
            "The slope of what is live.",
            drop_order=1,
        ),
        metric_column(
            "allocated",
            10,
            lambda row: row.pool and row.pool.allocated,
            formatting.size,
            "All its tensors, also those from before the attach.",
        ),
        metric_column(
            "reserved",
            10,
            lambda row: row.pool and row.pool.reserved,
            formatting.size,
            "Taken from the driver. Far more than is allocated means a cache, or fragmentation.",
        ),
    ],
    origin=lambda row: row.origin,
    identity=lambda row: row.device,
    details=_details,
    change=Change(lambda row: row.live_bytes, by_size, "In what is live."),
    when_empty=lambda _: "",
)

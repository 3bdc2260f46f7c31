"""The tables of a simulation, whose times are cycles."""

from collections.abc import Callable
from typing import Any, NamedTuple

from liveprof.analysis.model.rows.ops import OpRow
from liveprof.analysis.model.rows.simulation import ChannelRow, DramTensorRow, LayerWork, RequestRow
from liveprof.analysis.model.rows.threads import ThreadRow
from liveprof.text import formatting
from liveprof.tui.tabs.ops.tables import histogram
from liveprof.tui.view import View
from liveprof.tui.widgets import charts, meanings
from liveprof.tui.widgets.columns import Column, metric_column, name_column
from liveprof.tui.widgets.page import facts
from liveprof.tui.widgets.table import TableSpec
from liveprof.tui.widgets.text import Fragment, Line, wrapped


def _page(title: str, pairs: list[tuple[str, str | None]], width: int) -> list[Line]:
    return [*wrapped(title, width, "strong"), *facts(pairs, width)]


def _none_reported(what: str) -> Callable[[View], str]:
    return lambda _: f"The simulator has told of no {what} so far."


def _times_page(row: OpRow, view: View, width: int) -> list[Line]:
    p50, p99, longest = map(formatting.exactly, (row.p50, row.p99, row.longest))
    summary: list[tuple[str, str | None]] = [
        ("count", formatting.exactly(row.calls)),
        ("cycles", formatting.exactly(row.total_time)),
        ("each", f"p50 {p50}, p99 {p99}, max {longest}"),
    ]
    return [*_page(row.name, summary, width), *histogram(row, width, formatting.number)]


class _Layer(NamedTuple):
    times: OpRow
    work: LayerWork


def _layers(view: View) -> list[_Layer]:
    return [
        _Layer(op, process.simulation.work_in(op.name))
        for process in view.processes
        if process.simulation
        for op in view.metrics(process).ops
    ]


def _layer_page(row: _Layer, view: View, width: int) -> list[Line]:
    work = [
        ("bound by", row.work.bound or formatting.UNKNOWN),
        (
            "computing",
            f"{formatting.percent(row.work.computing)} of its cycles, on its busiest core",
        ),
        (
            "in DRAM",
            f"{formatting.percent(row.work.in_dram)} of its cycles have a request in flight",
        ),
    ]
    title, *rest = _times_page(row.times, view, width)
    return [title, *facts(work, width), *rest]


LAYERS: TableSpec[_Layer] = TableSpec(
    title=lambda _: "Layers",
    rows=_layers,
    columns=[
        name_column("layer", 24, lambda row: row.times.name, max_width=64),
        metric_column(
            "share",
            6,
            lambda row: row.times.share,
            formatting.percent,
            "Of the cycles of all layers.",
            is_default_sort=True,
        ),
        Column(
            "",
            5,
            lambda row, room: [Fragment(charts.bar(row.times.share, room), "chart")],
            max_width=24,
        ),
        metric_column(
            "cycles",
            13,
            lambda row: row.times.total_time,
            formatting.exactly,
            "Of all its runs.",
            is_sortable=False,
        ),
        name_column(
            " bound by",
            9,
            lambda row: f" {row.work.bound or formatting.UNKNOWN}",
            "Compute if its busiest core works for longer than DRAM does, or for 90% of the time.",
        ),
        metric_column(
            "core",
            5,
            lambda row: row.work.computing,
            formatting.percent,
            "The share of its cycles in which its busiest core works.",
            drop_order=2,
            is_optional=True,
        ),
        metric_column(
            "DRAM",
            5,
            lambda row: row.work.in_dram,
            formatting.percent,
            "The share of its cycles with a request in flight.",
            drop_order=2,
            is_optional=True,
        ),
        metric_column(
            "runs",
            7,
            lambda row: row.times.calls,
            formatting.number,
            "A run counts when it ends.",
            drop_order=3,
        ),
        metric_column(
            "max",
            8,
            lambda row: row.times.longest,
            formatting.number,
            "Its longest run.",
            drop_order=4,
        ),
    ],
    origin=lambda row: row.times.origin,
    identity=lambda row: row.times.name,
    details=_layer_page,
    when_empty=_none_reported("layer's end"),
)

LATENCIES: TableSpec[OpRow] = TableSpec(
    title=lambda _: "Push to pop",
    rows=lambda view: view.rows(lambda metrics: (span.times for span in metrics.spans)),
    columns=[
        name_column("", 5, lambda row: row.name, is_sortable=False),
        metric_column(
            "pops",
            7,
            lambda row: row.calls,
            formatting.number,
            "Requests that have been answered.",
            drop_order=3,
            is_sortable=False,
        ),
        metric_column("p50", 7, lambda row: row.p50, formatting.number, "In cycles."),
        metric_column("p99", 7, lambda row: row.p99, formatting.number, meanings.P99, drop_order=1),
        metric_column(
            "max", 7, lambda row: row.longest, formatting.number, meanings.MAX, drop_order=2
        ),
    ],
    origin=lambda row: row.origin,
    identity=lambda row: row.name,
    details=_times_page,
    when_empty=_none_reported("pop"),
)

CORES: TableSpec[ThreadRow] = TableSpec(
    title=lambda _: "Cores",
    rows=lambda view: view.rows(lambda metrics: metrics.threads),
    columns=[
        name_column("core", 10, lambda row: row.name, is_sortable=False),
        metric_column("busy", 6, lambda row: row.busy, formatting.percent, "Of all cycles so far."),
        Column("", 8, lambda row, room: charts.load_bar(row.busy, None, None, room), max_width=60),
    ],
    origin=lambda row: row.origin,
    identity=lambda row: row.tid,
    details=lambda row, _, width: _page(row.name, [("busy", formatting.percent(row.busy))], width),
    when_empty=_none_reported("busy core"),
)

_AMOUNTS: list[Column[Any]] = [
    metric_column("reads", 8, lambda row: row.amounts.reads, formatting.number, "Requests pushed."),
    metric_column(
        "writes", 8, lambda row: row.amounts.writes, formatting.number, "Requests pushed."
    ),
    metric_column(
        "read",
        9,
        lambda row: row.amounts.read_bytes,
        formatting.size,
        "In bytes.",
        is_optional=True,
    ),
    metric_column(
        "written",
        9,
        lambda row: row.amounts.written_bytes,
        formatting.size,
        "In bytes.",
        is_optional=True,
    ),
]


def amounts_of(row: ChannelRow | DramTensorRow) -> list[tuple[str, str | None]]:
    reads, writes, read, written = row.amounts
    return [
        ("reads", f"{reads:,}, of {formatting.size(read)}"),
        ("writes", f"{writes:,}, of {formatting.size(written)}"),
    ]


CHANNELS: TableSpec[ChannelRow] = TableSpec(
    title=lambda _: "Channels",
    rows=lambda view: [row for each in view.snapshot.simulations for row in each.channels],
    columns=[
        name_column("channel", 10, lambda row: str(row.channel), is_sortable=False),
        *_AMOUNTS,
    ],
    origin=lambda row: row.origin,
    identity=lambda row: row.channel,
    details=lambda row, _, width: _page(f"Channel {row.channel}", amounts_of(row), width),
    when_empty=_none_reported("channel"),
)


def _tensors_title(view: View) -> str:
    memory = view.rows(lambda metrics: metrics.memory)
    live, peak = (
        formatting.size(sum(getattr(row, n) for row in memory))
        for n in ("live_bytes", "peak_bytes")
    )
    return f"Tensors · {live} live, {peak} at peak" if memory else "Tensors"


TENSORS: TableSpec[DramTensorRow] = TableSpec(
    title=_tensors_title,
    rows=lambda view: [row for each in view.snapshot.simulations for row in each.tensors],
    columns=[
        metric_column(
            "id",
            6,
            lambda row: row.tensor and row.tensor.id,
            formatting.exactly,
            "As the simulator gave it.",
            is_sortable=False,
        ),
        name_column(" tensor", 18, lambda row: f" {row.name}", max_width=64),
        metric_column(
            "address",
            12,
            lambda row: row.tensor and row.tensor.address,
            formatting.address,
            "Of its first byte.",
            drop_order=1,
        ),
        metric_column(
            "size", 9, lambda row: row.tensor and row.tensor.bytes, formatting.size, meanings.SIZE
        ),
        *_AMOUNTS,
    ],
    origin=lambda row: row.origin,
    identity=lambda row: row.serial,
    details=lambda row, _, width: _page(row.name, amounts_of(row), width),
    when_empty=_none_reported("tensor"),
)


def _what(row: RequestRow, _: int) -> Line:
    event = "push" if row.request.popped is None else "pop "
    return [
        Fragment(f"{event} "),
        Fragment("write", "warn") if row.request.is_write else Fragment("read", "good"),
    ]


def _cycle(row: RequestRow) -> int:
    return row.request.pushed if row.request.popped is None else row.request.popped


def _took(row: RequestRow) -> int | None:
    return None if row.request.popped is None else max(row.request.popped - row.request.pushed, 0)


def _request_page(row: RequestRow, view: View, width: int) -> list[Line]:
    request = row.request
    numbers = ((name, getattr(request, name)) for name in ("pushed", "popped", "core", "channel"))
    summary: list[tuple[str, str | None]] = [("address", formatting.address(request.address))]
    summary += [(name, formatting.exactly(value)) for name, value in numbers]
    return _page(f"A {'write' if request.is_write else 'read'} of {row.tensor}", summary, width)


def _count(number: int | None) -> str:
    return "" if number is None else f"{number:,}"


def _metric(
    title: str,
    width: int,
    value: Callable[[RequestRow], int | None],
    drop_order: int,
    format_value: Callable[[int | None], str] = _count,
    meaning: str = "",
) -> Column[RequestRow]:
    return metric_column(
        title, width, value, format_value, meaning, drop_order=drop_order, is_sortable=False
    )


REQUESTS: TableSpec[RequestRow] = TableSpec(
    title=lambda _: "Latest pushes and pops",
    rows=lambda view: [row for each in view.snapshot.simulations for row in each.requests],
    columns=[
        _metric("cycle", 10, _cycle, 0, meaning="Of the push, or of the pop."),
        Column("", 10, _what),
        name_column("tensor", 16, lambda row: row.tensor, max_width=48, is_sortable=False),
        _metric(
            "address",
            12,
            lambda row: row.request.address,
            2,
            formatting.address,
            meaning="In DRAM.",
        ),
        _metric("core", 4, lambda row: row.request.core, 4, meaning="The one that asked."),
        _metric(
            "channel", 7, lambda row: row.request.channel, 3, meaning="The one that served it."
        ),
        _metric("took", 6, _took, 1, meaning="Cycles from its push to its pop."),
    ],
    origin=lambda row: row.origin,
    identity=lambda row: row.request,
    details=_request_page,
    when_empty=_none_reported("single request"),
)

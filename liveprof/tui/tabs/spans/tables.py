"""The table of steps, spans and functions, and the chart of their latency over time."""

from liveprof.analysis.model.rows.ops import SpanRow
from liveprof.analysis.model.rows.stacks import TailCause, TailRow
from liveprof.analysis.views import service
from liveprof.protocol.events.services import ROUTE
from liveprof.text import formatting
from liveprof.tui.tabs.ops.tables import histogram
from liveprof.tui.tabs.spans.slowest_calls import slowest_call_lines
from liveprof.tui.view import View
from liveprof.tui.widgets import charts, meanings
from liveprof.tui.widgets.baseline import Change, by_factor
from liveprof.tui.widgets.columns import Column, metric_column, name_column
from liveprof.tui.widgets.page import facts, heading, section
from liveprof.tui.widgets.table import TableSpec
from liveprof.tui.widgets.text import Fragment, Line, wrapped

_CHART_HEIGHT = 6
AXIS_WIDTH = 8


def latency_chart(span: SpanRow, width: int, height: int) -> list[Line]:
    room = max(width - AXIS_WIDTH, 1)
    values = charts.downsampled(span.history, room)
    top = max(values, default=0)
    labels = {height - 1: "0", 0: formatting.duration(top)}
    return [
        [Fragment(f"{labels.get(y, ''):>{AXIS_WIDTH - 1}} ", "muted"), Fragment(row, "chart")]
        for y, row in enumerate(charts.area(values, room, height, top))
    ]


_CAUSE_COLUMNS: list[Column[TailCause]] = [
    name_column("spent in", 18, lambda cause: cause.name, max_width=30),
    metric_column("share", 6, lambda cause: cause.share, formatting.percent),
    metric_column("slow call", 10, lambda cause: cause.time, formatting.duration),
    metric_column("usual call", 11, lambda cause: cause.usual_time, formatting.duration),
    name_column(" at", 20, lambda cause: f" {formatting.line(cause.place)}", max_width=44),
]


def tail_of(span: SpanRow, view: View) -> TailRow | None:
    """With several processes, that of the one whose slow calls are slowest."""
    tails = view.rows(lambda metrics: metrics.tails)
    own = (each for each in tails if (each.kind, each.name) == (span.kind, span.times.name))
    return max(own, key=lambda each: each.mean_time, default=None)


def tail_lines(tail: TailRow | None, width: int) -> list[Line]:
    """They begin with an empty line and a heading."""
    if not tail:
        return []
    title = (
        f"The slowest {formatting.percent(tail.share)}: {formatting.counted(tail.calls, 'call')} "
        f"of {formatting.duration(tail.mean_time)} on average"
    )
    return section(title, _CAUSE_COLUMNS, tail.causes, width)


def _details(span: SpanRow, view: View, width: int) -> list[Line]:
    times = span.times
    p50, p99, longest = map(formatting.duration, (times.p50, times.p99, times.longest))
    summary = [
        ("period", view.period.value),
        (
            "calls",
            f"{formatting.exactly(times.calls)}, or {formatting.number(times.rate)} a second",
        ),
        ("a call", f"p50 {p50}, p99 {p99}, max {longest}"),
    ]
    if span.exceptions is not None:
        running, awaiting = map(formatting.duration, (span.running, span.awaiting))
        summary += [
            ("exceptions", formatting.exactly(span.exceptions)),
            ("in all", f"{running} running, {awaiting} awaiting"),
        ]
    return [
        *wrapped(f"{times.name} ({span.kind})", width, "strong"),
        *facts(summary, width),
        *tail_lines(tail_of(span, view), width),
        *slowest_call_lines(span, view, width),
        *heading("Mean latency over time"),
        *latency_chart(span, width, _CHART_HEIGHT),
        *histogram(times, width),
    ]


def _awaiting_share(span: SpanRow) -> float | None:
    return span.awaiting / (span.times.total_time or 1) if span.awaiting else None


def _subjects(view: View) -> str:
    has_routes = any(row.kind == ROUTE for row in view.rows(lambda metrics: metrics.spans))
    return "Routes, spans and functions" if has_routes else "Steps, spans and functions"


SPANS: TableSpec[SpanRow] = TableSpec(
    title=lambda view: f"{_subjects(view)} · {view.period.value}",
    rows=lambda view: service.spans_of(view.processes, view.period),
    columns=[
        name_column("name", 16, lambda row: row.times.name, max_width=44),
        name_column(
            "kind",
            8,
            lambda row: row.kind,
            "A step, span, function, route or copy.",
            role="muted",
            drop_order=2,
        ),
        metric_column(
            "total",
            8,
            lambda row: row.times.total_time,
            formatting.duration,
            "Wall time.",
            is_default_sort=True,
        ),
        metric_column(
            "calls/s", 8, lambda row: row.times.rate, formatting.number, meanings.CALL_RATE
        ),
        metric_column("p50", 8, lambda row: row.times.p50, formatting.duration, meanings.P50),
        metric_column("p99", 8, lambda row: row.times.p99, formatting.duration, meanings.P99),
        metric_column(
            "max",
            8,
            lambda row: row.times.longest,
            formatting.duration,
            meanings.MAX,
            drop_order=1,
        ),
        metric_column(
            "raised",
            7,
            lambda row: row.exceptions or None,
            formatting.number,
            "Calls that ended in an exception.",
            is_optional=True,
        ),
        metric_column(
            "awaits",
            7,
            _awaiting_share,
            formatting.percent,
            "The share of its time in which it was suspended.",
            is_optional=True,
            drop_order=1,
        ),
        Column(
            " latency",
            11,
            lambda row, width: [Fragment(f" {charts.sparkline(row.history, width - 1)}", "muted")],
            "The mean of each half second in which one ended.",
            max_width=41,
        ),
    ],
    origin=lambda row: row.times.origin,
    identity=lambda row: (row.kind, row.times.name),
    details=_details,
    change=Change(lambda row: row.times.p50, by_factor, "In p50."),
    when_empty=lambda view: f"None has ended ({view.period.value}).",
    has_worker_column=False,
)

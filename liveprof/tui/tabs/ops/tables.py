"""The tables of ops and of modules, and their details."""

from collections.abc import Callable

from liveprof.analysis.model import phrases
from liveprof.analysis.model.rows.ops import CallEdge, InputRow, ModuleRow, OpRow, Share
from liveprof.analysis.views import pooling
from liveprof.protocol import latency
from liveprof.protocol.clock import SECOND
from liveprof.text import formatting
from liveprof.tui.view import View
from liveprof.tui.widgets import charts, meanings
from liveprof.tui.widgets.baseline import Change, by_factor, by_points
from liveprof.tui.widgets.columns import Column, metric_column, name_column
from liveprof.tui.widgets.page import facts, heading, section
from liveprof.tui.widgets.table import TableSpec
from liveprof.tui.widgets.text import Fragment, Line, spread, wrapped

_HISTOGRAM_HEIGHT = 4

_EDGE_COLUMNS: list[Column[CallEdge]] = [
    name_column("op", 20, lambda edge: edge.name or "(no op: called directly)", max_width=60),
    metric_column("calls", 9, lambda edge: edge.calls, formatting.number),
    metric_column("total", 9, lambda edge: edge.total_time, formatting.duration),
]
_SHARE_COLUMNS: list[Column[Share]] = [
    name_column("name", 20, lambda share: share.name, max_width=60),
    metric_column("self", 9, lambda share: share.self_time, formatting.duration),
    metric_column("calls", 9, lambda share: share.calls, formatting.number, is_optional=True),
]
_INPUT_COLUMNS: list[Column[InputRow]] = [
    name_column("tensors", 36, lambda row: formatting.inputs(row.inputs), max_width=60),
    metric_column("samples", 9, lambda row: row.samples, formatting.number),
    metric_column("mean", 9, lambda row: row.mean_time, formatting.duration),
    name_column(" module", 16, lambda row: f" {row.module or ''}", max_width=50, drop_order=1),
]


def histogram(
    op: OpRow, width: int, format_value: Callable[[int], str] = formatting.duration
) -> list[Line]:
    if not op.histogram:
        return []
    counts = op.histogram
    first, last = min(counts), max(counts)
    stretch = min(max(width // (last - first + 1), 1), 4)
    columns = [counts.get(bucket, 0) for bucket in range(first, last + 1) for _ in range(stretch)]
    shown = charts.downsampled(columns, width)
    low, high = (format_value(latency.bucket_start(bucket)) for bucket in (first, last + 1))
    rows = charts.area(shown, len(shown), _HISTOGRAM_HEIGHT, max(shown))
    return [
        *heading("Calls by total time, on a log scale"),
        *([Fragment(row, "chart")] for row in rows),
        spread([Fragment(low, "muted")], [Fragment(high, "muted")], max(len(shown), 18)),
    ]


def _flop_rate(op: OpRow) -> float | None:
    time = op.total_time if op.gpu_total is None else op.gpu_total
    return op.flops * SECOND / time if op.flops and time else None


def _arithmetic_of(op: OpRow) -> str | None:
    if not (op.flops and op.moved_bytes):
        return None
    return (
        f"{formatting.flop_rate(_flop_rate(op))} while it runs, and "
        f"{formatting.number(op.flops / op.moved_bytes)} FLOPs for each byte"
    )


def op_details(op: OpRow, view: View, width: int) -> list[Line]:
    made = [
        f"{formatting.size(row.allocated_bytes)} on {row.device}, in {row.allocations:,} tensors; "
        f"{formatting.size(row.live_bytes)} is live"
        for row in view.rows(lambda metrics: metrics.op_memory)
        if row.op in (op.name, phrases.op_title(op)) and op.origin in (row.origin, pooling.ALL)
    ]
    launches = view.rows(lambda metrics: metrics.launches)
    lines = (formatting.line(each.line) for each in launches if each.op == op.name)
    p50, p99, longest = map(formatting.duration, (op.p50, op.p99, op.longest))
    summary = [
        ("period", view.period.value),
        ("calls", f"{formatting.exactly(op.calls)}, or {formatting.number(op.rate)} a second"),
        (
            "self",
            f"{formatting.duration(op.self_time)}, {formatting.percent(op.share)} of wall time",
        ),
        ("total", formatting.duration(op.total_time)),
        (
            "on the GPU",
            None
            if op.gpu_total is None
            else (
                f"{formatting.duration(op.gpu_self)} itself, "
                f"{formatting.duration(op.gpu_total)} in all"
            ),
        ),
        ("launched at", ", ".join(dict.fromkeys(lines)) or None),
        ("a call", f"p50 {p50}, p99 {p99}, max {longest}"),
        ("arithmetic", _arithmetic_of(op)),
        ("allocated", "; ".join(made) or None),
    ]
    return [
        *wrapped(phrases.op_title(op), width, "strong"),
        *facts(summary, width),
        *histogram(op, width),
        *section("Inputs of the latest sampled calls", _INPUT_COLUMNS, op.inputs, width),
        *section(
            "Called by" if op.device == "cpu" else "Launched by", _EDGE_COLUMNS, op.callers, width
        ),
        *section("Calls", _EDGE_COLUMNS, op.callees, width),
        *section("Modules", _SHARE_COLUMNS, op.modules, width),
    ]


def _module_details(module: ModuleRow, view: View, width: int) -> list[Line]:
    time = (
        f"{formatting.duration(module.self_time)}, {formatting.percent(module.share)} of wall time"
    )
    return [
        *wrapped(module.path, width, "strong"),
        *facts([("period", view.period.value), ("self", time)], width),
        *section("Ops", _SHARE_COLUMNS, module.ops, width),
    ]


def why_no_ops(view: View) -> str:
    if not any(view.metrics(each).hooked and not phrases.is_blind(each) for each in view.processes):
        is_explained = any(map(phrases.is_blind, view.processes))
        return "No ops can be seen. The notice below says why." if is_explained else "Waiting…"
    return f"No op has ended ({view.period.value}). The Threads tab shows those in progress."


def _share_bar(row: OpRow | ModuleRow, width: int) -> Line:
    return [Fragment(charts.bar(row.share, width), "chart")]


def _ops_of_module(module: ModuleRow, _: int) -> Line:
    return [Fragment(" " + ", ".join(op.name for op in module.ops), "muted")]


_NAME: Column[OpRow] = name_column(
    "op", 18, phrases.op_title, "The engine's own name for it.", max_width=52
)
_SHARE: Column[OpRow] = metric_column(
    "share",
    6,
    lambda op: op.share,
    formatting.percent,
    "Its self time, as a share of wall time.",
    is_default_sort=True,
)
_BAR: Column[OpRow] = Column("", 5, _share_bar, max_width=20, drop_order=4)
_SELF: Column[OpRow] = metric_column(
    "self",
    8,
    lambda op: op.self_time,
    formatting.duration,
    "Wall time on the host in the op, less that in the ops it calls.",
    is_sortable=False,
    drop_order=1,
)
_TOTAL: Column[OpRow] = metric_column(
    "total",
    8,
    lambda op: op.total_time,
    formatting.duration,
    "The same, with the ops it calls. A call inside another of its own counts once.",
    drop_order=1,
)
_GPU: Column[OpRow] = metric_column(
    "gpu",
    8,
    lambda op: op.gpu_self,
    formatting.duration,
    "Time on the GPU of what it launched itself.",
    is_optional=True,
)
_GPU_TOTAL: Column[OpRow] = metric_column(
    "gpu total",
    10,
    lambda op: op.gpu_total,
    formatting.duration,
    "The same, with the ops it calls.",
    is_optional=True,
    drop_order=3,
)
_CALLS: Column[OpRow] = metric_column(
    "calls",
    8,
    lambda op: op.calls,
    formatting.number,
    "Calls that ended in the period.",
    drop_order=6,
)
_RATE: Column[OpRow] = metric_column(
    "calls/s", 8, lambda op: op.rate, formatting.number, meanings.CALL_RATE
)
_P50: Column[OpRow] = metric_column(
    "p50",
    8,
    lambda op: op.p50,
    formatting.duration,
    "The median total time of a call.",
    drop_order=1,
)
_P99: Column[OpRow] = metric_column(
    "p99", 8, lambda op: op.p99, formatting.duration, "One call in 100 takes longer.", drop_order=2
)
_MAX: Column[OpRow] = metric_column(
    "max", 8, lambda op: op.longest, formatting.duration, "The longest call.", drop_order=3
)
_FLOP_RATE: Column[OpRow] = metric_column(
    "FLOP/s",
    7,
    _flop_rate,
    formatting.number,
    "While it runs. For a GPU, this is too high until kernels are timed with K.",
    is_optional=True,
    drop_order=5,
)
_TREND: Column[OpRow] = Column(
    " trend",
    11,
    lambda op, width: [Fragment(f" {charts.sparkline(op.trend, width - 1)}", "muted")],
    "Self time over the last seconds.",
    max_width=21,
    drop_order=7,
)

OPS = TableSpec(
    title=lambda view: (
        f"Ops{' · sampled' * any(op.is_sampled for op in view.ops)} · {view.period.value}"
    ),
    rows=lambda view: [op for op in view.ops if op.device == "cpu"],
    columns=[
        _NAME,
        _SHARE,
        _BAR,
        _SELF,
        _TOTAL,
        _GPU,
        _GPU_TOTAL,
        _CALLS,
        _RATE,
        _P50,
        _P99,
        _MAX,
        _FLOP_RATE,
        _TREND,
    ],
    origin=lambda op: op.origin,
    identity=lambda op: (op.key, op.device),
    details=op_details,
    when_empty=why_no_ops,
    change=Change(
        lambda op: op.calls and (op.self_time or op.summed_time) / op.calls,
        by_factor,
        "In the self time of one call.",
    ),
    has_worker_column=False,
    legend=meanings.OF_WALL_TIME,
)


def _modules_title(view: View) -> str:
    modules = view.rows(lambda metrics: metrics.modules)
    is_counted = modules and all(module.calls for module in modules)
    return f"{'Layers and nodes' if is_counted else 'Modules · sampled'} · {view.period.value}"


MODULES: TableSpec[ModuleRow] = TableSpec(
    title=_modules_title,
    rows=lambda view: view.modules,
    columns=[
        name_column(
            "module",
            24,
            lambda module: module.path,
            "The innermost nn.Module being called, or else the one whose parameter an op took. In "
            "other engines, the layer or the node.",
            max_width=52,
        ),
        metric_column(
            "share",
            6,
            lambda module: module.share,
            formatting.percent,
            "Its ops' time, as a share of wall time.",
            is_default_sort=True,
        ),
        Column("", 5, _share_bar, max_width=20),
        metric_column(
            "self",
            8,
            lambda row: row.self_time,
            formatting.duration,
            "Its own time, less that of what it calls.",
            is_sortable=False,
        ),
        metric_column(
            "total",
            8,
            lambda row: row.total_time,
            formatting.duration,
            "Its time with what it calls.",
            is_optional=True,
        ),
        metric_column(
            "calls", 8, lambda row: row.calls, formatting.number, meanings.CALLS, is_optional=True
        ),
        Column(
            " ops",
            16,
            _ops_of_module,
            "Those that take its time, most first.",
            max_width=64,
            drop_order=1,
        ),
    ],
    origin=lambda module: module.origin,
    identity=lambda module: module.path,
    details=_module_details,
    change=Change(lambda module: module.share, by_points, "In its share."),
    when_empty=lambda _: "No op has yet run for a module, layer or node that liveprof knows.",
    has_worker_column=False,
    legend=meanings.OF_WALL_TIME,
)

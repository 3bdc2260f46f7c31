"""The table of where the time goes."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from liveprof.analysis.steps import breakdown
from liveprof.analysis.steps.breakdown import Part
from liveprof.analysis.views import pooling
from liveprof.analysis.views.wall_time import doing_the_work
from liveprof.text import formatting
from liveprof.tui.tabs.ops.tables import op_details, why_no_ops
from liveprof.tui.view import View
from liveprof.tui.widgets import charts, meanings
from liveprof.tui.widgets.baseline import Change, by_points
from liveprof.tui.widgets.columns import Column, metric_column, name_column
from liveprof.tui.widgets.page import facts
from liveprof.tui.widgets.table import TableSpec
from liveprof.tui.widgets.text import Fragment, Line, Role, shorten, wrapped


def _parts(view: View) -> list[Part]:
    return breakdown.parts_of(view.ops, [*map(view.metrics, doing_the_work(view.processes))])


def _details(part: Part, view: View, width: int) -> list[Line]:
    if part.op:
        return op_details(part.op, view, width)
    pairs = [
        ("period", view.period.value),
        ("share", f"{formatting.percent(part.share)} of wall time"),
        ("place", part.place and formatting.place(part.place)),
        ("file", part.place and part.place.file),
        ("more", "The Flame tab has the whole stacks, and with i the idle time too."),
    ]
    return [*wrapped(part.name, width, "strong"), *facts(pairs, width)]


def _where(part: Part, width: int) -> Line:
    """If room is short, a function's name says more than the end of its file's."""
    text, place = part.where, part.place
    if len(text) > width and place and place.function != "<module>":
        text = f"{place.function}:{place.number}"
    return [Fragment(shorten(text, width), "muted")]


def _bar(part: Part, width: int) -> Line:
    role: Role = "muted" if part.name == breakdown.REST else "chart" if part.op else "warn"
    return [Fragment(charts.bar(part.share, width), role)]


def _of_op(title: str, field: str, text: Callable[[Any], str], meaning: str) -> Column[Part]:
    column: Column[Part] = metric_column(
        title, 8, lambda part: getattr(part.op, field, None), text, meaning, is_optional=True
    )
    return replace(column, drop_order=2 if field == "gpu_self" else 4)


PARTS: TableSpec[Part] = TableSpec(
    title=lambda view: (
        f"Where the time goes{' · sampled' * any(op.is_sampled for op in view.ops)}"
        f" · {view.period.value}"
    ),
    rows=_parts,
    columns=[
        name_column(
            "what",
            17,
            lambda part: part.name,
            "An op, by its self time; Python or native code outside the ops; or a wait.",
            max_width=36,
        ),
        Column(
            "where",
            18,
            _where,
            "The function of your code, or the module with most of the op's time.",
            text=lambda part: part.where,
            max_width=44,
            drop_order=1,
        ),
        metric_column(
            "share",
            6,
            lambda part: part.share,
            formatting.percent,
            "Of wall time. Threads that work side by side can add up to more than 100%.",
            is_default_sort=True,
        ),
        Column("", 4, _bar, max_width=16, drop_order=3),
        _of_op("gpu", "gpu_self", formatting.duration, "Time on the GPU of what it launched."),
        _of_op("calls/s", "rate", formatting.number, meanings.CALL_RATE),
        _of_op("p50", "p50", formatting.duration, "The median total time of a call."),
    ],
    origin=lambda _: pooling.ALL,
    identity=lambda part: (
        part.name,
        part.op and part.op.engine,
        part.place and part.place.function,
    ),
    details=_details,
    when_empty=why_no_ops,
    change=Change(lambda part: part.share, by_points, "In its share."),
    has_worker_column=False,
    legend=meanings.OF_WALL_TIME,
)

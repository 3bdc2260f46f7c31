"""The Model tab: the tree of modules, with each one's time, size and speed."""

from collections.abc import Callable
from typing import Any, NamedTuple

from textual.app import ComposeResult

from liveprof.analysis.steps import model_tree, summary
from liveprof.analysis.steps.model_tree import ModelRow
from liveprof.analysis.views import compiles, pooling
from liveprof.analysis.views.compiles import CompileRow
from liveprof.analysis.views.wall_time import doing_the_work
from liveprof.protocol.clock import SECOND
from liveprof.text import formatting
from liveprof.tui.tabs.tab import Tab
from liveprof.tui.view import View
from liveprof.tui.widgets import charts, meanings
from liveprof.tui.widgets.baseline import Change, by_points
from liveprof.tui.widgets.canvas import Canvas
from liveprof.tui.widgets.columns import Column, metric_column
from liveprof.tui.widgets.page import facts
from liveprof.tui.widgets.table import Table, TableSpec
from liveprof.tui.widgets.text import Fragment, Line, shorten, wrapped

_PYTHON_BOUND = "Its ops are so short that the time goes into calling them. Batch them, or compile."


class _Row(NamedTuple):
    module: ModelRow
    forward: float  # These two are shares of wall time.
    backward: float
    activations: float | None  # In one step.
    flop_rate: float | None
    is_python_bound: bool


def _rows(view: View) -> list[_Row]:
    workers = doing_the_work(view.processes)
    all_metrics = list(map(view.metrics, workers))
    steps = sum(each.step.span.times.calls or 0 for each in all_metrics if each.step)
    wall_time = sum(each.hooked for each in all_metrics) or 1
    has_gpu = any(each.cuda for each in workers)
    parameters = max((each.parameters for each in workers), key=len, default=())
    rows = []
    for module in model_tree.rows_of(view.modules, parameters):
        totals = module.totals
        # The host only launches a GPU's work, so there the speed is over all the time.
        flop_rate = (totals.flops * SECOND / wall_time or None) if has_gpu else totals.flop_rate
        rows.append(
            _Row(
                module,
                totals.forward_time / wall_time,
                totals.backward_time / wall_time,
                totals.output_bytes / steps if steps and totals.output_bytes else None,
                flop_rate,
                module.is_python_bound and not has_gpu,
            )
        )
    return rows


def _name(row: _Row, width: int) -> Line:
    module = row.module
    indent, copies = " " * module.depth, f" ×{module.copies}" * (module.path.endswith("*"))
    note = " python" * row.is_python_bound
    name = shorten(module.path.rpartition(".")[2], max(width - len(indent + copies + note), 4))
    return [Fragment(indent + name), Fragment(copies, "muted"), Fragment(note, "warn")]


def _figure(
    title: str,
    width: int,
    value: Callable[[_Row], float | None],
    text: Callable[[Any], str],
    meaning: str,
) -> Column[_Row]:
    """Sorting would break up the tree."""
    return metric_column(title, width, value, text, meaning, is_sortable=False, is_optional=True)


def _details(row: _Row, view: View, width: int) -> list[Line]:
    totals = row.module.totals
    times = (
        ("forward", totals.forward_time, row.forward),
        ("backward", totals.backward_time, row.backward),
    )
    pairs = [
        ("period", view.period.value),
        ("copies", str(row.module.copies) if row.module.copies > 1 else None),
        *(
            (name, f"{formatting.duration(time)}, {formatting.percent(share)} of wall time")
            for name, time, share in times
        ),
        ("parameters", formatting.exactly(totals.parameters) if totals.parameters else None),
        ("activations", f"{formatting.size(row.activations)} a step" if row.activations else None),
        ("speed", formatting.flop_rate(row.flop_rate) if row.flop_rate else None),
        ("python", _PYTHON_BOUND if row.is_python_bound else None),
    ]
    return [*wrapped(row.module.path, width, "strong"), *facts(pairs, width)]


MODEL: TableSpec[_Row] = TableSpec(
    title=lambda view: f"Model · {view.period.value}",
    rows=_rows,
    columns=[
        Column(
            "module",
            22,
            _name,
            f"With its descendants. * stands for repeated blocks. For python: {_PYTHON_BOUND}",
            text=lambda row: row.module.path,
            max_width=48,
        ),
        Column(
            "",
            5,
            lambda row, room: [Fragment(charts.bar(row.forward + row.backward, room), "chart")],
            max_width=24,
            drop_order=1,
        ),
        _figure(
            "forward", 8, lambda row: row.forward or None, formatting.percent, "Its ops' time."
        ),
        _figure(
            "backward",
            8,
            lambda row: row.backward or None,
            formatting.percent,
            "The time of the backward nodes that take its parameters.",
        ),
        _figure(
            "params",
            7,
            lambda row: row.module.totals.parameters or None,
            formatting.number,
            "The elements of its parameters and buffers.",
        ),
        _figure(
            "activations",
            11,
            lambda row: row.activations,
            formatting.size,
            "The size of the new tensors that its forward ops return in one step.",
        ),
        _figure(
            "FLOP/s",
            7,
            lambda row: row.flop_rate,
            formatting.number,
            "While it runs, or with a GPU, over all the time.",
        ),
    ],
    origin=lambda _: pooling.ALL,
    identity=lambda row: row.module.path,
    details=_details,
    change=Change(lambda row: row.forward + row.backward, by_points, "In forward and backward."),
    when_empty=lambda _: "No op has yet run for a module, layer or node that liveprof knows.",
    has_worker_column=False,
    legend=meanings.OF_WALL_TIME,
)


def _compile_rows(view: View) -> list[CompileRow]:
    return [row for each in view.processes for row in compiles.rows_of(each)]


def _text_column(
    title: str, width: int, text: Callable[[CompileRow], str], meaning: str
) -> Column[CompileRow]:
    return Column(
        title,
        width,
        lambda row, room: [Fragment(shorten(text(row), room))],
        meaning,
        text=text,
        max_width=3 * width,
    )


def _compile_details(row: CompileRow, view: View, width: int) -> list[Line]:
    pairs = [("file", row.place.file), ("what", row.what), ("why", row.why or None)]
    return [*wrapped(formatting.place(row.place), width, "strong"), *facts(pairs, width)]


COMPILES: TableSpec[CompileRow] = TableSpec(
    title=lambda _: "Compiles",
    rows=_compile_rows,
    columns=[
        _text_column(
            "where", 28, lambda row: formatting.place(row.place), "The function or the line."
        ),
        _text_column(
            "what",
            24,
            lambda row: row.what,
            "Eager code runs uncompiled. At a graph break, one compiled graph ends and Python goes "
            "on. JAX's compiles are only counted since the attach.",
        ),
        _text_column("why", 24, lambda row: row.why, "The compiler's reason, or what had changed."),
    ],
    origin=lambda row: row.origin,
    identity=lambda row: row.place,
    details=_compile_details,
    when_empty=lambda _: "Nothing has been compiled.",
)


class ArithmeticPanel(Canvas):
    figures = (
        ("FLOP/s", "Of matmuls, convolutions and attention, over all the wall time."),
        ("B/s", "The bytes of the inputs and outputs of the same calls."),
        ("of peak", "Of the GPU's dense bfloat16 peak, if liveprof knows the GPU."),
    )

    def draw(self, width: int, height: int) -> list[Line]:
        self.set_titles("Arithmetic")
        work = self.view.summary.arithmetic
        return wrapped(f"{summary.about_arithmetic(work)}.", width) if work else []


class ModelTab(Tab):
    label = "Model"
    layout_css = """
    Tab ArithmeticPanel, .-small Tab ArithmeticPanel { height: 4; }
    Tab #compiles { max-height: 40%; }
    """

    def compose(self) -> ComposeResult:
        yield Table(MODEL, id="model")
        yield Table(COMPILES, id="compiles")
        yield ArithmeticPanel()

    def fit_panels(self, view: View) -> None:
        self.query_one(ArithmeticPanel).display = view.summary.arithmetic is not None
        self.fit_table("compiles", len(_compile_rows(view)))

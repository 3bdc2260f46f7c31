"""The table of why the GPUs are idle."""

from typing import NamedTuple

from liveprof.analysis.model.rows.kernels import GpuTimeRow
from liveprof.analysis.steps import gpu_gaps
from liveprof.analysis.steps.gpu_gaps import IdleShare
from liveprof.text import formatting
from liveprof.tui.view import View
from liveprof.tui.widgets.columns import metric_column, name_column
from liveprof.tui.widgets.page import facts
from liveprof.tui.widgets.table import TableSpec
from liveprof.tui.widgets.text import Line

LEAST_SHARE = 0.001


class IdleRow(NamedTuple):
    gpu: GpuTimeRow
    part: IdleShare


def _rows(view: View) -> list[IdleRow]:
    return view.rows(
        lambda metrics: (
            IdleRow(gpu, part)
            for gpu in metrics.gpu_times
            for part in gpu_gaps.causes_of(metrics, gpu)
            if part.share >= LEAST_SHARE
        )
    )


def _details(row: IdleRow, view: View, width: int) -> list[Line]:
    pairs = [
        ("device", f"{row.gpu.device}, idle {formatting.percent(row.gpu.idle)} of the time"),
        ("cause", f"{row.part.cause.value}, for {formatting.percent(row.part.share)} of the time"),
        ("mostly at", row.part.place and formatting.place(row.part.place)),
    ]
    return facts(pairs, width)


IDLE_CAUSES: TableSpec[IdleRow] = TableSpec(
    title=lambda _: "Why it is idle",
    rows=_rows,
    columns=[
        name_column(
            "cause",
            10,
            lambda row: row.part.cause.value,
            "What the host does meanwhile. Gaps under 1 ms count as launches.",
        ),
        metric_column(
            "time",
            5,
            lambda row: row.part.share,
            formatting.percent,
            "As a share of all the time, busy or idle.",
            is_default_sort=True,
        ),
        name_column(
            " where",
            11,
            lambda row: f" {formatting.line(row.part.place)}",
            "The line of yours that ran in most of those gaps.",
            max_width=32,
        ),
        name_column("gpu", 7, lambda row: row.gpu.device, drop_order=1),
    ],
    origin=lambda row: row.gpu.origin,
    identity=lambda row: (row.gpu.device, row.part.cause),
    details=_details,
    when_empty=lambda _: "",
)

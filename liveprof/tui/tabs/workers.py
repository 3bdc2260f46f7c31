from textual.app import ComposeResult

from liveprof.analysis.model import phrases
from liveprof.analysis.views import description
from liveprof.analysis.views.workers import WorkerRow, worker_rows
from liveprof.text import formatting
from liveprof.tui.tabs.tab import Tab
from liveprof.tui.view import View
from liveprof.tui.widgets import charts, meanings
from liveprof.tui.widgets.baseline import Change, by_factor
from liveprof.tui.widgets.columns import Column, metric_column, name_column
from liveprof.tui.widgets.page import facts
from liveprof.tui.widgets.table import Table, TableSpec
from liveprof.tui.widgets.text import Fragment, Line, wrapped


def _state(row: WorkerRow, _: int) -> Line:
    topics = {notice.topic for notice in row.process.notices}
    if row.process.ending:
        return [Fragment(" ended", "warn")]
    if "link down" in topics:
        return [Fragment(" no link", "bad")]
    return [Fragment(" outside", "warn")] if "entry" in topics else []


def _details(row: WorkerRow, view: View, width: int) -> list[Line]:
    known = {"host": row.process.definition.host, "pid": str(row.origin.pid)}
    notes = [("note", text) for text in phrases.caveats(row.process)]
    pairs = [*known.items(), *description.of_process_for_reading(row.process).items(), *notes]
    return [*wrapped(row.label, width, "strong"), *facts(pairs, width)]


WORKERS: TableSpec[WorkerRow] = TableSpec(
    title=lambda view: f"Workers · {view.period.value}",
    rows=lambda view: worker_rows(view.whole, view.period),
    columns=[
        name_column("worker", 10, lambda row: row.label, "Its rank or its role.", max_width=24),
        name_column("host", 8, lambda row: row.process.definition.host, max_width=20, drop_order=3),
        metric_column("pid", 7, lambda row: row.origin.pid, str, drop_order=2, is_sortable=False),
        metric_column(
            "step",
            8,
            lambda row: row.step,
            formatting.duration,
            "The p50 of its steps, or else the time between those of its optimizer.",
        ),
        Column(
            "",
            8,
            lambda row, room: charts.load_bar(row.computing, None, row.waiting, room),
            max_width=30,
        ),
        metric_column(
            "ops",
            5,
            lambda row: row.computing,
            formatting.percent,
            "Time in ops, or with --kernels in kernels.",
        ),
        metric_column(
            "wait",
            5,
            lambda row: row.waiting,
            formatting.percent,
            "Time in collectives. With NCCL it needs --kernels. The least is the straggler's.",
        ),
        metric_column(
            "cpu", 5, lambda row: row.cpu, formatting.percent, "100% is one core.", drop_order=1
        ),
        metric_column(
            "tensors", 9, lambda row: row.tensor_bytes, formatting.size, meanings.TENSORS
        ),
        metric_column(
            "resident",
            9,
            lambda row: row.process.resources and row.process.resources.resident,
            formatting.size,
            "All the memory of the process.",
        ),
        Column("", 8, _state),
    ],
    origin=lambda row: row.origin,
    identity=lambda row: None,
    details=_details,
    when_empty=lambda _: "",
    legend="▇ in ops ▒ in collectives · o shows one alone",
    change=Change(lambda row: row.step, by_factor, "In its step."),
    has_worker_column=False,
)


class WorkersTab(Tab):
    label = "Workers"

    def compose(self) -> ComposeResult:
        yield Table(WORKERS, id="workers")

    def is_wanted(self, view: View) -> bool:
        return len(view.whole.processes) > 1

    def selected_worker(self) -> int | None:
        row: WorkerRow | None = self.chosen.current
        return row.origin.source if row else None

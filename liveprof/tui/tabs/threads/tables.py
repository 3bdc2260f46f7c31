"""The tables of threads and of their pools, and their details."""

from typing import Any

from liveprof.analysis.model import phrases
from liveprof.analysis.model.rows.threads import CallInProgress, GroupRow, ThreadRow
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events.limits import FIRST_MADE_UP_TID
from liveprof.text import formatting
from liveprof.tui.view import View
from liveprof.tui.widgets import charts
from liveprof.tui.widgets.baseline import Change, by_points
from liveprof.tui.widgets.columns import Column, metric_column, name_column
from liveprof.tui.widgets.page import facts, section
from liveprof.tui.widgets.table import TableSpec
from liveprof.tui.widgets.text import Fragment, Line, shorten, wrapped

LONG_CALL = 5 * SECOND
_LEGEND = "▇ run ▒ wait for a core"

_SPIN: Column[Any] = metric_column(
    "spin",
    5,
    lambda row: row.spinning,
    formatting.percent,
    "The part of run that an OpenMP team spends waiting for work. The bar has ~ for it.",
    is_optional=True,
)

_STACK_COLUMNS: list[Column[CallInProgress]] = [
    name_column("op", 20, lambda call: call.op, max_width=70),
    metric_column("for", 9, lambda call: call.elapsed, formatting.duration),
]


def _doing(thread: ThreadRow) -> str:
    return thread.stack[-1].op if thread.stack else formatting.thread_state(thread.state)


def _doing_cell(thread: ThreadRow, width: int) -> Line:
    return [
        Fragment(" " + shorten(_doing(thread), width - 1), "plain" if thread.stack else "muted")
    ]


def _elapsed(thread: ThreadRow) -> int:
    return thread.stack[-1].elapsed if thread.stack else -1


def _elapsed_cell(thread: ThreadRow, _: int) -> Line:
    elapsed = _elapsed(thread)
    if elapsed >= LONG_CALL:
        return [Fragment(f"! {formatting.duration(elapsed)}", "bad")]
    return [Fragment(formatting.duration(elapsed))] if thread.stack else []


def _thread_details(thread: ThreadRow, view: View, width: int) -> list[Line]:
    voluntary, forced = map(formatting.number, (thread.voluntary_switches, thread.forced_switches))
    summary = [
        ("period", view.period.value),
        ("id", f"{thread.tid}, in process {thread.origin.pid}"),
        ("pool", thread.group),
        ("state", formatting.thread_state(thread.state)),
        ("running", f"{formatting.percent(thread.busy)} of the time"),
        ("waiting", f"{formatting.percent(thread.waiting)} of the time: ready, but with no core"),
        ("switches", f"{voluntary} to sleep, {forced} by preemption"),
    ]
    stack = thread.stack[::-1]
    return [
        *wrapped(thread.name, width, "strong"),
        *facts(summary, width),
        *section("Ops in progress, innermost first", _STACK_COLUMNS, stack, width),
    ]


THREADS: TableSpec[ThreadRow] = TableSpec(
    title=lambda view: f"Threads · {view.period.value}",
    rows=lambda view: view.rows(lambda metrics: metrics.threads),
    columns=[
        name_column(
            "thread", 12, lambda row: row.name, "Python's name, or its pool's.", max_width=30
        ),
        metric_column(
            "tid",
            7,
            lambda row: row.tid if row.tid < FIRST_MADE_UP_TID else None,
            lambda tid: formatting.UNKNOWN if tid is None else str(tid),
            "The kernel's id for the thread.",
            drop_order=2,
            is_sortable=False,
        ),
        Column(
            "",
            8,
            lambda row, room: charts.load_bar(row.busy, row.spinning, row.waiting, room),
            max_width=24,
        ),
        metric_column(
            "run",
            5,
            lambda row: row.busy,
            formatting.percent,
            "Time on a core.",
            is_default_sort=True,
        ),
        _SPIN,
        metric_column(
            "wait",
            5,
            lambda row: row.waiting,
            formatting.percent,
            "Time ready to run but with no core: too many threads, or a CPU quota.",
        ),
        metric_column(
            "sw/s",
            7,
            lambda row: row.switch_rate,
            formatting.number,
            "Context switches.",
            drop_order=1,
        ),
        Column(
            " in",
            17,
            _doing_cell,
            "The innermost op in progress, or else the thread's state.",
            text=_doing,
            max_width=56,
        ),
        Column(
            "for",
            9,
            _elapsed_cell,
            "How long that op has lasted. One that keeps growing is a hang.",
            sort_key=lambda row: -_elapsed(row),
            align_right=True,
        ),
    ],
    origin=lambda row: row.origin,
    identity=lambda row: row.tid,
    details=_thread_details,
    change=Change(lambda row: row.busy, by_points, "In run."),
    when_empty=lambda _: "Waiting for the first sample.",
    legend=_LEGEND,
)


def _group_name(group: GroupRow) -> str:
    return group.name if group.threads == 1 else f"{group.name} ×{group.threads}"


def _group_bar(group: GroupRow, width: int) -> Line:
    shares = (group.busy, group.spinning, group.waiting)
    running, spinning, waiting = (share and share / group.threads for share in shares)
    return charts.load_bar(running, spinning, waiting, width)


def _group_details(group: GroupRow, view: View, width: int) -> list[Line]:
    threads = view.rows(lambda metrics: metrics.threads)
    members = [row for row in threads if (row.origin, row.group) == (group.origin, group.name)]
    summary = [
        ("period", view.period.value),
        ("running", f"{formatting.percent(group.busy)} of one core"),
        ("waiting", f"{formatting.percent(group.waiting)} of one core"),
        ("allowed", phrases.cores(view.snapshot.process(group.origin))),
    ]
    return [
        *wrapped(_group_name(group), width, "strong"),
        *facts(summary, width),
        *section("Threads", THREADS.columns, members, width),
    ]


def _groups_title(view: View) -> str:
    if len(view.processes) != 1:
        return "Thread pools"
    (process,) = view.processes
    cpu = view.metrics(process).cpu
    return "Thread pools" if cpu is None else f"CPU · {cpu:.1f} of {phrases.cores(process)}"


GROUPS: TableSpec[GroupRow] = TableSpec(
    title=_groups_title,
    rows=lambda view: view.rows(lambda metrics: metrics.groups),
    columns=[
        name_column("threads", 11, _group_name, "A pool, with its size.", max_width=30),
        Column("", 4, _group_bar, max_width=24, drop_order=1),
        metric_column(
            "run",
            5,
            lambda row: row.busy,
            formatting.percent,
            "Summed: 100% is one core.",
            is_default_sort=True,
        ),
        _SPIN,
        metric_column(
            "wait",
            5,
            lambda row: row.waiting,
            formatting.percent,
            "Time ready to run but with no core.",
            drop_order=1,
        ),
        metric_column(
            "sw/s",
            7,
            lambda row: row.switch_rate,
            formatting.number,
            "Context switches a second.",
            drop_order=2,
        ),
    ],
    origin=lambda row: row.origin,
    identity=lambda row: row.name,
    details=_group_details,
    change=Change(lambda row: row.busy, by_points, "In run."),
    when_empty=THREADS.when_empty,
    legend=_LEGEND,
)

"""The table that divides each thread's wall time."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from liveprof.analysis.model import phrases
from liveprof.analysis.model.basics import Origin
from liveprof.analysis.model.rows.activities import Activity
from liveprof.analysis.stacks.hot_places import hot_places
from liveprof.text import formatting
from liveprof.tui.view import View
from liveprof.tui.widgets.baseline import Change, by_points
from liveprof.tui.widgets.columns import Column, metric_column, name_column
from liveprof.tui.widgets.page import facts
from liveprof.tui.widgets.table import TableSpec
from liveprof.tui.widgets.text import Fragment, Line, Role, wrapped

LEAST_SHOWN = 0.005
PLACES_SHOWN = 3

_MEANINGS = {
    Activity.OPS: "Inside an op.",
    Activity.PYTHON: "Outside the ops, with the GIL: bytecode, or a builtin such as re or json.",
    Activity.NATIVE: "Outside the ops, in native code that runs without the GIL.",
    Activity.GC: "Collecting garbage.",
    Activity.COMPILE: "In torch.compile, Triton, JAX's compiler or Numba's.",
    Activity.GIL_WAIT: "Waiting for the GIL.",
    Activity.DATA_WAIT: "Waiting for a DataLoader's workers.",
    Activity.GPU_WAIT: "In one of CUDA's syncs or copies, as for .item().",
    Activity.COLLECTIVE: "In a collective of torch.distributed, or waiting for one.",
    Activity.CORE_WAIT: "Ready to run, but with no core.",
    Activity.IO: "Waiting for a disk, or for an answer over HTTP.",
    Activity.IDLE: "In any other sleep.",
}


class AccountRow(NamedTuple):
    origin: Origin
    tid: int
    name: str
    shares: Mapping[Activity, float]

    @property
    def active(self) -> float:
        return 1 - self.shares[Activity.IDLE]


def account_rows(view: View) -> list[AccountRow]:
    """Threads that only slept are left out, unless all did."""
    rows: list[AccountRow] = []
    for metrics in map(view.metrics, view.processes):
        names = {each.tid: each.name for each in metrics.threads}
        rows += (
            AccountRow(row.origin, row.tid, names.get(row.tid, f"thread {row.tid}"), row.shares)
            for row in metrics.time_account
        )
    active = [each for each in rows if each.active >= LEAST_SHOWN]
    return sorted(active or rows, key=lambda row: (-round(row.active, 1), row.origin, row.tid))


def _share_column(activity: Activity) -> Column[AccountRow]:
    def cell(row: AccountRow, _: int) -> Line:
        share = row.shares[activity]
        is_largest = share == max(row.shares.values()) and activity is not Activity.IDLE
        role: Role = "strong" if is_largest else "plain" if share >= LEAST_SHOWN else "muted"
        return [Fragment(f"{share:.0%}", role)]

    title = activity.value
    column: Column[AccountRow] = metric_column(
        title, max(len(title), 4) + 1, lambda row: row.shares[activity], str, _MEANINGS[activity]
    )
    is_usual = activity in (Activity.OPS, Activity.PYTHON, Activity.IDLE)
    return replace(
        column,
        cell=cell,
        is_useful=lambda rows: is_usual or any(row.shares[activity] >= LEAST_SHOWN for row in rows),
    )


def _details(row: AccountRow, view: View, width: int) -> list[Line]:
    metrics = view.metrics(view.snapshot.process(row.origin))
    samples = [each for each in metrics.samples if each.tid == row.tid]
    whole = sum(each.time for each in samples)
    pairs = [("period", f"{view.period.value}, with {phrases.stack_sampling(metrics)}")]
    for activity, share in sorted(row.shares.items(), key=lambda pair: -pair[1]):
        if share >= LEAST_SHOWN:
            pairs.append((activity.value, f"{formatting.percent(share)}. {_MEANINGS[activity]}"))
            places = hot_places((s.stack, s.time) for s in samples if s.activity is activity)
            pairs += (
                ("", f"{formatting.percent(time / whole)} in {formatting.place(place)}")
                for place, time in places[:PLACES_SHOWN]
            )
    return [*wrapped(row.name, width, "strong"), *facts(pairs, width)]


TIME_ACCOUNT: TableSpec[AccountRow] = TableSpec(
    title=lambda view: f"Each thread's wall time · {view.period.value}",
    rows=account_rows,
    columns=[
        name_column("thread", 10, lambda row: row.name, max_width=30),
        *map(_share_column, Activity),
    ],
    origin=lambda row: row.origin,
    identity=lambda row: row.tid,
    details=_details,
    change=Change(lambda row: row.active, by_points, "In all but idle."),
    when_empty=lambda _: "Waiting for the first samples.",
    legend="a row adds up to 100%",
)

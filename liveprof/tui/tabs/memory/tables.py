"""The tables of owners, of what was live at the peak, and of a job's processes."""

from typing import NamedTuple

from liveprof.analysis.model import phrases
from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.rows.memory_account import (
    COPIED,
    Account,
    OwnerRow,
    PeakRow,
    PeakSite,
    growth_of,
)
from liveprof.analysis.views import memory_account
from liveprof.protocol.events import memory as m
from liveprof.text import formatting, times
from liveprof.tui.view import View
from liveprof.tui.widgets import charts, meanings
from liveprof.tui.widgets.baseline import Change, by_size
from liveprof.tui.widgets.columns import Column, device_column, metric_column, name_column
from liveprof.tui.widgets.page import facts
from liveprof.tui.widgets.table import TableSpec
from liveprof.tui.widgets.text import Fragment, Line, wrapped


class _Owner(NamedTuple):
    row: OwnerRow
    growth: float | None


def _owners(view: View) -> list[_Owner]:
    rows = memory_account.owners_of(view.present)
    return [_Owner(row, growth_of(row.bytes_history, view.period)) for row in rows]


def _owner_details(each: _Owner, view: View, width: int) -> list[Line]:
    owner, history = each.row.owner, [size for _, size in each.row.bytes_history]
    pairs = [
        ("device", owner.device),
        ("bytes", f"{formatting.size(owner.bytes)} {formatting.growth(each.growth)}"),
        ("history", charts.sparkline(history, 32).strip() if len(history) > 1 else None),
        ("size", f"{formatting.size(owner.size)}, with what is not resident or is a parent's"),
        ("what", phrases.contents(owner)),
        ("shared", formatting.size(owner.shared) if owner.shared else None),
        ("graphs", formatting.counted(owner.graph_nodes, "node") if owner.graph_nodes else None),
        ("grows at", formatting.place(each.row.place) if each.row.place else None),
    ]
    return [*wrapped(owner.path, width, "strong"), *facts(pairs, width)]


def _owners_title(view: View) -> str:
    summaries = (each.account.summary for each in view.present if each.account)
    is_partial = any(each.caveat and each.objects is not None for each in summaries)
    return "Who keeps it" + " · partial" * is_partial


OWNERS: TableSpec[_Owner] = TableSpec(
    title=_owners_title,
    rows=_owners,
    columns=[
        name_column(
            "owner",
            24,
            lambda each: each.row.owner.path,
            "A variable, with all that no earlier one leads to. f() → x is a variable of f.",
            max_width=60,
        ),
        device_column(lambda each: each.row.owner.device),
        metric_column(
            "bytes",
            9,
            lambda each: each.row.owner.bytes,
            formatting.size,
            "What is resident. Views and shared storage count once.",
            is_default_sort=True,
        ),
        metric_column(
            "growth", 12, lambda each: each.growth, formatting.growth, "Between the last walks."
        ),
        Column(
            "what",
            16,
            lambda each, _: [Fragment(phrases.contents(each.row.owner), "muted")],
            "Its type, its items, and the kind that most of its bytes are of. A library's globals "
            "are seldom read, so their figures may be from an earlier walk.",
            text=lambda each: phrases.contents(each.row.owner),
            max_width=56,
            drop_order=1,
        ),
    ],
    origin=lambda each: each.row.origin,
    identity=lambda each: each.row.owner[:2],
    details=_owner_details,
    when_empty=lambda _: "No heap has been walked.",
    change=Change(lambda each: each.row.owner.bytes, by_size, "In its bytes."),
    legend="tab: at the peak",
)


def _peaks(view: View) -> list[PeakRow]:
    return [peak for each in view.present for peak in each.peaks]


def _peak_title(view: View) -> str:
    if not (peak := max(_peaks(view), key=lambda each: each.bytes, default=None)):
        return "Live at the peak"
    time = times.offset(peak.time - view.whole.start)
    return f"Peak of {formatting.size(peak.bytes)} at {time} · {memory_account.phases_at(peak)}"


def _site_details(site: PeakSite, view: View, width: int) -> list[Line]:
    pairs = [
        ("device", site.device),
        ("bytes", formatting.size(site.bytes)),
        ("phase", site.phase),
        ("module", site.module),
        ("line", site.line and formatting.place(site.line)),
    ]
    return facts(pairs, width)


PEAK: TableSpec[PeakSite] = TableSpec(
    title=_peak_title,
    rows=lambda view: [site for peak in _peaks(view) for site in peak.sites],
    columns=[
        metric_column(
            "live",
            9,
            lambda site: site.bytes,
            formatting.size,
            "When the tensors made since the attach were at their highest.",
            is_default_sort=True,
        ),
        device_column(lambda site: site.device),
        name_column(
            "phase",
            9,
            lambda site: site.phase or "(small)",
            "In which they were made. Tensors under 32 KiB are summed in one row.",
        ),
        name_column(
            "module",
            16,
            lambda site: site.module or "",
            "The one that made them, with repeated blocks folded.",
            max_width=48,
        ),
        name_column(
            "line", 14, lambda site: formatting.line(site.line), meanings.LINE, max_width=32
        ),
    ],
    origin=lambda site: site.origin,
    identity=lambda site: site[1:5],
    details=_site_details,
    when_empty=lambda _: "No tensor has been seen made.",
    legend="of tensors made since the attach",
)


def _share(account: Account) -> int:
    return memory_account.total_on(m.HOST, dict(account.parts))


def _process_details(account: Account, view: View, width: int) -> list[Line]:
    pairs = [(kind, formatting.size(size)) for (_, kind), size in account.parts.items() if size]
    return facts([*pairs, ("note", account.summary.caveat)], width)


PROCESSES: TableSpec[Account] = TableSpec(
    title=lambda _: "By process",
    rows=lambda view: [each.account for each in view.present if each.account],
    columns=[
        metric_column(
            "share",
            9,
            _share,
            formatting.size,
            "These add up to the job's PSS. A parent has what its forks have inherited.",
        ),
        metric_column(
            "PSS",
            9,
            lambda each: each.summary.proportional,
            formatting.size,
            "Its resident memory, with each shared page divided among its users.",
        ),
        metric_column(
            "resident",
            9,
            lambda each: each.summary.resident,
            formatting.size,
            "In RAM, with shared pages counted in full.",
            drop_order=1,
        ),
        metric_column(
            "copied",
            9,
            lambda each: each.summary.copied,
            formatting.size,
            "What a fork has copied from its parent by writing to it, or has added.",
        ),
        metric_column(
            "growth",
            12,
            lambda each: growth_of(each.history.get((m.HOST, COPIED), ()), Period.RECENT),
            formatting.growth,
            "Of what it has copied.",
        ),
    ],
    origin=lambda each: each.origin,
    identity=lambda _: None,
    details=_process_details,
    when_empty=lambda _: "",
)

"""What the memory account, the owners and the peak add to the JSON report and the text report."""

from collections.abc import Iterator
from typing import Any

from liveprof.analysis.model import phrases
from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.rows.memory_account import COPIED, growth_of
from liveprof.analysis.model.snapshot import ProcessSnapshot, Snapshot
from liveprof.analysis.views import memory_account
from liveprof.formats.reports.sections.stack_report import place_record
from liveprof.protocol.events import memory as m
from liveprof.text import formatting, times
from liveprof.text.text_table import Line, table

ROWS_SHOWN = 10

Record = dict[str, Any]


def account_records(process: ProcessSnapshot) -> Iterator[Record]:
    if not (account := process.account):
        return
    for device in dict.fromkeys([m.HOST, *(device for device, _ in account.parts)]):
        for kind in m.KINDS:
            if device == m.HOST or kind in m.GPU_KINDS:
                yield {
                    **process.origin._asdict(),
                    "device": device,
                    "kind": kind,
                    "bytes": account.parts.get((device, kind)),
                    "growth": growth_of(account.history.get((device, kind), ()), Period.TOTAL),
                }


def owner_records(process: ProcessSnapshot) -> Iterator[Record]:
    for row in process.owners:
        owner = row.owner
        yield {
            **process.origin._asdict(),
            "device": owner.device,
            "path": owner.path,
            "bytes": owner.bytes,
            "count": owner.items,
            "growth": growth_of(row.bytes_history, Period.TOTAL),
            "size": owner.size,
            "bound": owner.bound,
            "type": owner.type or None,
            "kind": owner.kind,
            "from_earlier_walk": owner.is_from_earlier_walk,
            "shared_bytes": owner.shared,
            "graph_nodes": owner.graph_nodes,
            **place_record(row.place),
        }


def peak_records(process: ProcessSnapshot, start: int) -> Iterator[Record]:
    for peak in process.peaks:
        for site in peak.sites:
            yield {
                **process.origin._asdict(),
                "device": peak.device,
                "time": peak.time - start,
                "phase": site.phase,
                "module": site.module,
                "bytes": site.bytes,
                **place_record(site.line),
            }


def measurement_record(process: ProcessSnapshot, start: int) -> Record | None:
    if not (account := process.account):
        return None
    summary = account.summary
    return {
        "time": account.time - start,
        "resident_bytes": summary.resident,
        "pss_bytes": summary.proportional,
        "swapped_bytes": summary.swapped,
        "pinned_bytes": summary.pinned,
        "copied_bytes": summary.copied,
        "copied_growth": growth_of(account.history.get((m.HOST, COPIED), ()), Period.TOTAL),
        "objects": summary.objects,
        "partial": summary.caveat is not None,
        "caveat": summary.caveat,
        "cost": summary.cost,
    }


def death_record(process: ProcessSnapshot) -> Record | None:
    if not (ended := process.ended) or ended.reason != "exit":
        return None
    is_known = ended.exit_status is not None or ended.signal or ended.is_out_of_memory
    return {
        "status": ended.exit_status,
        "signal": ended.signal and formatting.signal_name(ended.signal),
        "oom_killed": ended.is_out_of_memory if is_known else None,
        "memory_limit": ended.memory_limit,
        "text": phrases.ending(process),
    }


def job_lines(snapshot: Snapshot) -> Iterator[Line]:
    """The account of the processes that were there at the end, together."""
    processes = memory_account.present(snapshot.processes)
    parts = memory_account.parts_of(processes)
    for device in dict.fromkeys(device for device, _ in parts):
        total = memory_account.total_on(device, parts)
        rows = [
            (
                kind,
                formatting.size(size),
                formatting.percent(size / total),
                memory_account.meaning_of(device, kind),
            )
            for kind in m.KINDS
            if (size := parts.get((device, kind)))
        ]
        basis = memory_account.basis_of(processes) if device == m.HOST else f"on {device}"
        title = f"Memory account: {formatting.size(total)} {basis}"
        yield from table(title, "<kind >bytes >share <what", rows, len(rows))
    yield from (f"  {each}" for each in memory_account.about_gpus(processes, snapshot.gpus))
    yield from (f"  Note: {each}" for each in memory_account.caveats_of(processes))


def owner_lines(process: ProcessSnapshot, rows_shown: int = ROWS_SHOWN) -> Iterator[Line]:
    rows = [
        (
            row.owner.path,
            formatting.size(row.owner.bytes)
            + f" on {row.owner.device}" * (row.owner.device != m.HOST),
            formatting.growth(growth_of(row.bytes_history, Period.TOTAL)),
            phrases.contents(row.owner),
        )
        for row in memory_account.owners_of([process])
    ]
    yield from table("Who keeps the memory", "<owner >bytes >growth <what", rows, rows_shown)


def lines(process: ProcessSnapshot, start: int) -> Iterator[Line]:
    if process.account and (copied := process.account.summary.copied) is not None:
        growth = growth_of(process.account.history.get((m.HOST, COPIED), ()), Period.TOTAL)
        yield f"Not shared with its parent: {formatting.size(copied)} {formatting.growth(growth)}"
    yield from owner_lines(process)
    for peak in process.peaks:
        rows = [
            (
                formatting.size(site.bytes),
                site.phase or "(small tensors)",
                site.module or formatting.UNKNOWN,
                formatting.line(site.line),
            )
            for site in peak.sites
        ]
        title = (
            f"Live at the peak on {peak.device}, {formatting.size(peak.bytes)} at "
            f"{times.moment(peak.time, start)}: {memory_account.phases_at(peak)}"
        )
        yield from table(title, ">bytes <phase <module <line", rows, ROWS_SHOWN)

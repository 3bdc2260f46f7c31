"""The figures of the page's charts. `page.js` draws them with Plotly."""

import html
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.history import History
from liveprof.analysis.model.rows.activities import Activity
from liveprof.analysis.model.snapshot import ProcessSnapshot, Snapshot
from liveprof.analysis.stacks import flame
from liveprof.analysis.views import memory_account
from liveprof.protocol.clock import SECOND
from liveprof.text import formatting
from liveprof.text.text_table import cut

BARS_SHOWN, LINES_SHOWN = 12, 12
LEAST_BLOCK = 0.002  # Of the whole flame graph.
MAX_BLOCKS, MAX_DEPTH = 3000, 120
MAX_LABEL = 100
LEAST_BUSY = 0.02


class Chart(NamedTuple):
    kind: str  # The name of the function in `page.js` that draws it.
    title: str
    data: Any


def charts_of(snapshot: Snapshot) -> Iterator[Chart]:
    real = snapshot.in_real_time
    charts = (
        Chart("bars", "The step, by phase", _bars(_phases(real))),
        Chart("bars", "Each thread's wall time", _bars(_time_accounts(real))),
        Chart(
            "flame",
            "Flame graph: click a block to zoom in, and the top one to go back",
            _flame(real),
        ),
        Chart("bars", "The memory account", _bars(_memory_accounts(real))),
        Chart("memory", "Memory over time", list(_memory(real))[:LINES_SHOWN]),
    )
    return (each for each in charts if each.data)


def _label(text: str) -> str:
    """Plotly reads tags such as `<a>` in any label, and shows entities as their characters."""
    return html.escape(cut(text, MAX_LABEL), quote=False)


def _whose(process: ProcessSnapshot, snapshot: Snapshot) -> str:
    return f"{snapshot.labels.get(process.origin.source, '')} " * (len(snapshot.processes) > 1)


_Bar = tuple[str, Mapping[str, float]]  # Its label, and the share of each part.


def _bars(bars: Iterator[_Bar]) -> dict[str, Any] | None:
    shown = list(bars)[:BARS_SHOWN]
    names = dict.fromkeys(name for _, parts in shown for name, share in parts.items() if share)
    parts = [{"name": name, "shares": [each.get(name, 0) for _, each in shown]} for name in names]
    return {"labels": [_label(label) for label, _ in shown], "parts": parts} if parts else None


def _phases(snapshot: Snapshot) -> Iterator[_Bar]:
    for process in snapshot.processes:
        if (step := process.metrics[Period.TOTAL].step) and step.phases:
            label = _whose(process, snapshot) + formatting.duration(step.span.times.p50)
            yield label, {phase.value: share for phase, share in step.phases.items()}


def _time_accounts(snapshot: Snapshot) -> Iterator[_Bar]:
    for process in snapshot.processes:
        for row in process.metrics[Period.TOTAL].time_account:
            if row.shares[Activity.IDLE] < 1 - LEAST_BUSY:
                label = _whose(process, snapshot) + cut(process.thread_name(row.tid), 24)
                yield label, {activity.value: share for activity, share in row.shares.items()}


def _memory_accounts(snapshot: Snapshot) -> Iterator[_Bar]:
    parts = memory_account.parts_of(memory_account.present(snapshot.processes))
    for device in dict.fromkeys(device for device, _ in parts):
        if total := memory_account.total_on(device, parts):
            shares = {_label(kind): n / total for (on, kind), n in parts.items() if on == device}
            yield f"{device} {formatting.size(total)}", shares


def _flame(snapshot: Snapshot) -> list[dict[str, Any]]:
    """Level by level, so that it is the deepest blocks that the limit leaves out."""
    root = flame.tree_of(snapshot, Period.TOTAL, flame.FlameOptions())
    nodes: list[tuple[flame.FlameNode, int | None, int]] = [(root, None, 0)] if root.time else []
    for index, (node, _, depth) in enumerate(nodes):
        wide = (each for each in node.children.values() if each.time >= LEAST_BLOCK * root.time)
        if len(nodes) < MAX_BLOCKS and depth < MAX_DEPTH:
            nodes += ((each, index, depth + 1) for each in wide)
    return [
        {
            "name": _label(node.block.name),
            "kind": node.block.kind.name.lower(),
            "parent": parent,
            "depth": depth,
            # Rounded down, so that children never add up to more than their parent.
            "size": node.time * 10**9 // root.time,
            "about": _about(node, root),
        }
        for node, parent, depth in nodes
    ]


def _about(node: flame.FlameNode, root: flame.Flame) -> str:
    place = formatting.location(node.block.file, node.hottest_line()[0]) if node.block.file else ""
    share = formatting.percent(root.share_of(node.time))
    time = f"{formatting.duration(node.time)}, {share} of wall time"
    return "<br>".join(map(_label, filter(None, (node.block.name, place, time))))


def _memory(snapshot: Snapshot) -> Iterator[dict[str, Any]]:
    for process in snapshot.processes:
        metrics = process.metrics[Period.TOTAL]
        histories: dict[str, History] = {"resident": metrics.resident_history}
        histories |= {
            f"tensors on {row.device}, at peak": row.peak_history for row in metrics.memory
        }
        for name, history in histories.items():
            if len(history) > 1:
                yield {
                    "name": _label(_whose(process, snapshot) + name),
                    "seconds": [max(time - snapshot.start, 0) / SECOND for time in history.times],
                    "bytes": list(history),
                    "texts": list(map(formatting.size, history)),
                }

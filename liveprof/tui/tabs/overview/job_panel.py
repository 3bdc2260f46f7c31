"""The step or the request, with a bar for its phases and one for the time account."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import accumulate

from liveprof.analysis.model.rows.activities import Activity
from liveprof.analysis.steps import phases
from liveprof.analysis.views.wall_time import doing_the_work
from liveprof.text import formatting
from liveprof.tui.view import View
from liveprof.tui.widgets import charts, meanings
from liveprof.tui.widgets.canvas import Canvas
from liveprof.tui.widgets.text import Fragment, Line, Role, fit

_HISTORY_WIDTH = 12
_SHORT_NAMES = {"forward": "fwd", "backward": "bwd", "optimizer": "opt", "python": "py"}
_WORK: dict[str, Role] = {
    **dict.fromkeys(("forward", "encoder", "python", "optimizer"), "block-1"),
    **dict.fromkeys(("backward", "decoder", "ops"), "block-2"),
    **dict.fromkeys(("other", "native", "idle"), "block-4"),
}


def bars_of(view: View) -> list[Mapping[str, float]]:
    parts = view.summary.parts
    if parts and "other" not in parts:
        parts = {**parts, "other": max(1 - sum(parts.values()), 0)}
    return [each for each in (parts, _time_account(view)) if each]


def _time_account(view: View) -> Mapping[str, float]:
    """That of the thread which runs the loop, or else of the busiest. Ranks count alike."""
    shares: dict[Activity, float] = defaultdict(float)
    accounts = []
    for metrics in map(view.metrics, doing_the_work(view.processes)):
        rows = [each for each in metrics.time_account if each.is_sampled]
        loop = phases.loop_thread(metrics) if metrics.step else None
        rows.sort(key=lambda row: (row.tid != loop, row.shares[Activity.IDLE] - 1, row.tid))
        accounts += rows[:1]
    for row in accounts:
        for activity, share in row.shares.items():
            shares[activity] += share / len(accounts)
    return {activity.value: share for activity, share in shares.items()}


def _bar(shares: Mapping[str, float], width: int) -> Line:
    whole = sum(shares.values()) or 1
    ends = accumulate(share * width / whole for share in shares.values())
    line: Line = []
    column = 0
    for (name, share), end in zip(shares.items(), map(round, ends), strict=True):
        if room := end - column:
            short, figure = _SHORT_NAMES.get(name, name), formatting.percent(share)
            texts = (f"▏{name} {figure}", f"▏{short} {figure}", f"▏{short}", f"▏{short}"[:room])
            role = _WORK.get(name, "block-3")
            text = next(each for each in texts if len(each) <= room)
            line += fit([Fragment(text, role)], room, fill=role)
        column = end
    return line


class JobPanel(Canvas):
    figures = (
        (
            "title",
            "The median time of a step or a request, its history, and how many end in a second.",
        ),
        ("FLOP/s", "Of matmuls, convolutions and attention, worked out from their shapes."),
        (
            "phases",
            "The first bar divides a step into data, forward, backward, optimizer and other.",
        ),
        (
            "account",
            "The last bar divides the wall time of the thread that runs the step, or else of "
            "the busiest one. The help of the Threads tab explains its parts.",
        ),
    )

    def draw(self, width: int, height: int) -> list[Line]:
        job, facts = self.view.summary, self.view.summary.facts
        if job.unit and len(job.unit.history) > 1:
            facts[1] += f" {charts.sparkline(job.unit.history, _HISTORY_WIDTH).strip()}"
        is_named = job.unit or job.token_rate
        title = " · ".join(facts if is_named else ["The busiest thread", *facts])
        self.set_titles(title, f"phases on {job.side} · " * bool(job.side) + meanings.OF_WALL_TIME)
        return [_bar(each, width) for each in bars_of(self.view)]

from liveprof.analysis.views import description
from liveprof.text import formatting
from liveprof.text.times import dated, offset
from liveprof.tui.tabs.tab import PageTab
from liveprof.tui.view import View
from liveprof.tui.widgets.page import facts, heading
from liveprof.tui.widgets.text import Line


def _section(title: str, known: description.Facts, width: int) -> list[Line]:
    pairs = ((label, value or formatting.UNKNOWN) for label, value in known.items())
    return [*heading(title), *facts(pairs, width)]


class HostTab(PageTab):
    label = "Host"
    figures = (
        (
            "cores",
            "The CPUs in the threads' affinity masks, or the cgroup's quota if that is less.",
        ),
        (
            "limits",
            "The lowest of the process's cgroup and of those above it. A container can hide some.",
        ),
    )

    def page(self, view: View, width: int) -> list[Line]:
        snapshot = view.snapshot
        if not snapshot.processes:
            return []
        times = description.of_time(snapshot)
        lines = _section("Run", {"start": times["start"], "now": times["end"]}, width)
        for process in {each.definition.host: each for each in snapshot.processes}.values():
            lines += _section("Machine", description.of_host(process), width)
        for process in snapshot.processes:
            title = f"Process {process.origin.pid or formatting.UNKNOWN}"
            lines += _section(title, description.of_process_for_reading(process), width)
        if marks := snapshot.marks:
            length = snapshot.end - snapshot.start
            pairs = (
                (
                    offset(time - snapshot.start, length),
                    f"{label}, at {dated(time)}" if dated(time) else label,
                )
                for time, label in marks
            )
            lines += [*heading("Marks"), *facts(pairs, width)]
        return lines[1:]

"""The warnings below the tab."""

from collections.abc import Sequence

from textual.geometry import Size

from liveprof.analysis.model import phrases
from liveprof.tui.widgets.canvas import Canvas
from liveprof.tui.widgets.text import Fragment, Line, Role, wrapped

MAX_NOTICE_LINES = 6


class Notices(Canvas):
    """Takes only the lines that it needs. The help page has every notice in full."""

    def __init__(self) -> None:
        super().__init__()
        self.problems: Sequence[str] = ()
        self._shown: list[tuple[str, Role]] = []

    def messages(self) -> list[tuple[str, Role]]:
        messages: list[tuple[str, Role]] = [(problem, "bad") for problem in self.problems]
        processes = self.view.processes
        has_all_ended = all(process.ending for process in processes)
        workers_by_caveat: dict[str, list[str]] = {}
        for process in processes:
            # Workers come and go, so with over 3 only failures and the end of the run are told.
            is_the_end = has_all_ended and process.origin.pid == processes[0].origin.pid
            is_told = is_the_end or len(processes) <= 3 or phrases.has_failed(process)
            if (ending := phrases.ending(process)) and is_told:
                role: Role = "bad" if phrases.has_failed(process) else "warn"
                messages.append((f"{ending} Its last state is shown.", role))
            for caveat in phrases.caveats(process) if process.ending != "exec" else ():
                workers_by_caveat.setdefault(caveat, []).append(
                    self.view.whole.labels[process.origin.source]
                )
        for caveat, workers in workers_by_caveat.items():
            others = f" and {len(workers) - 1} more" if len(workers) > 1 else ""
            prefix = f"{workers[0]}{others}: " if len(processes) > 1 else ""
            messages.append((prefix + caveat, "warn"))
        if other := self.view.other_clock:
            pids = ", ".join(str(each.origin.pid) for each in other.processes[:4])
            what = "runs a simulation" if other.simulations else "also works on the host's clock"
            messages.append((f"Pid {pids} {what}. Press o to see that.", "accent"))
        return messages

    def lines(self, width: int) -> list[Line]:
        return [
            line
            for text, role in self.messages()
            for line in wrapped(f" ⚠ {text}", width - 1, role, indent="   ")
        ]

    def draw(self, width: int, height: int) -> list[Line]:
        lines = self.lines(width)
        if len(lines) > height:
            lines[height - 1 :] = [[Fragment("   Press ? for the rest.", "muted")]]
        return lines

    def redraw(self) -> None:
        if self.messages() != self._shown:
            self._shown = self.messages()
            self.refresh(layout=True)
        super().redraw()

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return min(len(self.lines(width)), MAX_NOTICE_LINES)

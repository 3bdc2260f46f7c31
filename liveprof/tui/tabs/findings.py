from textual.geometry import Size

from liveprof.analysis.findings.finding import comparison, title_of, when
from liveprof.text import times
from liveprof.tui.tabs.tab import PageTab
from liveprof.tui.view import View
from liveprof.tui.widgets.canvas import Canvas
from liveprof.tui.widgets.page import facts
from liveprof.tui.widgets.text import Fragment, Line, shorten, wrapped

MAX_BRIEF_LINES = 5
_NOTHING = (
    "Nothing is wrong that liveprof looks for: a hang, a leak, a full /dev/shm, slow data, a slow "
    "optimizer, recompiles, slow Python, waits for the GIL, pauses for garbage, a blocked event "
    "loop, starved, spinning or throttled threads, a noisy neighbor, a slowdown, a straggler, or a "
    "throttled or idle GPU. Most show in 5 s, a hang in 10, and a leak in 15."
)


class FindingsTab(PageTab):
    label = "Findings"
    figures = (
        ("order", "The findings that cost the most time come first, and those that are over last."),
        ("when", "Its start and its end, as clock times and as offsets from the attach."),
        ("before", "Where the time went in the 10 seconds before it began."),
        ("during", "Where the time went in its worst 10 seconds."),
    )

    def shows_a_finding(self, view: View) -> bool:
        return bool(view.findings)

    def page(self, view: View, width: int) -> list[Line]:
        lines: list[Line] = []
        for finding in view.findings:
            lines += [
                [Fragment(title_of(finding, view.whole), "bad" if finding.is_current else "strong")]
            ]
            period = when(finding, view.whole)
            about = [("when", period)] if period else []
            about += [("evidence", finding.evidence), *comparison(finding), ("try", finding.advice)]
            lines += [*facts(about, width), []]
        return lines or wrapped(_NOTHING, width, "muted")


class BriefFindings(Canvas):
    """The finding with the most at stake and its advice, and the kinds of the others."""

    _height = 0

    def draw(self, width: int, height: int) -> list[Line]:
        if not self.view.current_findings:
            return self._earlier(width)
        top, *others = self.view.current_findings
        text = f" ✖ {title_of(top, self.view.whole)}: {top.evidence}"
        evidence = wrapped(text, width - 1, "bad", indent="   ")
        advice = wrapped(f"   → {top.advice}", width - 1, indent="     ")
        titles = ", ".join(dict.fromkeys(title_of(each, self.view.whole) for each in others))
        more = [[Fragment(f" ✖ Also in the Findings tab: {titles}", "bad")]] * bool(others)
        return [*evidence[: max(MAX_BRIEF_LINES - len(advice) - len(more), 2)], *advice, *more]

    def _earlier(self, width: int) -> list[Line]:
        whole = self.view.whole.in_real_time
        latest = [each for _, each in whole.episodes if each.end][::-1]
        about = ", ".join(
            f"{each.kind} at {times.clock(each.start, whole.start)}" for each in latest
        )
        return [
            [Fragment(shorten(f" Earlier, in the Findings tab: {about}", width), "warn")]
        ] * bool(latest)

    def redraw(self) -> None:
        if (height := len(self.draw(self.app.size.width, 0))) != self._height:
            self._height = height
            self.refresh(layout=True)
        super().redraw()

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return min(len(self.draw(width, 0)), MAX_BRIEF_LINES)

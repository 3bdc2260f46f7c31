from textual.geometry import Size

from liveprof.analysis.findings.finding import title_of
from liveprof.tui.tabs.tab import PageTab
from liveprof.tui.view import View
from liveprof.tui.widgets.canvas import Canvas
from liveprof.tui.widgets.page import facts
from liveprof.tui.widgets.text import Fragment, Line, wrapped

MAX_BRIEF_LINES = 5
_NOTHING = (
    "Nothing is wrong that liveprof looks for: a hang, a leak, a full /dev/shm, slow data, a slow "
    "optimizer, recompiles, slow Python, waits for the GIL, pauses for garbage, starved, spinning "
    "or throttled threads, a noisy neighbor, a slowdown, a straggler, or a throttled or idle GPU. "
    "Most show in 5 s, a hang in 10, and a leak in 15."
)


class FindingsTab(PageTab):
    label = "Findings"

    def page(self, view: View, width: int) -> list[Line]:
        lines: list[Line] = []
        for finding in view.findings:
            lines += [
                [Fragment(title_of(finding, view.whole), "bad" if finding.is_current else "strong")]
            ]
            lines += [*facts([("evidence", finding.evidence), ("try", finding.advice)], width), []]
        return lines or wrapped(_NOTHING, width, "muted")


class BriefFindings(Canvas):
    """The finding with the most at stake and its advice, and the kinds of the others."""

    _height = 0

    def draw(self, width: int, height: int) -> list[Line]:
        if not self.view.current_findings:
            return []
        top, *others = self.view.current_findings
        text = f" ✖ {title_of(top, self.view.whole)}: {top.evidence}"
        evidence = wrapped(text, width - 1, "bad", indent="   ")
        advice = wrapped(f"   → {top.advice}", width - 1, indent="     ")
        titles = ", ".join(dict.fromkeys(title_of(each, self.view.whole) for each in others))
        more = [[Fragment(f" ✖ Also in the Findings tab: {titles}", "bad")]] * bool(others)
        return [*evidence[: max(MAX_BRIEF_LINES - len(advice) - len(more), 2)], *advice, *more]

    def redraw(self) -> None:
        if (height := len(self.draw(self.app.size.width, 0))) != self._height:
            self._height = height
            self.refresh(layout=True)
        super().redraw()

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return min(len(self.draw(width, 0)), MAX_BRIEF_LINES)

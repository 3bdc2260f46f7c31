from textual.geometry import Size

from liveprof.analysis.findings.finding import title_of
from liveprof.tui.tabs.tab import PageTab
from liveprof.tui.view import View
from liveprof.tui.widgets.canvas import Canvas
from liveprof.tui.widgets.page import facts
from liveprof.tui.widgets.text import Fragment, Line, wrapped

MAX_BRIEF_LINES = 5
_NOTHING = (
    "Nothing is wrong that liveprof looks for: a hang, a leak, slow Python, waits for the GIL, "
    "pauses for garbage, starved, spinning or throttled threads, a slowdown, a straggler, or a "
    "throttled or idle GPU. Most show in 5 s, a hang in 10, and a leak in 15."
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
    """The current findings, in a few lines. If there are several, each gets one line."""

    _height = 0

    def draw(self, width: int, height: int) -> list[Line]:
        current = self.view.current_findings
        texts = [f" ✖ {title_of(each, self.view.whole)}: {each.evidence}" for each in current]
        if len(current) == 1:
            evidence = wrapped(texts[0], width - 1, "bad", indent="   ")
            return evidence + wrapped(f"   → {current[0].advice}", width - 1, indent="     ")
        return [[Fragment(text, "bad")] for text in texts]

    def redraw(self) -> None:
        if (height := len(self.draw(self.app.size.width, 0))) != self._height:
            self._height = height
            self.refresh(layout=True)
        super().redraw()

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return min(len(self.draw(width, 0)), MAX_BRIEF_LINES)

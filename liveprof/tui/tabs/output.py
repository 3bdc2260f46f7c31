from textual.app import ComposeResult

from liveprof.tui.config.keys import KeyHint
from liveprof.tui.feeds.feed import Outcome, Program
from liveprof.tui.tabs.tab import Tab
from liveprof.tui.view import View
from liveprof.tui.widgets.scrolling import ScrollingCanvas
from liveprof.tui.widgets.text import Fragment, Line


class OutputView(ScrollingCanvas):
    """Follows the end of the output, and holds still once the user scrolls back."""

    BORDER_TITLE = "Output"

    def __init__(self, program: Program) -> None:
        super().__init__()
        self._program = program
        self._output: list[str] = []
        self._rows_back = 0

    def move(self, rows: int) -> None:
        self._rows_back -= rows

    def draw(self, width: int, height: int) -> list[Line]:
        if self._rows_back <= 0:
            self._output = self._program.output()
        rows = [
            line[i : i + width] for line in self._output for i in range(0, len(line) or 1, width)
        ]
        self._rows_back = max(min(self._rows_back, len(rows) - height), 0)
        shown = rows[: len(rows) - self._rows_back][-height:]
        return [[Fragment(row)] for row in shown] or [
            [Fragment("It has printed nothing yet.", "muted")]
        ]


class OutputTab(Tab):
    label = "Output"
    keys = (
        KeyHint(
            ["details"], "input", "Type a line for the program. This opens by itself when it asks."
        ),
    )

    def is_wanted(self, view: View) -> bool:
        return self.program is not None

    def compose(self) -> ComposeResult:
        if self.program:
            yield OutputView(self.program)

    def open_selection(self) -> Outcome:
        return self.program.input_prompt() if self.program else None

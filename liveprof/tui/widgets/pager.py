from liveprof.tui.widgets.page import Page
from liveprof.tui.widgets.scrolling import ScrollingCanvas
from liveprof.tui.widgets.text import Line


class Pager(ScrollingCanvas):
    """Shows a page of details or help in the place of the tab."""

    def __init__(self, closing_hint: str = "esc close") -> None:
        super().__init__()
        self._closing_hint = closing_hint
        self.page: Page | None = None
        self._title, self._top = "", 0

    def open(self, title: str, page: Page) -> None:
        self._title, self.page, self._top = title, page, 0

    def move(self, rows: int) -> None:
        self._top += rows

    def draw(self, width: int, height: int) -> list[Line]:
        lines = self.page(self.view, width) if self.page else []
        self._top = max(min(self._top, len(lines) - height), 0)
        more = "↓ more" if self._top + height < len(lines) else ""
        hint = " · ".join(filter(None, (more, self._closing_hint)))
        self.set_titles(self._title, hint)
        return lines[self._top :]

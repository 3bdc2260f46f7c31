from collections.abc import Mapping

from textual.app import ComposeResult

from liveprof.analysis.model.threads import ThreadRow
from liveprof.tui.config.keys import KeyHint
from liveprof.tui.feeds.feed import Control
from liveprof.tui.tabs.tab import Tab
from liveprof.tui.tabs.threads import tables
from liveprof.tui.tabs.threads.stack_page import StackPage
from liveprof.tui.widgets.page import TitledPage
from liveprof.tui.widgets.table import Table


class ThreadsTab(Tab):
    label = "Threads"
    layout_css = "#threads { height: 2fr; }"
    keys = (KeyHint(["stack"], "stack", "Show the thread's Python stack."),)

    def compose(self) -> ComposeResult:
        yield Table(tables.THREADS, id="threads")
        yield Table(tables.GROUPS, id="pools")

    def controls(self) -> Mapping[str, Control]:
        return {"stack": self._stack}

    def _stack(self) -> TitledPage | None:
        if isinstance(thread := self.chosen.current, ThreadRow):
            return TitledPage("Python stack", StackPage(self.feed, thread))
        return None

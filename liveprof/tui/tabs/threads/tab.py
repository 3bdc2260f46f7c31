from collections.abc import Mapping
from functools import partial

from textual.app import ComposeResult

from liveprof.analysis.model.rows.threads import ThreadRow
from liveprof.tui.config.keys import KeyHint
from liveprof.tui.feeds.feed import Control
from liveprof.tui.tabs.tab import Tab
from liveprof.tui.tabs.threads import tables, time_account
from liveprof.tui.tabs.threads.stack_page import stack_page
from liveprof.tui.view import View
from liveprof.tui.widgets.page import TitledPage
from liveprof.tui.widgets.table import Table


class ThreadsTab(Tab):
    label = "Threads"
    layout_css = """
    #threads { height: 2fr; }
    #time-account { max-height: 35%; }
    """
    keys = (KeyHint(["stack"], "stack", "Show the thread's Python stack."),)

    def compose(self) -> ComposeResult:
        yield Table(tables.THREADS, id="threads")
        yield Table(time_account.TIME_ACCOUNT, id="time-account")
        yield Table(tables.GROUPS, id="pools")

    def fit_panels(self, view: View) -> None:
        self.fit_table("time-account", len(time_account.account_rows(view)))

    def controls(self) -> Mapping[str, Control]:
        return {"stack": self._stack}

    def _stack(self) -> TitledPage | None:
        if isinstance(thread := self.chosen.current, ThreadRow | time_account.AccountRow):
            page = partial(stack_page, thread.origin, thread.tid, thread.name)
            return TitledPage("Python stack", page)
        return None

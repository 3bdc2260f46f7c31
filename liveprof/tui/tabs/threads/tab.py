from textual.app import ComposeResult

from liveprof.tui.feeds.feed import Key
from liveprof.tui.tabs.tab import Tab
from liveprof.tui.tabs.threads import thread_tables
from liveprof.tui.widgets.table import Table


class ThreadsTab(Tab):
    label = "Threads"
    keys = (Key("p", "stack", "Show the thread's Python stack."),)

    def compose(self) -> ComposeResult:
        yield Table(thread_tables.THREADS, id="threads")
        yield Table(thread_tables.GROUPS, id="pools")

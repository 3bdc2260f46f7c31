from textual.app import ComposeResult

from liveprof.tui import thread_tables
from liveprof.tui.feed import Key
from liveprof.tui.table import Table
from liveprof.tui.tabs.tab import Tab


class ThreadsTab(Tab):
    label = "Threads"
    keys = (Key("p", "stack", "Show the thread's Python stack."),)

    def compose(self) -> ComposeResult:
        yield Table(thread_tables.THREADS, id="threads")
        yield Table(thread_tables.GROUPS, id="pools")

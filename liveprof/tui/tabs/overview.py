from textual.app import ComposeResult
from textual.containers import Horizontal

from liveprof.tui import op_tables, tensor_tables, thread_tables
from liveprof.tui.memory_chart import MemoryChart
from liveprof.tui.table import Table
from liveprof.tui.tabs.tab import Tab


class OverviewTab(Tab):
    """What is slow, what is starved, and what is growing."""

    label = "Overview"

    def compose(self) -> ComposeResult:
        with Horizontal(id="overview-time"):
            yield Table(op_tables.TOP_OPS, id="overview-ops")
            yield Table(thread_tables.GROUPS, id="overview-threads")
        with Horizontal(id="overview-memory"):
            yield MemoryChart()
            yield Table(tensor_tables.ACTIVITY, id="overview-activity")

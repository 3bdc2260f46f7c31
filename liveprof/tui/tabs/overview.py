from textual.app import ComposeResult
from textual.containers import Horizontal

from liveprof.tui import gpu_tables, op_tables, tensor_tables, thread_tables
from liveprof.tui.memory_chart import MemoryChart
from liveprof.tui.table import Table
from liveprof.tui.tabs.findings import BriefFindings
from liveprof.tui.tabs.tab import Tab
from liveprof.tui.view import View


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
        yield Table(gpu_tables.OUR_GPUS, id="overview-gpus")
        yield BriefFindings()

    def fit_panels(self, view: View) -> None:
        self.fit_table("overview-gpus", len(gpu_tables.OUR_GPUS.rows(view)))

from textual.app import ComposeResult

from liveprof.tui import op_tables
from liveprof.tui.table import Table
from liveprof.tui.tabs.tab import Tab


class OpsTab(Tab):
    label = "Ops"

    def compose(self) -> ComposeResult:
        yield Table(op_tables.OPS, id="ops")
        yield Table(op_tables.MODULES, id="modules")

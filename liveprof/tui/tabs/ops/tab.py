from textual.app import ComposeResult

from liveprof.tui.tabs.ops import op_tables
from liveprof.tui.tabs.tab import Tab
from liveprof.tui.widgets.table import Table


class OpsTab(Tab):
    label = "Ops"
    layout_css = "#ops { height: 2fr; }"

    def compose(self) -> ComposeResult:
        yield Table(op_tables.OPS, id="ops")
        yield Table(op_tables.MODULES, id="modules")

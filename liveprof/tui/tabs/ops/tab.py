from textual.app import ComposeResult

from liveprof.tui.tabs.ops import tables
from liveprof.tui.tabs.tab import Tab
from liveprof.tui.widgets.table import Table


class OpsTab(Tab):
    label = "Ops"
    layout_css = "#ops { height: 2fr; }"

    def compose(self) -> ComposeResult:
        yield Table(tables.OPS, id="ops")
        yield Table(tables.MODULES, id="modules")

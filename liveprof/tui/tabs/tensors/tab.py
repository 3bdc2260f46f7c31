from dataclasses import replace

from textual.app import ComposeResult
from textual.containers import Container, Horizontal

from liveprof.tui.tabs.tab import Tab
from liveprof.tui.tabs.tensors import device_table, tables
from liveprof.tui.tabs.tensors.memory_chart import MemoryChart, RateChart
from liveprof.tui.view import View
from liveprof.tui.widgets.table import Table
from liveprof.tui.widgets.time_chart import CURSOR_KEYS


class TensorsTab(Tab):
    """On a small screen, its four tables take turns in one place."""

    label = "Tensors"
    keys = (CURSOR_KEYS,)
    layout_css = """
    #memory-charts { height: 1fr; min-height: 6; }
    #memory-charts MemoryChart { width: 3fr; }
    #memory-charts RateChart { width: 2fr; }
    #memory-tables { height: 3fr; layout: grid; grid-size: 2 2; }
    .-small #memory-tables { layout: vertical; }
    .-small #memory-tables Table { display: none; }
    .-small #memory-tables Table.-chosen { display: block; }
    #devices { max-height: 25%; min-height: 4; }
    """

    def compose(self) -> ComposeResult:
        with Horizontal(id="memory-charts"):
            yield MemoryChart()
            yield RateChart()
        with Container(id="memory-tables"):
            yield Table(replace(tables.TENSORS, legend="tab: by line"), id="tensors")
            yield Table(
                replace(tables.ALLOCATION_SITES, legend="tab: by op"), id="allocation-sites"
            )
            yield Table(replace(tables.OP_MEMORY, legend="tab: stream"), id="op-memory")
            yield Table(replace(tables.ACTIVITY, legend="tab: tensors"), id="activity")
        yield Table(device_table.DEVICES, id="devices")

    def fit_panels(self, view: View) -> None:
        rows = device_table.DEVICES.rows(view)
        self.fit_table("devices", len(rows) if any(row.device != "cpu" for row in rows) else 0)

"""The tabs that a simulation has in the place of those of a process."""

from textual.app import ComposeResult
from textual.containers import Horizontal

from liveprof.tui.config.keys import KeyHint
from liveprof.tui.tabs.simulation import tables
from liveprof.tui.tabs.simulation.dram_chart import DramChart
from liveprof.tui.tabs.tab import Tab
from liveprof.tui.widgets.table import Table
from liveprof.tui.widgets.zooming import ZOOM_KEYS


class DramTab(Tab):
    label = "DRAM"
    layout_css = """
    #dram-details { height: 25%; min-height: 5; max-height: 10; }
    #latencies { width: 1fr; }
    #requests { width: 2fr; }
    """
    keys = (
        *ZOOM_KEYS,
        KeyHint(["zoom-fit"], "fit", "Zoom to the requests of the chosen tensor."),
        KeyHint(["dram-rows"], "channels", "Switch the rows between tensors and channels."),
    )

    def compose(self) -> ComposeResult:
        yield DramChart()
        with Horizontal(id="dram-details"):
            yield Table(tables.LATENCIES, id="latencies")
            yield Table(tables.REQUESTS, id="requests")

    def take_focus(self) -> None:
        self.screen.set_focus(self.query_one(DramChart))

    @property
    def is_on_table(self) -> bool:
        return isinstance(self.screen.focused, Table)

    def choose_next(self, step: int) -> None:
        if not self.is_on_table:
            self.choose(self.tables[min(step, 0)])
        elif self.chosen is self.tables[-(step > 0)]:
            self.take_focus()
        else:
            super().choose_next(step)


class LayersTab(Tab):
    label = "Layers"

    def compose(self) -> ComposeResult:
        yield Table(tables.LAYERS, id="layers")


class CoresTab(Tab):
    label = "Cores"
    layout_css = "#channels { height: 2fr; }"

    def compose(self) -> ComposeResult:
        yield Table(tables.CORES, id="cores")
        yield Table(tables.CHANNELS, id="channels")


class DramTensorsTab(Tab):
    label = "Tensors"

    def compose(self) -> ComposeResult:
        yield Table(tables.TENSORS, id="dram-tensors")

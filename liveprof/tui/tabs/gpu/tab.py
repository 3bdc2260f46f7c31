from textual.app import ComposeResult
from textual.containers import Horizontal

from liveprof.tui.tabs.gpu import tables
from liveprof.tui.tabs.tab import Tab
from liveprof.tui.view import View
from liveprof.tui.widgets.table import Table


class GpuTab(Tab):
    label = "GPU"
    layout_css = """
    #gpus { max-height: 72%; }
    #kernels { width: 5fr; }
    #gpu-users { width: 3fr; }
    """

    def compose(self) -> ComposeResult:
        yield Table(tables.GPUS, id="gpus")
        with Horizontal():
            yield Table(tables.KERNELS, id="kernels")
            yield Table(tables.USERS, id="gpu-users")

    def is_wanted(self, view: View) -> bool:
        return bool(view.snapshot.gpus or tables.kernels_in(view))

    def fit_panels(self, view: View) -> None:
        self.fit_table("gpus", len(view.snapshot.gpus))
        self.query_one("#gpu-users").display = bool(view.snapshot.gpus)

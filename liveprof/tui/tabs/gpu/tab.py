from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical

from liveprof.tui.tabs.gpu import tables
from liveprof.tui.tabs.gpu.idle_table import IDLE_CAUSES
from liveprof.tui.tabs.tab import Tab
from liveprof.tui.view import View
from liveprof.tui.widgets.table import Table


class GpuTab(Tab):
    label = "GPU"
    layout_css = """
    #gpus { max-height: 72%; }
    #kernels { width: 5fr; }
    #beside-kernels { width: 3fr; }
    """

    def compose(self) -> ComposeResult:
        yield Table(tables.GPUS, id="gpus")
        with Horizontal():
            yield Table(tables.KERNELS, id="kernels")
            with Vertical(id="beside-kernels"):
                yield Table(IDLE_CAUSES, id="idle-causes")
                yield Table(tables.USERS, id="gpu-users")

    def is_wanted(self, view: View) -> bool:
        return bool(view.snapshot.gpus or tables.kernels_in(view))

    def fit_panels(self, view: View) -> None:
        gpus, has_causes = view.snapshot.gpus, bool(IDLE_CAUSES.rows(view))
        # While kernels are timed, the other GPUs of the host give way, and can be scrolled to.
        self.fit_table(
            "gpus",
            max(sum(e.is_ours for e in gpus), min(len(gpus), 2)) if has_causes else len(gpus),
        )
        self.query_one("#idle-causes").display = has_causes
        self.query_one("#gpu-users").display = bool(gpus)
        self.query_one("#beside-kernels").display = bool(gpus or has_causes)

from textual.app import ComposeResult
from textual.containers import Horizontal

from liveprof.tui.tabs.findings import BriefFindings
from liveprof.tui.tabs.gpu.tables import OUR_GPUS
from liveprof.tui.tabs.overview.job_panel import JobPanel, bars_of
from liveprof.tui.tabs.overview.tables import PARTS
from liveprof.tui.tabs.tab import Tab
from liveprof.tui.tabs.tensors.memory_chart import BriefMemory
from liveprof.tui.tabs.tensors.tables import ACTIVITY
from liveprof.tui.tabs.threads.tables import GROUPS
from liveprof.tui.view import View
from liveprof.tui.widgets.table import Table


class OverviewTab(Tab):
    """What is wrong, how the step divides, and where the time and the memory go."""

    label = "Overview"
    layout_css = """
    #overview-time { height: 3fr; }
    #overview-memory { height: 2fr; }
    #overview-ops { width: 5fr; }
    #overview-threads { width: 3fr; }
    #overview-gpus { max-height: 25%; }
    .-small #overview-gpus { max-height: 3; border: none; padding: 0 1; }
    Tab BriefFindings, .-small Tab BriefFindings { height: auto; border: none; padding: 0; }
    """

    def compose(self) -> ComposeResult:
        yield BriefFindings()
        yield JobPanel()
        with Horizontal(id="overview-time"):
            yield Table(PARTS, id="overview-ops")
            yield Table(GROUPS, id="overview-threads")
        with Horizontal(id="overview-memory"):
            yield BriefMemory()
            yield Table(ACTIVITY, id="overview-activity")
        yield Table(OUR_GPUS, id="overview-gpus")

    def shows_a_finding(self, view: View) -> bool:
        return bool(view.current_findings)

    def fit_panels(self, view: View) -> None:
        # On a small screen, the table of GPUs gives its border to the panels above.
        self.fit_table(
            "overview-gpus", len(OUR_GPUS.rows(view)), has_border=not self.app.has_class("-small")
        )
        panel, bars = self.query_one(JobPanel), len(bars_of(view))
        panel.display, panel.styles.height = bars > 0, bars + 2

from textual.app import ComposeResult
from textual.containers import Container, Horizontal

from liveprof.analysis.views import memory_account
from liveprof.tui.config.keys import KeyHint
from liveprof.tui.tabs.memory import tables
from liveprof.tui.tabs.memory.account import AccountChart, AccountPanel, account_lines
from liveprof.tui.tabs.tab import Tab
from liveprof.tui.view import View
from liveprof.tui.widgets.canvas import Canvas
from liveprof.tui.widgets.table import Table
from liveprof.tui.widgets.text import Line, wrapped
from liveprof.tui.widgets.time_chart import CURSOR_KEYS

LEAST_CHART_HEIGHT = 7
MOST_LINES_ON_GPUS = 2


def _notes(view: View, width: int) -> list[Line]:
    about_gpus = memory_account.about_gpus(view.present, view.snapshot.gpus)
    caveats = memory_account.caveats_of(view.present)
    return [
        *(wrapped(" ".join(about_gpus), width, "muted")[:MOST_LINES_ON_GPUS] if about_gpus else ()),
        *(wrapped(" ".join(caveats), width, "warn")[:1] if caveats else ()),
    ]


class Notes(Canvas):
    def draw(self, width: int, height: int) -> list[Line]:
        return _notes(self.view, width)


class MemoryTab(Tab):
    """On a small screen, its tables take turns in one place."""

    label = "Memory"
    binding = "tab-memory"
    keys = (
        KeyHint(["measure-memory"], "walk now", "Walk the whole heap now, at any cost."),
        CURSOR_KEYS,
    )
    layout_css = """
    #account { max-height: 60%; }
    #account AccountPanel { width: 78; }
    .-small #account AccountPanel { width: 35; }
    Tab Notes, .-small Tab Notes { border: none; padding: 0 1; }
    #account-tables { height: 1fr; }
    #owners { height: 3fr; }
    #peak, #process-accounts { height: 2fr; }
    .-small #account-tables Table { display: none; }
    .-small #account-tables Table.-chosen { display: block; }
    """

    def compose(self) -> ComposeResult:
        with Horizontal(id="account"):
            yield AccountPanel()
            yield AccountChart()
        yield Notes()
        with Container(id="account-tables"):
            yield Table(tables.OWNERS, id="owners")
            yield Table(tables.PEAK, id="peak")
            yield Table(tables.PROCESSES, id="process-accounts")

    def fit_panels(self, view: View) -> None:
        rows = max(len(account_lines(view, 0)), LEAST_CHART_HEIGHT)
        self.query_one("#account").styles.height = max(rows + 2, self.app.size.height // 3)
        notes, count = self.query_one(Notes), len(_notes(view, self.app.size.width - 2))
        notes.display, notes.styles.height = count > 0, count
        # With no rule of its own, it follows those above.
        is_job = len(view.present) > 1
        self.query_one("#process-accounts").styles.display = None if is_job else "none"

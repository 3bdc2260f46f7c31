"""The application: asks its feed for a snapshot when it is ready to draw one."""

import time
from collections.abc import Callable
from typing import ClassVar

from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType

from liveprof.analysis.snapshot import Period, ThreadRow
from liveprof.tui.chrome import Header, KeyHints, Notices
from liveprof.tui.feed import Feed, Program
from liveprof.tui.help import help_page
from liveprof.tui.page import Page
from liveprof.tui.pager import Pager
from liveprof.tui.stack_page import StackPage
from liveprof.tui.table import Table
from liveprof.tui.tabs.ops import OpsTab
from liveprof.tui.tabs.output import OutputTab
from liveprof.tui.tabs.overview import OverviewTab
from liveprof.tui.tabs.spans import SpansTab
from liveprof.tui.tabs.tab import Tab
from liveprof.tui.tabs.tensors import TensorsTab
from liveprof.tui.tabs.threads import ThreadsTab
from liveprof.tui.text import Span
from liveprof.tui.view import EMPTY_VIEW, View

REFRESH_SECONDS = 0.5
# Until the first ops show, or for this long, every moment counts.
EAGER_REFRESH_SECONDS = 0.1
EAGER_SECONDS = 3.0
ROOMY_SIZE = (130, 34)

_QUIT_QUESTION = [
    Span(" It is still running.  l leave it running   s stop it   esc go back", "warn")
]
_STOPPING = [Span(" Waiting for it to stop.  l leave it   s kill it   esc go back", "warn")]

_KEYS = {
    "leave": ("q", "leave"),
    "quit": ("ctrl+c,ctrl+q", "ask_to_quit"),
    **{f"tab-{index + 1}": (str(index + 1), f"go_to({index})") for index in range(9)},
    "next-tab": ("right,l", "step_tab(1)"),
    "previous-tab": ("left,h", "step_tab(-1)"),
    "next-table": ("tab", "step_table(1)"),
    "previous-table": ("shift+tab", "step_table(-1)"),
    "sort-next": ("s", "sort(1)"),
    "sort-previous": ("S", "sort(-1)"),
    "details": ("enter", "details"),
    "filter": ("slash", "edit_filter"),
    "back": ("escape", "go_back"),
    "stack": ("p", "stack"),
    "period": ("w", "change_period"),
    "pause": ("space", "pause"),
    "help": ("question_mark", "help"),
}


class LiveprofApp(App[None]):
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = None
    # With priority, so that keys which arrive in one packet act in the order they were typed.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(keys, action, priority=True, id=name) for name, (keys, action) in _KEYS.items()
    ]

    def __init__(
        self, feed: Feed, should_exit: Callable[[], bool] = bool, program: Program | None = None
    ) -> None:
        super().__init__()
        self._feed = feed
        self._should_exit = should_exit
        self._view = EMPTY_VIEW
        self._eager_until = time.monotonic() + EAGER_SECONDS
        self._program = program
        self._is_stopping_program = False
        # Those that can turn up later come last, so that no tab's number ever changes.
        self._all_tabs: list[Tab] = [
            *(OverviewTab(), OpsTab(), ThreadsTab(), TensorsTab()),
            *(OutputTab(program), SpansTab()),
        ]
        self._header = Header()
        self._notices = Notices()
        self._pager = Pager()
        self._hints = KeyHints()

    @property
    def _tabs(self) -> list[Tab]:
        return [tab for tab in self._all_tabs if tab.is_wanted(self._view)]

    @property
    def _is_on_table(self) -> bool:
        return not self._pager.page and bool(self._tab.tables)

    @property
    def _tab(self) -> Tab:
        return self._tabs[self._header.active]

    def compose(self) -> ComposeResult:
        yield self._header
        yield from self._all_tabs
        yield self._pager
        yield self._notices
        yield self._hints

    def on_mount(self) -> None:
        self.action_go_to(0)
        self._poll()

    def on_resize(self, event: events.Resize) -> None:
        width, height = event.size
        self.set_class(width < ROOMY_SIZE[0] or height < ROOMY_SIZE[1], "-small")

    def _poll(self) -> None:
        has_stopped = self._is_stopping_program and self._program and not self._program.is_running()
        if has_stopped or self._should_exit():
            self.exit()
            return
        if not self._header.is_paused:
            self._view = View(self._feed.snapshot(), self._view.period)
        self._show()
        is_eager = time.monotonic() < self._eager_until and not self._view.rows(lambda f: f.ops)
        # Each poll sets the next, so none pile up behind a terminal that has stalled.
        self.set_timer(EAGER_REFRESH_SECONDS if is_eager else REFRESH_SECONDS, self._poll)

    def _show(self) -> None:
        self._header.tabs = [tab.label for tab in self._tabs]
        self._hints.has_stacks = isinstance(self._tab, ThreadsTab)
        self._header.is_recording = self._feed.is_recording
        self._notices.failures = self._feed.failures
        self._header.show(self._view)
        self._notices.show(self._view)
        self._hints.show(self._view)
        (self._pager if self._pager.page else self._tab).show(self._view)

    def _open_page(self, title: str, page: Page) -> None:
        self._pager.open(title, page)
        self._tab.display, self._pager.display = False, True
        self.screen.set_focus(self._pager)
        self._show()

    def action_go_to(self, index: int) -> None:
        if index < len(self._tabs):
            self._header.active = index
            self._pager.page, self._pager.display = None, False
            for tab in self._all_tabs:
                tab.display = tab is self._tab
            self._tab.take_focus()
            self._show()

    def action_step_tab(self, step: int) -> None:
        self.action_go_to((self._header.active + step) % len(self._tabs))

    def action_step_table(self, step: int) -> None:
        if self._is_on_table:
            self._tab.choose_next(step)

    def action_sort(self, step: int) -> None:
        if self._is_on_table:
            self._tab.chosen.sort_by_next(step)

    def action_details(self) -> None:
        if self._pager.page:
            self.action_go_back()
        elif self._is_on_table and (page := self._tab.chosen.details()):
            self._open_page("Details", page)

    def action_help(self) -> None:
        specs = [table.spec for table in self._tab.tables]
        self._open_page(
            "Help", lambda view, width: help_page(specs, self._notices.lines(width), view, width)
        )

    def action_go_back(self) -> None:
        if self._is_on_table:
            self._tab.chosen.set_filter("")
        self.action_step_tab(0)

    def action_leave(self) -> None:
        if self._pager.page:
            self.action_go_back()
        else:
            self.action_ask_to_quit()

    def action_ask_to_quit(self) -> None:
        if self._program and self._program.is_running():
            self._hints.question = _STOPPING if self._is_stopping_program else _QUIT_QUESTION
            self._hints.redraw()
        else:
            self.exit()

    def _answer(self, program: Program, key: str) -> None:
        if key == "l":
            self.exit()
        elif key == "s":
            self._is_stopping_program = True
            program.stop()
            self.action_ask_to_quit()
        elif key == "escape":
            self._is_stopping_program, self._hints.question = False, None
            self._hints.redraw()

    def action_change_period(self) -> None:
        is_recent = self._view.period is Period.RECENT
        self._view = View(self._view.snapshot, Period.TOTAL if is_recent else Period.RECENT)
        self._show()

    def action_pause(self) -> None:
        self._header.is_paused = not self._header.is_paused
        self._show()

    def action_edit_filter(self) -> None:
        self.action_step_tab(0)
        if self._is_on_table:
            self._hints.typed = self._tab.chosen.filter_text
            self._show()

    def action_stack(self) -> None:
        thread = self._tab.chosen.current if isinstance(self._tab, ThreadsTab) else None
        if isinstance(thread, ThreadRow):
            self._open_page("Python stack", StackPage(self._feed, thread))

    async def on_event(self, event: events.Event) -> None:
        typed = self._hints.typed
        if self._program and self._hints.question and isinstance(event, events.Key):
            self._answer(self._program, event.key)
        elif typed is not None and isinstance(event, events.Key) and event.key != "ctrl+c":
            self._edit_filter(typed, event)
        else:
            await super().on_event(event)

    def _edit_filter(self, typed: str, key: events.Key) -> None:
        if key.is_printable:
            typed += key.character or ""
        typed = {"backspace": typed[:-1], "ctrl+u": "", "escape": ""}.get(key.key, typed)
        self._hints.typed = None if key.key in ("enter", "escape", "up", "down", "tab") else typed
        self._tab.chosen.set_filter(typed)
        self._hints.redraw()

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        if isinstance(event.widget, Table) and event.widget is self.focused:
            self._tab.choose(event.widget)

    def on_header_tab_clicked(self, event: Header.TabClicked) -> None:
        self.action_go_to(event.index)

    def on_table_opened(self) -> None:
        self.action_details()

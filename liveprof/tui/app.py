"""The main screen: polls its feed for snapshots, and hands each key to the part that it is for."""

import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, ClassVar

from textual import events
from textual.app import ComposeResult, SystemCommand
from textual.binding import BindingType
from textual.screen import Screen

from liveprof import faults
from liveprof.errors import LiveprofError
from liveprof.tui import palette
from liveprof.tui.base_app import BaseApp
from liveprof.tui.chrome.footer import Footer
from liveprof.tui.chrome.header import Header
from liveprof.tui.chrome.help import help_page, key_hints, useless_keys
from liveprof.tui.chrome.notices import Notices
from liveprof.tui.chrome.quit_dialog import QuitDialog
from liveprof.tui.chrome.time_bar import TimeBar
from liveprof.tui.config import keys
from liveprof.tui.config.settings import DEFAULT_REFRESH, Settings
from liveprof.tui.evidence import evidence_for
from liveprof.tui.feeds.feed import Control, Feed, Program
from liveprof.tui.tabs.output import OutputTab
from liveprof.tui.tabs.registry import ALL_TABS
from liveprof.tui.tabs.tab import Tab
from liveprof.tui.tabs.tab_set import TabSet
from liveprof.tui.view import View
from liveprof.tui.view_state import ViewState
from liveprof.tui.widgets.page import Page, TitledPage
from liveprof.tui.widgets.pager import Pager
from liveprof.tui.widgets.prompt import Prompt
from liveprof.tui.widgets.table import Table
from liveprof.tui.widgets.text import Line

# The screen polls quickly until the first ops arrive, for 3 seconds at most.
STARTUP_REFRESH_SECONDS = 0.1
STARTUP_SECONDS = 3.0
EXIT_POLL_SECONDS = 0.5
PLAYING_SECONDS = 0.25
# Refreshes may take this share of a core, or more if the user has asked for more of them. With many
# workers they get rarer, down to one in 2 seconds, and rarer still if keys would have to wait.
USUAL_REFRESH_SHARE, MAX_REFRESH_SHARE = 0.04, 0.2
SLOW_REFRESH_SECONDS = 2.0
MIN_LARGE_SIZE = (130, 34)


def refresh_interval(rate: float, cost: float) -> float:
    """The seconds until the next refresh, if the last one took `cost` seconds of CPU time."""
    share = USUAL_REFRESH_SHARE * max(rate / DEFAULT_REFRESH, 1)
    return max(1 / rate, min(cost / share, SLOW_REFRESH_SECONDS), cost / MAX_REFRESH_SHARE)


class LiveprofApp(BaseApp[None]):
    CSS = "\n".join(tab.layout_css for tab in ALL_TABS)
    ENABLE_COMMAND_PALETTE = True
    COMMAND_PALETTE_BINDING = "ctrl+p"
    AUTO_FOCUS = None
    BINDINGS: ClassVar[list[BindingType]] = keys.bindings(keys.APP)

    def __init__(
        self,
        feed: Feed,
        should_exit: Callable[[], bool] = bool,
        program: Program | None = None,
        is_simulation: bool = False,
        settings: Settings | None = None,
    ) -> None:
        super().__init__(settings)
        self._feed, self._should_exit, self._program = feed, should_exit, program
        self._bugs = faults.Collector()
        self._startup_ends = time.monotonic() + STARTUP_SECONDS
        self._state = ViewState()
        self._tabs = TabSet(feed, program, is_simulation)
        self._header = Header(self._tabs, feed, self.settings.keymap)
        self._pager = Pager()
        self._notices = Notices()
        self._time_bar = TimeBar(feed)
        self._footer = Footer(self.settings.keymap, self._run_control)
        self._quit_dialog = QuitDialog(program, self._footer, self.exit)

    @property
    def _tab(self) -> Tab:
        return self._tabs.active

    @property
    def _is_on_table(self) -> bool:
        return not self._pager.page and self._tab.is_on_table

    @property
    def _is_palette_open(self) -> bool:
        return len(self.screen_stack) > 1

    def compose(self) -> ComposeResult:
        yield self._header
        yield from self._tabs.all.values()
        yield self._pager
        yield self._notices
        yield self._time_bar
        yield self._footer

    def on_mount(self) -> None:
        self.action_go_to(0)
        self._poll()
        self.set_interval(EXIT_POLL_SECONDS, self._exit_if_due)
        if self._program:
            self.set_interval(EXIT_POLL_SECONDS, self._offer_input_if_awaited)
        if player := self._feed.player:
            self.set_interval(PLAYING_SECONDS, player.keep_up)

    def on_unmount(self) -> None:
        self._bugs.close()

    def on_resize(self, event: events.Resize) -> None:
        width, height = event.size
        self.set_class(width < MIN_LARGE_SIZE[0] or height < MIN_LARGE_SIZE[1], "-small")

    async def on_event(self, event: events.Event) -> None:
        if not self._footer.take_input(event):
            await super().on_event(event)

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        if isinstance(event.widget, Table) and event.widget is self.focused:
            self._tab.choose(event.widget)
        self._show_hints()

    def on_header_tab_clicked(self, event: Header.TabClicked) -> None:
        self.action_go_to(event.index)

    def on_dram_chart_moved(self) -> None:
        self._show_hints()

    def on_table_opened(self) -> None:
        self.action_details()

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        useless = useless_keys(self._tabs, self._feed, self._state.view)
        return palette.commands(self, screen.focused, self._tabs.labels, useless)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """While the palette is open, it gets the keys."""
        return not self._is_palette_open or action == "command_palette"

    def refresh_view(self) -> None:
        """Takes a new snapshot from the feed, and shows it."""
        self._state.set_snapshot(self._feed.snapshot())
        if self._is_palette_open:
            return
        if self._tabs.update(self._state.view):
            self.action_go_to(0)
        self._show()

    def _poll(self) -> None:
        if not self.is_running:  # The widgets are being taken down.
            return
        began = time.thread_time()
        self.refresh_view()
        wait = refresh_interval(self.settings.refresh, cost=time.thread_time() - began)
        if time.monotonic() < self._startup_ends and not self._state.view.rows(lambda m: m.ops):
            wait = STARTUP_REFRESH_SECONDS
        # Each poll schedules the next, so none pile up behind a terminal that has stalled.
        self.set_timer(wait, self._poll)

    def _exit_if_due(self) -> None:
        if self._quit_dialog.has_stopped_program or self._should_exit():
            self.exit()

    def _offer_input_if_awaited(self) -> None:
        is_busy = self._footer.is_asking or self._is_palette_open
        if self._program and not is_busy and self._program.has_begun_to_wait_for_input():
            self.action_go_to(self._tabs.offered.index(self._tabs.all[OutputTab]))
            self.action_details()

    def _show(self) -> None:
        view = self._state.view
        self._notices.problems = [
            *dict.fromkeys([*self._feed.problems(), *self._bugs.faults]),
            *self.settings.problems,
        ]
        self._time_bar.display = self._feed.player is not None
        for canvas in (self._header, self._notices, self._time_bar):
            canvas.show(view)
        (self._pager if self._pager.page else self._tab).show(view)
        self._show_hints()

    def _show_hints(self) -> None:
        """They depend on what the tab has drawn, and on the panel that is chosen."""
        self._footer.hints = key_hints(self._tabs, self._feed, self._state.view)
        self._footer.show(self._state.view)

    def _open_page(self, title: str, page: Page) -> None:
        self._pager.open(title, page)
        self._tab.display, self._pager.display = False, True
        self.screen.set_focus(self._pager)
        self._show()

    def _controls(self) -> Mapping[str, Control]:
        return {**self._feed.controls(), **self._tab.controls()}

    def _run_control(self, control: Control) -> None:
        try:
            outcome = control()
        except LiveprofError as error:
            self._footer.tell(str(error), "warn")
        else:
            if isinstance(outcome, TitledPage):
                self._open_page(*outcome)
                return
            if isinstance(outcome, Prompt):
                self._footer.open_prompt(outcome)
            self._footer.tell(outcome if isinstance(outcome, str) else None)
        self.refresh_view()

    def action_control(self, name: str) -> None:
        if control := self._controls().get(name):
            self._run_control(control)

    def action_go_to(self, index: int) -> None:
        if index < len(self._tabs.offered):
            self._pager.page, self._pager.display = None, False
            self._tabs.activate(index)
            self._show()

    def action_go_to_tab_with(self, binding: str) -> None:
        for index, tab in enumerate(self._tabs.offered):
            if tab.binding == binding:
                self.action_go_to(index)

    def action_show_evidence(self) -> None:
        if self._tabs.shows_simulation or not (finding := self._state.next_finding()):
            return
        evidence = evidence_for(finding, self._tabs.offered)
        self._footer.tell(f"{finding.kind}: {evidence.hint}")
        self.action_go_to(self._tabs.offered.index(self._tabs.all[evidence.tab]))

    def action_step_tab(self, step: int) -> None:
        self.action_go_to((self._tabs.active_index + step) % len(self._tabs.offered))

    def action_step_table(self, step: int) -> None:
        if not self._pager.page and self._tab.tables:
            self._tab.choose_next(step)

    def action_sort(self, step: int) -> None:
        if self._is_on_table:
            self._tab.chosen.sort_by_next(step)

    def action_edit_filter(self) -> None:
        if self._pager.page:
            self.action_go_back()
        if prompt := self._tab.filter_prompt():
            self._footer.open_prompt(prompt)

    def action_details(self) -> None:
        if self._pager.page:
            self.action_go_back()
        else:
            self._run_control(self._tab.open_selection)

    def action_help(self) -> None:
        self._show_hints()
        panels, hints = self._tab.panels, self._footer.hints

        def page(view: View, width: int) -> list[Line]:
            notices = self._notices.lines(width)
            return help_page(panels, hints, self.settings.keymap, notices, view, width)

        self._open_page("Help", page)

    def action_go_back(self) -> None:
        if self._pager.page:
            self.action_step_tab(0)
        else:
            self._tab.clear_filter()

    def action_leave(self) -> None:
        if self._pager.page:
            self.action_go_back()
        else:
            self.action_ask_to_quit()

    def action_ask_to_quit(self) -> None:
        self._quit_dialog.open()

    def action_change_period(self) -> None:
        self._state.toggle_period()
        self._show()

    def action_baseline(self) -> None:
        self._state.toggle_baseline()
        self._footer.tell(
            "Tables now show the change from this moment."
            if self._state.view.baseline
            else "The baseline is gone."
        )
        self._show()

    def action_step_worker(self, step: int) -> None:
        if (source := self._tab.selected_worker()) is None:
            self._state.step_worker(step)
        else:
            self._state.toggle_worker(source)
        self.refresh_view()

    def action_choose_theme(self, name: str) -> None:
        self.use_theme(name)
        self._run_control(partial(self.settings.save_theme, name))

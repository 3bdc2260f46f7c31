"""The application: asks its feed for a snapshot when it is ready to draw one."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from textual import events
from textual.app import ComposeResult, SystemCommand
from textual.binding import BindingType
from textual.screen import Screen

from liveprof import faults
from liveprof.analysis.model.snapshot import Period, ThreadRow
from liveprof.analysis.views.workers import worker_rows
from liveprof.errors import LiveprofError
from liveprof.tui import palette
from liveprof.tui.base_app import BaseApp
from liveprof.tui.config import keys
from liveprof.tui.config.settings import Settings
from liveprof.tui.feeds.feed import Control, Feed, Key, Program
from liveprof.tui.feeds.replay import ReplayFeed, TimeBar
from liveprof.tui.tabs.findings import FindingsTab
from liveprof.tui.tabs.gpu.tab import GpuTab
from liveprof.tui.tabs.host import HostTab
from liveprof.tui.tabs.ops.tab import OpsTab
from liveprof.tui.tabs.output import OutputTab
from liveprof.tui.tabs.overview import OverviewTab
from liveprof.tui.tabs.simulation.tab import CoresTab, DramTab, DramTensorsTab, LayersTab
from liveprof.tui.tabs.spans.tab import SpansTab
from liveprof.tui.tabs.tab import Tab
from liveprof.tui.tabs.tensors.tab import TensorsTab
from liveprof.tui.tabs.threads.stack_page import StackPage
from liveprof.tui.tabs.threads.tab import ThreadsTab
from liveprof.tui.tabs.timeline.tab import TimelineTab
from liveprof.tui.tabs.workers import WorkersTab
from liveprof.tui.view import EMPTY_VIEW
from liveprof.tui.widgets.chrome import Header, KeyHints, Notices
from liveprof.tui.widgets.help import GENERAL_KEYS, TABLE_KEYS, WORKER_KEY, help_page
from liveprof.tui.widgets.page import Page
from liveprof.tui.widgets.pager import Pager
from liveprof.tui.widgets.prompt import ACCEPTING, Prompt
from liveprof.tui.widgets.table import Table
from liveprof.tui.widgets.text import Fragment

# Until the first ops show, or for this long, every moment counts.
EAGER_REFRESH_SECONDS = 0.1
EAGER_SECONDS = 3.0
EXIT_POLL_SECONDS = 0.5
BUSIEST_SHARE = 0.2  # With very many workers, it refreshes less often and keys still answer.
ROOMY_SIZE = (130, 34)

_QUIT_QUESTION = [
    Fragment(" It is still running.  l leave it running   s stop it   esc go back", "warn")
]
_STOPPING = [Fragment(" Waiting for it to stop.  l leave it   s kill it   esc go back", "warn")]


class LiveprofApp(BaseApp[None]):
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
        self._feed = feed
        self._bugs = faults.Collector()
        self._should_exit = should_exit
        self._view = EMPTY_VIEW
        self._eager_until = time.monotonic() + EAGER_SECONDS
        self._program = program
        self._is_stopping_program = False
        self._is_beside_simulation = False  # Of a run with both, the host's side is shown.
        # Those that can turn up later come last, so that no tab's number ever changes.
        shared = (HostTab(), OutputTab(program))
        self._process_tabs: list[Tab] = [
            *(OverviewTab(), OpsTab(), ThreadsTab(), TensorsTab(), TimelineTab(feed)),
            *(FindingsTab(), *shared, WorkersTab(), GpuTab(), SpansTab()),
        ]
        self._simulation_tabs: list[Tab] = [
            DramTab(),
            LayersTab(),
            CoresTab(),
            DramTensorsTab(),
            *shared,
        ]
        self._all_tabs = list(dict.fromkeys(self._process_tabs + self._simulation_tabs))
        self._offer(self._simulation_tabs if is_simulation else self._process_tabs)
        self._header = Header()
        self._notices = Notices()
        self._pager = Pager()
        self._hints = KeyHints(self.settings.keymap)
        self._time_bar = TimeBar(feed.player) if isinstance(feed, ReplayFeed) else None

    def _offer(self, tabs: list[Tab]) -> None:
        self._possible_tabs = tabs
        self._tabs = [tab for tab in tabs if tab.is_wanted(self._view)]

    @property
    def _keys(self) -> list[Key]:
        """The most useful first, since not all of their hints may fit."""
        own, feeds = self._tab.keys, self._feed.keys
        general: Sequence[Key] = TABLE_KEYS if self._tab.tables else ()
        if self._possible_tabs is self._simulation_tabs:
            general = tuple(key for key in general if key.hint not in ("period", "baseline"))
            feeds = tuple(key for key in feeds if key.hint not in ("capture", "kernels"))
        if not self._view.whole.gpus and not any(each.cuda for each in self._view.processes):
            feeds = tuple(key for key in feeds if key.hint != "kernels")
        if self._view.has_several_processes:
            own = [WORKER_KEY, *own]
        if self._time_bar:
            return [*own, *feeds, *general]
        return [*own, *general[:3], *feeds, *general[3:]]

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        controls = {name for name, each in keys.APP.items() if each.action.startswith("control")}
        useless = controls - self._feed.controls().keys()
        useless |= set() if isinstance(self._tab, ThreadsTab) else {"stack"}
        useless |= set() if self._view.has_several_processes else {"next-worker"}
        return palette.commands(self, screen.focused, self._header.tabs, useless)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """While the palette is open, the keys are its own."""
        return len(self.screen_stack) == 1 or action == "command_palette"

    def action_choose_theme(self, name: str) -> None:
        self.use_theme(name)
        self._carry_out(lambda: self.settings.keep_theme(name))

    @property
    def _is_on_table(self) -> bool:
        return not self._pager.page and self._tab.is_on_table

    @property
    def _tab(self) -> Tab:
        return self._tabs[self._header.active]

    def compose(self) -> ComposeResult:
        yield self._header
        yield from self._all_tabs
        yield self._pager
        yield self._notices
        if self._time_bar:
            yield self._time_bar
        yield self._hints

    def on_unmount(self) -> None:
        self._bugs.close()

    def on_mount(self) -> None:
        self.action_go_to(0)
        self._poll()
        self.set_interval(EXIT_POLL_SECONDS, self._exit_if_due)
        if self._program:
            self.set_interval(EXIT_POLL_SECONDS, self._offer_input_if_awaited)

    def on_resize(self, event: events.Resize) -> None:
        width, height = event.size
        self.set_class(width < ROOMY_SIZE[0] or height < ROOMY_SIZE[1], "-small")

    def _exit_if_due(self) -> None:
        has_stopped = self._is_stopping_program and self._program and not self._program.is_running()
        if has_stopped or self._should_exit():
            self.exit()

    def _offer_input_if_awaited(self) -> None:
        is_free = not (self._hints.prompt or self._hints.question) and len(self.screen_stack) == 1
        if self._program and is_free and self._program.has_begun_to_wait_for_input():
            self._ask_for_input()

    def _poll(self) -> None:
        if not self.is_running:  # Its widgets are being taken down.
            return
        began = time.thread_time()
        self.refresh_view()
        affordable = (time.thread_time() - began) / BUSIEST_SHARE
        is_eager = time.monotonic() < self._eager_until and not self._view.rows(lambda f: f.ops)
        # Each poll sets the next, so none pile up behind a terminal that has stalled.
        wait = max(1 / self.settings.refresh, affordable)
        self.set_timer(EAGER_REFRESH_SECONDS if is_eager else wait, self._poll)

    def refresh_view(self) -> None:
        parts = self._feed.snapshot().parts
        shown, *others = reversed(parts) if self._is_beside_simulation else parts
        self._view = replace(self._view, whole=shown, other_clock=next(iter(others), None))
        if len(self.screen_stack) > 1:
            return
        wanted = self._process_tabs if others else self._possible_tabs
        wanted = self._simulation_tabs if shown.simulations else wanted
        if wanted is not self._possible_tabs:
            self._offer(wanted)
            self.action_go_to(0)
        # Once offered, a tab stays, though a replay may go back to before it had anything.
        self._tabs += [
            t for t in self._possible_tabs if t not in self._tabs and t.is_wanted(self._view)
        ]
        self._show()

    def _show(self) -> None:
        self._header.tabs = [tab.label for tab in self._tabs]
        self._header.status = self._feed.status()
        if isinstance(self._feed, ReplayFeed):
            self._header.elapsed = self._feed.player.position - self._feed.player.whole.start
        self._notices.failures = [
            *dict.fromkeys([*self._feed.failures(), *self._bugs.faults]),
            *self.settings.problems,
        ]
        self._hints.keys = self._keys
        for canvas in (self._header, self._notices, self._time_bar, self._hints):
            if canvas:
                canvas.show(self._view)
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
        if not self._pager.page and self._tab.tables:
            self._tab.choose_next(step)

    def action_sort(self, step: int) -> None:
        if self._is_on_table:
            self._tab.chosen.sort_by_next(step)

    def action_details(self) -> None:
        if self._pager.page:
            self.action_go_back()
        elif isinstance(self._tab, OutputTab):
            self._ask_for_input()
        elif self._is_on_table and (page := self._tab.chosen.details()):
            self._open_page("Details", page)

    def action_help(self) -> None:
        specs = [table.spec for table in self._tab.tables]
        explained = [
            key._replace(keys=keys.as_mapped(key.keys, self.settings.keymap))
            for key in (*GENERAL_KEYS, *self._keys)
        ]
        notices = self._notices.lines
        self._open_page(
            "Help", lambda view, width: help_page(specs, explained, notices(width), view, width)
        )

    def action_go_back(self) -> None:
        if self._is_on_table:
            self._tab.chosen.set_filter("")
        else:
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
        self._view = replace(self._view, period=Period.TOTAL if is_recent else Period.RECENT)
        self._show()

    def action_baseline(self) -> None:
        view = self._view
        self._view = replace(view, baseline=None if view.baseline else view.whole)
        self._hints.tell(
            "The baseline is gone."
            if view.baseline
            else "Tables now show the change from this moment."
        )
        self._show()

    def action_step_worker(self, step: int) -> None:
        """Goes round the workers and back to all, or on to those on the other clock.

        In the Workers tab, it goes to the one that is picked.
        """
        view = self._view
        rows = worker_rows(view.whole, view.period) if len(view.whole.processes) > 1 else []
        sources = [None, *(row.origin.source for row in rows)]
        index = sources.index(view.worker) if view.worker in sources else 0
        worker = sources[(index + step) % len(sources)]
        if isinstance(self._tab, WorkersTab) and (picked := self._tab.chosen.current):
            worker = None if picked.origin.source == view.worker else picked.origin.source
        elif view.other_clock and worker is None:
            self._is_beside_simulation = not self._is_beside_simulation
            view = replace(view, baseline=None)
        self._view = replace(view, worker=worker)
        self.refresh_view()

    def action_control(self, name: str) -> None:
        if control := self._feed.controls().get(name):
            self._carry_out(control)

    def _carry_out(self, control: Control) -> None:
        try:
            outcome = control()
        except LiveprofError as error:
            self._hints.tell(str(error), "warn")
        else:
            self._hints.prompt = outcome if isinstance(outcome, Prompt) else None
            self._hints.tell(outcome if isinstance(outcome, str) else None)
        self.refresh_view()

    def action_edit_filter(self) -> None:
        if self._pager.page:
            self.action_go_back()
        if self._is_on_table:
            table, hint = self._tab.chosen, "enter keep · esc clear"
            self._hints.prompt = Prompt("filter:", hint, table.filter_text, table.set_filter)
            self._show()

    def _ask_for_input(self) -> None:
        outputs = [index for index, tab in enumerate(self._tabs) if isinstance(tab, OutputTab)]
        if self._program and outputs:
            self.action_go_to(outputs[0])
            self._carry_out(self._program.input_prompt)

    def action_stack(self) -> None:
        thread = self._tab.chosen.current if isinstance(self._tab, ThreadsTab) else None
        if isinstance(thread, ThreadRow):
            self._open_page("Python stack", StackPage(self._feed, thread))

    async def on_event(self, event: events.Event) -> None:
        prompt = self._hints.prompt
        if self._program and self._hints.question and isinstance(event, events.Key):
            self._answer(self._program, event.key)
        elif prompt and isinstance(event, events.Key) and event.key != "ctrl+c":
            self._type(prompt, event)
        elif prompt and isinstance(event, events.Paste):
            prompt.paste(event.text)
            self._hints.redraw()
        else:
            await super().on_event(event)

    def _type(self, prompt: Prompt, key: events.Key) -> None:
        if prompt.take(key):
            self._hints.prompt = None
            if key.key in ACCEPTING:
                self._carry_out(lambda: prompt.on_accept(prompt.text))
        self._hints.redraw()

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        if isinstance(event.widget, Table) and event.widget is self.focused:
            self._tab.choose(event.widget)

    def on_header_tab_clicked(self, event: Header.TabClicked) -> None:
        self.action_go_to(event.index)

    def on_table_opened(self) -> None:
        self.action_details()

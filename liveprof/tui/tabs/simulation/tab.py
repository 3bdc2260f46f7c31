"""The tabs that a simulation has in the place of those of a process."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from textual.app import ComposeResult
from textual.containers import Horizontal

from liveprof.analysis.model.rows.simulation import RequestRow, SimulationSnapshot
from liveprof.errors import LiveprofError
from liveprof.tui.config.keys import KeyHint
from liveprof.tui.feeds.feed import Control, Feed, Outcome, Program
from liveprof.tui.tabs.simulation import dram_places, tables
from liveprof.tui.tabs.simulation.dram_chart import DramChart
from liveprof.tui.tabs.simulation.dram_places import Place
from liveprof.tui.tabs.simulation.tensor_page import TensorPages
from liveprof.tui.tabs.tab import Tab
from liveprof.tui.view import View
from liveprof.tui.widgets.page import TitledPage
from liveprof.tui.widgets.prompt import Prompt
from liveprof.tui.widgets.table import Table
from liveprof.tui.widgets.zooming import ZOOM_KEYS

REQUESTS_LISTED = 256

_JUMP = KeyHint(
    ["filter"],
    "jump",
    "Jump to a cycle, a layer, or a tensor by its name or as #ID. Again for the next.",
)
_SLOWEST = KeyHint(["dram-slowest"], "slowest", "Go to the slowest request of the chosen tensor.")
_OF_TENSORS = (
    KeyHint(["details"], "details", "Show the chosen tensor's details."),
    KeyHint(["zoom-fit"], "fit", "Zoom to the requests of the chosen tensor."),
    KeyHint(["call-before", "call-after"], "request", "Go to its push or pop before, or after."),
)
_CURSOR = KeyHint(
    ["cursor-left", "cursor-right"], "cursor", "Move the cursor by one cell. Or click."
)
_CHANNELS = KeyHint(["dram-rows"], "channels", "Switch the rows between tensors and channels.")
_PANEL = KeyHint(["next-table"], "panel", "Go to the next panel.")


class DramTab(Tab):
    label = "DRAM"
    layout_css = """
    #dram-details { height: 25%; min-height: 5; max-height: 10; }
    #latencies { width: 1fr; }
    #requests { width: 2fr; }
    """

    def __init__(self, feed: Feed, program: Program | None) -> None:
        super().__init__(feed, program)
        self._chart, self._pages = DramChart(feed), TensorPages(feed)
        self._last_jump = ("", 0)  # What was typed, and which of its matches was taken.
        self._listed: tuple[object, Sequence[RequestRow]] = (None, ())

    def compose(self) -> ComposeResult:
        yield self._chart
        with Horizontal(id="dram-details"):
            yield Table(tables.LATENCIES, id="latencies")
            spec = replace(tables.REQUESTS, title=self._requests_title, rows=self._requests)
            yield Table(spec, id="requests")

    def take_focus(self) -> None:
        self.screen.set_focus(self._chart)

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

    def key_hints(self) -> Sequence[KeyHint]:
        if self.is_on_table:
            return ()
        simulation, row = self._chart.simulation, self._chart.chosen
        return [
            *ZOOM_KEYS,
            _JUMP,
            *[_SLOWEST] * bool(row and row.times and row.times.pops),
            *_OF_TENSORS * bool(row),
            *[_CHANNELS] * bool(simulation and simulation.channels and simulation.tensors),
            _CURSOR,
            _PANEL,
        ]

    def controls(self) -> Mapping[str, Control]:
        offered = {name for hint in self.key_hints() for name in hint.bindings}
        own: dict[str, Control] = {"dram-slowest": self._go_to_slowest, "zoom-fit": self._fit}
        own["cursor-left"] = partial(self._chart.step_cursor, -1)
        own["cursor-right"] = partial(self._chart.step_cursor, 1)
        return {name: control for name, control in own.items() if name in offered}

    def on_dram_chart_moved(self) -> None:
        self.query_one("#requests", Table).redraw()

    def open_selection(self) -> Outcome:
        if self.is_on_table or not (row := self._chart.chosen):
            return super().open_selection()
        return TitledPage("Details", lambda view, width: self._pages.page(row, view, width))

    def filter_prompt(self) -> Prompt | None:
        if self.is_on_table:
            return super().filter_prompt()
        return Prompt("jump to:", "a cycle, a layer, a tensor or #ID", on_accept=self._jump)

    def clear_filter(self) -> None:
        if self.is_on_table:
            super().clear_filter()
        else:
            self._chart.picked = None
            self._chart.redraw()

    def _simulation(self) -> SimulationSnapshot:
        if not (simulation := self._chart.simulation):
            raise LiveprofError("The simulation has not begun.")
        return simulation

    def _jump(self, typed: str) -> str | None:
        last, taken = self._last_jump
        if not (text := typed.strip() or last):
            return None
        whole = next(reversed(self.feed.whole().simulations), None) or self._simulation()
        places = dram_places.places_named(whole, text)
        index = (taken + 1) % len(places) if text == last else 0
        self._last_jump, place = (text, index), places[index]
        if (place.end or place.start) > self._simulation().cycle and (player := self.feed.player):
            player.go_to(player.whole.end)
            self._chart.show(replace(self._chart.view, whole=self.feed.snapshot()))
        self._chart.go_to(place)
        more = f", {index + 1} of {len(places)}. / and enter go to the next" * (len(places) > 1)
        return f"At {place.title}{more}."

    def _fit(self) -> None:
        self._chart.go_to(
            dram_places.place_of_tensor(self._simulation(), self._chart.require_chosen())
        )

    def _go_to_slowest(self) -> str:
        row = self._chart.require_chosen()
        assert row.times
        pushed, took = row.times.slowest_push, row.times.longest
        self._chart.go_to(Place(row.name, pushed, pushed + took + 1, row.serial))
        return f"Slowest of {row.name}: pushed at {pushed:,}, popped {took:,} later."

    def _requests_title(self, view: View) -> str:
        chart = self._chart
        if not self._at_cursor():
            return tables.REQUESTS.title(view)
        whose = f" of {chart.chosen.name}" if chart.picked is not None and chart.chosen else ""
        return f"Pushes and pops from {chart.cycle:,}{whose}"

    def _requests(self, view: View) -> Sequence[RequestRow]:
        return self._at_cursor() or tables.REQUESTS.rows(view)

    def _at_cursor(self) -> Sequence[RequestRow]:
        chart = self._chart
        if chart.is_following or not (
            (simulation := chart.simulation) and (log := self.feed.requests())
        ):
            return ()
        from liveprof.analysis.dram.lookup import requests_from

        serial = chart.picked if chart.chosen else None
        if (key := (chart.cycle, serial, simulation.cycle, simulation.kept)) != self._listed[0]:
            self._listed = key, requests_from(simulation, log, chart.cycle, serial, REQUESTS_LISTED)
        return self._listed[1]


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
        yield Table(replace(tables.TENSORS, details=TensorPages(self.feed).page), id="dram-tensors")

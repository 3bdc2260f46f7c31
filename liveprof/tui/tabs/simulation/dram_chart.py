"""A simulation's tensors and channels, one a row, across its cycles."""

from typing import ClassVar

from textual import events
from textual.binding import BindingType

from liveprof.analysis.model.simulation import DramTensorRow, SimulationSnapshot
from liveprof.analysis.windows import traffic
from liveprof.protocol.simulation import TensorTraffic
from liveprof.text import formatting
from liveprof.tui.config import keys
from liveprof.tui.tabs.simulation import dram_strips
from liveprof.tui.tabs.simulation.dram_strips import Axis
from liveprof.tui.widgets import call_strip
from liveprof.tui.widgets.text import Fragment, Line, Role, fit, shorten, wrapped
from liveprof.tui.widgets.zooming import ZoomingCanvas

VALUE_WIDTH = 9
MAX_LAYER_ROWS = 2


class DramChart(ZoomingCanvas):
    """Follows the newest cycle and the newest tensors, until the user moves away from them."""

    BINDINGS: ClassVar[list[BindingType]] = keys.bindings(keys.DRAM)
    finest_scale = 1.0

    def __init__(self) -> None:
        super().__init__()
        self._shows_channels = False
        self._rows: list[DramTensorRow] = []
        self._picked: int | None = None  # The serial number of the tensor under the cursor.
        self._top = self._first_tensor_y = 0
        self._drawn: tuple[object, list[Line]] = (None, [])

    @property
    def _simulation(self) -> SimulationSnapshot | None:
        return next(reversed(self.view.snapshot.simulations), None)

    @property
    def _index(self) -> int:
        indexes = (i for i, row in enumerate(self._rows) if row.serial == self._picked)
        return next(indexes, len(self._rows) - 1)

    def draw(self, width: int, height: int) -> list[Line]:
        if not (simulation := self._simulation) or not simulation.cycle:
            self.set_titles("DRAM")
            return wrapped("Waiting for the first cycle.", width, "muted")
        self.label_width = max(min(width * 2 // 7 + VALUE_WIDTH, 44), 1)
        self._follow(simulation.cycle)
        self._update_titles(simulation)
        viewport = (self._start, self._extent, self._cursor, self._picked, self._top)
        state = (viewport, self._shows_channels, width, height, simulation)
        if state != self._drawn[0]:
            self._drawn = (state, self._lines_of(simulation, width, height))
        return self._drawn[1]

    def _follow(self, length: int) -> None:
        is_whole = self._extent >= self._length
        is_at_end = self._cursor >= self._length - max(self._scale, 1)
        self._extent = length if is_whole else min(self._extent, length)
        self._length = length
        if is_whole or is_at_end or self._start + self._extent > length:
            self._start = length - self._extent
        self._cursor = length if is_at_end else min(max(self._cursor, self._start), length)

    def _lines_of(self, simulation: SimulationSnapshot, width: int, height: int) -> list[Line]:
        axis = Axis(self._start, self._scale, self._columns)
        ruler = call_strip.axis(*axis, call_strip.CYCLE_UNITS).ljust(axis.cells)
        x = self._cursor_column
        ruled = [
            Fragment(ruler[:x], "muted"),
            Fragment("▼", "accent"),
            Fragment(ruler[x + 1 :], "muted"),
        ]
        unit = {"index": "request", "ns": "nanosecond"}.get(self.view.snapshot.clock.unit, "cycle")
        lines = [self._line(unit, formatting.number(round(self._cursor)), ruled, "muted")]
        for strip in dram_strips.layers(simulation, axis)[:MAX_LAYER_ROWS]:
            lines.append(self._line("layer", "", strip, "muted"))

        rates = dram_strips.bandwidths(simulation, axis)
        amount = "requests" if simulation.total.read_bytes is None else "bytes"
        levels = {f"{amount} a cycle": rates.pop(None)}
        if simulation.in_flight is not None:
            levels["in flight"] = dram_strips.in_flight(simulation, axis)
        footer = [self._level(label, values, max(values)) for label, values in levels.items()]
        top = max(map(max, rates.values()), default=0)
        channels = [self._level(f"channel {n}", each, top) for n, each in sorted(rates.items())]

        room = max(height - len(lines) - len(footer) - 1, 1)
        self._rows, self._first_tensor_y = _active(simulation, axis), len(lines)
        if channels and (self._shows_channels or not simulation.tensors):
            self._rows, self._top = [], max(min(self._top, len(channels) - room), 0)
            body = channels[self._top : self._top + room]
        else:
            if len(channels) <= room // 2:
                footer, room = channels + footer, room - len(channels)
            body = self._tensor_lines(simulation, axis, room)
        return [
            *lines,
            *body,
            *([] for _ in range(room - len(body))),
            *footer,
            self._about_chosen(),
        ]

    def _tensor_lines(self, simulation: SimulationSnapshot, axis: Axis, room: int) -> list[Line]:
        index = self._index
        self._top = max(min(self._top, index, len(self._rows) - room), index - room + 1, 0)
        edges = {int((layer.start - axis.start) // axis.scale) for layer in simulation.layers}
        edges = edges if sum(0 <= x < axis.cells for x in edges) <= axis.cells // 4 else set()
        return [
            self._line(
                row.name,
                formatting.size(row.tensor and row.tensor.bytes),
                dram_strips.tensor(simulation, row, axis, edges),
                "selected" if row is self._rows[index] else "plain",
            )
            for row in self._rows[self._top : self._top + room]
        ]

    def _line(self, label: str, value: str, strip: Line, role: Role) -> Line:
        room = max(self.label_width - VALUE_WIDTH - 1, 0)
        name = fit([Fragment(shorten(label, room))], room)
        padded = "".join(fragment.text for fragment in name) + value.rjust(VALUE_WIDTH)
        return [Fragment(padded, role), Fragment(" "), *strip]

    def _level(self, label: str, values: list[float], top: float) -> Line:
        at_cursor = formatting.number(values[self._cursor_column])
        return self._line(label, at_cursor, dram_strips.heights(values, top), "muted")

    def _update_titles(self, simulation: SimulationSnapshot) -> None:
        start, end = round(self._start), round(self._start + self._extent)
        title = "DRAM" if self._extent >= self._length else f"DRAM · {start:,} to {end:,}"
        self.set_titles(title, dram_strips.LEGEND if simulation.tensors else "")

    def _about_chosen(self) -> Line:
        if not self._rows:
            return []
        row = self._rows[self._index]
        facts = [
            formatting.counted(row.amounts.reads, "read"),
            formatting.counted(row.amounts.writes, "write"),
        ]
        if tensor := row.tensor:
            where = "" if tensor.address is None else f" at {formatting.address(tensor.address)}"
            facts.insert(0, f"id {tensor.id}{where}")
        return [Fragment(row.name, "strong"), Fragment(f"  {', '.join(facts)}")]

    def move(self, rows: int) -> None:
        if self._rows:
            index = max(self._index + rows, 0)
            self._picked = self._rows[index].serial if index < len(self._rows) - 1 else None
        else:
            self._top += rows

    def action_switch_rows(self) -> None:
        self._shows_channels, self._top = not self._shows_channels, 0
        self.redraw()

    def action_fit(self) -> None:
        if self._rows and self._simulation:
            self._picked = self._rows[self._index].serial
            lane = self._simulation.lanes[TensorTraffic, self._picked]
            start, end = lane[0].start, lane[-1].start + lane[-1].width
            self._set_visible_range(
                start - (end - start) / 8, (end - start) * 1.25, (start + end) / 2
            )

    def on_click(self, event: events.Click) -> None:
        if (y := self._move_cursor_to_mouse(event)) is not None:
            is_on_row = 0 <= (index := self._top + y - self._first_tensor_y) < len(self._rows)
            self.action_move((index - self._index) * is_on_row)


def _active(simulation: SimulationSnapshot, axis: Axis) -> list[DramTensorRow]:
    """The tensors that have requests in view, in the order of their first request."""
    end = axis.start + axis.scale * axis.cells + 1
    firsts = [
        (lane[0].start, row.serial, row)
        for row in simulation.tensors
        if traffic.within(
            lane := simulation.lanes.get((TensorTraffic, row.serial), ()), axis.start, end
        )
    ]
    return [row for _, _, row in sorted(firsts)]

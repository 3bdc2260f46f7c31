"""A simulation's tensors and channels, one a row, across its cycles."""

from typing import TYPE_CHECKING, ClassVar

from textual import events
from textual.binding import BindingType
from textual.message import Message

from liveprof.analysis.model.rows.simulation import DramTensorRow, SimulationSnapshot
from liveprof.errors import LiveprofError
from liveprof.tui.config import keys
from liveprof.tui.feeds.feed import Feed
from liveprof.tui.tabs.simulation.dram_places import Place
from liveprof.tui.widgets.text import Line, wrapped
from liveprof.tui.widgets.zooming import ZoomingCanvas

if TYPE_CHECKING:
    from liveprof.analysis.dram.cells import Axis
    from liveprof.tui.tabs.simulation.dram_picture import Picture

LABELS_BESIDE_NAME, WIDEST_LABEL = 12, 50


class DramChart(ZoomingCanvas):
    """Follows the newest cycle and the newest tensors, until the user moves away from them.

    NumPy is slow to import, so what needs it is only imported once there is a simulation.
    """

    BINDINGS: ClassVar[list[BindingType]] = keys.bindings(keys.DRAM | keys.TIMELINE)
    finest_scale = 1.0
    figures = (
        ("rows", "One for each tensor with requests in view: its id, name and size."),
        ("▘ ▝", "The push of a read, and its pop."),
        ("▖ ▗", "The push of a write, and its pop."),
        ("·", "The tensor is live, and has no request there."),
        (
            "strips",
            "The layers, the bytes a cycle, and the requests that are pushed but not yet popped.",
        ),
    )

    class Moved(Message):
        """The cursor is at another cycle, or on another tensor."""

    def __init__(self, feed: Feed) -> None:
        super().__init__()
        self._feed = feed
        self._shows_channels = False
        self.picked: int | None = None  # The serial of the tensor that the user has chosen.
        self._top = 0
        self._picture: Picture | None = None
        self._told: object = None

    @property
    def simulation(self) -> SimulationSnapshot | None:
        return next(reversed(self.view.snapshot.simulations), None)

    @property
    def cycle(self) -> int:
        """The one under the cursor."""
        return min(int(self._cursor), self._length - 1)

    @property
    def is_following(self) -> bool:
        return self.cycle >= self._length - 1

    @property
    def chosen(self) -> DramTensorRow | None:
        rows = self._rows
        return rows[self._index] if rows else None

    @property
    def _rows(self) -> list[DramTensorRow]:
        picture = None if self._shows_channels else self._picture
        return picture.tensors_with(self.picked) if picture else []

    @property
    def _index(self) -> int:
        rows = self._rows
        return next((i for i, row in enumerate(rows) if row.serial == self.picked), len(rows) - 1)

    @property
    def _axis(self) -> "Axis":
        from liveprof.analysis.dram.cells import axis_for

        width = self.simulation.window_width if self.simulation else 1
        return axis_for(self._start, self._extent, self._columns, width)

    def _time_in_column(self, column: int) -> float:
        axis = self._axis
        return min(axis.start + column * axis.scale + axis.scale // 2, self._length - 1)

    def draw(self, width: int, height: int) -> list[Line]:
        if not (simulation := self.simulation) or not simulation.cycle:
            self.set_titles("DRAM")
            return wrapped("Waiting for the first cycle.", width, "muted")
        from liveprof.tui.tabs.simulation.dram_picture import Picture

        self.label_width = max(min(width * 2 // 7 + LABELS_BESIDE_NAME, WIDEST_LABEL), 1)
        self._follow(simulation.cycle + 1)
        axis, picture = self._axis, self._picture
        if not picture or picture.axis != axis or picture.simulation is not simulation:
            unit = self.view.snapshot.clock.unit
            picture = self._picture = Picture(simulation, self._feed.requests(), axis, unit)
        is_whole = self._extent >= self._length
        self.set_titles(picture.title(is_whole=is_whole), picture.legend)
        if self._told != (position := (self.cycle, self.picked, self.chosen is None)):
            self._told = position
            self.post_message(self.Moved())
        lines, self._top = picture.lines(
            self.label_width, height, self.cycle, self._rows, self._index, self._top
        )
        return lines

    def _follow(self, length: int) -> None:
        is_whole, is_at_end = self._extent >= self._length, self.is_following
        self._extent = length if is_whole else min(self._extent, length)
        self._length = length
        if is_whole or is_at_end or self._start + self._extent > length:
            self._start = length - self._extent
        self._cursor = length if is_at_end else min(max(self._cursor, self._start), length)

    def move(self, rows: int) -> None:
        if shown := self._rows:
            self.picked = shown[min(max(self._index + rows, 0), len(shown) - 1)].serial
        else:
            self._top = max(self._top + rows, 0)

    def go_to(self, place: Place) -> None:
        if place.serial is not None:
            self.picked, self._shows_channels = place.serial, False
        if place.end is None:
            self._set_visible_range(place.start - self._columns // 2, self._columns, place.start)
        else:
            extent = max((place.end - place.start) * 1.25, self._columns)
            self._set_visible_range((place.start + place.end - extent) / 2, extent, place.start)

    def require_chosen(self) -> DramTensorRow:
        if not (row := self.chosen):
            raise LiveprofError("No tensor is chosen.")
        return row

    def action_switch_rows(self) -> None:
        if (simulation := self.simulation) and simulation.channels and simulation.tensors:
            self._shows_channels, self._top = not self._shows_channels, 0
            self.redraw()

    async def action_fit(self) -> None:
        await self.app.run_action("control('zoom-fit')")

    def step_cursor(self, direction: int) -> None:
        self._put_cursor_at(self.cycle + direction * self._axis.scale)

    def action_go_to_call(self, direction: int) -> None:
        """To the chosen tensor's next cell with a push or a pop."""
        if (row := self.chosen) and self._picture:
            self.picked = row.serial
            self._put_cursor_at(self._picture.next_event(row.serial, self.cycle, direction))

    def _put_cursor_at(self, cycle: int) -> None:
        cycle, axis = min(max(cycle, 0), self._length - 1), self._axis
        is_in_view = (
            max(axis.start, self._start) <= cycle < min(axis.end, self._start + self._extent)
        )
        start = self._start if is_in_view else cycle - self._extent / 2
        self._set_visible_range(start, self._extent, cycle)

    def on_click(self, event: events.Click) -> None:
        if (y := self._move_cursor_to_mouse(event)) is not None and self._picture:
            index = self._top + y - self._picture.heading_rows
            if self._top <= index < len(self._rows):
                self.picked = self._rows[index].serial
            self.redraw()

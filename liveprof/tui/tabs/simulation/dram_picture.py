"""The lines of the DRAM chart, for one snapshot and one stretch of cycles."""

from collections.abc import Sequence

import numpy as np

from liveprof.analysis.dram import cells
from liveprof.analysis.dram.cells import BYTES, READ_POPS, READS, WRITE_POPS, WRITES, Axis
from liveprof.analysis.dram.records import Column, RequestSource
from liveprof.analysis.model.rows.simulation import DramTensorRow, SimulationSnapshot
from liveprof.analysis.windows import traffic
from liveprof.protocol.events.simulation import TensorTraffic
from liveprof.text import formatting
from liveprof.tui.tabs.simulation import dram_strips
from liveprof.tui.widgets import call_strip
from liveprof.tui.widgets.text import Fragment, Line, Role, fit, shorten

VALUE_WIDTH = 9
MAX_LAYER_ROWS = 2
ROOMY = 20  # With so many lines, pushes and pops get rows of their own.

_UNITS = {"index": "request", "ns": "nanosecond"}
_KINDS = {READS: "read push", READ_POPS: "read pop", WRITES: "write push", WRITE_POPS: "write pop"}


class Picture:
    def __init__(
        self, simulation: SimulationSnapshot, requests: RequestSource | None, axis: Axis, unit: str
    ) -> None:
        self.simulation, self.axis, self._unit = simulation, axis, _UNITS.get(unit, "cycle")
        self._cells = cells.cells_of(simulation, requests, axis)
        self._layers = dram_strips.layers(simulation, axis)[:MAX_LAYER_ROWS]
        used = (
            row for row in simulation.tensors if (TensorTraffic, row.serial) in simulation.lanes
        )
        self._in_order = sorted(used, key=self._first_push)
        self._label_width = self._column = 0

    def _first_push(self, row: DramTensorRow) -> int:
        lane = self.simulation.lanes[TensorTraffic, row.serial]
        return row.times.first_push if row.times else int(lane[0].start)

    @property
    def heading_rows(self) -> int:
        return 1 + len(self._layers)

    @property
    def legend(self) -> str:
        has_pops = self.simulation.has_pops
        return (dram_strips.LEGEND if has_pops else dram_strips.LEGEND_WITHOUT_POPS) * bool(
            self._in_order
        )

    def title(self, *, is_whole: bool) -> str:
        axis, spread = self.axis, self._cells.spread_over
        stretch = f"{axis.start:,} to {min(axis.end - 1, self.simulation.cycle):,}"
        parts = [
            "DRAM",
            *[stretch] * (not is_whole),
            f"{formatting.counted(axis.scale, self._unit)} a cell",
        ]
        return " · ".join(parts + [f"~ only sums over {spread or 0:,}"] * bool(spread))

    def tensors_with(self, picked: int | None) -> list[DramTensorRow]:
        """Those with a push or a pop in view, and the chosen one, by their first push."""
        return [
            row
            for row in self._in_order
            if row.serial in self._cells.tensors or row.serial == picked
        ]

    def next_event(self, serial: int, cycle: int, direction: int) -> int:
        """A cycle in the tensor's next cell with any, or else in its next window past the view."""
        axis, column = self.axis, self._column_of(cycle)
        used = np.flatnonzero(self._counts_of(serial).any(axis=0)).tolist()
        if ahead := [x for x in used[::direction] if (x - column) * direction > 0]:
            return int(axis.start + ahead[0] * axis.scale)
        beyond = (axis.end, self.simulation.cycle + 1) if direction > 0 else (0, axis.start)
        windows = traffic.within(self.simulation.lanes.get((TensorTraffic, serial), ()), *beyond)
        if not windows or beyond[0] >= beyond[1]:
            return cycle
        if direction > 0:
            return int(max(windows[0].start, axis.end))
        return int(min(windows[-1].start + windows[-1].width, axis.start)) - 1

    def _column_of(self, cycle: int) -> int:
        return min(max((cycle - self.axis.start) // self.axis.scale, 0), self.axis.cells - 1)

    def _counts_of(self, serial: int) -> Column:
        return self._cells.tensors.get(serial, np.zeros((BYTES, self.axis.cells)))[:BYTES]

    def lines(
        self,
        label_width: int,
        height: int,
        cycle: int,
        rows: Sequence[DramTensorRow],
        index: int,
        top: int,
    ) -> tuple[list[Line], int]:
        """With no rows of tensors, it lists the channels. Also returns the new top row."""
        self._label_width, self._column = label_width, self._column_of(cycle)
        heading = [
            self._ruler(cycle),
            *(self._line("layer", "", each, "muted") for each in self._layers),
        ]
        footer, channels = self._levels(is_roomy=height >= ROOMY), self._channels()
        room = max(height - len(heading) - len(footer) - 1, 1)
        if rows and len(channels) <= room // 2:
            footer, room = channels + footer, room - len(channels)
        if rows:
            top = max(min(top, index, len(rows) - room), index - room + 1, 0)
            body = self._tensors(rows[top : top + room], rows[index])
        else:
            top = max(min(top, len(channels) - room), 0)
            body = channels[top : top + room]
        padding: list[Line] = [[] for _ in range(room - len(body))]
        return [
            *heading,
            *body,
            *padding,
            *footer,
            self._at_cursor(rows[index] if rows else None),
        ], top

    def _ruler(self, cycle: int) -> Line:
        ruler, x = (
            call_strip.axis(*self.axis, call_strip.CYCLE_UNITS).ljust(self.axis.cells),
            self._column,
        )
        ruled = [
            Fragment(ruler[:x], "muted"),
            Fragment("▼", "accent"),
            Fragment(ruler[x + 1 :], "muted"),
        ]
        return self._line(self._unit, f"{cycle:,}", ruled, "strong")

    def _tensors(self, rows: Sequence[DramTensorRow], chosen: DramTensorRow) -> list[Line]:
        simulation, axis = self.simulation, self.axis
        edges = {(layer.start - axis.start) // axis.scale for layer in simulation.layers}
        edges = edges if sum(0 <= x < axis.cells for x in edges) <= axis.cells // 4 else set()
        ids = [str(row.tensor.id) if row.tensor else "" for row in rows]
        return [
            self._line(
                row.name,
                formatting.size(row.tensor and row.tensor.bytes),
                dram_strips.tensor(
                    simulation, row, self._counts_of(row.serial).T.tolist(), axis, edges
                ),
                "selected" if row is chosen else "plain",
                prefix=f"{id:>{max(map(len, ids))}} ",
            )
            for row, id in zip(rows, ids, strict=True)
        ]

    def _rate_in(self, lane: Column) -> Column:
        has_sizes = self.simulation.total.read_bytes is not None
        rate: Column = (lane[BYTES] if has_sizes else lane[READS] + lane[WRITES]) / float(
            self.axis.scale
        )
        return rate

    def _levels(self, *, is_roomy: bool) -> list[Line]:
        total, simulation = self._cells.total, self.simulation
        amount = "requests" if simulation.total.read_bytes is None else "bytes"
        levels = {f"{amount} a {self._unit}": self._rate_in(total)}
        if is_roomy and simulation.has_pops:
            levels["pushes"] = total[READS] + total[WRITES]
            levels["pops"] = total[READ_POPS] + total[WRITE_POPS]
        if simulation.in_flight is not None:
            levels["in flight"] = self._cells.in_flight
        return [self._level(label, values, values.max()) for label, values in levels.items()]

    def _channels(self) -> list[Line]:
        nothing = np.zeros((BYTES + 1, self.axis.cells))
        rates = {
            row.channel: self._rate_in(self._cells.channels.get(row.channel, nothing))
            for row in self.simulation.channels
        }
        top = max((each.max() for each in rates.values()), default=0)
        return [self._level(f"channel {number}", each, top) for number, each in rates.items()]

    def _level(self, label: str, values: Column, top: float) -> Line:
        value = float(values[self._column])
        at_cursor = formatting.number(int(value) if value.is_integer() else value)
        return self._line(
            label, at_cursor, dram_strips.heights(values.tolist(), float(top)), "muted"
        )

    def _line(self, label: str, value: str, strip: Line, role: Role, prefix: str = "") -> Line:
        value = f" {value}".rjust(VALUE_WIDTH)
        room = max(self._label_width - len(prefix) - len(value) - 1, 0)
        name = "".join(fragment.text for fragment in fit([Fragment(shorten(label, room))], room))
        return [Fragment(prefix + name + value, role), Fragment(" "), *strip]

    def _at_cursor(self, row: DramTensorRow | None) -> Line:
        axis, counts = self.axis, self._counts_of(row.serial) if row else self._cells.total
        start = axis.start + self._column * axis.scale
        when = f"{start:,}" + f" to {start + axis.scale - 1:,}" * (axis.scale > 1)
        about = "~" * bool(self._cells.spread_over)
        amounts = (
            (round(float(counts[kind, self._column]), 1), name) for kind, name in _KINDS.items()
        )
        events = [
            f"{about}{count:,.10g} {name}{('es' if name.endswith('h') else 's') * (count != 1)}"
            for count, name in amounts
            if count
        ]
        return [
            Fragment(row.name if row else "all", "strong"),
            Fragment(f"  at {when}: {', '.join(events) or 'nothing'}"),
        ]

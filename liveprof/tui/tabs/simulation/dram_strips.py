"""Draws the rows of the DRAM chart."""

from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from liveprof.analysis.model.rows.simulation import DramTensorRow, SimulationSnapshot
from liveprof.analysis.views.timeline import Row, stacked
from liveprof.tui.widgets import call_strip, charts
from liveprof.tui.widgets.text import Fragment, Line, Role

if TYPE_CHECKING:
    from liveprof.analysis.dram.cells import Axis

LEGEND = "read: ▘push ▝pop  write: ▖push ▗pop  · allocated"
LEGEND_WITHOUT_POPS = "▀ read  ▄ write  · allocated"
_LONGEST = 2**62
# By 4 bits: a read's push, a read's pop, a write's push and a write's pop, from the lowest.
_QUADRANTS = " ▘▝▀▖▌▞▛▗▚▐▜▄▙▟█"
_READS, _WRITES = 0b0011, 0b1100


def layers(simulation: SimulationSnapshot, axis: "Axis") -> list[Line]:
    runs = Row()
    for index, layer in enumerate(simulation.layers):
        end = simulation.cycle if layer.end is None else layer.end
        runs.append(min(layer.start, _LONGEST), min(end, _LONGEST), index)
    return [
        call_strip.strip(row, lambda index: simulation.layers[index].name.lstrip("/"), *axis, None)
        for row in stacked(runs)
    ]


def tensor(
    simulation: SimulationSnapshot,
    row: DramTensorRow,
    counts: Sequence[Sequence[float]],
    axis: "Axis",
    edges: set[int],
) -> Line:
    """`counts` has the 4 kinds of event for each cell. `edges` are the cells where layers begin."""
    first = last = -1.0
    if row.tensor:
        released = simulation.cycle if row.tensor.released is None else row.tensor.released
        first, last = ((each - axis.start) / axis.scale for each in (row.tensor.declared, released))
    cells = (
        _mark(kinds, simulation.has_pops)
        or Fragment("▏" if x in edges else "·" if first - 1 < x < last else " ", "muted")
        for x, kinds in enumerate(counts)
    )
    return [
        fragment._replace(text=fragment.text * len(list(run))) for fragment, run in groupby(cells)
    ]


def _mark(kinds: Sequence[float], has_pops: bool) -> Fragment | None:
    if not (bits := sum(1 << bit for bit, count in enumerate(kinds) if count)):
        return None
    role: Role = (
        "chart" if bits & _READS and bits & _WRITES else "good" if bits & _READS else "warn"
    )
    return Fragment(_QUADRANTS[bits if has_pops else (bits | bits << 1) & 0b1111], role)


def heights(values: list[float], top: float) -> Line:
    return [Fragment(charts.one_row(values, len(values), top), "chart")]

"""Draws the rows of the DRAM chart."""

from itertools import groupby
from typing import NamedTuple

from liveprof.analysis.model.simulation import DramTensorRow, SimulationSnapshot
from liveprof.analysis.views.timeline import Row, stacked
from liveprof.analysis.windows import traffic
from liveprof.protocol.simulation import ChannelTraffic, InFlight, TensorTraffic
from liveprof.tui.widgets import call_strip, charts
from liveprof.tui.widgets.text import Fragment, Line

LEGEND = "▀ read  ▄ write  · allocated"
_LONGEST = 2**62
_MARKS = {
    (True, False): Fragment("▀", "good"),
    (False, True): Fragment("▄", "warn"),
    (True, True): Fragment("█", "chart"),
}


class Axis(NamedTuple):
    start: float
    scale: float  # Cycles per cell.
    cells: int


def fields_of(simulation: SimulationSnapshot) -> tuple[str, str]:
    """The fields that measure traffic: bytes if sizes are known, and otherwise requests."""
    has_sizes = simulation.total.read_bytes is not None
    return ("read_bytes", "written_bytes") if has_sizes else ("reads", "writes")


def layers(simulation: SimulationSnapshot, axis: Axis) -> list[Line]:
    runs = Row()
    for index, layer in enumerate(simulation.layers):
        runs.starts.append(min(layer.start, _LONGEST))
        runs.ends.append(min(simulation.cycle if layer.end is None else layer.end, _LONGEST))
        runs.ops.append(index)
    return [
        call_strip.strip(row, lambda index: simulation.layers[index].name.lstrip("/"), *axis, None)
        for row in stacked(runs)
    ]


def tensor(simulation: SimulationSnapshot, row: DramTensorRow, axis: Axis, edges: set[int]) -> Line:
    """`edges` are the cells in which a layer begins."""
    lane = simulation.lanes.get((TensorTraffic, row.serial), ())
    reads, writes = (traffic.rates(lane, field, *axis) for field in ("reads", "writes"))
    first = last = -1.0
    if row.tensor:
        released = simulation.cycle if row.tensor.released is None else row.tensor.released
        first, last = ((each - axis.start) / axis.scale for each in (row.tensor.declared, released))
    cells = (
        _MARKS.get((read > 0, written > 0))
        or Fragment("▏" if x in edges else "·" if first - 1 < x < last else " ", "muted")
        for x, (read, written) in enumerate(zip(reads, writes, strict=True))
    )
    return [
        fragment._replace(text=fragment.text * len(list(run))) for fragment, run in groupby(cells)
    ]


def bandwidths(simulation: SimulationSnapshot, axis: Axis) -> dict[int | None, list[float]]:
    """The bandwidth of each channel, and under the key None their sum."""
    by_subject: dict[type, dict[int | None, list[float]]] = {ChannelTraffic: {}, TensorTraffic: {}}
    kind = ChannelTraffic if simulation.channels else TensorTraffic
    for (each, subject), lane in simulation.lanes.items():
        if each is kind:
            both = (traffic.rates(lane, field, *axis) for field in fields_of(simulation))
            by_subject[kind][subject] = list(map(sum, zip(*both, strict=True)))
    columns = zip([0.0] * axis.cells, *by_subject[kind].values(), strict=True)
    return by_subject[ChannelTraffic] | {None: list(map(sum, columns))}


def in_flight(simulation: SimulationSnapshot, axis: Axis) -> list[float]:
    return traffic.levels(simulation.lanes.get((InFlight, 0), ()), *axis)


def heights(values: list[float], top: float) -> Line:
    return [Fragment(charts.one_row(values, len(values), top), "chart")]

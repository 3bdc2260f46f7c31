"""The details of a simulated tensor."""

from liveprof.analysis.model.rows.simulation import DramTensorRow, SimulationSnapshot
from liveprof.text import formatting
from liveprof.tui.feeds.feed import Feed
from liveprof.tui.tabs.simulation.tables import amounts_of
from liveprof.tui.view import View
from liveprof.tui.widgets.page import facts
from liveprof.tui.widgets.text import Line, wrapped

_Facts = list[tuple[str, str | None]]


class TensorPages:
    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._rereads: tuple[object, float | None] = (None, None)  # They take long to count.

    def page(self, row: DramTensorRow, view: View, width: int) -> list[Line]:
        simulation = next(
            (each for each in view.snapshot.simulations if each.origin == row.origin), None
        )
        rows = simulation.tensors if simulation else ()
        row = next((each for each in rows if each.serial == row.serial), row)
        rereads = simulation and self._rereads_of(simulation, row)
        summary = [
            *_definition(row),
            *amounts_of(row),
            ("read again", None if rereads is None else f"{rereads:,.2f} times"),
            *_times(row),
        ]
        title = row.name if row.tensor else "Addresses in no tensor"
        return [*wrapped(title, width, "strong"), *facts(summary, width)]

    def _rereads_of(self, simulation: SimulationSnapshot, row: DramTensorRow) -> float | None:
        from liveprof.analysis.dram.lookup import rereads_of

        if row != self._rereads[0]:
            self._rereads = row, rereads_of(simulation, self._feed.requests(), row)
        return self._rereads[1]


def _definition(row: DramTensorRow) -> _Facts:
    if not (tensor := row.tensor):
        return []
    return [
        ("id", str(tensor.id)),
        ("address", formatting.address(tensor.address)),
        ("size", f"{formatting.size(tensor.bytes)} ({formatting.exactly(tensor.bytes)} bytes)"),
        ("declared", f"at cycle {tensor.declared:,}"),
        ("released", None if tensor.released is None else f"at cycle {tensor.released:,}"),
    ]


def _times(row: DramTensorRow) -> _Facts:
    if not (times := row.times):
        return []
    first: _Facts = [("first push", f"at cycle {times.first_push:,}")]
    if not times.pops:
        return first
    mean = times.total_latency / times.pops
    return [
        *first,
        ("last pop", f"at cycle {times.last_pop:,}"),
        ("latency", f"min {times.shortest:,}, mean {mean:,.1f}, max {times.longest:,} cycles"),
        ("slowest", f"pushed at cycle {times.slowest_push:,}"),
    ]

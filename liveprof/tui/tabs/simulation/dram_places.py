"""Finds the cycle, the layer or the tensor that a user has typed."""

from typing import NamedTuple

from liveprof.analysis.model.rows.simulation import DramTensorRow, SimulationSnapshot
from liveprof.analysis.views import time_spec
from liveprof.errors import LiveprofError
from liveprof.protocol.events.simulation import TensorTraffic
from liveprof.text import formatting


class Place(NamedTuple):
    title: str
    start: int
    end: int | None = None  # Without one, it is a single cycle.
    serial: int | None = None


def place_of_tensor(simulation: SimulationSnapshot, row: DramTensorRow) -> Place:
    if not (lane := simulation.lanes.get((TensorTraffic, row.serial))):
        raise LiveprofError(f"{row.name} has had no request.")
    start = row.times.first_push if row.times else lane[0].start
    return Place(row.name, start, simulation.last_cycle_of(row.serial) + 1, row.serial)


def places_named(simulation: SimulationSnapshot, text: str) -> list[Place]:
    """Names that equal the text, or else those that have it in them. `#7` is the tensor of id 7."""
    wanted = text.casefold()
    used = (row for row in simulation.tensors if (TensorTraffic, row.serial) in simulation.lanes)
    named = [
        *(
            (
                (layer.name,),
                Place(f"layer {layer.name}", layer.start, (layer.end or simulation.cycle) + 1),
            )
            for layer in simulation.layers
        ),
        *(
            ((row.name, f"#{row.tensor and row.tensor.id}"), place_of_tensor(simulation, row))
            for row in used
        ),
    ]
    equal = [place for names, place in named if wanted in (each.casefold() for each in names)]
    # Tensors are often named by numbers, so such a one comes after the cycle.
    if (cycle := time_spec.cycle_in(text, simulation.cycle)) is not None:
        if 0 <= cycle <= simulation.cycle:
            return [Place(f"{cycle:,}", cycle), *equal]
        if not equal:
            raise LiveprofError(f"The simulation runs from 0 to {simulation.cycle:,}.")
    if found := equal or [place for names, place in named if wanted in names[0].casefold()]:
        return found
    raise LiveprofError(
        f"No layer, and no tensor with requests, is called {formatting.quoted([text])}."
    )

"""The events of a simulation, in the hooks scope. All that `events.py` says holds for these too.

Its layers are ops on the device `npu`, and the latencies of its requests are those of names of the
kind "request". Times here and in those are cycles, while batches and ticks stay in nanoseconds.
A size of zero beside a count that is not is unknown.
"""

from typing import NamedTuple

DEVICE = "npu"
SIMULATED_NS = "simulated-ns"  # As the clock of a process whose cycles are nanoseconds.
UNMAPPED = 0  # As a tensor's serial.


class Simulation(NamedTuple):
    """Level. It makes its source a simulation."""

    cycle: int
    in_flight: int | None  # Unknown until something is popped.


class Cycles(NamedTuple):
    """Counter."""

    elapsed: int


class DramTensor(NamedTuple):
    """Defines a serial, and does so again when it is released. `id` is the simulator's own."""

    serial: int
    id: int
    name: str
    address: int | None
    bytes: int | None
    declared: int
    released: int | None


class TensorRequests(NamedTuple):
    """Counter of pushes."""

    serial: int
    reads: int
    writes: int
    read_bytes: int
    written_bytes: int


class ChannelRequests(NamedTuple):
    channel: int
    reads: int
    writes: int
    read_bytes: int
    written_bytes: int


class CoreTime(NamedTuple):
    """Counter."""

    core: int
    busy: int


class Layer(NamedTuple):
    """One run of a layer. With no end it is a level: the layer is in progress."""

    op: int
    start: int
    end: int | None = None


class TensorTraffic(NamedTuple):
    """The pushes in one window of cycles. Windows of different ticks may overlap."""

    serial: int
    start: int
    width: int
    reads: int
    writes: int
    read_bytes: int
    written_bytes: int


class ChannelTraffic(NamedTuple):
    channel: int
    start: int
    width: int
    reads: int
    writes: int
    read_bytes: int
    written_bytes: int


class InFlight(NamedTuple):
    """Of a window in which it changed."""

    start: int
    width: int
    most: int
    last: int


class Request(NamedTuple):
    """One of a tick's last pushes, or with `popped` one of its last pops."""

    pushed: int
    popped: int | None
    is_write: bool
    address: int | None
    serial: int
    core: int | None
    channel: int | None


SimulationEvent = (
    Simulation
    | Cycles
    | DramTensor
    | TensorRequests
    | ChannelRequests
    | CoreTime
    | Layer
    | TensorTraffic
    | ChannelTraffic
    | InFlight
    | Request
)

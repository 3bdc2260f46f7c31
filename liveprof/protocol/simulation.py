"""The events of a simulation, in the hooks scope. All that `events.py` says holds for these too.

Its layers are ops on the device `npu`, and the latencies of its requests are those of names of the
kind "request". Times here and in those are cycles, while batches and ticks stay in nanoseconds.
A size of zero beside a count that is not is unknown.
"""

from typing import NamedTuple

from liveprof.protocol.schema import counter, event, level

DEVICE = "npu"
SIMULATED_NS = "simulated-ns"  # As the clock of a process whose cycles are nanoseconds.
UNMAPPED = 0  # As a tensor's serial.


@level("simulation")
class Simulation(NamedTuple):
    """It makes its source a simulation."""

    cycle: int
    in_flight: int | None  # Unknown until something is popped.


@counter("cycles")
class Cycles(NamedTuple):
    elapsed: int


@event("dram_tensor")
class DramTensor(NamedTuple):
    """Defines a serial, and does so again when it is released. `id` is the simulator's own."""

    serial: int
    id: int
    name: str
    address: int | None
    bytes: int | None
    declared: int
    released: int | None


@counter("tensor_requests", key=("serial",))
class TensorRequests(NamedTuple):
    """Pushes."""

    serial: int
    reads: int
    writes: int
    read_bytes: int
    written_bytes: int


@counter("channel_requests", key=("channel",))
class ChannelRequests(NamedTuple):
    channel: int
    reads: int
    writes: int
    read_bytes: int
    written_bytes: int


@counter("core_time", key=("core",))
class CoreTime(NamedTuple):
    core: int
    busy: int


@event("layer")
class Layer(NamedTuple):
    """One run of a layer. With no end it is a level: the layer is in progress."""

    op: int
    start: int
    end: int | None = None


@event("tensor_traffic")
class TensorTraffic(NamedTuple):
    """The pushes in one window of cycles. Windows of different ticks may overlap."""

    serial: int
    start: int
    width: int
    reads: int
    writes: int
    read_bytes: int
    written_bytes: int


@event("channel_traffic")
class ChannelTraffic(NamedTuple):
    channel: int
    start: int
    width: int
    reads: int
    writes: int
    read_bytes: int
    written_bytes: int


@event("in_flight")
class InFlight(NamedTuple):
    """Of a window in which it changed."""

    start: int
    width: int
    most: int
    last: int


@event("request")
class Request(NamedTuple):
    """One of a tick's last pushes, or with `popped` one of its last pops."""

    pushed: int
    popped: int | None
    is_write: bool
    address: int | None
    serial: int
    core: int | None
    channel: int | None

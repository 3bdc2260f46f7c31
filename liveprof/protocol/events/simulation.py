"""The events of a simulation, in the hooks scope. All that `core.py` says holds for these too.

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
    computing: int | None = None  # The cycles in which its busiest core worked,
    in_dram: int | None = None  # and those with a request in flight.


@event("tensor_traffic")
class TensorTraffic(NamedTuple):
    """The pushes and pops in one window of cycles. Windows of different ticks may overlap.

    Where pops are known, no later window of the source is narrower.
    """

    serial: int
    start: int
    width: int
    reads: int
    writes: int
    read_bytes: int
    written_bytes: int
    read_pops: int | None = None
    write_pops: int | None = None


@event("channel_traffic")
class ChannelTraffic(NamedTuple):
    channel: int
    start: int
    width: int
    reads: int
    writes: int
    read_bytes: int
    written_bytes: int
    read_pops: int | None = None
    write_pops: int | None = None


@event("tensor_times")
class TensorTimes(NamedTuple):
    """Of one tensor's requests in one tick. With no pops, the fields after that mean nothing."""

    serial: int
    first_push: int
    pops: int = 0
    last_pop: int = 0
    total_latency: int = 0
    shortest: int = 0
    longest: int = 0
    slowest_push: int = 0  # The push of the first request that took that long.

    def then(self, later: "TensorTimes") -> "TensorTimes":
        first_push = min(self.first_push, later.first_push)
        if not (self.pops and later.pops):
            return (later if later.pops else self)._replace(first_push=first_push)
        return (later if later.longest > self.longest else self)._replace(
            first_push=first_push,
            pops=self.pops + later.pops,
            last_pop=max(self.last_pop, later.last_pop),
            total_latency=self.total_latency + later.total_latency,
            shortest=min(self.shortest, later.shortest),
        )


@event("in_flight")
class InFlight(NamedTuple):
    """Of a window in which it changed."""

    start: int
    width: int
    most: int
    last: int


@event("request")
class Request(NamedTuple):
    """One of a tick's last pushes, or with `popped` one of its last pops. See `request_log.py`."""

    pushed: int
    popped: int | None
    is_write: bool
    address: int | None
    serial: int
    core: int | None
    channel: int | None

"""What is known at one moment. Immutable, so the UI can hold one while ingest goes on.

Unknown is None. Durations are in the unit of the source's clock, and rates are per second.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple, TypeVar

from liveprof.analysis.model.counters import Counters
from liveprof.analysis.windows.traffic import Lane, LaneKey
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events import (
    Capture,
    Engine,
    Gpu,
    Host,
    Notice,
    Process,
    Resources,
    Retired,
    Shape,
    SourceLine,
)
from liveprof.protocol.gpu import CudaDevice, GpuBusy, GpuState, GpuUser, MemoryPool
from liveprof.protocol.simulation import UNMAPPED, DramTensor, Request

RowT = TypeVar("RowT")

TIME_STEP = SECOND // 100  # Finer times would only make checkpoints larger.
Series = tuple[tuple[int, int], ...]  # Times in such steps, each with a value.


def sum_known(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


class Period(Enum):
    RECENT = "last 10 s"
    TOTAL = "since attach"


class Origin(NamedTuple):
    source: int
    pid: int


class CallEdge(NamedTuple):
    """The calls between an op and one caller or callee. No name means no enclosing op."""

    name: str | None
    calls: int
    total_time: int


class Share(NamedTuple):
    """Self time of an op for a module. The rest is known where the op is the module's own call."""

    name: str
    self_time: int
    calls: int | None = None
    total_time: int | None = None


class InputRow(NamedTuple):
    inputs: tuple[tuple[str | None, Shape | None], ...]
    samples: int
    mean_time: int
    module: str | None  # Of the latest sample.


class OpRow(NamedTuple):
    origin: Origin
    name: str
    device: str
    calls: int | None
    rate: float | None
    self_time: int
    share: float  # Of the self time of all ops of its process on its device.
    total_time: int
    p50: int | None
    p99: int | None
    longest: int | None
    is_sampled: bool
    histogram: tuple[tuple[int, int], ...]
    trend: Sequence[float]  # Its self time in each recent tick, as a fraction of the tick.
    callers: Sequence[CallEdge]
    callees: Sequence[CallEdge]
    modules: Sequence[Share]
    inputs: Sequence[InputRow]
    gpu_self: int | None = None  # Of the kernels and copies that it launched itself,
    gpu_total: int | None = None  # and with those of its callees.
    engine: str | None = None
    shows_engine: bool = False  # Another engine has an op of the same name.
    nested_time: int = 0  # Of calls inside another of its own. `total_time` has that only once.

    @property
    def key(self) -> tuple[str, str | None]:
        """What tells it from the other ops of its device."""
        return self.name, self.engine

    @property
    def summed_time(self) -> int:
        """Of each call, added up: what a mean is taken of."""
        return self.total_time + self.nested_time


class SpanRow(NamedTuple):
    """A span, a step, a function, or anything else that is timed but is no op."""

    kind: str
    times: OpRow  # With no self time, callers or modules.
    history: Sequence[float]  # The mean time of those that ended, in each tick that had any.


class ModuleRow(NamedTuple):
    origin: Origin
    path: str
    self_time: int
    share: float
    ops: tuple[Share, ...]
    calls: int | None  # Unless it is known from a sample.
    total_time: int | None


class CallInProgress(NamedTuple):
    op: str
    elapsed: int


class ThreadRow(NamedTuple):
    origin: Origin
    tid: int
    inner_tid: int
    name: str
    group: str
    state: str
    busy: float | None
    waiting: float | None = None
    spinning: float | None = None  # A part of `busy`.
    voluntary_switches: int | None = None
    forced_switches: int | None = None
    switch_rate: float | None = None
    stack: tuple[CallInProgress, ...] = ()  # Outermost first.


class GroupRow(NamedTuple):
    """Threads of one pool. Their shares are sums, so in cores."""

    origin: Origin
    name: str
    threads: int
    busy: float | None
    waiting: float | None
    spinning: float | None
    switch_rate: float | None


class MemoryRow(NamedTuple):
    origin: Origin
    device: str
    allocations: int
    frees: int
    allocated_bytes: int
    allocation_rate: float | None  # In bytes.
    live_bytes: int
    peak_bytes: int
    growth: float | None
    unknown_frees: int
    is_exact: bool
    live_history: Sequence[float]
    peak_history: Sequence[float]
    rate_history: Sequence[float]
    pool: MemoryPool | None = None
    is_sampled: bool = False
    has_gaps: bool = False  # The hooks were off for a time.


class OpMemoryRow(NamedTuple):
    origin: Origin
    op: str | None
    device: str
    allocations: int
    allocated_bytes: int
    allocation_rate: float | None
    live_bytes: int


class TensorRow(NamedTuple):
    """A parameter that is older than the hooks has no id and no time of birth."""

    origin: Origin
    id: int | None
    name: str | None
    device: str
    bytes: int
    born: int | None
    op: str | None
    line: SourceLine | None
    dtype: str | None
    shape: Shape | None
    is_shape_inferred: bool


class AllocationSiteRow(NamedTuple):
    origin: Origin
    op: str | None
    line: SourceLine | None
    device: str
    tensors: int
    bytes: int
    oldest_age: int
    dtype: str | None
    shape: Shape | None
    history: Series = ()  # Of its bytes, if it has held on to any.


class LatencySeriesRow(NamedTuple):
    """Of a step, a span, or an op that has taken much of the time."""

    name: str
    kind: str
    latency: Series
    elements: Series  # In the inputs of a sampled call.


class ActivityRow(NamedTuple):
    time: int
    tensor: TensorRow
    lifetime: int | None  # None for an allocation.


class HolderRow(NamedTuple):
    op: str | None
    line: SourceLine | None
    tensors: int
    bytes: int


class OutOfMemoryRow(NamedTuple):
    """An allocation for which there was no memory."""

    origin: Origin
    time: int
    device: str
    requested: int
    allocated: int | None
    reserved: int | None
    op: str | None
    line: SourceLine | None
    holders: tuple[HolderRow, ...]


class GpuRow(NamedTuple):
    origin: Origin  # Of the source that carries its host's readings.
    state: GpuState
    users: tuple[GpuUser, ...]
    histories: Mapping[Period, Mapping[str, Sequence[float]]]
    host: str = ""
    cuda_names: tuple[str, ...] = ()  # What the watched processes call it.
    our_users: tuple[GpuUser, ...] = ()

    @property
    def is_ours(self) -> bool:
        return bool(self.cuda_names or self.our_users)

    @property
    def our_memory(self) -> int | None:
        known = [user.memory for user in self.our_users if user.memory is not None]
        return sum(known) if known else None

    @property
    def our_utilization(self) -> float | None:
        return sum_known(user.utilization for user in self.our_users)


class MarkRow(NamedTuple):
    time: int
    label: str


class CaptureRow(NamedTuple):
    time: int  # Of its end.
    source: int
    capture: Capture


class Amounts(NamedTuple):
    reads: int
    writes: int
    read_bytes: int | None
    written_bytes: int | None


class DramTensorRow(NamedTuple):
    origin: Origin
    tensor: DramTensor | None  # None for all the addresses that are in no tensor.
    amounts: Amounts

    @property
    def serial(self) -> int:
        return self.tensor.serial if self.tensor else UNMAPPED

    @property
    def name(self) -> str:
        return (self.tensor.name or f"tensor {self.tensor.id}") if self.tensor else "unmapped"


class ChannelRow(NamedTuple):
    origin: Origin
    channel: int
    amounts: Amounts


class LayerRun(NamedTuple):
    name: str
    start: int
    end: int | None


class RequestRow(NamedTuple):
    origin: Origin
    request: Request
    tensor: str


@dataclass(frozen=True)
class SimulationSnapshot:
    cycle: int
    in_flight: int | None
    tensors: tuple[DramTensorRow, ...]
    channels: tuple[ChannelRow, ...]
    total: Amounts
    layers: tuple[LayerRun, ...]
    requests: tuple[RequestRow, ...]  # Newest first.
    lanes: Mapping[LaneKey, Lane]


@dataclass(frozen=True)
class Metrics:
    """A process over one period."""

    origin: Origin
    period: Period
    counters: Counters = field(default_factory=Counters)
    span: int = 0  # For which the hooks have reported.
    watched: int = 0  # From outside.
    cpu: float | None = None
    tokens: int | None = None
    replicas: int = 0
    ops: Sequence[OpRow] = ()
    spans: Sequence[SpanRow] = ()
    modules: Sequence[ModuleRow] = ()
    threads: tuple[ThreadRow, ...] = ()
    groups: tuple[GroupRow, ...] = ()
    memory: tuple[MemoryRow, ...] = ()
    op_memory: tuple[OpMemoryRow, ...] = ()
    resident_history: Sequence[float] = ()
    throttled: float | None = None  # The share of periods that a CPU quota cut short.
    gpu_busy: tuple[GpuBusy, ...] = ()
    coverage: float = 1.0  # The share of the time in which ops were seen.
    is_sampled: bool = False
    unhooked: int = 0  # The time in which the hooks were wanted but off.
    cost: float | None = None  # The share by which liveprof slows it, by its own estimate.

    @property
    def token_rate(self) -> float | None:
        return None if self.tokens is None or not self.span else self.tokens * SECOND / self.span


class Clock(NamedTuple):
    """What a source's durations are measured in. Figures on different clocks are never added."""

    unit: str = "ns"  # Or "cycles", or "index" for a trace that only tells the order.
    # A virtual clock is the source's own. It has no rolling window, and its figures have no noise.
    is_virtual: bool = False
    now: int = 0  # These two are only known of a virtual clock.
    elapsed: int = 0  # While it was watched.


@dataclass(frozen=True)
class ProcessSnapshot:
    origin: Origin
    definition: Process
    time: int
    metrics: Mapping[Period, Metrics]
    clock: Clock = field(default_factory=Clock)
    loader: int | None = None  # Its number among the workers of a DataLoader.
    host: Host = field(default_factory=Host)
    gpus: tuple[Gpu, ...] = ()
    ending: str | None = None
    engines: tuple[Engine, ...] = ()
    notices: tuple[Notice, ...] = ()
    resources: Resources | None = None
    dropped: int = 0
    has_too_many_names: bool = False
    is_sampled: bool = False
    tensors: tuple[TensorRow, ...] = ()  # The largest and the oldest.
    parameter_bytes: int | None = None
    allocation_sites: tuple[AllocationSiteRow, ...] = ()
    activity: Sequence[ActivityRow] = ()  # Newest first.
    marks: tuple[MarkRow, ...] = ()
    captures: tuple[CaptureRow, ...] = ()
    losses: tuple[str, ...] = ()
    latency_series: tuple[LatencySeriesRow, ...] = ()
    gpu_readings: tuple[GpuRow, ...] = ()
    cuda: tuple[CudaDevice, ...] = ()
    failures: tuple[OutOfMemoryRow, ...] = ()
    simulation: SimulationSnapshot | None = None

    @property
    def retired(self) -> int:
        """How many ended processes it is the sum of. That is 0 for an ordinary process."""
        return self.metrics[Period.TOTAL].counters.sum(Retired, "processes")

    @property
    def cores(self) -> float | None:
        """What affinity and the cgroup's quota together allow."""
        if self.resources is None or not self.resources.cpus:
            return None
        return min(self.resources.cpus, self.resources.quota or self.resources.cpus)


@dataclass(frozen=True)
class Snapshot:
    start: int
    end: int
    processes: tuple[ProcessSnapshot, ...]
    gpus: tuple[GpuRow, ...] = ()
    labels: Mapping[int, str] = field(default_factory=dict)  # What to call each source.
    # Figures on two clocks cannot be added. So if there are two, those in real time are kept here.
    beside: "Snapshot | None" = None

    @property
    def parts(self) -> list["Snapshot"]:
        """One for each clock."""
        return [self, self.beside] if self.beside else [self]

    @property
    def everything(self) -> list[ProcessSnapshot]:
        """The processes on any clock."""
        return [process for part in self.parts for process in part.processes]

    @property
    def in_real_time(self) -> "Snapshot":
        """The part on the host's clock, if there is one."""
        return self.beside or self

    @property
    def clock(self) -> Clock:
        """Of the process that has got furthest."""
        return max((process.clock for process in self.processes), default=Clock())

    @property
    def simulations(self) -> list[SimulationSnapshot]:
        return [process.simulation for process in self.processes if process.simulation]

    @property
    def duration(self) -> int:
        """On its clock, unlike `start` and `end`."""
        virtual = (each.clock.elapsed for each in self.processes if each.clock.is_virtual)
        return max(virtual, default=self.end - self.start)

    @property
    def marks(self) -> list[MarkRow]:
        return sorted({mark for process in self.everything for mark in process.marks})

    @property
    def captures(self) -> list[CaptureRow]:
        return sorted(capture for process in self.processes for capture in process.captures)

    @property
    def losses(self) -> list[str]:
        return list(dict.fromkeys(loss for each in self.everything for loss in each.losses))

    def rows(self, period: Period, pick: Callable[[Metrics], Iterable[RowT]]) -> list[RowT]:
        """One kind of row, from every process."""
        return [row for process in self.processes for row in pick(process.metrics[period])]

    def process(self, origin: Origin) -> ProcessSnapshot:
        return next(process for process in self.processes if process.origin == origin)

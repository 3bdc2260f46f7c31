"""What is known at one moment. Immutable, so the UI can hold one while more batches come in."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

from liveprof.analysis.model.basics import Clock, Origin, Period, Series
from liveprof.analysis.model.counters import Counters
from liveprof.analysis.model.history import NO_HISTORY, History
from liveprof.analysis.model.rows.gpus import GpuRow
from liveprof.analysis.model.rows.kernels import GpuTimeRow, LaunchRow
from liveprof.analysis.model.rows.memory import (
    ActivityRow,
    AllocationSiteRow,
    MemoryRow,
    OpMemoryRow,
    OutOfMemoryRow,
    TensorRow,
)
from liveprof.analysis.model.rows.memory_account import Account, OwnerRow, PeakRow
from liveprof.analysis.model.rows.ops import (
    LatencySeriesRow,
    ModuleRow,
    OpRow,
    SpanRow,
)
from liveprof.analysis.model.rows.simulation import (
    SimulationSnapshot,
)
from liveprof.analysis.model.rows.stacks import (
    GapSample,
    GilHoldRow,
    PauseRow,
    Sample,
    SlowCallRow,
    TailRow,
    ThreadPosition,
    TimeAccountRow,
)
from liveprof.analysis.model.rows.steps import Step
from liveprof.analysis.model.rows.threads import GroupRow, ThreadRow
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events.collectives import PendingCollective, ProcessGroup
from liveprof.protocol.events.compiles import Compiles, GraphBreak
from liveprof.protocol.events.core import (
    Capture,
    Ended,
    Engine,
    Gpu,
    Host,
    Neighbor,
    Notice,
    Parameter,
    Process,
    Resources,
    Retired,
)
from liveprof.protocol.events.episodes import Episode
from liveprof.protocol.events.gpu import CudaDevice, MemoryPool
from liveprof.protocol.events.limits import Limits

RowT = TypeVar("RowT")


class MarkRow(NamedTuple):
    time: int
    label: str


class EpisodeRow(NamedTuple):
    origin: Origin
    episode: Episode

    def as_of(self, time: int) -> "EpisodeRow":
        """Without its end, if that is still to come."""
        is_over = (self.episode.end or time) <= time
        return self if is_over else self._replace(episode=self.episode._replace(end=None))


class CaptureRow(NamedTuple):
    time: int  # Of its end.
    source: int
    capture: Capture


@dataclass(frozen=True)
class Metrics:
    """A process over one period."""

    origin: Origin
    period: Period
    counters: Counters = field(default_factory=Counters)
    hooked: int = 0  # The time for which the hooks have reported.
    watched: int = 0  # The time for which it has been read from outside.
    cpu: float | None = None
    tokens: int | None = None  # Those that were generated.
    prompt_tokens: int | None = None
    replicas: int = 0
    ops: Sequence[OpRow] = ()
    spans: Sequence[SpanRow] = ()
    modules: Sequence[ModuleRow] = ()
    threads: tuple[ThreadRow, ...] = ()
    groups: tuple[GroupRow, ...] = ()
    memory: tuple[MemoryRow, ...] = ()
    op_memory: tuple[OpMemoryRow, ...] = ()
    resident_history: History = NO_HISTORY
    resident_growth: float | None = None
    throttled: float | None = None  # The share of periods that a CPU quota cut short.
    memory_stalled: float | None = None  # The share of time in which its cgroup waited for memory.
    gpu_times: tuple[GpuTimeRow, ...] = ()
    launches: tuple[LaunchRow, ...] = ()
    gap_samples: Sequence[GapSample] = ()
    coverage: float = 1.0  # The share of the time in which ops were seen.
    is_scaled: bool = False  # Ops were only seen for a part of the time, and all is scaled up.
    has_sampled_tensors: bool = False
    is_sampled: bool = False  # Any figure of ops or of tensors comes from a sample.
    unhooked: int = 0  # The time in which the hooks were wanted but off.
    cost: float | None = None  # The share by which liveprof slows it, by its own estimate.
    sampled: int = 0  # The time for which its stacks were sampled.
    samples: Sequence[Sample] = ()
    time_account: Sequence[TimeAccountRow] = ()
    gil_holds: Sequence[GilHoldRow] = ()
    gc_pauses: Sequence[PauseRow] = ()
    loop_stalls: Sequence[PauseRow] = ()
    tails: Sequence[TailRow] = ()
    slow_calls: Sequence[SlowCallRow] = ()
    steps: Sequence[Step] = ()  # There is at most one.

    @property
    def step(self) -> Step | None:
        return next(iter(self.steps), None)

    @property
    def token_rate(self) -> float | None:
        return self._rate_of(self.tokens)

    @property
    def prompt_token_rate(self) -> float | None:
        return self._rate_of(self.prompt_tokens)

    def _rate_of(self, count: int | None) -> float | None:
        return None if count is None or not self.hooked else count * SECOND / self.hooked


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
    ended: Ended | None = None
    engines: tuple[Engine, ...] = ()
    framework: str | None = None  # That of the web application which it serves.
    notices: tuple[Notice, ...] = ()
    resources: Resources | None = None
    limits: Limits | None = None
    dropped: int = 0
    has_too_many_names: bool = False
    is_sampled: bool = False
    tensors: tuple[TensorRow, ...] = ()  # The largest and the oldest.
    parameter_bytes: int | None = None
    parameters: tuple[Parameter, ...] = ()
    compiles: tuple[Compiles, ...] = ()
    graph_breaks: tuple[GraphBreak, ...] = ()
    busy_neighbors: tuple[Neighbor, ...] = ()
    allocation_sites: tuple[AllocationSiteRow, ...] = ()
    account: Account | None = None
    owners: tuple[OwnerRow, ...] = ()  # On each device, the largest first.
    peaks: Sequence[PeakRow] = ()
    resident_series: Series = ()
    shm_series: Series = ()  # Of the bytes that are used in its /dev/shm.
    activity: Sequence[ActivityRow] = ()  # Newest first.
    marks: tuple[MarkRow, ...] = ()
    captures: tuple[CaptureRow, ...] = ()
    losses: tuple[str, ...] = ()
    episodes: tuple[Episode, ...] = ()
    latency_series: tuple[LatencySeriesRow, ...] = ()
    gpu_readings: tuple[GpuRow, ...] = ()
    cuda: tuple[CudaDevice, ...] = ()
    pools: tuple[MemoryPool, ...] = ()  # Their fragments are the least of the last few seconds.
    gap_collections: Sequence[int] = ()  # Times at which a GPU idled through a garbage collection.
    out_of_memory: tuple[OutOfMemoryRow, ...] = ()
    simulation: SimulationSnapshot | None = None
    positions: Sequence[ThreadPosition] = ()
    process_groups: tuple[ProcessGroup, ...] = ()
    pending_collectives: tuple[PendingCollective, ...] = ()  # Oldest first.

    @property
    def ending(self) -> str | None:
        return self.ended and self.ended.reason

    def position_of(self, tid: int) -> ThreadPosition | None:
        return next((each for each in self.positions if each.tid == tid), None)

    def thread_name(self, tid: int) -> str:
        names = (each.name for each in self.metrics[Period.TOTAL].threads if each.tid == tid)
        return next(names, f"thread {tid}" if tid else "earlier threads")

    @property
    def retired(self) -> int:
        """How many ended processes it is the sum of. That is 0 for an ordinary process."""
        return self.metrics[Period.TOTAL].counters.sum(Retired, "processes")

    @property
    def retired_loaders(self) -> int:
        return self.metrics[Period.TOTAL].counters.sum(Retired, "loaders")

    @property
    def cores(self) -> float | None:
        """What affinity and the cgroup's quota together allow. A hidden quota may allow less."""
        if self.resources is None or not self.resources.cpus:
            return None
        return min(self.resources.cpus, self.resources.quota or self.resources.cpus)

    @property
    def cpuset_size(self) -> int | None:
        """The CPUs in its cpuset, if that keeps any of the host's from it."""
        cpuset = (self.limits and self.limits.cpuset) or ""
        ranges = re.findall(r"([0-9]{1,6})(?:-([0-9]{1,6}))?", cpuset)
        size = sum(int(last or first) - int(first) + 1 for first, last in ranges)
        return size if 0 < size < (self.host.cpus or 0) else None


@dataclass(frozen=True)
class Snapshot:
    start: int
    end: int
    processes: tuple[ProcessSnapshot, ...]
    gpus: tuple[GpuRow, ...] = ()
    labels: Mapping[int, str] = field(default_factory=dict)  # What to call each source.
    episodes: tuple[EpisodeRow, ...] = ()  # In the order of their starts.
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

    def with_episodes(self, rows: Iterable[EpisodeRow]) -> "Snapshot":
        if self.beside:
            return replace(self, beside=self.beside.with_episodes(rows))
        return replace(self, episodes=tuple(sorted(rows, key=lambda row: row.episode.start)))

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

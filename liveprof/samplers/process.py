"""Produces the process scope of one source."""

import contextlib
import mmap
import operator
import socket
from collections.abc import Mapping

import psutil

from liveprof.linux import cgroup, proc
from liveprof.linux.process import ProcessHandle
from liveprof.protocol import clock
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import (
    PROCESS_SCOPE,
    Event,
    Keyframe,
    Process,
    ProcessTimes,
    Resources,
)
from liveprof.samplers import command_line
from liveprof.samplers.host import HostSampler
from liveprof.samplers.threads import ThreadSampler, ticks_to_time

LIMITS_INTERVAL = 5 * clock.SECOND
RANKS = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK")
# Nothing else of the environment is ever kept.
SETTINGS = (
    *("OMP_NUM_THREADS", "OMP_WAIT_POLICY", "OMP_PROC_BIND", "OMP_PLACES", "GOMP_SPINCOUNT"),
    *("KMP_AFFINITY", "KMP_BLOCKTIME", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"),
    *("TOKENIZERS_PARALLELISM", "CUDA_VISIBLE_DEVICES"),
)


def describe(process: ProcessHandle, execs: int) -> Process:
    command, environment, parent = "", {}, 0
    with contextlib.suppress(psutil.Error):
        described = psutil.Process(process.pid)
        command = command_line.masked(described.cmdline() or [described.name()])
        parent = described.ppid()
        environment = described.environ()
    rank_text = next((environment[name] for name in RANKS if name in environment), "")
    rank = int(rank_text) if rank_text.isdecimal() and len(rank_text) < 10 else None
    settings = tuple((name, environment[name][:200]) for name in SETTINGS if name in environment)
    started = int(psutil.boot_time()) * clock.SECOND + ticks_to_time(process.start_ticks)
    return Process(
        socket.gethostname(), process.pid, started, execs, command, rank, "ns", settings, parent
    )


class ProcessSampler:
    """Its methods raise one of `proc.GONE` if the process exits meanwhile."""

    def __init__(self, definition: Process, host: HostSampler, source: int) -> None:
        self._host = host
        self._said_of_host = host.events
        self._definition = definition
        self._source = source
        self.threads = ThreadSampler(definition.pid)
        self._first_time = clock.now()
        self._counts: tuple[int, ...] = (self._first_time, 0, 0, 0)  # As the kernel last gave them.
        self._totals = ProcessTimes(0, 0)
        self._quota: cgroup.Quota | None = None
        self._resources = Resources(0, None, None)
        self._next_limits_reading = 0

    def sample(self, stat: proc.Stat, python_names: Mapping[int, str], is_last: bool) -> Batch:
        now = clock.now()
        events = self.threads.sample(python_names)
        if self._host.events is not self._said_of_host:
            self._said_of_host = self._host.events
            events += self._said_of_host
        events += self._host.gpu_reading_for(self._source, is_last=is_last)
        if now >= self._next_limits_reading:
            self._read_limits()
            self._next_limits_reading = now + LIMITS_INTERVAL
        resident = stat.resident_pages * mmap.PAGESIZE
        self._resources = self._resources._replace(cpus=self.threads.cpus, resident=resident)
        counts = (
            now,
            ticks_to_time(stat.cpu_ticks),
            *(cgroup.throttling(self._quota) if self._quota else (0, 0)),
        )
        times = ProcessTimes(
            *(max(new - old, 0) for new, old in zip(counts, self._counts, strict=True))
        )
        self._counts = counts
        self._totals = ProcessTimes(*map(operator.add, self._totals, times))
        return Batch.of(self._source, now, [times, self._resources, *events])

    def _read_limits(self) -> None:
        quota, left = cgroup.limits_of(self._definition.pid)
        if quota and (not self._quota or quota.folder != self._quota.folder):
            self._counts = (*self._counts[:2], *cgroup.throttling(quota))
        self._quota, available = quota, psutil.virtual_memory().available
        nearest = available if left is None else min(left, available)
        # In whole 16 MiB, so that it does not change with every reading.
        self._resources = Resources(
            0, quota and quota.cores, None, nearest >> 24 << 24, nearest < available
        )

    def keyframe(self) -> Batch:
        """Restates everything up to the last sample."""
        opening: list[Event] = [Keyframe(PROCESS_SCOPE, self._first_time), self._definition]
        levels = [*self._host.events, self._resources]
        return Batch.of(
            self._source,
            self._counts[0],
            [*opening, self._totals, *levels, *self.threads.restate()],
        )

"""Produces the process scope of one source."""

import contextlib
import mmap
import os
import socket
import time
from collections.abc import Mapping, Sequence

from liveprof.linux import proc
from liveprof.linux.memory import Memory
from liveprof.linux.process import ProcessHandle
from liveprof.pollers import command_line
from liveprof.pollers.environment import EnvironmentReader
from liveprof.pollers.host import HostPoller, memory_of_host
from liveprof.pollers.limits import LAUNCHERS_BY_VARIABLE, LimitsPoller
from liveprof.pollers.notebook import notebook_of
from liveprof.pollers.threads import ThreadPoller, ticks_to_time
from liveprof.protocol import clock, merging
from liveprof.protocol.batch import Batch
from liveprof.protocol.events.core import PROCESS_SCOPE, Keyframe, Process, ProcessTimes, Resources
from liveprof.protocol.schema import Event

LIMITS_INTERVAL = 5 * clock.SECOND
_NO_TIMES = ProcessTimes(0, 0)
RANKS = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK")
# Nothing else of the environment is ever kept.
SETTINGS = (
    *("OMP_NUM_THREADS", "OMP_WAIT_POLICY", "OMP_PROC_BIND", "OMP_PLACES", "GOMP_SPINCOUNT"),
    *("KMP_AFFINITY", "KMP_BLOCKTIME", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"),
    *("TOKENIZERS_PARALLELISM", "CUDA_VISIBLE_DEVICES"),
    *("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"),
)


def describe(process: ProcessHandle, execs: int, *, full_command: bool = False) -> Process:
    """Defines the source, except for the fields that come from the process's environment."""
    stat, arguments = process.stat(), []
    with contextlib.suppress(OSError):
        arguments = proc.command_line(process.pid)
    command = command_line.describe(arguments, process.pid, is_full=full_command)
    since_boot = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    boot = (time.time_ns() - since_boot) // clock.SECOND * clock.SECOND
    return Process(
        host=socket.gethostname(),
        pid=process.pid,
        started=boot + ticks_to_time(process.start_ticks),
        execs=execs,
        command=command or (stat.name if stat else ""),
        parent=stat.parent if stat else 0,
        notebook=notebook_of(process.pid, arguments),
    )


def describe_with_environment(process: ProcessHandle) -> Process:
    return _with_environment(describe(process, 0), EnvironmentReader(process.pid, RANKS))


def _with_environment(definition: Process, environment: EnvironmentReader) -> Process:
    variables = environment.variables
    rank = next((variables[name] for name in RANKS if name in variables), "")
    return definition._replace(
        rank=int(rank) if rank.isdecimal() and len(rank) < 10 else None,
        settings=tuple((name, variables[name][:200]) for name in SETTINGS if name in variables),
        are_settings_current=environment.is_current,
    )


class ProcessPoller:
    """Its methods raise one of `proc.GONE` if the process exits meanwhile."""

    def __init__(self, definition: Process, host: HostPoller, source: int) -> None:
        self._host = host
        self._published_host_events = host.events
        self._environment = EnvironmentReader(
            definition.pid, (*RANKS, *SETTINGS, *LAUNCHERS_BY_VARIABLE)
        )
        self._definition = _with_environment(definition, self._environment)
        self._source = source
        self.threads = ThreadPoller(definition.pid)
        self._first_time = clock.now()
        self._last_reading = ProcessTimes(self._first_time, 0)
        self._since_attach = ProcessTimes(0, 0)
        self._limits = LimitsPoller(definition.pid)
        self._published_limits = self._limits.limits
        self._resources = Resources(0, None, None)
        self._next_limits_poll = 0

    def poll(
        self, stat: proc.Stat, python_names: Mapping[int, str], memory: Memory | None, is_last: bool
    ) -> Batch:
        """`memory` comes from the shim, for when the kernel denies liveprof its own access."""
        now = clock.now()
        events = self.threads.poll(python_names, memory)
        elapsed = now - self._last_reading.duration
        events += self._host.neighbors.beside(self._definition.pid, events, elapsed)
        if self._host.events is not self._published_host_events:
            self._published_host_events = self._host.events
            events += self._published_host_events
        self._read_shm()
        events += self._host.gpu_events_for(self._source, is_last=is_last)
        held_back = self._limits.changes()
        if is_last or now >= self._next_limits_poll:
            events += self._read_environment(memory)
            self._read_limits()
            # Poll often at first, because a program sets its own variables early.
            interval = min(now - self._first_time, LIMITS_INTERVAL)
            self._next_limits_poll = now + interval
        if (limits := self._limits.limits) and limits != self._published_limits:
            self._published_limits = limits
            events.append(limits)
        return self.poll_totals(stat, events, held_back)

    def poll_totals(
        self, stat: proc.Stat, events: Sequence[Event] = (), held_back: ProcessTimes = _NO_TIMES
    ) -> Batch:
        """Only its CPU time and its memory, which `stat` has. This costs next to nothing."""
        now = clock.now()
        resident = (
            stat.resident_pages * mmap.PAGESIZE if stat.virtual_size else self._resources.resident
        )
        self._resources = self._resources._replace(cpus=self.threads.cpus, resident=resident)
        reading = ProcessTimes(now, ticks_to_time(stat.cpu_ticks))
        change, self._last_reading = merging.difference(self._last_reading, reading), reading
        times = held_back._replace(duration=change.duration, running=change.running)
        (self._since_attach,) = merging.combined(ProcessTimes, [self._since_attach, times])
        return Batch.of(self._source, now, [times, self._resources, *events])

    def _read_environment(self, memory: Memory | None) -> list[Event]:
        self._environment.refresh(memory)
        before, self._definition = (
            self._definition,
            _with_environment(self._definition, self._environment),
        )
        return [] if self._definition == before else [self._definition]

    def _read_shm(self) -> None:
        with contextlib.suppress(OSError):
            shm = os.statvfs(proc.path(self._definition.pid, "root/dev/shm"))
            size, used = shm.f_blocks * shm.f_frsize, (shm.f_blocks - shm.f_bavail) * shm.f_frsize
            self._resources = self._resources._replace(shm_size=size or None, shm_used=used)

    def _read_limits(self) -> None:
        self._limits.refresh(self._environment.variables)
        left, available = self._limits.memory_left(), memory_of_host("MemAvailable")
        nearest = min((each for each in (left, available) if each is not None), default=None)
        # Round down to 16 MiB, so that the figure does not change with every poll.
        rounded = nearest and nearest >> 24 << 24
        self._resources = self._resources._replace(
            quota=self._limits.quota,
            memory_left=rounded,
            is_memory_of_cgroup=nearest != available,
        )

    @property
    def is_memory_of_cgroup(self) -> bool:
        return self._resources.is_memory_of_cgroup

    def keyframe(self) -> Batch:
        """The whole process scope, with the totals up to the last poll."""
        opening: list[Event] = [Keyframe(PROCESS_SCOPE, self._first_time), self._definition]
        levels = [*self._host.events, self._resources, *filter(None, [self._published_limits])]
        return Batch.of(
            self._source,
            self._last_reading.duration,
            [*opening, self._since_attach, *levels, *self.threads.to_keyframe()],
        )

"""Finds the busy processes of a host. That reads all of `/proc`, so it is only done on demand."""

import contextlib
import os
import threading
import time
from collections.abc import Iterable

from liveprof.linux import proc
from liveprof.pollers.threads import ticks_to_time
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events.core import Neighbor, ThreadTimes
from liveprof.protocol.schema import Event

SAMPLER_NAME = "liveprof-stacks"  # Its first heap walks are brief, and no neighbor's doing.
LEAST_WAITING = 0.15  # In cores. Only a process whose threads wait this much asks.
LEAST_CORES = 0.2
MAX_NAMED = 8
LEAST_INTERVAL, LONGEST_INTERVAL = 2 * SECOND, 60 * SECOND
COST = 0.005  # Of a core.


class NeighborPoller:
    """One serves all the watched processes of a host. Any thread may call it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ticks: dict[tuple[int, int], int] = {}  # By pid and start.
        self._scanned_at = self._next_scan = 0
        self._busy: list[Neighbor] = []

    def beside(self, pid: int, events: Iterable[Event], duration: int) -> list[Neighbor]:
        """`events` are those of its threads over the last `duration`. The busiest comes first."""
        waited = sum(each.waiting or 0 for each in events if isinstance(each, ThreadTimes))
        if waited <= LEAST_WAITING * duration:
            return []
        with self._lock:
            if time.monotonic_ns() >= self._next_scan:
                self._scan()
        others = (each for each in self._busy if each.pid not in (pid, os.getpid()))
        return [each for each in others if _cores_of(each.pid) & _cores_of(pid)][:MAX_NAMED]

    def _scan(self) -> None:
        now, began = time.monotonic_ns(), time.thread_time_ns()
        before, elapsed = self._ticks, now - self._scanned_at
        self._ticks, busy = {}, []
        for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
            with contextlib.suppress(*proc.GONE, PermissionError):
                stat = proc.stat(pid)
                ticks = self._ticks[pid, stat.start_ticks] = stat.cpu_ticks
                cores = ticks_to_time(ticks - before.get((pid, stat.start_ticks), ticks)) / elapsed
                if (
                    cores >= LEAST_CORES
                    and elapsed < LONGEST_INTERVAL
                    and stat.name != SAMPLER_NAME
                ):
                    busy.append(Neighbor(pid, stat.name, round(cores, 1)))
        self._busy = sorted(busy, key=lambda each: -each.cores)
        self._scanned_at = now
        self._next_scan = now + max(LEAST_INTERVAL, int((time.thread_time_ns() - began) / COST))


def _cores_of(pid: int) -> set[int]:
    try:
        return os.sched_getaffinity(pid)
    except OSError:
        return set()

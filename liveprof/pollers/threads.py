"""Polls each thread's time on a core and in the run queue."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass

from liveprof.linux import proc
from liveprof.linux.memory import Memory
from liveprof.pollers import thread_origin
from liveprof.protocol import merging
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events.core import Thread, ThreadEnded, ThreadTimes
from liveprof.protocol.schema import Event

# What tells the members of a pool apart: "ThreadPoolExecutor-0_3", "Thread-7 (work)".
_SERIAL_NUMBER = re.compile(r"[-_ :/#]*\d+(?=( \(.*\))?$)")
_SWITCHES = ("voluntary_ctxt_switches", "nonvoluntary_ctxt_switches")


def ticks_to_time(ticks: int) -> int:
    return ticks * SECOND // os.sysconf("SC_CLK_TCK")


def group_of(name: str) -> str:
    return _SERIAL_NUMBER.sub("", name, count=1) or name


@dataclass
class _ThreadStats:
    totals: ThreadTimes
    inner_tid: int
    kernel_name: str
    cpus: frozenset[int]


class ThreadPoller:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._stats: dict[int, _ThreadStats] = {}
        self._definitions: dict[int, Thread] = {}
        self._pools: dict[int, str] = {}
        self._pool_unknown: set[int] = set()
        self._has_schedstat = os.path.exists(proc.path(pid, "schedstat"))

    @property
    def cpus(self) -> int:
        """The CPUs that any thread may use. OpenMP may have pinned each thread to another core."""
        return len(frozenset().union(*(stats.cpus for stats in self._stats.values())))

    @property
    def inner_tids(self) -> frozenset[int]:
        return frozenset(stats.inner_tid for stats in self._stats.values())

    def poll(self, python_names: Mapping[int, str], granted: Memory | None) -> list[Event]:
        """Returns the changes since the last poll. `python_names` is keyed by inner tid."""
        before, self._stats = self._stats, self._read_all()
        events: list[Event] = [ThreadEnded(tid) for tid in before if tid not in self._stats]
        self._find_pools(before, granted)

        previous_definitions = self._definitions
        self._definitions = {tid: self._define(tid, python_names) for tid in self._stats}
        for tid, stats in self._stats.items():
            if self._definitions[tid] != previous_definitions.get(tid):
                events.append(self._definitions[tid])
            if tid not in before:
                events.append(stats.totals)
            elif stats.totals != before[tid].totals:
                events.append(_change(before[tid].totals, stats.totals))
        return events

    def to_keyframe(self) -> list[Event]:
        return [*self._definitions.values(), *(each.totals for each in self._stats.values())]

    def _read_all(self) -> dict[int, _ThreadStats]:
        stats_by_tid = {}
        for tid in proc.tids(self._pid):
            try:
                stats_by_tid[tid] = self._read(tid)
            except proc.GONE:
                continue
        return stats_by_tid

    def _read(self, tid: int) -> _ThreadStats:
        waiting: int | None = None
        if self._has_schedstat:
            running, waiting = map(int, proc.read(self._pid, "schedstat", tid).split()[:2])
            # Most threads of a server sleep, and their status is the costly file to read.
            last = self._stats.get(tid)
            if last and last.totals[1:3] == (running, waiting) and last.totals.state == "S":
                return last
        else:
            running = ticks_to_time(proc.stat(self._pid, tid).cpu_ticks)
        status = proc.status(self._pid, tid)
        voluntary, forced = (
            int(status[name]) if status.keys() >= {*_SWITCHES} else None for name in _SWITCHES
        )
        state = status.get("State") or proc.stat(self._pid, tid).state
        return _ThreadStats(
            totals=ThreadTimes(tid, running, waiting, voluntary, forced, state[0]),
            inner_tid=proc.namespace_ids(status)[-1],
            kernel_name=status.get("Name") or proc.stat(self._pid, tid).name,
            cpus=proc.parse_cpu_list(status.get("Cpus_allowed_list", "")),
        )

    def _find_pools(self, before: Mapping[int, _ThreadStats], granted: Memory | None) -> None:
        self._pools = {tid: pool for tid, pool in self._pools.items() if tid in self._stats}
        new = self._stats.keys() - before.keys() - {self._pid}
        # Each thread is tried twice, because one that has not run yet shows no start function.
        if asked := (new | self._pool_unknown) & self._stats.keys():
            if (pools := thread_origin.pools_of(self._pid, asked, granted)) is None:
                self._pool_unknown = asked  # The shim may yet open the memory for us.
                return
            self._pools |= pools
        self._pool_unknown = new - self._pools.keys()

    def _define(self, tid: int, python_names: Mapping[int, str]) -> Thread:
        stats = self._stats[tid]
        if tid == self._pid:
            return Thread(tid, stats.inner_tid, "main", "main")
        name = python_names.get(stats.inner_tid) or self._pools.get(tid) or stats.kernel_name
        main = self._stats.get(self._pid)
        # An unnamed thread has the program's name, in which digits are not a serial number.
        is_unnamed = main is not None and name == main.kernel_name
        return Thread(tid, stats.inner_tid, name, name if is_unnamed else group_of(name))


def _change(old: ThreadTimes, new: ThreadTimes) -> ThreadTimes:
    if new.running < old.running:  # The id now belongs to another thread.
        return new
    return merging.difference(old, new)

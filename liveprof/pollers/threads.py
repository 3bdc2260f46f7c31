"""Samples each thread's time on a core and in the run queue."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass

from liveprof.linux import proc
from liveprof.pollers import thread_origin
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events import Thread, ThreadEnded, ThreadTimes
from liveprof.protocol.schema import Event

# What tells the members of a pool apart: "ThreadPoolExecutor-0_3", "Thread-7 (work)".
_SERIAL_NUMBER = re.compile(r"[-_ :/#]*\d+(?=( \(.*\))?$)")
_SWITCHES = ("voluntary_ctxt_switches", "nonvoluntary_ctxt_switches")


def ticks_to_time(ticks: int) -> int:
    return ticks * SECOND // os.sysconf("SC_CLK_TCK")


def group_of(name: str) -> str:
    return _SERIAL_NUMBER.sub("", name, count=1) or name


@dataclass
class _Reading:
    totals: ThreadTimes
    inner_tid: int
    kernel_name: str
    cpus: frozenset[int]


class ThreadPoller:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._readings: dict[int, _Reading] = {}
        self._definitions: dict[int, Thread] = {}
        self._pools: dict[int, str] = {}
        self._unplaced: set[int] = set()
        self._has_schedstat = os.path.exists(proc.path(pid, "schedstat"))

    @property
    def cpus(self) -> int:
        """Of all threads together: OpenMP may have pinned each to a different core."""
        return len(frozenset().union(*(reading.cpus for reading in self._readings.values())))

    @property
    def inner_tids(self) -> frozenset[int]:
        return frozenset(reading.inner_tid for reading in self._readings.values())

    def sample(self, python_names: Mapping[int, str]) -> list[Event]:
        """The changes since the last sample. `python_names` goes by inner tid."""
        before, self._readings = self._readings, self._read_all()
        events: list[Event] = [ThreadEnded(tid) for tid in before if tid not in self._readings]
        self._place_new_threads(before)

        previous_definitions = self._definitions
        self._definitions = {tid: self._define(tid, python_names) for tid in self._readings}
        for tid, reading in self._readings.items():
            if self._definitions[tid] != previous_definitions.get(tid):
                events.append(self._definitions[tid])
            if tid not in before:
                events.append(reading.totals)
            elif reading.totals != before[tid].totals:
                events.append(_change(before[tid].totals, reading.totals))
        return events

    def restate(self) -> list[Event]:
        return [*self._definitions.values(), *(each.totals for each in self._readings.values())]

    def _read_all(self) -> dict[int, _Reading]:
        readings = {}
        for tid in proc.tids(self._pid):
            try:
                readings[tid] = self._read(tid)
            except proc.GONE:
                continue
        return readings

    def _read(self, tid: int) -> _Reading:
        waiting: int | None = None
        if self._has_schedstat:
            running, waiting = map(int, proc.read(self._pid, "schedstat", tid).split()[:2])
            # Most threads of a server sleep, and their status is the costly file to read.
            last = self._readings.get(tid)
            if last and last.totals[1:3] == (running, waiting) and last.totals.state == "S":
                return last
        else:
            running = ticks_to_time(proc.stat(self._pid, tid).cpu_ticks)
        status = proc.status(self._pid, tid)
        voluntary, forced = (
            int(status[name]) if status.keys() >= {*_SWITCHES} else None for name in _SWITCHES
        )
        state = status.get("State") or proc.stat(self._pid, tid).state
        return _Reading(
            totals=ThreadTimes(tid, running, waiting, voluntary, forced, state[0]),
            inner_tid=proc.namespace_ids(status)[-1],
            kernel_name=status.get("Name") or proc.stat(self._pid, tid).name,
            cpus=proc.parse_cpu_list(status.get("Cpus_allowed_list", "")),
        )

    def _place_new_threads(self, before: Mapping[int, _Reading]) -> None:
        self._pools = {tid: pool for tid, pool in self._pools.items() if tid in self._readings}
        new = self._readings.keys() - before.keys() - {self._pid}
        # Each is looked at twice, since one that has not run yet shows nothing.
        if asked := (new | self._unplaced) & self._readings.keys():
            self._pools |= thread_origin.pools_of(self._pid, asked)
        self._unplaced = new - self._pools.keys()

    def _define(self, tid: int, python_names: Mapping[int, str]) -> Thread:
        reading = self._readings[tid]
        if tid == self._pid:
            return Thread(tid, reading.inner_tid, "main", "main")
        name = python_names.get(reading.inner_tid) or self._pools.get(tid) or reading.kernel_name
        main = self._readings.get(self._pid)
        # One that never named itself has the program's name, whose digits are no serial number.
        is_unnamed = main is not None and name == main.kernel_name
        return Thread(tid, reading.inner_tid, name, name if is_unnamed else group_of(name))


def _change(old: ThreadTimes, new: ThreadTimes) -> ThreadTimes:
    if new.running < old.running:  # The id now belongs to another thread.
        return new
    return new._replace(
        running=new.running - old.running,
        waiting=_growth(old.waiting, new.waiting),
        voluntary_switches=_growth(old.voluntary_switches, new.voluntary_switches),
        forced_switches=_growth(old.forced_switches, new.forced_switches),
    )


def _growth(old: int | None, new: int | None) -> int | None:
    return None if new is None else max(new - (old or 0), 0)

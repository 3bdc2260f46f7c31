"""Hears from the forked children that inherit our hooks: see `shim/src/server/heirs.h`.

Such a child is an *heir*. It is counted from its first op, and costs us little while it is young,
since its libraries and its Python are only read once it has lived for a while.
"""

import contextlib
import math
import os
import socket
import threading
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from liveprof import faults
from liveprof.attach.connect import rendezvous
from liveprof.attach.connect.counter_file import CounterFile
from liveprof.attach.connect.subscription import RequestError, Subscription
from liveprof.linux import proc
from liveprof.linux.process import ProcessHandle, Program
from liveprof.log import LOG
from liveprof.monitor.process.instrumentation import Rewrites
from liveprof.monitor.process.target_state import TargetState
from liveprof.pollers.threads import ticks_to_time
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events.core import Engine

YOUTH_SECONDS = 2.0
# Reading one child takes about 0.1 s of a core. After a burst of this many, they take turns.
BURST_OF_READINGS = 32
SECONDS_PER_READING = 3.0
_TICK = SECOND // 100  # The kernel rounds a process's start down to this.
_GONE = -1  # No process has started at this time.


@dataclass(frozen=True)
class Ancestor:
    """The process whose lease a child has inherited, over any number of forks."""

    program: Program
    state: TargetState
    clock_offset: int
    filters: tuple[str | None, ...]


@dataclass(frozen=True)
class Heir:
    process: ProcessHandle  # It may have ended already.
    ancestor: Ancestor
    connection: socket.socket
    counter_file: CounterFile | None

    @property
    def engines(self) -> list[Engine]:
        return [each for each in self.ancestor.state.adapter_events() if isinstance(each, Engine)]

    def as_gone(self) -> "Heir":
        return replace(self, process=ProcessHandle(self.process.pid, _GONE))

    def turn_away(self) -> None:
        """The child then takes its hooks off."""
        self.connection.close()
        if self.counter_file:
            self.counter_file.close()


class ForkChannels:
    """Those of all the processes on one host. Each has a thread, which calls `on_heir`."""

    def __init__(self, on_heir: Callable[[Heir], None]) -> None:
        self._on_heir = on_heir
        # By the link of a descriptor for the children's end.
        self._channels: dict[str, tuple[socket.socket, Ancestor]] = {}
        self._threads: list[threading.Thread] = []
        self._lock = threading.Lock()
        self._is_closed = False
        self._readings_paid_until = 0.0
        self.rewrites: Rewrites = {}

    def open(self, subscription: Subscription, program: Program, state: TargetState) -> None:
        """If the shim cannot open one, its forks are found and entered like any worker."""
        with contextlib.suppress(RequestError, OSError):
            channel, inode = subscription.open_fork_channel()
            channel.setblocking(True)
            link, ancestor = (
                f"socket:[{inode}]",
                Ancestor(program, state, subscription.clock_offset, _filters_of(program.process)),
            )
            with self._lock:
                if self._is_closed or link in self._channels:
                    channel.close()
                    return
                self._channels[link] = (channel, ancestor)
                self._threads = [each for each in self._threads if each.is_alive()]
                self._threads.append(faults.start_thread("forks", self._listen, link))

    def close(self) -> None:
        """Returns once the heirs that have announced themselves are passed on. No more can."""
        with self._lock:
            self._is_closed = True
            for channel, _ in self._channels.values():
                channel.shutdown(socket.SHUT_RDWR)
        for thread in self._threads:
            thread.join()

    def will_hear_from(self, process: ProcessHandle, engines: Collection[str]) -> bool:
        """Whether this is a child whose hooks, for all these engines, wait for its first op."""
        ancestor = self._ancestor_of(process)
        if not ancestor:
            return False
        # A child has only the hooks that were on at its fork, and uses none in a new sandbox.
        hooked_since, started = ancestor.state.hooked_since, ticks_to_time(process.start_ticks)
        has_hooks = all(hooked_since.get(each, math.inf) <= started + _TICK for each in engines)
        return has_hooks and _filters_of(process) == ancestor.filters

    def is_young_heir(self, process: ProcessHandle) -> bool:
        age = time.clock_gettime_ns(time.CLOCK_BOOTTIME) - ticks_to_time(process.start_ticks)
        return age < YOUTH_SECONDS * SECOND and self._ancestor_of(process) is not None

    def may_read_an_heir(self) -> bool:
        """Takes a turn, if one is free."""
        with self._lock:
            paid_until = max(self._readings_paid_until, time.monotonic())
            if paid_until > time.monotonic() + BURST_OF_READINGS * SECONDS_PER_READING:
                return False
            self._readings_paid_until = paid_until + SECONDS_PER_READING
            return True

    def _ancestor_of(self, process: ProcessHandle) -> Ancestor | None:
        if channels := self._channels.copy():
            with contextlib.suppress(OSError):
                for link in channels.keys() & proc.descriptors(process.pid).values():
                    return channels[link][1]
        return None

    def _pass_on(self, heir: Heir) -> None:
        try:
            self._on_heir(heir)
        except OSError as error:
            LOG.warning("pid %d cannot be watched: %s", heir.process.pid, error)
            heir.turn_away()

    def _listen(self, link: str) -> None:
        channel, ancestor = self._channels[link]
        try:
            while (message := socket.recv_fds(channel, 1, 2))[0]:
                if heir := _heir_from(message[1], ancestor):
                    self._pass_on(heir)
        except OSError as error:
            LOG.warning("forks are no longer heard from: %s", error)
        finally:
            with self._lock:
                del self._channels[link]
                channel.close()


def _filters_of(process: ProcessHandle) -> tuple[str | None, ...]:
    status = proc.status(process.pid)
    return status.get("Seccomp"), status.get("Seccomp_filters")


def _heir_from(descriptors: list[int], ancestor: Ancestor) -> Heir | None:
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    counter_file = None
    for descriptor in descriptors[1:]:
        with contextlib.suppress(OSError):
            counter_file = CounterFile(descriptor)
    if not descriptors:  # We have none to spare.
        return None
    connection = socket.socket(fileno=descriptors[0])
    connection.setblocking(True)
    pid, _ = rendezvous.peer_of(connection)
    return Heir(_handle_of(pid, ancestor), ancestor, connection, counter_file)


def _handle_of(pid: int, ancestor: Ancestor) -> ProcessHandle:
    """A child that has called exec since is another program, so it counts as gone."""
    with contextlib.suppress(OSError):
        stat, first = proc.stat(pid), ancestor.program.first_stat
        if not (first and stat.has_other_layout_than(first)):
            return ProcessHandle(pid, stat.start_ticks)
    return ProcessHandle(pid, _GONE)

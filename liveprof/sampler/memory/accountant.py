"""The sampler's thread that measures memory. A walk takes far longer than a round of stacks."""

import contextlib
import threading
import time
from collections import deque
from dataclasses import dataclass

from liveprof import faults
from liveprof.cpython.heap import UnreadableError
from liveprof.linux import resident
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events.memory import GgmlBuffer
from liveprof.protocol.schema import Event
from liveprof.sampler.memory.pace import Allowance, MeasuringPace
from liveprof.sampler.memory.process_memory import ProcessMemory
from liveprof.walker.walk import HeapWalker

POLL_SECONDS = 0.5
MOST_BUDGETS = 4  # More processes than this share their budgets. Forks count apart.
RESERVE, RESERVE_OF_FORK, RESERVE_FOR_FULL_WALKS = SECOND // 2, SECOND // 5, 2 * SECOND
# Its Python may still be found in this time, and most forks are gone by then.
SETTLING = 2 * SECOND


@dataclass
class _Watched:
    memory: ProcessMemory
    pace: MeasuringPace
    settled_at: int
    is_paused: bool = False
    is_asked: bool = False


class Accountant:
    """Its public methods are for the sampler's main thread, and return at once.

    Half of the budget is for the walks of the program, and half for full ones.
    """

    def __init__(self, budget: float) -> None:
        self._budget = budget
        self._watched: dict[int, _Watched] = {}  # By source.
        self._full_walks = Allowance(RESERVE_FOR_FULL_WALKS, time.monotonic_ns())
        self._settled: set[int] = set()
        self._wake = threading.Event()
        self.results: deque[tuple[int, list[Event]]] = deque()
        self.fault: str | None = None
        faults.start_thread("accountant", self._run)

    def watch(self, source: int, pid: int) -> None:
        now = time.monotonic_ns()
        with contextlib.suppress(OSError):
            memory = ProcessMemory(pid)
            reserve = RESERVE_OF_FORK if memory.forked_from else RESERVE
            pace = MeasuringPace(self._budget, reserve, now)
            self._watched[source] = _Watched(memory, pace, now + SETTLING)

    def use_walker(self, source: int, walker: HeapWalker) -> None:
        if watched := self._watched.get(source):
            watched.memory.walker, watched.pace.has_news = walker, True
            if not self._parent_of(watched):
                watched.settled_at = 0
                self._wake.set()

    def set_buffers(self, source: int, buffers: list[GgmlBuffer]) -> None:
        if watched := self._watched.get(source):
            watched.memory.buffers, watched.pace.has_news = buffers, True

    def set_paused(self, source: int, is_paused: bool) -> None:
        if watched := self._watched.get(source):
            watched.is_paused = is_paused

    def forget(self, source: int) -> None:
        self._watched.pop(source, None)

    def measure_all_now(self) -> None:
        for each in list(self._watched.values()):
            each.is_asked = True
        self._wake.set()

    def _run(self) -> None:
        try:
            while True:
                self._wake.wait(POLL_SECONDS * min(1 / self._budget, 1))
                self._wake.clear()
                self._take_round()
        except Exception as error:
            self.fault = faults.describe(error)

    def _take_round(self) -> None:
        now = time.monotonic_ns()
        settled = {n: each for n, each in self._watched.copy().items() if each.settled_at <= now}
        forks = sum(bool(each.memory.forked_from) for each in settled.values())
        share = self._budget / 200
        self._full_walks.accrue(share * min(len(settled), MOST_BUDGETS), now)
        for source, each in settled.items():
            peers = forks if each.memory.forked_from else len(settled) - forks
            each.pace.allowance.accrue(share * min(MOST_BUDGETS / peers, 1), now)
            # Each process's share of the pages that they have in common has changed.
            each.pace.has_news |= settled.keys() != self._settled
            try:
                self._measure_if_due(source, each)
            except OSError:
                self.forget(source)
        self._settled = {*settled}

    def _measure_if_due(self, source: int, watched: _Watched) -> None:
        memory, pace = watched.memory, watched.pace
        size = resident.resident(memory.pid).total + memory.size_on_gpus()
        may_be_full = memory.lacks_first_full_walk or self._full_walks.is_left
        is_full = memory.wants_full_walk and may_be_full
        pace.has_news |= is_full
        is_asked = watched.is_asked
        if not is_asked and (watched.is_paused or not pace.is_due(size, time.monotonic_ns())):
            return
        began = time.thread_time_ns()
        if parent := self._parent_of(watched):
            memory.compare_with_parent(parent.memory)
        with contextlib.suppress(UnreadableError):  # Its Python is starting or exiting.
            events = memory.measure(
                is_in_job=len(self._watched) > 1,
                parents_excess=self._parents_excess(watched),
                is_full=is_full or is_asked,
                is_asked=is_asked,
            )
            self.results.append((source, events))
            watched.is_asked &= not is_asked
        cost = time.thread_time_ns() - began
        if not is_asked:
            (self._full_walks if is_full else pace.allowance).spend(cost)
        pace.note(size, 0 if is_full or is_asked else cost, time.monotonic_ns())

    def _parent_of(self, watched: _Watched) -> _Watched | None:
        everyone = self._watched.copy().values()
        return next((e for e in everyone if e.memory.pid == watched.memory.forked_from), None)

    def _parents_excess(self, watched: _Watched) -> int | None:
        """One fork's part of what its parent is charged beyond its PSS."""
        pid = watched.memory.forked_from
        siblings = sum(each.memory.forked_from == pid for each in self._watched.copy().values())
        if not (pid and (parent := self._parent_of(watched))):
            # Forks that have no parent to charge share its pages among them.
            return 0 if pid and siblings > 1 else None
        if self._parent_of(parent) or not (sharing := resident.sharing(pid)):
            return 0
        with contextlib.suppress(OSError):
            excess = resident.resident(pid).anonymous - sharing.proportional.anonymous
            return max(excess, 0) // max(siblings, 1)
        return 0

"""The threads of a process that are worth sampling: those that run Python, or have run an op."""

import contextlib

from liveprof.cpython.heap import WORD, UnreadableError
from liveprof.cpython.interpreter import Interpreter, PythonThread
from liveprof.linux import proc
from liveprof.protocol.clock import SECOND
from liveprof.sampler.thread_sampler import Target, ThreadSampler

RELIST_INTERVAL = SECOND


class ThreadList:
    def __init__(self, target: Target, python: Interpreter | None) -> None:
        self._target, self._python = target, python
        self._newest_at = python.address_of_newest_thread() if python else 0
        self._newest = b""
        self._next_listing = 0
        self._is_in_namespace = len(proc.namespace_ids(proc.status(target.pid))) > 1
        self._inner_tids: dict[int, int] = {}  # By our own tid for each.
        self.by_inner_tid: dict[int, ThreadSampler] = {}

    def close(self) -> None:
        for inner_tid in list(self.by_inner_tid):
            self.remove(inner_tid)

    def remove(self, inner_tid: int) -> None:
        self.by_inner_tid.pop(inner_tid).close()

    def relist_soon(self) -> None:
        self._next_listing = 0

    def refresh(self, now: int) -> None:
        newest = self._python.read(self._newest_at, WORD) if self._python else b""
        if newest != self._newest or now >= self._next_listing:
            with contextlib.suppress(UnreadableError):
                self._list(now, has_changed=newest != self._newest)
                self._newest = newest

    def _list(self, now: int, *, has_changed: bool) -> None:
        threads = self._python.threads() if self._python else []
        # They are newest first, so a thread that has 2 states is sampled by its first.
        pythons: dict[int, PythonThread] = {each.inner_tid: each for each in threads}
        slots = self._target.counter_file.slots() if self._target.counter_file else {}
        wanted, tids = pythons.keys() | slots.keys(), self._tids_by_inner()
        for inner_tid in self.by_inner_tid.keys() - (wanted & tids.keys()):
            self.remove(inner_tid)
        for inner_tid in sorted(wanted & tids.keys()):
            if not (thread := self.by_inner_tid.get(inner_tid)):
                thread = ThreadSampler(self._target, tids[inner_tid], inner_tid, now)
                thread.is_ours = self._is_the_shims(thread.tid)
                self.by_inner_tid[inner_tid] = thread
            thread.python, thread.slot = pythons.get(inner_tid), slots.get(inner_tid)
        # A new thread's state has its id only once that thread has begun to run.
        is_starting = has_changed and (0 in pythons or len(pythons) < len(threads))
        self._next_listing = now if is_starting else now + RELIST_INTERVAL

    def _is_the_shims(self, tid: int) -> bool:
        """One of them takes the GIL, to connect spans. Other threads have the program's name."""
        with contextlib.suppress(*proc.GONE):
            name, programs = (proc.read(self._target.pid, "comm", each) for each in (tid, None))
            return name.startswith("liveprof") and name != programs
        return False

    def _tids_by_inner(self) -> dict[int, int]:
        pid, known = self._target.pid, self._inner_tids
        if not self._is_in_namespace:
            return {tid: tid for tid in proc.tids(pid)}
        self._inner_tids = {}
        for tid in proc.tids(pid):
            with contextlib.suppress(*proc.GONE):
                inner_tid = known.get(tid) or proc.namespace_ids(proc.status(pid, tid))[-1]
                self._inner_tids[tid] = inner_tid
        return {inner_tid: tid for tid, inner_tid in self._inner_tids.items()}

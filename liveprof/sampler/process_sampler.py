"""Samples all the threads of one process, round by round, and turns that into events."""

import contextlib
import functools
import re
import time
from collections import Counter
from collections.abc import Mapping

from liveprof.analysis.model.places import is_users_file
from liveprof.attach.connect.counter_file import CounterFile
from liveprof.cpython.heap import UnreadableError
from liveprof.cpython.interpreter import Interpreter
from liveprof.cpython.locks import Locks
from liveprof.cpython.stacks import StackReader
from liveprof.engines.jax import JaxAdapter
from liveprof.engines.torch.flight_recorder import FlightRecorderReader
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events import stacks as s
from liveprof.protocol.events.collectives import PendingCollective
from liveprof.protocol.schema import Event
from liveprof.sampler import source_text
from liveprof.sampler.gc_timer import GcTimer
from liveprof.sampler.idle_gaps import IdleGaps
from liveprof.sampler.jax_compiles import JaxCompiles
from liveprof.sampler.loop_stalls import BETWEEN_CALLBACKS, LoopStallTimer
from liveprof.sampler.stack_table import StackTable
from liveprof.sampler.thread_list import ThreadList
from liveprof.sampler.thread_sampler import Sample, Target, ThreadSampler
from liveprof.sampler.timeline import Timeline

RECHECK_INTERVAL = SECOND // 2
LONGEST_ROUND = 3 * SECOND  # After a longer gap, the sampler itself was held up.
STALL = 2 * SECOND  # A stall is only looked into once it has lasted this long.
REREAD_INTERVAL = 5 * SECOND

_TAKING_A_LOCK = re.compile(r"^with\b|\.acquire\(")
_SERIALIZING = re.compile(r"(?i:pickle|pkl|json|marshal)\w*\.(load|dump)s?\(")
# Other libraries take locks to wait for work.
_PLAIN_LOCKERS = re.compile(r"/logging/__init__\.py$|<frozen importlib")


class ProcessSampler:
    """Times are on the monotonic clock. Once the process has gone, its methods raise OSError."""

    def __init__(self, pid: int, python: Interpreter | None, first_id: int, now: int) -> None:
        reader, locks = (StackReader(python), Locks(python)) if python else (None, None)
        self._target = Target(pid, StackTable(first_id), reader, locks)
        self._threads = ThreadList(self._target, python)
        self._python = python
        self._flight_recorder: FlightRecorderReader | None = None
        self._read_line = functools.lru_cache(64)(
            functools.partial(source_text.in_process, pid, python)
        )
        self._timeline = Timeline()
        self._idle_gaps = IdleGaps()
        self._gc_timer = GcTimer()
        self._stalls = LoopStallTimer()
        self._gil_holds: Counter[tuple[int, int]] = Counter()
        self._counts: Counter[str] = Counter()
        self._time = self._next_recheck = now
        self._clock_offset = 0
        self._collective_count, self._next_reread = -1, 0
        self._collectives: list[Event] = []
        self.jax_compiles: JaxCompiles | None = None
        self.set_libraries(python.libraries if python else {})

    def close(self) -> None:
        self._threads.close()
        self.use_counter_file(None, 0)

    def use_counter_file(self, file: CounterFile | None, clock_offset: int) -> None:
        """`clock_offset` turns the target's monotonic time into ours."""
        if self._target.counter_file:
            self._target.counter_file.close()
        self._target.counter_file, self._clock_offset = file, clock_offset
        self._threads.relist_soon()

    def set_libraries(self, libraries: Mapping[str, int]) -> None:
        """An engine may be imported after sampling has begun."""
        if self._python:
            self._python.libraries = libraries
            self._flight_recorder = FlightRecorderReader(self._python)
            if not self.jax_compiles and any(map(JaxAdapter.library.search, libraries)):
                self.jax_compiles = JaxCompiles(self._python)

    def skip_to(self, now: int) -> None:
        """The time until now belongs to no sample."""
        self._time = now

    @property
    def next_gc_poll(self) -> int | None:
        return self._gc_timer.next_poll

    def poll_gc(self, now: int) -> bool:
        is_collecting = bool(self._target.locks and self._target.locks.is_collecting())
        self._gc_timer.note(is_collecting, now)
        return is_collecting

    def take_round(self, now: int) -> None:
        start = max(self._time, now - LONGEST_ROUND)
        self._time = now
        self._threads.refresh(now)
        if now >= self._next_recheck and self._target.reader:
            self._target.reader.recheck_codes()
            self._next_recheck = now + RECHECK_INTERVAL
        is_collecting, holder, waiters = self.poll_gc(now), None, 0
        instant, samples = time.monotonic_ns(), []
        for tid, (stack, state, holds_gil, callback) in self._sample_threads(now):
            if holds_gil and is_collecting and self._gc_timer.tid in (0, tid):
                if not self._gc_timer.tid:
                    self._gc_timer.begin(tid, stack, now, now - start)
                state = s.COLLECTING if state == s.PYTHON else state
            elif holds_gil:
                holder = (tid, stack)
            waiters += state == s.GIL_WAIT
            self._timeline.add(tid, stack, state, start, now, callback == BETWEEN_CALLBACKS)
            if stack != s.UNREAD:
                self._stalls.note(tid, callback, stack, state, now - start)
            samples.append((tid, stack, state))
        self._note_compiles(now - start, now)
        self._idle_gaps.add_round(instant, now - start, samples)
        if holder and waiters:
            self._gil_holds[holder] += waiters * (now - start)
        counts = self._counts
        counts["duration"] += now - start
        counts["rounds"] += 1

    def _note_compiles(self, duration: int, now: int) -> None:
        for each in self._threads.by_inner_tid.values():
            if self.jax_compiles and each.python and each.last.stack != s.UNREAD:
                self.jax_compiles.note(each.python.state, each.frames, duration, now)

    def _sample_threads(self, now: int) -> list[tuple[int, Sample]]:
        samples = []
        for inner_tid, thread in list(self._threads.by_inner_tid.items()):
            if thread.is_ours:
                continue
            try:
                sample = thread.sample(now)
            except (ProcessLookupError, FileNotFoundError):
                self._threads.remove(inner_tid)
                self._stalls.note(thread.tid, None, s.UNREAD, s.STOPPED, 0)
                continue
            if sample.stack == s.UNREAD:
                self._counts["dropped"] += 1
                self._threads.relist_soon()
            if not thread.is_ours:
                samples.append((thread.tid, sample))
        self._counts["samples"] += len(samples)
        return samples

    def take_events(self, cost: int = 0) -> list[Event]:
        """All that has been seen since the last call. This works even if the process has gone."""
        counts, table, now = self._counts, self._target.table, self._time
        if not counts["rounds"]:
            return []
        counts["cost"] = cost
        counts["shortened"], table.shortened = table.shortened, 0
        threads = [each for each in self._threads.by_inner_tid.values() if not each.is_ours]
        events: list[Event] = [
            s.SampleRounds(*(counts[field] for field in s.SampleRounds._fields)),
            *table.take_definitions(),
            *self._events_of_spans(counts["duration"] // counts["rounds"] // 2),
            *self._timeline.take_times(now),
            *(s.GilHold(*holder, waited) for holder, waited in self._gil_holds.items()),
            *self._gc_timer.take_events(),
            *self._stalls.take_events(),
            *(self._level_of(thread, now) for thread in threads),
            *self._pending_collectives(now),
        ]
        counts.clear()
        self._gil_holds.clear()
        return events

    def _events_of_spans(self, half_round: int) -> list[Event]:
        if not (file := self._target.counter_file):
            return []
        ended = [e._replace(start=e.start + self._clock_offset) for e in file.ended_spans()]
        threads = self._threads.by_inner_tid
        tids = {inner_tid: each.tid for inner_tid, each in threads.items()}
        with_ops = {each.tid for each in threads.values() if each.slot}
        with_python = {each.tid for each in threads.values() if each.python}
        spans, gaps = (e for e in ended if e.op), (e for e in ended if not e.op)
        return [
            *self._timeline.sampled_calls(spans, tids, with_python, half_round, self._time),
            *self._idle_gaps.events(gaps, with_ops, time.monotonic_ns()),
        ]

    def _level_of(self, thread: ThreadSampler, now: int) -> s.ThreadStack:
        stack, state, holds_gil, _ = thread.last
        stalled = now - thread.progressed_at
        is_taking_lock = state == s.LOCK_WAIT and stalled >= STALL and self._is_taking_lock(thread)
        state = s.COLLECTING if thread.tid == self._gc_timer.tid and holds_gil else state
        is_serializing = holds_gil and stalled >= STALL and self._is_serializing(thread)
        return s.ThreadStack(
            thread.tid,
            stack,
            state,
            holds_gil,
            stalled,
            is_taking_lock,
            is_serializing,
            thread.waits_without_timeout,
        )

    def _is_serializing(self, thread: ThreadSampler) -> bool:
        """`pickle` is written in C, so no frame shows it."""
        lines = (self._read_line(each.file, each.line) for each in thread.frames[:1])
        return any(_SERIALIZING.search(line or "") for line in lines)

    def _is_taking_lock(self, thread: ThreadSampler) -> bool:
        """To the kernel, a deadlock looks like a wait for work. The line tells them apart."""
        for frame in thread.frames[:1]:
            if is_users_file(frame.file):
                return bool(_TAKING_A_LOCK.search(self._read_line(frame.file, frame.line) or ""))
            return bool(_PLAIN_LOCKERS.search(frame.file))
        return False

    def _pending_collectives(self, now: int) -> list[Event]:
        """The whole recorder takes long to read, so that waits until it has stopped growing."""
        if not self._flight_recorder:
            return []
        with contextlib.suppress(UnreadableError):
            if (count := self._flight_recorder.count()) != self._collective_count:
                self._collective_count, self._collectives = count, []
                self._next_reread = now + STALL
            elif count and now >= self._next_reread:
                self._collectives = self._flight_recorder.events()
                self._next_reread = now + REREAD_INTERVAL
        since_reading = now - (self._next_reread - REREAD_INTERVAL)
        return [
            each._replace(age=(each.age or 0) + since_reading)
            if isinstance(each, PendingCollective)
            else each
            for each in self._collectives
        ]

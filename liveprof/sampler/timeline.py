"""The recent samples of a process's threads in order, and what they show of its slowest calls."""

import random
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass

from liveprof.attach.connect.counter_file import EndedSpan
from liveprof.protocol.events import stacks as s
from liveprof.protocol.events.stacks import SampledCall, StackTime

RUNS_KEPT = 4096  # For each thread. That is over a minute, even if every sample differs.
SLOWEST_PER_TICK = 3
SPANS_PER_TICK = 8  # Those with the longest calls.
STACKS_PER_CALL = 32
LEAST_WORK = 0.5  # Of a call, for another thread to be taken for the one that did it.

_AT_WORK = (s.PYTHON, s.NATIVE, s.COLLECTING, s.DISK_WAIT)


@dataclass(slots=True)
class _Run:
    """Equal samples in a row."""

    stack: int
    state: str
    start: int
    end: int


class Timeline:
    def __init__(self) -> None:
        self._runs: dict[int, deque[_Run]] = defaultdict(lambda: deque(maxlen=RUNS_KEPT))
        self._sent_until = 0
        self._idle_loops: set[int] = set()  # The stacks of event loops between their callbacks.

    def add(
        self, tid: int, stack: int, state: str, start: int, end: int, is_idle_loop: bool = False
    ) -> None:
        if is_idle_loop:
            self._idle_loops.add(stack)
        runs = self._runs[tid]
        if runs and (last := runs[-1]).end == start and last.stack == stack and last.state == state:
            last.end = end
        else:
            runs.append(_Run(stack, state, start, end))

    def take_times(self, now: int) -> list[StackTime]:
        """All since the last call. Threads that had no sample in that time are forgotten."""
        since, self._sent_until = self._sent_until, now
        for tid in [tid for tid, runs in self._runs.items() if runs[-1].end <= since]:
            del self._runs[tid]
        return [row for tid in self._runs for row in self._between(tid, since, now)]

    def sampled_calls(
        self,
        spans: Iterable[EndedSpan],
        tids: Mapping[int, int],
        with_python: Set[int],
        half_round: int,
        now: int,
    ) -> Iterator[SampledCall]:
        """The spans' starts must be on our clock. `tids` has our id for each inner one."""
        by_op: dict[int, list[EndedSpan]] = defaultdict(list)
        for span in sorted(spans, key=lambda each: -each.duration):
            if tids.get(span.inner_tid) in self._runs:
                by_op[span.op].append(span)
        inner_tids = {tid: inner_tid for inner_tid, tid in tids.items()}
        for calls in list(by_op.values())[:SPANS_PER_TICK]:
            chosen = [(span, False) for span in calls[:SLOWEST_PER_TICK]]
            for span, is_typical in (*chosen, (random.choice(calls), True)):
                # A run ends at the moment of its sample, which stands for the time around it.
                start, tid = span.start - half_round, tids[span.inner_tid]
                tid = self._thread_at_work(tid, with_python, start, start + span.duration)
                times: Counter[tuple[int, str]] = Counter()
                for row in self._between(tid, start, start + span.duration):
                    times[row.stack, row.state] += row.time
                if times.total() * 2 >= span.duration:
                    kept = ((*key, time) for key, time in times.most_common(STACKS_PER_CALL))
                    stacks, states, lengths = zip(*kept, strict=True)
                    age, inner_tid = (
                        max(now - span.start - span.duration, 0),
                        inner_tids.get(tid, 0),
                    )
                    yield SampledCall(
                        span.op, span.duration, is_typical, stacks, states, lengths, age, inner_tid
                    )

    def _thread_at_work(self, loop: int, pool: Set[int], start: int, end: int) -> int:
        """A coroutine may hand its work to a pool, and its loop's samples then say nothing.

        Nothing tells which thread of the pool that is, so this takes the one that worked the most.
        """

        own = self._between(loop, start, end)
        if sum(row.time for row in own if row.stack in self._idle_loops) < LEAST_WORK * (
            end - start
        ):
            return loop

        def time_at_work(tid: int) -> int:
            rows = self._between(tid, start, end)
            return sum(row.time for row in rows if row.state in _AT_WORK)

        busiest = max([loop, *pool & self._runs.keys()], key=time_at_work)
        return busiest if time_at_work(busiest) >= LEAST_WORK * (end - start) else loop

    def _between(self, tid: int, start: int, end: int) -> list[StackTime]:
        rows = []
        for run in reversed(self._runs[tid]):
            if run.end <= start:
                break
            if (time := min(run.end, end) - max(run.start, start)) > 0:
                rows.append(StackTime(tid, run.stack, run.state, time))
        return rows[::-1]

"""Folds samples of threads into a row for each thread and each pool."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from liveprof.analysis.model.names import Names
from liveprof.analysis.model.snapshot import (
    CallInProgress,
    GroupRow,
    Origin,
    Period,
    ThreadRow,
    sum_known,
)
from liveprof.analysis.windows.counter import BatchContext, Reading, WindowedCounter, per_second
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import ProcessTimes, Thread, ThreadCalls, ThreadEnded, ThreadTimes
from liveprof.protocol.schema import Event

ENDED = "X"
ENDED_THREADS_KEPT = 256

_COUNTERS = ("running", "waiting", "voluntary_switches", "forced_switches")


class ThreadAggregator:
    def __init__(self, names: Names) -> None:
        self._names = names
        self._process: WindowedCounter[str] = WindowedCounter()
        self._counts: WindowedCounter[tuple[int, str]] = WindowedCounter()
        self._threads: dict[int, Thread] = {}
        self._latest: dict[int, ThreadTimes] = {}
        self._ended: dict[int, None] = {}  # In the order of their ends.
        self._stacks: dict[int, tuple[tuple[int, int], ...]] = {}

    def add(self, batch: Batch, moment: BatchContext) -> None:
        defined = {thread.tid: thread for thread in batch[Thread]}
        vanished = self._threads.keys() - defined.keys() if batch.keyframe else set()
        for tid in [*(each.tid for each in batch[ThreadEnded]), *sorted(vanished)]:
            self._ended.setdefault(tid)
        for tid in defined.keys() & self._ended.keys():
            self._forget(tid)  # Its id has gone to a new thread.
        while len(self._ended) > ENDED_THREADS_KEPT:
            self._forget(next(iter(self._ended)))
        self._threads |= defined

        self._latest.update((times.tid, times) for times in batch[ThreadTimes])
        self._process.record(
            moment, (pair for times in batch[ProcessTimes] for pair in times._asdict().items())
        )
        self._counts.record(
            moment,
            (
                ((times.tid, counter), getattr(times, counter) or 0)
                for times in batch[ThreadTimes]
                for counter in _COUNTERS
            ),
        )

    def restate(self, moment: BatchContext) -> Iterator[Event]:
        process, counts = (
            self._process.restated(moment.reading),
            self._counts.restated(moment.reading),
        )
        yield ProcessTimes._make(process.get(name, 0) for name in ProcessTimes._fields)
        gone = {} if moment.reading is Reading.PAST else self._ended
        yield from map(ThreadEnded, gone)
        yield from (thread for tid, thread in self._threads.items() if tid not in gone)
        for tid, latest in self._latest.items():
            if tid not in gone:
                known = [name for name in _COUNTERS if getattr(latest, name) is not None]
                totals: dict[str, Any] = {name: counts.get((tid, name), 0) for name in known}
                yield latest._replace(**totals)

    @property
    def stacks(self) -> list[ThreadCalls]:
        return [ThreadCalls(*pair) for pair in self._stacks.items()]

    def set_stacks(self, stacks: Iterable[ThreadCalls]) -> None:
        self._stacks = dict(stacks)

    def advance(self, time: int) -> None:
        self._process.advance(time)
        self._counts.advance(time)

    def _forget(self, tid: int) -> None:
        for known in (self._threads, self._latest, self._ended):
            known.pop(tid, None)
        for counter in _COUNTERS:
            self._counts.forget((tid, counter))

    def span(self, period: Period) -> int:
        return self._process[period].get("span", 0)

    def cpu(self, period: Period) -> float | None:
        times = self._process[period]
        return times.get("running", 0) / times["span"] if "span" in times else None

    def throttled(self, period: Period) -> float | None:
        times = self._process[period]
        return times.get("throttled_periods", 0) / times["periods"] if "periods" in times else None

    def rows(self, origin: Origin, period: Period) -> list[ThreadRow]:
        rows = [
            self._row(origin, period, thread)
            for tid, thread in self._threads.items()
            if tid not in self._ended or (tid, "running") in self._counts[period]
        ]
        return sorted(rows, key=lambda row: (-(row.busy or 0), row.tid))

    def _row(self, origin: Origin, period: Period, thread: Thread) -> ThreadRow:
        span = self.span(period)
        running, waiting, voluntary, forced = (
            self._counts[period].get((thread.tid, counter), 0) for counter in _COUNTERS
        )
        latest = self._latest.get(thread.tid)
        has_switches = span and latest and latest.voluntary_switches is not None
        has_ended = thread.tid in self._ended
        stack = () if has_ended else self._stacks.get(thread.inner_tid, ())
        return ThreadRow(
            origin=origin,
            tid=thread.tid,
            inner_tid=thread.inner_tid,
            name=thread.name,
            group=thread.group,
            state=ENDED if has_ended else latest.state if latest else "?",
            # The kernel adds to these in lumps, which can overfill a short span.
            busy=min(running / span, 1.0) if span else None,
            waiting=min(waiting / span, 1.0)
            if span and latest and latest.waiting is not None
            else None,
            spinning=None,
            voluntary_switches=voluntary if has_switches else None,
            forced_switches=forced if has_switches else None,
            switch_rate=per_second(voluntary + forced, span) if has_switches else None,
            stack=tuple(CallInProgress(self._names.title(op), time) for op, time in stack),
        )


def group_rows(origin: Origin, threads: list[ThreadRow]) -> list[GroupRow]:
    groups: dict[str, list[ThreadRow]] = defaultdict(list)
    for thread in threads:
        groups[thread.group].append(thread)
    rows = (
        GroupRow(
            origin=origin,
            name=name,
            threads=sum(thread.state != ENDED for thread in members) or len(members),
            busy=sum_known(thread.busy for thread in members),
            waiting=sum_known(thread.waiting for thread in members),
            spinning=sum_known(thread.spinning for thread in members),
            switch_rate=sum_known(thread.switch_rate for thread in members),
        )
        for name, members in groups.items()
    )
    return sorted(rows, key=lambda row: (-(row.busy or 0), row.name))

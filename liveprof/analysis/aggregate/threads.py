"""A row for each thread and each pool."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from liveprof.analysis.aggregate.aggregator import Aggregator
from liveprof.analysis.model.basics import Origin, sum_known
from liveprof.analysis.model.names import Names
from liveprof.analysis.model.rows.threads import CallInProgress, GroupRow, ThreadRow
from liveprof.analysis.model.snapshot import Metrics
from liveprof.analysis.windows.counter_table import CounterTables
from liveprof.analysis.windows.window import BatchContext, per_second
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import core as e
from liveprof.protocol.schema import HOOKS_SCOPE, PAST_SCOPE, PROCESS_SCOPE, Event

ENDED = "X"
ENDED_THREADS_KEPT = 256


class ThreadAggregator(Aggregator):
    def __init__(self, names: Names, tables: CounterTables) -> None:
        super().__init__(names, tables)
        self._threads: dict[int, e.Thread] = {}
        self._ended: dict[int, None] = {}  # In the order of their ends.
        self._stacks: dict[int, tuple[tuple[int, int], ...]] = {}

    def add(self, batch: Batch, context: BatchContext) -> None:
        if e.Tick in batch:
            self._stacks = dict(batch[e.ThreadCalls])
        if e.ProcessTimes not in batch:
            return
        defined = {thread.tid: thread for thread in batch[e.Thread]}
        vanished = self._threads.keys() - defined.keys() if batch.keyframe else set()
        for tid in [*(each.tid for each in batch[e.ThreadEnded]), *sorted(vanished)]:
            self._ended.setdefault(tid)
        for tid in defined.keys() & self._ended.keys():
            self._forget(tid)  # Its id has gone to a new thread.
        while len(self._ended) > ENDED_THREADS_KEPT:
            self._forget(next(iter(self._ended)))
        self._threads |= defined

    def _forget(self, tid: int) -> None:
        self._threads.pop(tid, None)
        self._ended.pop(tid, None)
        self._tables[e.ThreadTimes].forget(tid)

    def to_keyframe(self, scope: str, now: int) -> Iterator[Event]:
        if scope == PAST_SCOPE:
            yield from self._threads.values()
        elif scope == PROCESS_SCOPE:
            yield from map(e.ThreadEnded, self._ended)
            yield from (thread for tid, thread in self._threads.items() if tid not in self._ended)
        elif scope == HOOKS_SCOPE:
            yield from map(e.ThreadCalls._make, self._stacks.items())

    def fill_metrics(self, metrics: Metrics, now: int) -> Metrics:
        have_run = metrics.counters.by_key(e.ThreadTimes, "running")
        rows = [
            self._row(metrics, thread)
            for tid, thread in self._threads.items()
            if tid not in self._ended or tid in have_run
        ]
        rows.sort(key=lambda row: (-(row.busy or 0), row.tid))
        return replace(metrics, threads=tuple(rows))

    def _row(self, metrics: Metrics, thread: e.Thread) -> ThreadRow:
        latest, watched = self._tables[e.ThreadTimes].latest.get(thread.tid), metrics.watched

        def count(name: str) -> int | None:
            """None if this kernel does not tell."""
            is_known = watched and getattr(latest, name, None) is not None
            column = metrics.counters.by_key(e.ThreadTimes, name)
            return column.get(thread.tid, 0) if is_known else None

        running, waiting = count("running") or 0, count("waiting")
        voluntary, forced = count("voluntary_switches"), count("forced_switches")
        switches = sum_known((voluntary, forced))
        has_ended = thread.tid in self._ended
        stack = () if has_ended else self._stacks.get(thread.inner_tid, ())
        return ThreadRow(
            origin=metrics.origin,
            tid=thread.tid,
            inner_tid=thread.inner_tid,
            name=thread.name,
            group=thread.group,
            state=ENDED if has_ended else latest.state if latest else "?",
            # The kernel adds to these in lumps, which can overfill a short period.
            busy=min(running / watched, 1.0) if watched else None,
            waiting=None if waiting is None else min(waiting / watched, 1.0),
            voluntary_switches=voluntary,
            forced_switches=forced,
            switch_rate=None if switches is None else per_second(switches, watched),
            stack=tuple(CallInProgress(self._names.title(op), time) for op, time in stack),
        )


def group_rows(origin: Origin, threads: Iterable[ThreadRow]) -> list[GroupRow]:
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

"""Stack samples, and where each thread and each collective stands now."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from liveprof.analysis.aggregate.aggregator import Aggregator
from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.deferred import Deferred
from liveprof.analysis.model.names import Names
from liveprof.analysis.model.rows.activities import Activity
from liveprof.analysis.model.rows.stacks import (
    EARLIER_THREADS,
    GapSample,
    GilHoldRow,
    PauseRow,
    Sample,
    SlowCallRow,
    Stack,
    TailRow,
    ThreadPosition,
)
from liveprof.analysis.model.snapshot import Metrics, ProcessSnapshot
from liveprof.analysis.stacks import slow_calls, tails, time_account
from liveprof.analysis.stacks.stack_names import StackNames
from liveprof.analysis.stacks.time_account import Classifier
from liveprof.analysis.windows.counter_table import CounterTables
from liveprof.analysis.windows.window import WINDOW, BatchContext, Meaning
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import stacks as s
from liveprof.protocol.events.collectives import PendingCollective, ProcessGroup
from liveprof.protocol.events.core import CallSample
from liveprof.protocol.events.gpu import GapTime
from liveprof.protocol.schema import PAST_SCOPE, STACKS_SCOPE, Event

ENDED_THREADS_KEPT = 256

_LEVELS = (s.ThreadStack, ProcessGroup, PendingCollective)
_Kept = Mapping[int, tuple[list[s.SampledCall], ...]]  # By op: the slowest, and typical ones.


class StackAggregator(Aggregator):
    def __init__(self, names: Names, tables: CounterTables) -> None:
        super().__init__(names, tables)
        self._stacks = StackNames(names)
        self._levels: dict[Any, Sequence[Any]] = dict.fromkeys(_LEVELS, ())
        self._last_in_python: Sequence[s.ThreadStack] = ()
        self._calls = slow_calls.SlowCalls()
        self._last_sampled: dict[int, int] = {}  # A time for each tid.

    def add(self, batch: Batch, context: BatchContext) -> None:
        self._stacks.add(batch)
        is_past = context.meaning is Meaning.PAST
        is_tick = s.SampleRounds in batch and not is_past
        if is_tick or (batch.keyframe and batch.keyframe.scope == STACKS_SCOPE):
            self._levels = {kind: batch.tables.get(kind, ()) for kind in _LEVELS}
            if any(each.stack > s.NO_FRAMES for each in batch[s.ThreadStack]):
                self._last_in_python = batch[s.ThreadStack]
        for call in batch[s.SampledCall]:
            self._calls.add(call, batch.time, is_past=is_past)
        if CallSample in batch and not is_past:
            self._calls.add_op_samples(batch[CallSample], batch.time)
        self._last_sampled.update((each.tid, batch.time) for each in batch[s.StackTime])
        if is_tick and len(self._last_sampled) > 2 * ENDED_THREADS_KEPT:
            self._sum_up_ended_threads(batch.time)

    def _sum_up_ended_threads(self, now: int) -> None:
        """A server may start a thread for each request."""
        times = self._last_sampled
        ended = sorted(
            (tid for tid in times if tid and times[tid] < now - WINDOW), key=times.__getitem__
        )
        if len(ended) <= 2 * ENDED_THREADS_KEPT:
            return
        oldest = set(ended[:-ENDED_THREADS_KEPT])
        self._last_sampled = {tid: time for tid, time in times.items() if tid not in oldest}
        kind: Any
        for kind in (s.StackTime, s.GilHold, GapTime):
            table = self._tables[kind]
            rows = [row for row in table.to_keyframe(PAST_SCOPE) if row.tid in oldest]
            for row in rows:
                table.forget(row[:-1])
            summed = [row._replace(tid=EARLIER_THREADS) for row in rows]
            table.add(BatchContext(now, Meaning.PAST), summed)

    def to_keyframe(self, scope: str, now: int) -> Iterator[Event]:
        if scope == STACKS_SCOPE:
            yield from self._stacks.definitions()
            yield from (row for rows in self._levels.values() for row in rows)
        elif scope == PAST_SCOPE:
            for slowest, typical in self._calls.over(Period.TOTAL, now).values():
                yield from (*slowest, *typical)

    def fill_metrics(self, metrics: Metrics, now: int) -> Metrics:
        if not (sampled := metrics.counters.sum(s.SampleRounds, "duration")):
            return metrics
        metrics = replace(metrics, sampled=sampled)
        samples = Deferred(self._samples, metrics)
        kept = self._calls.over(metrics.period, now)
        return replace(
            metrics,
            samples=samples,
            time_account=Deferred(time_account.rows, metrics, samples),
            gap_samples=Deferred(self._gap_samples, metrics),
            gil_holds=Deferred(self._gil_holds, metrics),
            gc_pauses=Deferred(self._pauses, metrics, s.GcPauses),
            loop_stalls=Deferred(self._pauses, metrics, s.LoopStalls),
            slow_calls=Deferred(self._slow_calls, metrics, kept, now),
            tails=Deferred(self._tails, metrics, kept),
        )

    def fill_process(self, process: ProcessSnapshot) -> ProcessSnapshot:
        # An exiting Python has no frames left, so what it did before that says more.
        threads = self._last_in_python if process.ending == "exit" else ()
        return replace(
            process,
            positions=Deferred(self._positions, process, threads or self._levels[s.ThreadStack]),
            process_groups=tuple(self._levels[ProcessGroup]),
            pending_collectives=tuple(self._levels[PendingCollective]),
        )

    def _samples(self, metrics: Metrics) -> Iterator[Sample]:
        classifier, times = (
            Classifier(metrics.threads),
            metrics.counters.by_key(s.StackTime, "time"),
        )
        for (tid, stack_id, state), time in sorted(times.items()):
            stack = self._stacks.stack(stack_id)
            yield Sample(tid, stack, classifier.activity(stack, state), time)

    def _gap_samples(self, metrics: Metrics) -> Iterator[GapSample]:
        classifier, times = Classifier(metrics.threads), metrics.counters.by_key(GapTime, "time")
        for (tid, device, stack_id, state), time in sorted(times.items()):
            stack = self._stacks.stack(stack_id)
            yield GapSample(device, Sample(tid, stack, classifier.activity(stack, state), time))

    def _gil_holds(self, metrics: Metrics) -> Iterator[GilHoldRow]:
        for (tid, stack_id), waited in sorted(metrics.counters.by_key(s.GilHold, "waited").items()):
            yield GilHoldRow(tid, self._stacks.stack(stack_id), waited)

    def _pauses(self, metrics: Metrics, kind: Any) -> Iterator[PauseRow]:
        pauses, times, longest = (metrics.counters.by_key(kind, each) for each in kind._fields[1:])
        for stack_id, time in sorted(times.items()):
            stack = self._stacks.stack(stack_id)
            yield PauseRow(stack, pauses.get(stack_id, 0), time, longest.get(stack_id, 0))

    def _describer(self, metrics: Metrics) -> tails.Describe:
        classifier = Classifier(metrics.threads)

        def describe(stack_id: int, state: str) -> tuple[Stack, Activity]:
            stack = self._stacks.stack(stack_id)
            activity = classifier.activity(stack, state)
            return stack._replace(place=None) if tails.is_awaiting(
                stack, activity
            ) else stack, activity

        return describe

    def _slow_calls(self, metrics: Metrics, kept: _Kept, now: int) -> Iterator[SlowCallRow]:
        describe = self._describer(metrics)
        for _, (slowest, _) in sorted(kept.items()):
            yield from slow_calls.rows_of(slowest, metrics.origin, now, self._names, describe)

    def _tails(self, metrics: Metrics, kept: _Kept) -> Iterator[TailRow]:
        describe = self._describer(metrics)
        by_name = {(self._names.op(op).kind, self._names.op(op).name): kept[op] for op in kept}
        for span in metrics.spans:
            slowest, typical = by_name.get((span.kind, span.times.name), ([], []))
            if tail := tails.tail_of(span, slowest, typical, describe):
                yield tail

    def _positions(
        self, process: ProcessSnapshot, levels: Sequence[s.ThreadStack]
    ) -> Iterator[ThreadPosition]:
        classifier = Classifier(process.metrics[Period.TOTAL].threads)
        for tid, stack_id, state, holds_gil, stalled, *of_line in levels:
            stack = self._stacks.stack(stack_id)
            activity = classifier.activity(stack, state)
            yield ThreadPosition(tid, stack, state, activity, holds_gil, stalled, *of_line)

"""Plays a trace in the order of time, and cuts it into ticks and captures."""

import heapq
from collections.abc import Iterator

from liveprof.formats.importers.calls.call_counter import Call, CallCounter
from liveprof.formats.importers.calls.memory_counter import MemoryCounter
from liveprof.formats.importers.calls.stack_counter import Entry, StackCounter
from liveprof.formats.importers.calls.trace import ALLOCATION, LAUNCH, Trace, TraceProcess
from liveprof.formats.progress import Progress
from liveprof.formats.sorting import Record
from liveprof.protocol.batch import Batch
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events import core as e
from liveprof.protocol.events.stacks import StackFrame
from liveprof.protocol.schema import STACKS_SCOPE, Event

LONGEST_TICK = SECOND // 2
FEWEST_TICKS = 100
CAPTURED_CALLS = 500_000
_PROGRESS_STEP = 4096


def play(trace: Trace, progress: Progress) -> Iterator[Batch]:
    playback = _Playback(trace)
    yield from playback.begin()
    for index, record in enumerate(trace.records):
        playback.take(index, record)
        if playback.batches:
            yield from playback.take_batches()
        if not index % _PROGRESS_STEP:
            progress("Adding up", index / trace.records.count)
    yield from playback.end()


class _Source:
    def __init__(
        self, number: int, process: TraceProcess, names: list[e.OpName], frames: list[StackFrame]
    ) -> None:
        self.number = number
        self.process = process
        self.calls = CallCounter(names, process.threads)
        self.memory = MemoryCounter()
        self.stacks = StackCounter(frames, process.threads) if frames else None


class _Playback:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._names = [e.OpName(number, *key) for key, number in trace.ops.items()]
        frames = list(trace.frames.values())
        self._sources = [_Source(*each, self._names, frames) for each in enumerate(trace.processes)]
        self._source_of = {
            thread: each for each in self._sources for thread in each.process.threads
        }
        self._endings: list[tuple[int, int, _Source, Call | None, Entry | None]] = []
        self._tick = max(min((trace.last - trace.first) // FEWEST_TICKS, LONGEST_TICK), 1)
        self._last_tick = self._last_capture = trace.first
        self._captured = 0
        self.batches: list[Batch] = []

    def take_batches(self) -> list[Batch]:
        batches, self.batches = self.batches, []
        return batches

    def _batch(self, source: _Source, time: int, events: list[Event]) -> Batch:
        return Batch.of(source.number, self._trace.origin + time, events)

    def begin(self) -> Iterator[Batch]:
        modules = [e.ModuleName(number, path) for path, number in self._trace.modules.items()]
        for source in self._sources:
            process, is_first = source.process, source.number == 0
            outside = [process.definition, *process.description, *process.threads.values()]
            scopes: dict[str, list[Event]] = {
                e.PROCESS_SCOPE: [e.ProcessTimes(0, 0), *outside],
                e.PROBES_SCOPE: process.probe_events,
                e.HOOKS_SCOPE: [e.Tick(0, 0, 0), *(modules if is_first else [])],
            }
            scopes |= {STACKS_SCOPE: []} if source.stacks else {}
            for scope, events in scopes.items():
                yield self._batch(source, self._trace.first, [e.Keyframe(scope), *events])

    def take(self, index: int, record: Record) -> None:
        time, negated_duration, thread, *details = record
        source = self._source_of[thread]
        self._advance_to(time)
        if negated_duration == ALLOCATION:
            source.memory.add(time, source.calls.owner(thread), *details)
            return
        if negated_duration == LAUNCH:
            source.calls.launch(thread, *details)
            return
        end, stacks = time - negated_duration, source.stacks
        if stacks and len(details) == 1:
            call, entry = None, stacks.begin(thread, time, frame=details[0])
        else:
            call = source.calls.begin(thread, time, end, *details)
            entry = stacks.begin(thread, time, op=call.op) if stacks and call.is_stacked else None
        # Of calls that end together, the innermost goes first.
        heapq.heappush(self._endings, (end, -index, source, call, entry))

    def end(self) -> Iterator[Batch]:
        trace = self._trace
        self._advance_to(trace.last)
        yield from self.take_batches()
        yield from self._ticks(trace.last, trace.dropped)
        yield from self._captures(trace.last)
        losses = list(map(e.Loss, trace.losses))
        for source in self._sources:
            yield self._batch(source, trace.last, [*losses, e.Ended("detach")])
            losses = []

    def _advance_to(self, time: int) -> None:
        endings = self._endings
        while endings and endings[0][0] <= time:
            end, _, source, call, entry = heapq.heappop(endings)
            if end > self._last_tick + self._tick:
                self.batches += self._ticks_before(end)
            if entry and source.stacks:
                source.stacks.end(entry, end)
            if call:
                source.calls.end(call)
                self._captured += 1
                if self._captured == CAPTURED_CALLS:
                    self.batches += self._captures(end)
        if time > self._last_tick + self._tick:
            self.batches += self._ticks_before(time)

    def _ticks_before(self, time: int) -> Iterator[Batch]:
        yield from self._ticks(self._last_tick + self._tick)
        # One long tick replaces all the empty ones. A stray timestamp could make billions of them.
        if empty := (time - 1 - self._last_tick) // self._tick:
            yield from self._ticks(self._last_tick + empty * self._tick)

    def _ticks(self, time: int, dropped: int = 0) -> Iterator[Batch]:
        duration, self._last_tick = time - self._last_tick, time
        for source in self._sources:
            events = [*source.calls.take_tick(time), *source.memory.take_tick(time)]
            yield self._batch(source, time, [e.Tick(duration, duration, dropped), *events])
            if source.stacks:
                yield self._batch(source, time, source.stacks.take_tick(time, duration))
            dropped = 0

    def _captures(self, time: int) -> Iterator[Batch]:
        duration, self._last_capture, self._captured = time - self._last_capture, time, 0
        for source in self._sources:
            for events in source.calls.take_capture(time, duration):
                yield self._batch(source, time, events)

"""Chrome's JSON trace format, for ui.perfetto.dev: calls, stacks, counters, tensors and marks."""

import heapq
import io
import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, BinaryIO

from liveprof.analysis.aggregate.gpus import LEVELS
from liveprof.analysis.model import phrases
from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.snapshot import Snapshot
from liveprof.analysis.views.lifetimes import Lifetime, Lifetimes
from liveprof.analysis.views.timeline import Timeline, thread_of
from liveprof.formats.exports.perfetto_cycles import SimulationExport
from liveprof.formats.exports.perfetto_stacks import Edge, StackSlices
from liveprof.formats.progress import Progress
from liveprof.formats.recording.reader import RecordingReader
from liveprof.protocol import merging
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import core as e
from liveprof.protocol.events.gpu import GpuState
from liveprof.text import formatting

COUNTED_OPS = 10
_FIRST_MADE_UP_ID = 1 << 23  # Above any pid or tid of Linux.

Event = dict[str, Any]


def write(reader: RecordingReader, snapshot: Snapshot, file: BinaryIO, progress: Progress) -> None:
    with io.TextIOWrapper(file, "ascii") as text:
        text.write('{"displayTimeUnit": "ns", "traceEvents": [')
        for index, event in enumerate(_Export(snapshot).events(reader, progress)):
            text.write(("," if index else "") + "\n" + json.dumps(event))
        text.write("\n]}\n")


class _Track:
    """Slices that nest. Perfetto drops one that overlaps another in part."""

    def __init__(self, tid: int, start: int, stop: int) -> None:
        self.tid = tid
        self._latest_start = start
        self._open_ends = [stop]

    def takes(self, start: int, stop: int) -> bool:
        if start < self._latest_start:  # It began before the end of the last capture.
            return False
        self._latest_start, ends = start, self._open_ends
        while ends and ends[-1] <= start:
            ends.pop()
        if ends and stop > ends[-1]:
            return False
        ends.append(stop)
        return True


class _Export:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._next_id = _FIRST_MADE_UP_ID
        self._taken: set[int] = set()
        self._processes = {each.origin.source: each for each in snapshot.processes}
        self._pids = {source: self._id(each.origin.pid) for source, each in self._processes.items()}
        self._taken.clear()  # A main thread has its process's id.
        self._lifetimes: dict[int, Lifetimes] = defaultdict(Lifetimes)
        self._stack_tracks: dict[tuple[int, int], int] = {}
        self._tracks: dict[tuple[int, int], list[_Track]] = defaultdict(list)

    def events(self, reader: RecordingReader, progress: Progress) -> Iterator[Event]:
        for source, process in self._processes.items():
            name = {"name": process.definition.command}
            yield {"ph": "M", "name": "process_name", "pid": self._pids[source], "args": name}
        yield from (self._simulated if self._snapshot.simulations else self._timed)(
            reader, progress
        )

    def _simulated(self, reader: RecordingReader, progress: Progress) -> Iterator[Event]:
        exports = {
            source: SimulationExport(process, self._pids[source])
            for source, process in self._processes.items()
        }
        for batch in reader.batches(progress):
            if batch.source in exports:
                yield from exports[batch.source].add(batch)
        for export in exports.values():
            yield from export.finish()

    def _timed(self, reader: RecordingReader, progress: Progress) -> Iterator[Event]:
        for capture in self._snapshot.captures:
            yield from self._calls(Timeline(capture, reader.calls_of(capture)))
        for batch in reader.batches(progress):
            if batch.source in self._processes:
                for lifetime in self._lifetimes[batch.source].add(batch):
                    yield from self._tensor(batch.source, lifetime)
                yield from self._counters(batch)
                for mark in batch[e.Mark]:
                    yield self._event("i", mark.label, batch.source, batch.time, s="g")
        for source, lifetimes in self._lifetimes.items():
            for lifetime in lifetimes.still_live():
                yield from self._tensor(source, lifetime)
        if any(each.metrics[Period.TOTAL].sampled for each in self._processes.values()):
            yield from self._stacks(reader, progress)

    def _stacks(self, reader: RecordingReader, progress: Progress) -> Iterator[Event]:
        slices = {n: StackSlices(p, self._lifetimes[n].names) for n, p in self._processes.items()}
        for batch in reader.batches(progress):
            if batch.source in slices:
                yield from self._edges(batch.source, slices[batch.source].add(batch))
        for source, each in slices.items():
            yield from self._edges(source, each.finish())

    def _edges(self, source: int, edges: Iterator[Edge]) -> Iterator[Event]:
        """Sampled slices get tracks of their own, since they would not nest with exact calls."""
        for tid, time, step in edges:
            if (track := self._stack_tracks.get((source, tid))) is None:
                track = self._stack_tracks[source, tid] = self._id(0)
                name = {"name": f"{self._processes[source].thread_name(tid)} (sampled stacks)"}
                yield self._event("M", "thread_name", source, 0, tid=track, args=name)
            if not step:
                yield self._event("E", "", source, time, tid=track, cat="stack")
                continue
            place = {"file": step.block.file, "line": step.line} if step.block.file else {}
            yield self._event(
                "B", step.block.name, source, time, tid=track, cat="stack", args=place
            )

    def _id(self, real: int) -> int:
        """Perfetto would merge those that share one, as after an exec, and only takes 32 bits."""
        if not 0 < real < _FIRST_MADE_UP_ID or real in self._taken:
            real = self._next_id = self._next_id + 1
        self._taken.add(real)
        return real

    def _event(self, phase: str, name: str, source: int, time: int, **more: Any) -> Event:
        microseconds = max(time - self._snapshot.start, 0) / 1000
        return {"ph": phase, "name": name, "pid": self._pids[source], "ts": microseconds, **more}

    def _calls(self, timeline: Timeline) -> Iterator[Event]:
        end, source, capture = timeline.capture
        origin, process = end - capture.duration, self._processes[source]
        for inner_tid, rows in timeline.threads.items():
            calls = heapq.merge(*rows, key=lambda call: (call.start, -call.end))
            tracks = self._tracks[source, inner_tid]
            for call in calls:
                start = max(origin + call.start, self._snapshot.start)
                stop = max(origin + call.end, start)
                if (tid := next((t.tid for t in tracks if t.takes(start, stop)), None)) is None:
                    real, label = thread_of(process, inner_tid)
                    tracks.append(_Track(tid := self._id(real), start, stop))
                    name = {"name": label + " (overlapping)" * (len(tracks) > 1)}
                    yield self._event("M", "thread_name", source, 0, tid=tid, args=name)
                op = timeline.names.op(call.op)
                duration = (stop - start) / 1000
                yield self._event("X", op.name, source, start, tid=tid, dur=duration, cat=op.kind)

    def _counters(self, batch: Batch) -> Iterator[Event]:
        values: dict[str, dict[str, float]] = defaultdict(dict)
        for level in batch[e.MemoryLevel] if not batch.keyframe else ():
            values[f"tensor bytes on {level.device}"] = {
                "live": level.live_bytes,
                "peak": level.peak_bytes,
            }
        for resources in batch[e.Resources]:
            if resources.resident is not None:
                values["process bytes"]["resident"] = resources.resident
        for times in batch[e.ProcessTimes]:
            if times.duration and not batch.keyframe:
                values["cores"]["running"] = times.running / times.duration
        for state in batch[GpuState]:
            levels = (
                (name, LEVELS[name](state)) for name in ("utilization", "power", "temperature")
            )
            values[f"GPU {state.label}"] = {name: n for name, n in levels if n is not None}
        if merging.is_tick(batch) and (duration := batch[e.Tick][0].duration):
            values["self time, as a fraction:"] = self._op_shares(batch, duration)
        for name, arguments in values.items():
            if arguments:
                yield self._event("C", name, batch.source, batch.time, args=arguments)

    def _op_shares(self, batch: Batch, duration: int) -> dict[str, float]:
        names, times = self._lifetimes[batch.source].names, Counter[object]()
        for calls in batch[e.OpCalls]:
            times[names.op(calls.op).name, names.op(calls.op).engine] += calls.self_time
        top = self._processes[batch.source].metrics[Period.TOTAL].ops[:COUNTED_OPS]
        return {phrases.op_title(op): round(times[op.key] / duration, 4) for op in top}

    def _tensor(self, source: int, lifetime: Lifetime) -> Iterator[Event]:
        tensor, names = lifetime.tensor, self._lifetimes[source].names
        op = names.op_name(tensor.op)
        common = {"cat": "tensor", "id2": {"local": f"{tensor.id:#x}"}}
        arguments = {
            "name": tensor.name,
            "bytes": tensor.bytes,
            "shape": tensor.shape and formatting.shape(tensor.shape),
            "dtype": tensor.dtype,
            "line": formatting.line(names.line(tensor.line)) if tensor.line else None,
            "freed": lifetime.freed is not None,
        }
        known = {key: value for key, value in arguments.items() if value not in (None, ())}
        name = f"tensors on {tensor.device} from {op or 'no op'}"
        yield self._event("b", name, source, lifetime.born, **common, args=known)
        yield self._event("e", name, source, lifetime.freed or self._snapshot.end, **common)

"""Plays the history of a snapshot, from the blocks that must have been live before it."""

import heapq
import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from liveprof.analysis.model.rows.steps import Phase
from liveprof.errors import LiveprofError
from liveprof.formats.importers import plain_pickle
from liveprof.formats.importers.calls.memory_counter import MemoryCounter
from liveprof.formats.importers.snapshots import contents
from liveprof.formats.importers.snapshots.contents import Entry, Lines, Segment
from liveprof.formats.importers.stream import TICKS, Stream
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import core as e
from liveprof.protocol.events.gpu import MemoryPool, OutOfMemory
from liveprof.protocol.events.memory import Peak
from liveprof.protocol.schema import Event

BLOCK_STEP = 512  # The history has the sizes that were asked for, which the allocator rounds up.
HOLDERS_KEPT, PEAK_SITES, FAILURES_KEPT = 10, 256, 16

_RESERVING = {"segment_alloc": 1, "segment_map": 1, "segment_free": -1, "segment_unmap": -1}
_EXPANDABLE = (("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True"),)
_NO_HISTORY = (
    "The snapshot has no history, so only its last moment is known. To get one, with lines, call "
    "torch.cuda.memory._record_memory_history() first."
)
_NO_TIMES = "The history has no times, so its entries are shown 1 µs apart."


class _Change(NamedTuple):
    time: int
    device: str
    size: int  # Negative for a free.
    address: int
    line: int
    reserved: int | None = None  # Only an allocation that failed has this.


def recognises(start: bytes) -> bool:
    return plain_pickle.is_pickle(start) and any(
        key in start for key in (b"segments", b"device_traces", b"total_size")
    )


def batches(stream: Stream) -> Iterator[Batch]:
    snapshot, lines = contents.load(stream), Lines()
    segments: dict[int, list[Segment]] = defaultdict(list)
    for segment in snapshot.segments:
        segments[segment.device].append(segment)
    traces = {index: trace for index, trace in enumerate(snapshot.device_traces) if trace}
    if not (segments or traces):
        raise LiveprofError(f"{stream.name} is a memory snapshot from before any allocation.")
    has_times = all(entry.time_us for trace in traces.values() for entry in trace)
    devices = [
        _Device(f"cuda:{index}", segments[index], traces.get(index, []), lines, has_times)
        for index in sorted({*segments, *traces})
    ]
    notices = [_NO_TIMES] * (not has_times) + [_NO_HISTORY] * (not traces)
    settings = _EXPANDABLE if any(each.is_expandable for each in snapshot.segments) else ()
    name = os.path.basename(stream.name)
    process = e.Process("", 0, 0, 0, name, settings=settings, are_settings_current=True)
    player = _Player(devices, lines)
    keyframes: dict[str, list[Event]] = {
        e.PROCESS_SCOPE: [process],
        e.PROBES_SCOPE: [e.Engine("pytorch", None), *(e.Notice("trace", each) for each in notices)],
        e.HOOKS_SCOPE: [e.Tick(0, 0, 0), *lines.definitions()],
    }
    for scope, events in keyframes.items():
        yield Batch.of(0, player.start, [e.Keyframe(scope), *events])
    yield from player.batches()


class _Device:
    """The history is a ring, so what was live before it is worked out backwards from the end."""

    def __init__(
        self,
        name: str,
        segments: list[Segment],
        history: list[Entry],
        lines: Lines,
        has_times: bool,
    ) -> None:
        self.name, self.pool = name, _pool_of(name, segments)
        self.at_start = dict(_live_blocks(segments, lines))  # A size and a line, by address.
        self.changes: list[_Change] = []
        reserved, time = self.pool.reserved, 2**62
        for index, entry in reversed(list(enumerate(history, 1))):
            time = min(time, 1000 * (entry.time_us if has_times else index))
            size = -(-entry.size // BLOCK_STEP) * BLOCK_STEP
            if entry.action == "alloc":
                size = self.at_start.pop(entry.addr, (size, 0))[0]
                self.changes.append(_Change(time, name, size, entry.addr, lines.of(entry.frames)))
            elif entry.action in ("free_completed", "free"):  # The second is from before 2.0.
                self.at_start[entry.addr] = size, lines.of(entry.frames)
                self.changes.append(_Change(time, name, -size, entry.addr, 0))
            elif entry.action == "oom":
                line = lines.of(entry.frames)
                self.changes.append(_Change(time, name, entry.size, 0, line, max(reserved, 0)))
            reserved -= _RESERVING.get(entry.action, 0) * entry.size
        self.changes.reverse()

    def peak(self) -> _Change | None:
        """The change after which the most is live, unless the most was live at the start."""
        level, highest, found = 0, 0, None
        for change in (each for each in self.changes if each.reserved is None):
            if (level := level + change.size) > highest:
                highest, found = level, change
        return found


def _live_blocks(segments: list[Segment], lines: Lines) -> Iterator[tuple[int, tuple[int, int]]]:
    for segment in segments:
        address = segment.address
        for block in segment.blocks:
            if block.is_live:
                yield block.address or address, (block.size, lines.of_block(block))
            address += block.size


def _pool_of(device: str, segments: list[Segment]) -> MemoryPool:
    """A free part of an expandable segment can be given back, so it is no fragment."""
    used = [sum(block.size for block in each.blocks if block.is_live) for each in segments]
    fragments = sum(
        max(segment.total_size - size, 0)
        for segment, size in zip(segments, used, strict=True)
        if size and not segment.is_expandable
    )
    pools = {each.segment_pool_id for each in segments} - {(0, 0)}
    reserved = sum(each.total_size for each in segments)
    return MemoryPool(device, sum(used), reserved, fragments, None, len(pools))


class _Player:
    def __init__(self, devices: list[_Device], lines: Lines) -> None:
        self._devices, self._phases = devices, lines.phases()
        self._counter = MemoryCounter()
        times = [change.time for each in devices for change in each.changes[:1] + each.changes[-1:]]
        self.start = self._last_tick = min(times, default=1) - 1
        self._end = max(times, default=1)
        self._peaks: list[tuple[int, Peak]] = []

    def batches(self) -> Iterator[Batch]:
        counter, tick = self._counter, (self._end - self.start) // TICKS + 1
        peaks = {each.name: each.peak() for each in self._devices}
        for device in self._devices:
            for address, (size, line) in device.at_start.items():
                counter.hold(self.start, 0, device.name, size, address, line)
            if peaks[device.name] is None:
                self._note_peak(self.start, device.name)
        failures = [c for each in self._devices for c in each.changes if c.reserved is not None]
        kept = set(sorted(failures)[-FAILURES_KEPT:])
        for change in heapq.merge(*(each.changes for each in self._devices), key=lambda c: c.time):
            while change.time > self._last_tick + tick:
                yield self._tick(self._last_tick + tick)
            if change.reserved is None:
                counter.add(change.time, 0, *change[1:5])
            elif change in kept:
                kept.remove(change)
                yield Batch.of(0, change.time, [self._failure(change)])
            if change is peaks[change.device]:
                self._note_peak(change.time, change.device)
        yield self._tick(self._end, *(each.pool for each in self._devices))
        yield Batch.of(0, self._end, [e.Ended("detach")])

    def _tick(self, time: int, *more: Event) -> Batch:
        duration, self._last_tick = time - self._last_tick, time
        events = self._counter.take_tick(time)
        events += (peak._replace(age=time - then) for then, peak in self._peaks)
        self._peaks = []
        if not any(each.changes for each in self._devices):  # Then no tensor has a known age.
            events = [each for each in events if not isinstance(each, e.Tensor)]
        return Batch.of(0, time, [e.Tick(duration, duration, 0), *events, *more])

    def _failure(self, change: _Change) -> OutOfMemory:
        device, allocated = change.device, self._counter.level(change.device)
        holders = tuple(self._counter.holders(device)[:HOLDERS_KEPT])
        return OutOfMemory(device, change.size, allocated, change.reserved, 0, change.line, holders)

    def _note_peak(self, time: int, device: str) -> None:
        sizes = Counter({line: size for _, line, _, size in self._counter.holders(device)})
        sites = sizes.most_common(PEAK_SITES)
        sites += [(0, sizes.total() - sum(size for _, size in sites))]
        rows = tuple(
            (self._phases.get(line, Phase.OTHER).value, 0, line, size)
            for line, size in sites
            if size
        )
        self._peaks += [(time, Peak(device, sizes.total(), 0, rows))] * bool(rows)

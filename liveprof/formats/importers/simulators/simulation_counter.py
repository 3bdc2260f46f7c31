"""Turns the content of a simulator's file into batches, by the same rules as the shim."""

import heapq
import itertools
import os
from collections import Counter, defaultdict, deque
from collections.abc import Iterator

from liveprof.formats.importers.calls.trace import MAX_NAME_LENGTH, MAX_NAMES
from liveprof.formats.importers.simulators.request_recorder import RequestRecorder
from liveprof.formats.importers.simulators.window_counter import BYTES, POPS, PUSHES, WindowCounter
from liveprof.protocol import latency, merging
from liveprof.protocol.batch import Batch
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events import core as e
from liveprof.protocol.events import request_log as log
from liveprof.protocol.events import simulation as sim
from liveprof.protocol.schema import Event

TICK = SECOND // 5  # A file has no wall time, so each tick is given this length.
REQUESTS_PER_TICK = 32
MAX_IN_FLIGHT = 1 << 18
MAX_ROWS_PER_TICK = 1 << 15


class SimulationCounter:
    def __init__(self, name: str, engine: str | None, clock: str = "cycles") -> None:
        self.process = e.Process("", 0, 0, 0, os.path.basename(name.rstrip("/")), clock=clock)
        self.probe_events: list[Event] = [e.Engine(engine, None)] if engine else []
        self.events: list[Event] = []  # These go into the next tick unchanged.
        self.open_layers: dict[str, int] = {}
        self.awaits_pops = False  # Pushes are remembered only if pops will follow.
        self.dropped = self.cycle = 0
        self._time = self._last_cycle = self._in_flight = 0
        self._has_popped = False
        self._sent_probe_events: list[Event] | None = None
        self._ops: dict[tuple[str, str], int] = {}
        self._pending: dict[tuple[int | None, bool], deque[sim.Request]] = {}
        # A heap of the requests whose pop cycle is known.
        self._due: list[tuple[int, int, sim.Request]] = []
        self._order = itertools.count()
        self._windows, self._recorder = WindowCounter(), RequestRecorder()
        self._start_tick()

    def _start_tick(self) -> None:
        self._times: dict[int, sim.TensorTimes] = {}
        self._durations: dict[int, list[int]] = defaultdict(list)
        self._latest: deque[sim.Request] = deque(maxlen=REQUESTS_PER_TICK)

    def push(self, request: sim.Request, size: int = 0, count: int = 1) -> None:
        """If the request has a pop cycle, it is popped once the trace reaches that cycle."""
        if self._due:
            self._pop_due(request.pushed)
        self.cycle = max(self.cycle, request.pushed)
        self._latest.append(request._replace(popped=None))
        is_awaited = self.awaits_pops and self._in_flight < MAX_IN_FLIGHT
        if request.popped is not None:
            heapq.heappush(self._due, (request.popped, next(self._order), request))
        elif is_awaited:
            self._pending.setdefault((request.address, request.is_write), deque()).append(request)
        is_in_flight = is_awaited or request.popped is not None
        flags = log.IS_UNMATCHED * (not is_in_flight) | log.IS_SEVERAL * (count > 1)
        self._recorder.add(
            request, request.pushed, count if count > 1 else size, flags, self._in_flight
        )
        self._windows.add(request, request.pushed, PUSHES, count)
        if size:
            self._windows.add(request, request.pushed, BYTES, size)
        if (
            request.serial not in self._times
            or request.pushed < self._times[request.serial].first_push
        ):
            self._note_times(sim.TensorTimes(request.serial, request.pushed))
        if is_in_flight:
            self._in_flight += 1
            self._windows.note_in_flight(request.pushed, self._in_flight, self._in_flight)

    def _note_times(self, times: sim.TensorTimes) -> None:
        earlier = self._times.get(times.serial)
        self._times[times.serial] = earlier.then(times) if earlier else times

    def pop(self, cycle: int, address: int, is_write: bool) -> bool:
        """Returns whether a matching push was found."""
        self.cycle, self._has_popped = max(self.cycle, cycle), True
        if not (waiting := self._pending.get((address, is_write))):
            stray = sim.Request(cycle, cycle, is_write, address, sim.UNMAPPED, None, None)
            self._recorder.add(stray, cycle, 0, log.IS_POP | log.IS_UNMATCHED, self._in_flight)
            self.dropped += 1
            return False
        self._complete(waiting.popleft(), cycle)
        if not waiting:
            del self._pending[address, is_write]
        return True

    def _pop_due(self, cycle: float) -> None:
        while self._due and (self._due[0][0] <= cycle or len(self._due) == MAX_IN_FLIGHT):
            popped, _, request = heapq.heappop(self._due)
            self.cycle, self._has_popped = max(self.cycle, popped), True
            self._complete(request, popped)

    def _complete(self, request: sim.Request, cycle: int) -> None:
        took = max(cycle - request.pushed, 0)
        self._recorder.add(request, cycle, took, log.IS_POP, self._in_flight)
        self._in_flight -= 1
        self._windows.add(request, cycle, POPS, 1)
        self._windows.note_in_flight(cycle, self._in_flight + 1, self._in_flight)
        self._note_times(
            sim.TensorTimes(
                request.serial, request.pushed, 1, cycle, took, took, took, request.pushed
            )
        )
        self._durations[self._op("write" if request.is_write else "read", "request")].append(took)
        self._latest.append(request._replace(popped=cycle))

    def add_layer(self, name: str, start: int, end: int) -> None:
        self.cycle = max(self.cycle, end)
        self._durations[op := self._op(name, "op")].append(end - start)
        self.events.append(sim.Layer(op, start, end))

    def tick(self) -> Iterator[Batch]:
        if self._sent_probe_events is None:
            yield Batch.of(0, 0, [e.Keyframe(e.PROCESS_SCOPE), self.process])
            opening: list[Event] = [
                e.Keyframe(e.HOOKS_SCOPE),
                e.Tick(0, 0, 0),
                sim.Simulation(0, None),
            ]
            yield Batch.of(0, 0, opening)
        if self._sent_probe_events != self.probe_events:
            self._sent_probe_events = list(self.probe_events)
            yield Batch.of(0, self._time, [e.Keyframe(e.PROBES_SCOPE), *self._sent_probe_events])
        self._time += TICK
        in_progress = [sim.Layer(self._op(n, "op"), at) for n, at in self.open_layers.items()]
        events = [
            e.Tick(TICK, TICK, self.dropped),
            sim.Simulation(self.cycle, self._in_flight if self._has_popped else None),
            sim.Cycles(self.cycle - self._last_cycle),
            *(*self.events, *in_progress, *self._calls(), *self._traffic(), *self._latest),
            *self._times.values(),
        ]
        self.events, self.dropped, self._last_cycle = [], 0, self.cycle
        self._start_tick()
        yield from self._recorder.take_batches(self._time)
        yield Batch.of(0, self._time, events)

    def finish(self, losses: list[str]) -> Iterator[Batch]:
        self._pop_due(float("inf"))
        yield from self.tick()
        yield Batch.of(0, self._time, [*map(e.Loss, losses), e.Ended("detach")])

    def _op(self, name: str, kind: str) -> int:
        key = (name[:MAX_NAME_LENGTH], kind)
        if key not in self._ops and len(self._ops) >= MAX_NAMES:
            key = (e.PAST_THE_LIMIT, kind)
        if key not in self._ops:
            self._ops[key] = len(self._ops) + 1
            self.events.append(e.OpName(self._ops[key], key[0], sim.DEVICE, kind))
        return self._ops[key]

    def _calls(self) -> Iterator[Event]:
        requests = {self._ops.get((name, "request")) for name in ("read", "write")}
        for op, times in self._durations.items():
            total = sum(times)
            yield e.OpCalls(op, 0, len(times), 0 if op in requests else total, total, max(times))
            yield e.OpLatency(op, latency.encode(Counter(map(latency.bucket_of, times))))

    def _traffic(self) -> Iterator[Event]:
        """The windows, and the totals of each tensor and channel."""
        totals = {sim.TensorTraffic: sim.TensorRequests, sim.ChannelTraffic: sim.ChannelRequests}
        windows = list(self._windows.take_tick())
        yield from windows
        for kind, total in totals.items():
            rows = (total(each[0], *each[3:7]) for each in windows if isinstance(each, kind))
            yield from merging.combined(total, rows)

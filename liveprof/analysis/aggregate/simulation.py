"""A simulation's tensors, layers, cores and traffic, on its own clock."""

import itertools
from collections import deque
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from liveprof.analysis.aggregate.aggregator import Aggregator
from liveprof.analysis.aggregate.threads import group_rows
from liveprof.analysis.model.basics import Clock, Origin, Period
from liveprof.analysis.model.counters import Counters
from liveprof.analysis.model.history import NO_HISTORY
from liveprof.analysis.model.names import Names
from liveprof.analysis.model.rows.memory import MemoryRow
from liveprof.analysis.model.rows.simulation import (
    Amounts,
    ChannelRow,
    DramTensorRow,
    LayerRun,
    RequestRow,
    SimulationSnapshot,
)
from liveprof.analysis.model.rows.threads import ThreadRow
from liveprof.analysis.model.snapshot import Metrics, ProcessSnapshot
from liveprof.analysis.windows.counter_table import CounterTables
from liveprof.analysis.windows.traffic import Traffic
from liveprof.analysis.windows.window import BatchContext
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import core as e
from liveprof.protocol.events import simulation as sim
from liveprof.protocol.events.request_log import RequestsKept
from liveprof.protocol.schema import HOOKS_SCOPE, PAST_SCOPE, Event

MAX_TENSORS = 1 << 17
LAYERS_KEPT = 4096
REQUESTS_KEPT = 128
_UNITS = {"index": "index", sim.SIMULATED_NS: "ns"}  # By the clock of its definition.


class SimulationAggregator(Aggregator):
    def __init__(self, names: Names, tables: CounterTables) -> None:
        super().__init__(names, tables)
        self._state: sim.Simulation | None = None
        self._tensors: dict[int, sim.DramTensor] = {}
        self._layers: deque[sim.Layer] = deque(maxlen=LAYERS_KEPT)
        self._open_layers: list[sim.Layer] = []
        self._requests: deque[sim.Request] = deque(maxlen=REQUESTS_KEPT)
        self._traffic = Traffic()
        self._times: dict[int, sim.TensorTimes] = {}
        self._kept = self._lost = 0

    def add(self, batch: Batch, context: BatchContext) -> None:
        self._state = next(iter(batch[sim.Simulation]), self._state)
        for kept, lost in batch[RequestsKept]:
            self._kept, self._lost = self._kept + kept, self._lost + lost
        if self._state is None or e.Tick not in batch:
            return
        for tensor in batch[sim.DramTensor]:
            if tensor.serial in self._tensors or len(self._tensors) < MAX_TENSORS:
                self._tensors[tensor.serial] = tensor
        self._layers.extend(each for each in batch[sim.Layer] if each.end is not None)
        self._open_layers = [each for each in batch[sim.Layer] if each.end is None]
        self._requests.extend(batch[sim.Request])
        self._traffic.add(batch)
        for times in (each for each in batch[sim.TensorTimes] if each.serial <= MAX_TENSORS):
            earlier = self._times.get(times.serial)
            self._times[times.serial] = earlier.then(times) if earlier else times

    def to_keyframe(self, scope: str, now: int) -> Iterator[Event]:
        if self._state and scope == PAST_SCOPE:
            yield from (self._state, *self._layers, *self._requests, *self._traffic.windows())
            yield from (*self._times.values(), RequestsKept(self._kept, self._lost))
        elif self._state and scope == HOOKS_SCOPE:
            yield from (self._state, *self._tensors.values(), *self._open_layers)

    def split_by_clock(self, process: ProcessSnapshot) -> list[ProcessSnapshot]:
        """The simulation, and what its process did on the host, where it may run an engine."""
        if self._state is None:
            return [process]
        total = process.metrics[Period.TOTAL]
        elapsed = total.counters.sum(sim.Cycles, "elapsed")
        unit = _UNITS.get(process.definition.clock, "cycles")
        simulated = replace(
            process,
            clock=Clock(unit, is_virtual=True, now=self._state.cycle, elapsed=elapsed),
            metrics=dict.fromkeys(Period, self._metrics(total, elapsed)),
            tensors=(),
            allocation_sites=(),
            activity=(),
            captures=(),
            simulation=self._snapshot(process.origin, self._state, total.counters),
        )
        on_host = {
            period: replace(
                each,
                ops=tuple(op for op in each.ops if op.device != sim.DEVICE),
                spans=tuple(span for span in each.spans if span.times.device != sim.DEVICE),
            )
            for period, each in process.metrics.items()
        }
        return [simulated, replace(process, metrics=on_host, clock=Clock())]

    def _snapshot(
        self, origin: Origin, state: sim.Simulation, counters: Counters
    ) -> SimulationSnapshot:
        def amounts(kind: Any, subjects: Collection[int]) -> Amounts:
            columns = (counters.by_key(kind, name) for name in Amounts._fields)
            sums = Amounts(*(sum(each.get(key, 0) for key in subjects) for each in columns))
            has_sizes = sums.read_bytes or sums.written_bytes or not (sums.reads or sums.writes)
            return sums if has_sizes else sums._replace(read_bytes=None, written_bytes=None)

        serials = self._tables[sim.TensorRequests].latest
        channels = self._tables[sim.ChannelRequests].latest
        total = amounts(
            *((sim.TensorRequests, serials) if serials else (sim.ChannelRequests, channels))
        )
        nothing = Amounts(0, 0, None, None) if total.read_bytes is None else Amounts(0, 0, 0, 0)
        tensors = [
            DramTensorRow(
                origin,
                tensor,
                amounts(sim.TensorRequests, [serial]) if serial in serials else nothing,
                self._times.get(serial),
            )
            for serial, tensor in sorted(self._tensors.items())
        ]
        if unmapped := serials.keys() - self._tensors.keys():
            tensors.append(
                DramTensorRow(
                    origin,
                    None,
                    amounts(sim.TensorRequests, unmapped),
                    self._times.get(sim.UNMAPPED),
                )
            )
        names = {row.serial: row.name for row in tensors}
        return SimulationSnapshot(
            origin=origin,
            cycle=state.cycle,
            in_flight=state.in_flight,
            tensors=tuple(tensors),
            channels=tuple(
                ChannelRow(origin, each, amounts(sim.ChannelRequests, [each]))
                for each in sorted(channels)
            ),
            total=total,
            layers=tuple(
                LayerRun(self._names.op(op).name, start, end, computing, in_dram)
                for op, start, end, computing, in_dram in (*self._layers, *self._open_layers)
            ),
            requests=tuple(
                RequestRow(origin, each, names.get(each.serial, "unmapped"))
                for each in reversed(self._requests)
            ),
            lanes=self._traffic.lanes,
            window_width=self._traffic.width,
            lost=self._lost,
            kept=self._kept,
        )

    def _metrics(self, own: Metrics, elapsed: int) -> Metrics:
        busy = own.counters.by_key(sim.CoreTime, "busy")
        cores = [
            ThreadRow(
                origin=own.origin,
                tid=core,
                inner_tid=core,
                name=f"core {core}",
                group="cores",
                state="?",
                busy=min(busy.get(core, 0) / elapsed, 1.0) if elapsed else None,
            )
            for core in sorted(self._tables[sim.CoreTime].latest)
        ]
        return Metrics(
            own.origin,
            own.period,
            own.counters,
            hooked=elapsed,
            watched=elapsed if cores else 0,
            ops=tuple(
                op._replace(rate=None, trend=()) for op in own.ops if op.device == sim.DEVICE
            ),
            spans=tuple(
                span._replace(times=span.times._replace(rate=None))
                for span in own.spans
                if span.times.device == sim.DEVICE
            ),
            threads=tuple(cores),
            groups=tuple(group_rows(own.origin, cores)),
            memory=tuple(self._memory(own.origin)),
        )

    def _memory(self, origin: Origin) -> Iterator[MemoryRow]:
        sized = [(each, each.bytes) for each in self._tensors.values() if each.bytes is not None]
        frees = [(each.released, -size) for each, size in sized if each.released is not None]
        changes = sorted([*((each.declared, size) for each, size in sized), *frees])
        if levels := list(itertools.accumulate(size for _, size in changes)):
            yield MemoryRow(
                origin=origin,
                device="dram",
                allocations=len(sized),
                frees=len(frees),
                allocated_bytes=sum(size for _, size in sized),
                allocation_rate=None,
                live_bytes=levels[-1],
                peak_bytes=max(levels),
                growth=None,
                unknown_frees=0,
                is_exact=True,
                live_history=NO_HISTORY,
                peak_history=NO_HISTORY,
                rate_history=NO_HISTORY,
            )

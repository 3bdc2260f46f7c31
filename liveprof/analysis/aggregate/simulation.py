"""Folds a simulation's events, and shows its source as that simulation instead of as a process."""

import itertools
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from liveprof.analysis.aggregate.threads import group_rows
from liveprof.analysis.model import snapshot as rows
from liveprof.analysis.model.names import Names
from liveprof.analysis.model.snapshot import Amounts, Metrics, Origin, Period, ProcessSnapshot
from liveprof.analysis.windows.counter import BatchContext, Reading, WindowedCounter
from liveprof.analysis.windows.traffic import Traffic
from liveprof.protocol import simulation as sim
from liveprof.protocol.batch import Batch
from liveprof.protocol.schema import Event

MAX_TENSORS = 1 << 17
LAYERS_KEPT = 4096
REQUESTS_KEPT = 128
_COUNTERS: tuple[Any, ...] = (sim.TensorRequests, sim.ChannelRequests, sim.CoreTime)


class SimulationAggregator:
    def __init__(self, names: Names) -> None:
        self._names = names
        self._state: sim.Simulation | None = None
        self._counts: WindowedCounter[tuple[Any, int, int]] = (
            WindowedCounter()
        )  # By kind, subject and field.
        self._subjects: dict[Any, dict[int, None]] = {kind: {} for kind in _COUNTERS}
        self._tensors: dict[int, sim.DramTensor] = {}
        self._layers: deque[sim.Layer] = deque(maxlen=LAYERS_KEPT)
        self._open_layers: list[sim.Layer] = []
        self._requests: deque[sim.Request] = deque(maxlen=REQUESTS_KEPT)
        self._traffic = Traffic()

    def add(self, batch: Batch, moment: BatchContext) -> None:
        self._state = next(iter(batch[sim.Simulation]), self._state)
        if self._state is None:
            return
        counts: Counter[tuple[Any, int, int]] = Counter()
        counts[sim.Cycles, 0, 0] = sum(each.elapsed for each in batch[sim.Cycles])
        for kind in _COUNTERS:
            for subject, *values in batch[kind]:
                self._subjects[kind][subject] = None
                counts.update({(kind, subject, i): value for i, value in enumerate(values)})
        self._counts.record(moment, counts.items())
        self._counts.advance(moment.time)
        for tensor in batch[sim.DramTensor]:
            if tensor.serial in self._tensors or len(self._tensors) < MAX_TENSORS:
                self._tensors[tensor.serial] = tensor
        self._layers.extend(each for each in batch[sim.Layer] if each.end is not None)
        self._open_layers = [each for each in batch[sim.Layer] if each.end is None]
        self._requests.extend(batch[sim.Request])
        self._traffic.add(batch, self._state.cycle)

    def restate(self, moment: BatchContext) -> Iterator[Event]:
        if self._state is None:
            return
        counts = self._counts.restated(moment.reading)
        yield from (self._state, sim.Cycles(counts.get((sim.Cycles, 0, 0), 0)))
        for kind, subjects in self._subjects.items():
            yield from (kind(subject, *_values(counts, kind, subject)) for subject in subjects)
        if moment.reading is Reading.PAST:
            yield from (*self._layers, *self._requests, *self._traffic.restate())
        else:
            yield from self._tensors.values()
            yield from self._open_layers

    def shown(self, process: ProcessSnapshot) -> ProcessSnapshot:
        """Seconds on the host mean nothing to it, so it has one period: all of its cycles."""
        if self._state is None:
            return process
        simulation = self._snapshot(process.origin, self._state)
        metrics = self._figures(process.origin, process.metrics[Period.TOTAL], simulation.elapsed)
        clock = {"index": "index", sim.SIMULATED_NS: "ns"}.get(process.definition.clock, "cycles")
        return replace(
            process,
            definition=process.definition._replace(clock=clock),
            metrics=dict.fromkeys(Period, metrics),
            tensors=(),
            allocation_sites=(),
            activity=(),
            captures=(),
            simulation=simulation,
        )

    def left_out_of(self, process: ProcessSnapshot) -> ProcessSnapshot:
        """The process without the simulation. Its front end may well run an engine."""
        if self._state is None:
            return process
        metrics = {
            period: replace(
                each,
                ops=tuple(op for op in each.ops if op.device != sim.DEVICE),
                spans=tuple(span for span in each.spans if span.times.device != sim.DEVICE),
            )
            for period, each in process.metrics.items()
        }
        return replace(process, metrics=metrics)

    def _snapshot(self, origin: Origin, state: sim.Simulation) -> rows.SimulationSnapshot:
        counts = self._counts[Period.TOTAL]

        def amounts(kind: Any, subjects: Iterable[int]) -> Amounts:
            columns = zip((0, 0, 0, 0), *(_values(counts, kind, s) for s in subjects), strict=True)
            reads, writes, read_bytes, written_bytes = map(sum, columns)
            if reads + writes and not read_bytes + written_bytes:
                return Amounts(reads, writes, None, None)
            return Amounts(reads, writes, read_bytes, written_bytes)

        serials, channels = self._subjects[sim.TensorRequests], self._subjects[sim.ChannelRequests]
        total = amounts(
            *((sim.TensorRequests, serials) if serials else (sim.ChannelRequests, channels))
        )
        nothing = Amounts(0, 0, None, None) if total.read_bytes is None else Amounts(0, 0, 0, 0)
        tensors = [
            rows.DramTensorRow(
                origin,
                tensor,
                amounts(sim.TensorRequests, [serial]) if serial in serials else nothing,
            )
            for serial, tensor in sorted(self._tensors.items())
        ]
        if unmapped := serials.keys() - self._tensors.keys():
            tensors.append(rows.DramTensorRow(origin, None, amounts(sim.TensorRequests, unmapped)))
        names = {row.serial: row.name for row in tensors}
        return rows.SimulationSnapshot(
            cycle=state.cycle,
            elapsed=counts.get((sim.Cycles, 0, 0), 0),
            in_flight=state.in_flight,
            tensors=tuple(tensors),
            channels=tuple(
                rows.ChannelRow(origin, each, amounts(sim.ChannelRequests, [each]))
                for each in sorted(channels)
            ),
            total=total,
            layers=tuple(
                rows.LayerRun(self._names.op(op).name, start, end)
                for op, start, end in (*self._layers, *self._open_layers)
            ),
            requests=tuple(
                rows.RequestRow(origin, each, names.get(each.serial, "unmapped"))
                for each in reversed(self._requests)
            ),
            lanes=dict(self._traffic.lanes),
        )

    def _figures(self, origin: Origin, own: Metrics, elapsed: int) -> Metrics:
        cores = []
        for core in sorted(self._subjects[sim.CoreTime]):
            (busy,) = _values(self._counts[Period.TOTAL], sim.CoreTime, core)
            share = min(busy / elapsed, 1.0) if elapsed else None
            cores.append(
                rows.ThreadRow(
                    origin,
                    core,
                    core,
                    f"core {core}",
                    "cores",
                    "?",
                    share,
                    None,
                    None,
                    None,
                    None,
                    None,
                    (),
                )
            )
        return Metrics(
            span=elapsed,
            watched=elapsed if cores else 0,
            cpu=None,
            tokens=None,
            replicas=0,
            ops=tuple(
                op._replace(rate=None, trend=()) for op in own.ops if op.device == sim.DEVICE
            ),
            spans=tuple(
                span._replace(times=span.times._replace(rate=None))
                for span in own.spans
                if span.times.device == sim.DEVICE
            ),
            modules=(),
            threads=tuple(cores),
            groups=tuple(group_rows(origin, cores)),
            memory=tuple(self._memory(origin)),
            op_memory=(),
            resident_history=(),
        )

    def _memory(self, origin: Origin) -> Iterator[rows.MemoryRow]:
        sized = [(each, each.bytes) for each in self._tensors.values() if each.bytes is not None]
        frees = [(each.released, -size) for each, size in sized if each.released is not None]
        changes = sorted([*((each.declared, size) for each, size in sized), *frees])
        if levels := list(itertools.accumulate(size for _, size in changes)):
            yield rows.MemoryRow(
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
                live_history=(),
                peak_history=(),
                rate_history=(),
            )


def _values(counts: Mapping[tuple[Any, int, int], int], kind: Any, subject: int) -> list[int]:
    return [counts.get((kind, subject, field), 0) for field in range(len(kind._fields) - 1)]

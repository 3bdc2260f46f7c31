"""Folds the batches of one source."""

from collections import deque

from liveprof.analysis.aggregate.allocation_sites import AllocationSiteAggregator
from liveprof.analysis.aggregate.gpu_work import GpuWorkAggregator
from liveprof.analysis.aggregate.gpus import GpuAggregator
from liveprof.analysis.aggregate.memory import MemoryAggregator
from liveprof.analysis.aggregate.op_rows import module_rows
from liveprof.analysis.aggregate.ops import OpAggregator
from liveprof.analysis.aggregate.simulation import SimulationAggregator
from liveprof.analysis.aggregate.teams import TeamAggregator
from liveprof.analysis.aggregate.tensors import TensorAggregator
from liveprof.analysis.aggregate.threads import ThreadAggregator, group_rows
from liveprof.analysis.model.deferred import Deferred
from liveprof.analysis.model.names import Names
from liveprof.analysis.model.snapshot import (
    CaptureRow,
    HolderRow,
    MarkRow,
    Metrics,
    Origin,
    OutOfMemoryRow,
    Period,
    ProcessSnapshot,
)
from liveprof.analysis.windows.counter import WINDOW, BatchContext, Reading, WindowedCounter
from liveprof.analysis.windows.time_series import TimeSeries
from liveprof.protocol import events
from liveprof.protocol.batch import Batch
from liveprof.protocol.gpu import OutOfMemory
from liveprof.protocol.schema import Event

# For a source whose definition was in a damaged part of a recording.
_UNDEFINED = events.Process(host="", pid=0, started=0, execs=0, command="(unknown)")
NOTES_KEPT = 1000


class SourceAggregator:
    def __init__(self, source: int, start: int) -> None:
        self._source = source
        self._definition = _UNDEFINED
        self._host = events.Host()
        self._gpus: tuple[events.Gpu, ...] = ()
        self.start = self.time = start
        self._snapshots: tuple[ProcessSnapshot, ProcessSnapshot] | None = None
        self._epochs: dict[str, int] = {}
        self.ending: str | None = None
        self._notes: deque[tuple[int, Event]] = deque(maxlen=NOTES_KEPT)
        self._engines: tuple[events.Engine, ...] = ()
        # By engines that loaded the shim themselves.
        self._announced: dict[str, events.Engine] = {}
        self._notices: tuple[events.Notice, ...] = ()
        self._role = events.Role(None, None)
        self._resources: events.Resources | None = None
        self._resident = TimeSeries()
        self._ticks: WindowedCounter[str] = WindowedCounter()
        self._names = Names()
        self._gpu_readings = GpuAggregator()
        self._gpu_work = GpuWorkAggregator()
        self._ops = OpAggregator(self._names, self._gpu_work)
        self._threads = ThreadAggregator(self._names)
        self._teams = TeamAggregator(self._names)
        self._simulation = SimulationAggregator(self._names)
        self._memory = MemoryAggregator(self._names)
        self._tensors = TensorAggregator(self._names)
        self._allocation_sites = AllocationSiteAggregator(self._names)

    def add(self, batch: Batch) -> None:
        self._snapshots = None
        moment = BatchContext(batch.time, self._reading_of(batch))
        self._names.add(batch)
        self._definition = next(iter(batch[events.Process]), self._definition)
        for host in batch[events.Host]:
            self._host, self._gpus = host, tuple(batch[events.Gpu])
        for kind in (events.Mark, events.Capture, events.Loss, events.HookGap, OutOfMemory):
            self._notes.extend((batch.time, note) for note in batch.tables.get(kind, ()))
        if events.ProcessTimes in batch:
            self._add_process_scope(batch, moment)
        if events.Tick in batch:
            self._add_hooks_scope(batch, moment)
        if batch.keyframe and batch.keyframe.scope == events.PROBES_SCOPE:
            self._engines, self._notices = tuple(batch[events.Engine]), tuple(batch[events.Notice])
            self._role = next(iter(batch[events.Role]), self._role)
            self._tensors.set_parameters(batch[events.Parameter])
        for ended in batch[events.Ended]:
            self.ending = ended.reason

        self.start, self.time = min(self.start, batch.time), max(self.time, batch.time)
        windows = (self._ticks, self._ops, self._threads, self._teams, self._memory, self._gpu_work)
        for fold in windows:
            fold.advance(self.time)

    def _reading_of(self, batch: Batch) -> Reading:
        if batch.keyframe is None:
            return Reading.CHANGE
        scope, epoch = batch.keyframe
        if scope == events.PAST_SCOPE:
            return Reading.PAST
        is_known = self._epochs.get(scope) == epoch
        self._epochs[scope] = epoch
        return Reading.TOTAL if is_known else Reading.BASELINE

    def _add_process_scope(self, batch: Batch, moment: BatchContext) -> None:
        self._threads.add(batch, moment)
        self._gpu_readings.add(batch, moment)
        for resources in batch[events.Resources]:
            self._resources = resources
            if resources.resident is not None and moment.reading is Reading.CHANGE:
                self._resident.add(batch.time, resources.resident)
        for course in batch[events.SavedSeries]:
            if course.level == "resident":
                self._resident.restore(course, batch.time)

    def _add_hooks_scope(self, batch: Batch, moment: BatchContext) -> None:
        tokens = ("tokens", sum(each.decoded for each in batch[events.Tokens]))
        self._ticks.record(moment, [*batch[events.Tick][0]._asdict().items(), tokens])
        self._announced |= {engine.name: engine for engine in batch[events.Engine][:1]}
        self._teams.add(batch, moment)
        self._gpu_work.add(batch, moment)
        self._simulation.add(batch, moment)
        self._ops.add(batch, moment)
        self._memory.add(batch, moment)
        # With the allocator unhooked, what was last known of tensors is all that there is.
        if events.MemoryLevel in batch:
            self._tensors.add(batch, moment)
            self._allocation_sites.add(batch, moment)
        self._threads.set_stacks(batch[events.ThreadCalls])

    def keyframes(self) -> list[Batch]:
        """What a reader needs who starts now."""
        moment = BatchContext(self.time, Reading.BASELINE)
        host: list[Event] = [
            self._definition,
            self._host,
            *self._gpus,
            *filter(None, [self._resources]),
            *self._gpu_readings.restate(moment),
        ]
        scopes: dict[str, list[Event]] = {
            events.PROCESS_SCOPE: [*host, *self._threads.restate(moment)],
            events.PROBES_SCOPE: [
                *self._engines,
                self._role,
                *self._notices,
                *self._tensors.parameters,
            ],
            events.HOOKS_SCOPE: [*self._names.restate(), *self._restate_hooks(moment)],
        }
        return [
            self._batch([events.Keyframe(scope, self._epochs.get(scope, 0)), *content])
            for scope, content in scopes.items()
        ]

    def checkpoint(self) -> list[Batch]:
        """What a reader needs to know all that we do, once it has read on for one window."""
        if self.ending:
            return [self._batch([])]
        moment = BatchContext(self.time, Reading.PAST)
        past = [
            events.Keyframe(events.PAST_SCOPE),
            self._resident.course("resident", "", self.time),
            *self._threads.restate(moment),
            *self._gpu_readings.restate(moment),
            *self._restate_hooks(moment),
        ]
        notes = (Batch.of(self._source, time, [note]) for time, note in self._notes)
        return [
            Batch.of(self._source, self.start, []),
            *notes,
            self._batch(past),
            *self.keyframes(),
        ]

    def _batch(self, content: list[Event]) -> Batch:
        return Batch.of(self._source, self.time, content)

    def _restate_hooks(self, moment: BatchContext) -> list[Event]:
        ticks = self._ticks.restated(moment.reading)
        return [
            events.Tick._make(ticks.get(field, 0) for field in events.Tick._fields),
            events.Tokens(ticks.get("tokens", 0)),
            *self._announced.values(),
            *self._teams.restate(moment),
            *self._gpu_work.restate(moment),
            *self._simulation.restate(moment),
            *self._ops.restate(moment),
            *self._memory.restate(moment),
            *self._tensors.restate(moment),
            *self._allocation_sites.restate(moment),
            *self._threads.stacks,
        ]

    def snapshot(self) -> ProcessSnapshot:
        return self._both_snapshots()[0]

    def snapshot_on_host(self) -> ProcessSnapshot:
        """The same, unless it is a simulator: then what it did besides, in real time."""
        return self._both_snapshots()[1]

    def _both_snapshots(self) -> tuple[ProcessSnapshot, ProcessSnapshot]:
        if not self._snapshots:
            whole = self._take_snapshot()
            self._snapshots = self._simulation.shown(whole), self._simulation.left_out_of(whole)
        return self._snapshots

    def _take_snapshot(self) -> ProcessSnapshot:
        origin = Origin(self._source, self._definition.pid)
        return ProcessSnapshot(
            origin=origin,
            definition=self._definition
            if self._role.rank is None
            else self._definition._replace(rank=self._role.rank),
            loader=self._role.loader,
            host=self._host,
            gpus=self._gpus,
            time=self.time,
            ending=self.ending,
            engines=tuple((self._announced | {each.name: each for each in self._engines}).values()),
            notices=self._notices,
            resources=self._resources,
            has_too_many_names=self._ops.has_too_many_names,
            dropped=self._ticks[Period.TOTAL].get("dropped", 0),
            is_sampled=self._is_sampled(Period.TOTAL),
            metrics={period: self._figures(origin, period) for period in Period},
            tensors=self._tensors.rows(origin),
            parameter_bytes=self._tensors.parameter_bytes,
            allocation_sites=self._allocation_sites.rows(origin),
            activity=self._tensors.activity(origin),
            marks=tuple(
                MarkRow(time, note.label) for time, note in self._notes if type(note) is events.Mark
            ),
            captures=tuple(
                CaptureRow(time, self._source, note)
                for time, note in self._notes
                if type(note) is events.Capture
            ),
            losses=tuple(note.text for _, note in self._notes if type(note) is events.Loss),
            latency_series=self._ops.latency_series.rows(),
            gpu_readings=self._gpu_readings.rows(origin),
            cuda=tuple(self._gpu_work.devices),
            failures=tuple(
                self._failure(origin, time, note)
                for time, note in self._notes
                if type(note) is OutOfMemory
            ),
        )

    def _failure(self, origin: Origin, time: int, event: OutOfMemory) -> OutOfMemoryRow:
        op, line = self._names.op_name, self._names.line
        holders = (HolderRow(op(each[0]), line(each[1]), *each[2:]) for each in event.holders)
        return OutOfMemoryRow(
            origin, time, *event[:4], op(event.op), line(event.line), tuple(holders)
        )

    def _is_sampled(self, period: Period) -> bool:
        return self._ticks[period].get("covered", 0) < self._ticks[period].get("span", 0)

    def _unhooked(self, period: Period) -> int:
        gaps = [(time, note.span) for time, note in self._notes if type(note) is events.HookGap]
        since = self.start if period is Period.TOTAL else self.time - WINDOW
        return sum(max(min(span, end - since), 0) for end, span in gaps)

    def _figures(self, origin: Origin, period: Period) -> Metrics:
        span = self._ticks[period].get("span", 0)
        counts = self._ops.counts(origin, period, span, self._is_sampled(period))
        ops = Deferred(counts.ops)
        threads = self._teams.placed(self._threads.rows(origin, period), period, span)
        was_sampled, ticks = self._is_sampled(Period.TOTAL), self._ticks[period]
        has_tokens = "tokens" in self._ticks[Period.TOTAL]
        unhooked, has_gaps = self._unhooked(period), bool(self._unhooked(Period.TOTAL))
        return Metrics(
            span=span,
            watched=self._threads.span(period),
            cpu=self._threads.cpu(period),
            tokens=self._ticks[period].get("tokens", 0) if has_tokens else None,
            replicas=self._teams.replicas,
            ops=ops,
            spans=Deferred(counts.spans),
            modules=Deferred(module_rows, origin, ops),
            threads=tuple(threads),
            groups=tuple(group_rows(origin, threads)),
            memory=tuple(
                row._replace(
                    pool=self._gpu_work.pools.get(row.device),
                    is_sampled=was_sampled,
                    has_gaps=has_gaps,
                )
                for row in self._memory.rows(origin, period, span)
            ),
            op_memory=tuple(self._memory.op_rows(origin, period, span)),
            resident_history=self._resident.values(period),
            throttled=self._threads.throttled(period),
            gpu_busy=self._gpu_work.busy(period),
            coverage=min(ticks.get("covered", 0) / (span + unhooked), 1.0) if span else 1.0,
            is_sampled=self._is_sampled(period),
            unhooked=unhooked,
            cost=ticks["cost"] / span if span and "cost" in ticks else None,
        )

"""Folds the batches of one source."""

from liveprof.analysis.history import History
from liveprof.analysis.ledger import Ledger, Moment, Reading
from liveprof.analysis.memory import MemoryFold
from liveprof.analysis.names import Names
from liveprof.analysis.ops import OpFold, module_rows
from liveprof.analysis.snapshot import Figures, Origin, Period, ProcessSnapshot
from liveprof.analysis.tensors import TensorFold
from liveprof.analysis.threads import ThreadFold, group_rows
from liveprof.protocol import events
from liveprof.protocol.batch import Batch

# For a source whose definition was in a damaged part of a recording.
_UNDEFINED = events.Process(host="", pid=0, started=0, execs=0, command="(unknown)")


class SourceFold:
    def __init__(self, source: int) -> None:
        self._source = source
        self._definition = _UNDEFINED
        self._time = 0
        self._snapshot: ProcessSnapshot | None = None
        self._epochs: dict[str, int] = {}
        self._ending: str | None = None
        self._engines: tuple[events.Engine, ...] = ()
        self._notices: tuple[events.Notice, ...] = ()
        self._resources: events.Resources | None = None
        self._resident = History()
        self._ticks: Ledger[str] = Ledger()
        self._names = Names()
        self._ops = OpFold(self._names)
        self._threads = ThreadFold(self._names)
        self._memory = MemoryFold(self._names)
        self._tensors = TensorFold(self._names)

    def add(self, batch: Batch) -> None:
        self._snapshot = None
        moment = Moment(batch.time, self._reading_of(batch))
        self._names.add(batch)
        self._definition = next(iter(batch[events.Process]), self._definition)
        if events.ProcessTimes in batch:
            self._add_process_scope(batch, moment)
        if events.Tick in batch:
            self._add_hooks_scope(batch, moment)
        if batch.keyframe and batch.keyframe.scope == events.PROBES_SCOPE:
            self._engines, self._notices = tuple(batch[events.Engine]), tuple(batch[events.Notice])
            self._tensors.set_parameters(batch[events.Parameter])
        for ended in batch[events.Ended]:
            self._ending = ended.reason

        self._time = max(self._time, batch.time)
        for fold in (self._ticks, self._ops, self._threads, self._memory):
            fold.advance(self._time)

    def _reading_of(self, batch: Batch) -> Reading:
        if batch.keyframe is None:
            return Reading.CHANGE
        scope, epoch = batch.keyframe
        is_known = self._epochs.get(scope) == epoch
        self._epochs[scope] = epoch
        return Reading.TOTAL if is_known else Reading.BASELINE

    def _add_process_scope(self, batch: Batch, moment: Moment) -> None:
        self._threads.add(batch, moment)
        for resources in batch[events.Resources]:
            self._resources = resources
            if resources.resident is not None and moment.reading is not Reading.TOTAL:
                self._resident.add(batch.time, resources.resident)

    def _add_hooks_scope(self, batch: Batch, moment: Moment) -> None:
        self._ticks.record(moment, batch[events.Tick][0]._asdict().items())
        self._ops.add(batch, moment)
        self._memory.add(batch, moment)
        # With the allocator unhooked, what was last known of tensors is all that there is.
        if events.MemoryLevel in batch:
            self._tensors.add(batch)
        self._threads.set_stacks(batch[events.ThreadCalls])

    def snapshot(self) -> ProcessSnapshot:
        self._snapshot = self._snapshot or self._take_snapshot()
        return self._snapshot

    def _take_snapshot(self) -> ProcessSnapshot:
        origin = Origin(self._source, self._definition.pid)
        return ProcessSnapshot(
            origin=origin,
            definition=self._definition,
            time=self._time,
            ending=self._ending,
            engines=self._engines,
            notices=self._notices,
            resources=self._resources,
            dropped=self._ticks[Period.TOTAL].get("dropped", 0),
            is_sampled=self._is_sampled(Period.TOTAL),
            figures={period: self._figures(origin, period) for period in Period},
            tensors=self._tensors.rows(origin),
            parameter_bytes=self._tensors.parameter_bytes,
            holdings=self._tensors.holdings(origin),
            activity=self._tensors.activity(origin),
        )

    def _is_sampled(self, period: Period) -> bool:
        return self._ticks[period].get("covered", 0) < self._ticks[period].get("span", 0)

    def _figures(self, origin: Origin, period: Period) -> Figures:
        span = self._ticks[period].get("span", 0)
        ops, spans = self._ops.rows(origin, period, span, self._is_sampled(period))
        threads = self._threads.rows(origin, period)
        return Figures(
            span=span,
            cpu=self._threads.cpu(period),
            ops=tuple(ops),
            spans=tuple(spans),
            modules=tuple(module_rows(origin, ops)),
            threads=tuple(threads),
            groups=tuple(group_rows(origin, threads)),
            memory=tuple(self._memory.rows(origin, period, span)),
            op_memory=tuple(self._memory.op_rows(origin, period, span)),
            resident_history=self._resident.values(period),
        )

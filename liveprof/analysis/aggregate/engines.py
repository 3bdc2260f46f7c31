"""What liveprof has learned of a process: its engines, its role, and what cannot be shown."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from liveprof.analysis.aggregate.aggregator import Aggregator
from liveprof.analysis.model.names import Names
from liveprof.analysis.model.snapshot import ProcessSnapshot
from liveprof.analysis.windows.counter_table import CounterTables
from liveprof.analysis.windows.window import BatchContext
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import core as e
from liveprof.protocol.events.compiles import Compiles, GraphBreak
from liveprof.protocol.events.services import Service
from liveprof.protocol.schema import HOOKS_SCOPE, PROBES_SCOPE, Event


class EngineAggregator(Aggregator):
    def __init__(self, names: Names, tables: CounterTables) -> None:
        super().__init__(names, tables)
        self._engines: Sequence[e.Engine] = ()
        self._announced: dict[str, e.Engine] = {}  # By engines that loaded the shim themselves.
        self._notices: Sequence[e.Notice] = ()
        self._role = e.Role(None, None)
        self._services: Sequence[Service] = ()
        self._compiles: Sequence[Compiles] = ()
        self._breaks: Sequence[GraphBreak] = ()

    def add(self, batch: Batch, context: BatchContext) -> None:
        if e.Tick in batch:
            self._announced |= {engine.name: engine for engine in batch[e.Engine][:1]}
        if batch.keyframe and batch.keyframe.scope == PROBES_SCOPE:
            self._engines, self._notices = batch[e.Engine], batch[e.Notice]
            self._compiles, self._breaks = batch[Compiles], batch[GraphBreak]
            self._services = batch[Service]
            self._role = next(iter(batch[e.Role]), self._role)

    def to_keyframe(self, scope: str, now: int) -> Iterator[Event]:
        if scope == PROBES_SCOPE:
            yield from (
                *self._engines,
                self._role,
                *self._notices,
                *self._compiles,
                *self._breaks,
                *self._services,
            )
            yield from map(e.Cell._make, self._names.cells.items())
        elif scope == HOOKS_SCOPE:
            yield from self._announced.values()

    def fill_process(self, process: ProcessSnapshot) -> ProcessSnapshot:
        rank = process.definition.rank if self._role.rank is None else self._role.rank
        return replace(
            process,
            definition=process.definition._replace(rank=rank),
            loader=self._role.loader,
            engines=tuple((self._announced | {each.name: each for each in self._engines}).values()),
            compiles=tuple(
                each._replace(file=self._names.file(each.file)) for each in self._compiles
            ),
            graph_breaks=tuple(
                each._replace(file=self._names.file(each.file)) for each in self._breaks
            ),
            framework=next((each.framework for each in self._services), None),
            notices=tuple(self._notices),
        )

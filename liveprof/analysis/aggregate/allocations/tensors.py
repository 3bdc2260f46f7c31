"""The live tensors, and the latest allocations and frees."""

import heapq
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from liveprof.analysis.aggregate.aggregator import Aggregator
from liveprof.analysis.model.basics import Origin
from liveprof.analysis.model.deferred import Deferred
from liveprof.analysis.model.names import Names
from liveprof.analysis.model.rows.memory import ActivityRow, TensorRow
from liveprof.analysis.model.snapshot import ProcessSnapshot
from liveprof.analysis.windows.counter_table import CounterTables
from liveprof.analysis.windows.window import BatchContext, Meaning
from liveprof.protocol.batch import Batch
from liveprof.protocol.events.core import MemoryLevel, Parameter, Tensor, TensorFreed
from liveprof.protocol.schema import HOOKS_SCOPE, PAST_SCOPE, PROBES_SCOPE, Event

LARGEST_SHOWN = 500
OLDEST_SHOWN = 200
ACTIVITY_KEPT = 200
LISTED_ACTIVITY_PER_TICK = 12
MAX_LIVE = 1 << 17  # More than a shim ever lists.


class _Seen(NamedTuple):
    tensor: Tensor
    born: int


class _Change(NamedTuple):
    time: int
    seen: _Seen
    lifetime: int | None  # None for an allocation.


def _change(seen: _Seen, lifetime: int | None) -> _Change:
    return _Change(seen.born + (lifetime or 0), seen, lifetime)


class TensorAggregator(Aggregator):
    def __init__(self, names: Names, tables: CounterTables) -> None:
        super().__init__(names, tables)
        self._live: dict[int, _Seen] = {}
        self._activity: deque[_Change] = deque(maxlen=ACTIVITY_KEPT)
        self._parameters: dict[tuple[str, int], Parameter] = {}
        self._rows: tuple[TensorRow, ...] | None = None

    def add(self, batch: Batch, context: BatchContext) -> None:
        if batch.keyframe and batch.keyframe.scope == PROBES_SCOPE:
            self._parameters = {(each.device, each.address): each for each in batch[Parameter]}
            self._rows = None
        if MemoryLevel not in batch:  # The allocator is not hooked, so the last state stands.
            return
        seen = [_Seen(tensor, batch.time - tensor.age) for tensor in batch[Tensor]]
        if context.meaning is Meaning.PAST:
            self._activity.extend(_change(each, each.tensor.lifetime) for each in seen)
            return
        living = [each for each in seen if each.tensor.lifetime is None]
        samples = [each for each in seen if each.tensor.lifetime is not None]
        if batch.keyframe:
            self._live.clear()
        else:
            self._note_activity(batch, living, samples)
        self._live.update((each.tensor.id, each) for each in living[: MAX_LIVE - len(self._live)])
        for event in batch[TensorFreed]:
            self._live.pop(event.id, None)
        if batch.keyframe or living or TensorFreed in batch:
            self._rows = None

    def _note_activity(self, batch: Batch, living: list[_Seen], samples: list[_Seen]) -> None:
        made = {each.tensor.id: each for each in living if each.tensor.id not in self._live}
        # A listed tensor's free may have been sampled too, and then has its exact time.
        unsampled = {event.id for event in batch[TensorFreed]} - {s.tensor.id for s in samples}
        freed = list(filter(None, (self._live.get(i) or made.get(i) for i in sorted(unsampled))))

        changes = [_change(each, None) for each in [*made.values()][-LISTED_ACTIVITY_PER_TICK:]]
        for each in freed[-LISTED_ACTIVITY_PER_TICK:]:
            changes.append(_change(each, max(batch.time - each.born, 0)))
        for each in samples[-ACTIVITY_KEPT:]:
            if each.tensor.id not in self._live and each.tensor.id not in made:
                changes.append(_change(each, None))
            changes.append(_change(each, each.tensor.lifetime))
        self._activity.extend(changes)

    def to_keyframe(self, scope: str, now: int) -> Iterator[Event]:
        if scope == PROBES_SCOPE:
            yield from self._parameters.values()
        for seen in self._live.values() if scope == HOOKS_SCOPE else ():
            yield seen.tensor._replace(age=now - seen.born)
        # In the past scope, each tensor stands for one allocation or free.
        for _, seen, lifetime in self._activity if scope == PAST_SCOPE else ():
            yield seen.tensor._replace(age=now - seen.born, lifetime=lifetime)

    def fill_process(self, process: ProcessSnapshot) -> ProcessSnapshot:
        origin, parameters = process.origin, self._parameters.values()
        if self._rows is None:
            rows = [*self._live_rows(origin), *self._earlier_parameter_rows(origin)]
            self._rows = tuple(sorted(rows, key=lambda row: (-row.bytes, row.id or 0)))
        return replace(
            process,
            tensors=self._rows,
            parameter_bytes=sum(each.bytes for each in parameters) if parameters else None,
            parameters=tuple(parameters),
            activity=Deferred(self._activity_rows, origin, list(self._activity)),
        )

    def _live_rows(self, origin: Origin) -> list[TensorRow]:
        live = self._live.values()
        largest = heapq.nlargest(LARGEST_SHOWN, live, key=lambda seen: seen.tensor.bytes)
        oldest = heapq.nsmallest(OLDEST_SHOWN, live, key=lambda seen: seen.born)
        return [self._row(origin, seen) for seen in dict.fromkeys([*largest, *oldest])]

    def _earlier_parameter_rows(self, origin: Origin) -> list[TensorRow]:
        listed = {(seen.tensor.device, seen.tensor.address) for seen in self._live.values()}
        earlier = [each for place, each in self._parameters.items() if place not in listed]
        return [
            TensorRow(
                origin=origin,
                id=None,
                name=each.name,
                device=each.device,
                bytes=each.bytes,
                born=None,
                op=None,
                line=None,
                dtype=each.dtype,
                shape=each.shape,
                is_shape_inferred=False,
            )
            for each in heapq.nlargest(LARGEST_SHOWN, earlier, key=lambda each: each.bytes)
        ]

    def _row(self, origin: Origin, seen: _Seen, *, may_be_named: bool = True) -> TensorRow:
        tensor = seen.tensor
        parameter = may_be_named and self._parameters.get((tensor.device, tensor.address))
        # The list of parameters can be seconds old, and an address is soon reused.
        if parameter and parameter.bytes == tensor.bytes:
            tensor = tensor._replace(
                name=parameter.name,
                dtype=parameter.dtype,
                shape=parameter.shape,
                is_shape_inferred=False,
            )
        return TensorRow(
            origin=origin,
            id=tensor.id,
            name=tensor.name,
            device=tensor.device,
            bytes=tensor.bytes,
            born=seen.born,
            op=self._names.op_name(tensor.op),
            line=self._names.line(tensor.line),
            dtype=tensor.dtype,
            shape=tensor.shape,
            is_shape_inferred=tensor.is_shape_inferred,
        )

    def _activity_rows(self, origin: Origin, changes: list[_Change]) -> Iterator[ActivityRow]:
        for time, seen, lifetime in sorted(changes, key=lambda change: change.time)[::-1]:
            yield ActivityRow(time, self._row(origin, seen, may_be_named=False), lifetime)

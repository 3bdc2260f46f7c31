"""Sums up processes that ended long ago, so that memory does not grow with their number."""

from collections.abc import Callable, Iterator
from typing import Any

from liveprof.analysis.aggregate.source import Source
from liveprof.analysis.model.basics import Period
from liveprof.protocol.batch import Batch
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events import core as e
from liveprof.protocol.events.episodes import Episode
from liveprof.protocol.schema import PAST_SCOPE, PROBES_SCOPE, SCHEMAS, Event

RETIRED_SOURCE = 2**32 - 1  # Checkpoints store the sum under this id.
MAX_NAMES = 1 << 15
MAX_NOTICES = 16
UNASKED = 6 * SECOND

_DEFINITION = e.Process(
    host="", pid=0, started=0, execs=0, command="(processes that ended earlier)"
)
_KEPT_INCIDENTS = (e.Mark, e.Loss, e.HookGap, Episode)


def may_be_a_loader(source: Source) -> bool:
    """A brief process has not been asked for its role."""
    (process, *others) = source.snapshots()
    is_brief = source.time - source.start < UNASKED
    return not others and (
        process.loader is not None or (is_brief and not process.metrics[Period.TOTAL].spans)
    )


def add_to(total: Source, ended: Source, *, is_loader: bool) -> None:
    """It is all done with batches, so the sum is a source like any other. `ended` may be a sum."""
    names = _Renumbering(total, ended)
    counters = list(_counters_of(ended, names))
    processes = [*total.snapshots(), *ended.snapshots()]
    engines = {engine.name: engine for each in processes for engine in each.engines}
    notices = dict.fromkeys(notice for each in processes for notice in each.notices)
    past = [
        e.Keyframe(PAST_SCOPE),
        _DEFINITION,
        *names.new,
        *counters,
        e.Retired(int(ended.id != RETIRED_SOURCE), int(is_loader)),
    ]
    probes = [e.Keyframe(PROBES_SCOPE), *engines.values(), *list(notices)[:MAX_NOTICES]]
    total.add(Batch.of(total.id, ended.start, []))
    for time, incident in ended.incidents():
        if isinstance(incident, Episode):
            incident = incident._replace(end=incident.end or ended.time)
        if isinstance(incident, _KEPT_INCIDENTS):
            total.add(Batch.of(total.id, time, [incident]))
    for events in (past, probes):
        total.add(Batch.of(total.id, ended.time, events))
    total.ended = e.Ended("exit")


def _counters_of(ended: Source, names: "_Renumbering") -> Iterator[Event]:
    """Those of single threads are left out, since their ids mean nothing in the sum."""
    renumber: dict[str, Callable[[Any], Any]] = {
        "op": names.op,
        "caller": names.op,
        "module": names.module,
        "device": str,
    }
    row: Any
    for row in ended.tables.to_keyframe(PAST_SCOPE):
        key = SCHEMAS[type(row)].key
        if renumber.keys() >= set(key):
            row = row._replace(**{field: renumber[field](getattr(row, field)) for field in key})
            yield _with_all_freed(row)


def _with_all_freed(row: Event) -> Event:
    if isinstance(row, e.Allocations):
        return row._replace(frees=row.allocations, freed_bytes=row.allocated_bytes)
    return row._replace(live_bytes=0) if isinstance(row, e.MemoryLevel) else row


class _Renumbering:
    """Each source has ids of its own. This gives those of the sum, and defines any new ones."""

    def __init__(self, total: Source, ended: Source) -> None:
        self._names = ended.names
        self._ids = {(type(each), *each[1:]): each[0] for each in total.names.definitions()}
        self.new: list[Event] = []

    def op(self, op: int) -> int:
        return op and self._id_of(e.OpName, *self._names.op(op)[1:])

    def module(self, module: int) -> int:
        return module and self._id_of(e.ModuleName, self._names.module(module))

    def _id_of(self, kind: Any, name: str | None, *rest: object) -> int:
        if (kind, name, *rest) not in self._ids and len(self._ids) >= MAX_NAMES:
            name = e.PAST_THE_LIMIT
        if (key := (kind, name, *rest)) not in self._ids:
            self._ids[key] = len(self._ids) + 1
            self.new.append(kind(self._ids[key], name, *rest))
        return int(self._ids[key])

"""Adds and subtracts the rows of counters, by the rules of their schemas."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from liveprof.protocol import latency
from liveprof.protocol.batch import Batch
from liveprof.protocol.clock import MILLISECOND
from liveprof.protocol.events import core as e
from liveprof.protocol.events import simulation as sim
from liveprof.protocol.schema import SCHEMAS, Event, Rule

RowT = TypeVar("RowT", bound=Event)

_COMBINERS: dict[Rule, Callable[[Any, Any], Any]] = {
    Rule.SUM: lambda earlier, later: None if later is None else (earlier or 0) + later,
    Rule.MAX: max,
    Rule.LAST: lambda _, later: later,
    Rule.HISTOGRAM: latency.added,
}


def is_tick(batch: Batch) -> bool:
    return e.Tick in batch and batch.keyframe is None


def merged(earlier: Batch, later: Batch) -> Batch:
    """One tick of two. A histogram of twice the calls is hardly larger, so this halves a file."""
    tables = {kind: [*earlier[kind], *later[kind]] for kind in {**earlier.tables, **later.tables}}
    for kind, rows in tables.items():
        if SCHEMAS[kind].is_level:
            tables[kind] = list(later[kind])
        elif SCHEMAS[kind].rules:
            tables[kind] = combined(kind, rows)
    tables[sim.Layer] = [
        *(each for each in earlier[sim.Layer] if each.end is not None),
        *later[sim.Layer],
    ]
    wait = max(later.time - earlier.time, 0)
    aged = (tensor._replace(age=tensor.age + wait) for tensor in earlier[e.Tensor])
    tables[e.CallSample] = [
        *(
            each._replace(age=None if each.age is None else each.age + wait // MILLISECOND)
            for each in earlier[e.CallSample]
        ),
        *later[e.CallSample],
    ]
    # A live tensor is listed again when more is known of it.
    latest = {(each.id, each.lifetime): each for each in (*aged, *later[e.Tensor])}
    tables[e.Tensor] = list(latest.values())
    return Batch(later.source, later.time, {kind: rows for kind, rows in tables.items() if rows})


def combined(kind: Any, rows: Iterable[Any]) -> list[Any]:
    """One row of a counter for each key."""
    width = len(SCHEMAS[kind].key)
    combiners = [_COMBINERS[rule] for rule in SCHEMAS[kind].rules.values()]
    values: dict[Any, Any] = {}
    for row in rows:
        key, new = row[:width], row[width:]
        if old := values.get(key):
            new = [combine(a, b) for combine, a, b in zip(combiners, old, new, strict=True)]
        values[key] = new
    return [kind(*key, *rest) for key, rest in sorted(values.items())]


def difference(earlier: RowT, later: RowT) -> RowT:
    """The change between two totals of a counter. What was unknown before counts as zero."""
    kind: Any = type(later)
    changes = {
        field: max(total - (getattr(earlier, field) or 0), 0)
        for field, rule in SCHEMAS[kind].rules.items()
        if rule is Rule.SUM and (total := getattr(later, field)) is not None
    }
    change: RowT = kind._replace(later, **changes)
    return change

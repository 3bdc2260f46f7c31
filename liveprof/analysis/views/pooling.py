"""The rows of several processes as one, for a table of all workers together."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import chain, zip_longest
from typing import Any, TypeVar

from liveprof.analysis.aggregate.calls.op_rows import module_rows
from liveprof.analysis.model.basics import Origin
from liveprof.analysis.model.deferred import Deferred
from liveprof.analysis.model.rows.ops import CallEdge, ModuleRow, OpRow, Share, SpanRow
from liveprof.protocol import latency

ALL = Origin(-1, 0)
RowT = TypeVar("RowT")


def _grouped(rows: Iterable[RowT], key: Callable[[RowT], Hashable]) -> list[list[RowT]]:
    groups: dict[Hashable, list[RowT]] = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return list(groups.values())


def _sum(rows: Sequence[object], field: str) -> Any:
    known = [value for row in rows if (value := getattr(row, field)) is not None]
    return sum(known) if known else None


def _summed(kind: Any, parts: Iterable[Iterable[Any]], order: str) -> tuple[Any, ...]:
    """Adds up call edges or shares by their name, which is their first field."""
    groups = _grouped(chain(*parts), lambda row: row.name)
    sums = (
        kind(each[0].name, *(_sum(each, field) for field in kind._fields[1:])) for each in groups
    )
    return tuple(sorted(sums, key=lambda row: -getattr(row, order)))


def _summed_trend(rows: list[OpRow]) -> list[float]:
    ticks = zip_longest(*(row.trend[::-1] for row in rows), fillvalue=0.0)
    return [sum(tick) for tick in ticks][::-1]


def _pooled(rows: list[OpRow], whole_time: int) -> OpRow:
    histogram: Counter[int] = Counter()
    for row in rows:
        histogram.update(row.histogram)
    sums: tuple[str, ...] = (
        "calls",
        "rate",
        "self_time",
        "total_time",
        "nested_time",
        "gpu_self",
        "gpu_total",
    )
    sums += ("flops", "moved_bytes")
    return rows[0]._replace(
        origin=ALL,
        **{field: _sum(rows, field) for field in sums},
        share=_sum(rows, "self_time") / (whole_time or 1),
        longest=latency.longest(histogram, max(row.longest or 0 for row in rows) or None),
        is_sampled=any(row.is_sampled for row in rows),
        has_estimated_calls=any(row.has_estimated_calls for row in rows),
        histogram=histogram,
        trend=Deferred(_summed_trend, rows),
        callers=Deferred(_summed, CallEdge, [row.callers for row in rows], "total_time"),
        callees=Deferred(_summed, CallEdge, [row.callees for row in rows], "total_time"),
        modules=Deferred(_summed, Share, [row.modules for row in rows], "self_time"),
    )


def _are_of_one(rows: Iterable[OpRow]) -> bool:
    return len({row.origin for row in rows}) < 2


def names_in_several_engines(rows: Iterable[OpRow]) -> set[str]:
    names = Counter(name for name, engine in {(row.name, row.engine) for row in rows} if engine)
    return {name for name, engines in names.items() if engines > 1}


def ops(rows: list[OpRow]) -> list[OpRow]:
    """Each rank has its own GPU, so a kernel's rows on all of them become one too."""
    if _are_of_one(rows):
        return rows
    times: Counter[bool] = Counter()
    for row in rows:
        times[row.device == "cpu"] += row.self_time
    groups = _grouped(rows, lambda row: (row.name, row.engine, row.device == "cpu"))
    shared = names_in_several_engines(rows)
    pooled = (
        _pooled(each, times[each[0].device == "cpu"])._replace(shows_engine=each[0].name in shared)
        for each in groups
    )
    return [row if row.device == "cpu" else row._replace(device="cuda") for row in pooled]


def modules(pooled_ops: list[OpRow]) -> list[ModuleRow]:
    return module_rows(pooled_ops[0].origin, pooled_ops) if pooled_ops else []


def spans(rows: list[SpanRow]) -> list[SpanRow]:
    if _are_of_one(row.times for row in rows):
        return rows
    groups = _grouped(rows, lambda row: (row.kind, row.times.name))
    return [span_of_all(each, each[0].times.name) for each in groups]


def span_of_all(rows: list[SpanRow], name: str) -> SpanRow:
    """The history is that of the row with the most time."""
    return max(rows, key=lambda row: row.times.total_time)._replace(
        times=_pooled([row.times for row in rows], 0)._replace(name=name),
        exceptions=_sum(rows, "exceptions"),
        awaiting=_sum(rows, "awaiting"),
    )

"""What a web service and the slowest calls add to the JSON report and the text report."""

from collections.abc import Iterator, Sequence
from typing import Any

from liveprof.analysis.model.basics import Origin, Period
from liveprof.analysis.model.rows.ops import SpanRow
from liveprof.analysis.model.rows.stacks import SlowCallRow
from liveprof.analysis.model.snapshot import ProcessSnapshot, Snapshot
from liveprof.analysis.stacks import tails
from liveprof.analysis.views import service
from liveprof.analysis.views.service import Service
from liveprof.formats.reports.sections.stack_report import place_record
from liveprof.text import formatting, times
from liveprof.text.text_table import Line, table

ROUTES_SHOWN = 20
CALLS_SHOWN = 5

Record = dict[str, Any]


def service_in(snapshot: Snapshot) -> Service | None:
    return service.service_of(snapshot.in_real_time.processes, Period.TOTAL)


def _total_of(workers: Sequence[ProcessSnapshot]) -> SpanRow | None:
    return service.total_of([row for p in workers for row in p.metrics[Period.TOTAL].spans])


def _figures(row: SpanRow | None) -> Record:
    return {
        "requests": row and row.times.calls,
        "exceptions": row and row.exceptions,
        "p50": row and row.times.p50,
        "p99": row and row.times.p99,
        "max": row and row.times.longest,
        "total": row and row.times.total_time,
        "running": row and row.running,
        "awaiting": row and row.awaiting,
    }


def record(found: Service) -> Record:
    def worker(origin: Origin | None, count: int, row: SpanRow | None) -> Record:
        identity = origin._asdict() if origin else dict.fromkeys(Origin._fields)
        return {**identity, "ended": origin is None, "processes": count, **_figures(row)}

    workers = [worker(each[-1].origin, 1, _total_of(each)) for each in found.workers]
    if found.ended_workers:
        workers.append(worker(None, found.ended_count, _total_of(found.ended_workers)))
    return {
        **_figures(found.total),
        "requests_per_second": found.total and found.total.times.rate,
        "workers": workers,
    }


def route_records(found: Service) -> Iterator[Record]:
    """The first is that of all requests."""
    for row in filter(None, [found.total, *found.routes]):
        yield {"name": row.times.name, **_figures(row), "requests_per_second": row.times.rate}


def _slowest_calls(snapshot: Snapshot) -> list[SlowCallRow]:
    rows = snapshot.in_real_time.rows(Period.TOTAL, lambda metrics: metrics.slow_calls)
    return sorted(rows, key=lambda each: -each.duration)


def slowest_call_records(snapshot: Snapshot) -> Iterator[Record]:
    for row in _slowest_calls(snapshot):
        start = row.end and row.end - row.duration
        yield {
            **row.origin._asdict(),
            **{field: getattr(row, field) for field in ("name", "kind", "duration", "share")},
            "time": start and start - snapshot.start,
            "time_utc": times.iso(start),
            "activity": row.activity.value,
            **place_record(row.stack.place),
            "stack": [
                {"function": each.function, "file": each.file, "line": each.line}
                for each in reversed(row.stack.frames)
            ],
            "ops": [
                {
                    "name": op,
                    "tensors": [{"dtype": dtype, "shape": shape} for dtype, shape in inputs],
                }
                for op, inputs in row.inputs
            ],
        }


def headline(snapshot: Snapshot) -> Iterator[str]:
    if not ((found := service_in(snapshot)) and (total := found.total)):
        return
    p50, p99 = map(formatting.duration, (total.times.p50, total.times.p99))
    ended = f" and {found.ended_count:,} that ended" * bool(found.ended_workers)
    facts = [
        formatting.counted(total.times.calls or 0, "request"),
        f"{formatting.number(total.times.rate)} a second",
        f"p50 {p50}",
        f"p99 {p99}",
        formatting.counted(total.exceptions or 0, "exception"),
        formatting.counted(len(found.workers), "worker") + ended,
    ]
    yield f"Service: {' · '.join(facts)}"


def lines(found: Service) -> Iterator[Line]:
    def cells(row: SpanRow | None) -> tuple[str, ...]:
        figures = _figures(row)
        counts = (formatting.exactly(figures[key]) for key in ("requests", "exceptions"))
        lengths = (figures[key] for key in ("p50", "p99", "max", "running", "awaiting"))
        return (*counts, *map(formatting.duration, lengths))

    columns = ">requests >exceptions >p50 >p99 >max >running >awaiting"
    routes = [(row.times.name, *cells(row)) for row in found.routes]
    yield from table("Routes, of all workers", f"<route {columns}", routes, ROUTES_SHOWN)
    workers = [(f"pid {each[-1].origin.pid}", *cells(_total_of(each))) for each in found.workers]
    if found.ended_workers:
        workers.append((f"{found.ended_count:,} ended", *cells(_total_of(found.ended_workers))))
    if found.total and len(workers) > 1:
        yield from table("Requests by worker", f"<worker {columns}", workers, len(workers))


def slowest_call_lines(snapshot: Snapshot) -> Iterator[Line]:
    rows = [
        (
            row.name,
            formatting.duration(row.duration),
            times.clock(row.end - row.duration, snapshot.start) if row.end else formatting.UNKNOWN,
            tails.where_spent(row, with_library=False),
            "".join(f"{op} {formatting.inputs(inputs)}" for op, inputs in row.inputs[:1]),
        )
        for row in _slowest_calls(snapshot)[:CALLS_SHOWN]
    ]
    yield from table("Slowest calls", "<name >took <began <spent <shapes", rows, CALLS_SHOWN)

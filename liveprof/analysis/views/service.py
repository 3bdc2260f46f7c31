"""The workers of a web service as one, however many have come and gone."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.rows.ops import SpanRow
from liveprof.analysis.model.snapshot import Metrics, ProcessSnapshot
from liveprof.analysis.views import pooling
from liveprof.analysis.windows.window import WINDOW
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events.services import ROUTE, RequestTiming

ALL_ROUTES = "(all)"
LAST_WORKERS = 2 * SECOND  # When a service stops, its workers all end within this time.


class Service(NamedTuple):
    total: SpanRow | None  # None if no request was timed.
    routes: list[SpanRow]  # With the most time first.
    # Each with its sources, since it has one for each recorder that has watched it.
    workers: list[list[ProcessSnapshot]]
    ended_workers: list[ProcessSnapshot]  # Those that ended while the service went on.
    ended_count: int


def _has_routes(process: ProcessSnapshot) -> bool:
    return any(each.kind == ROUTE for each in process.metrics[Period.TOTAL].spans)


def serves(process: ProcessSnapshot) -> bool:
    return bool(process.framework) or _has_routes(process)


def _workers_among(processes: Sequence[ProcessSnapshot]) -> Iterator[ProcessSnapshot]:
    """An idle worker is known by its parent, which has serving children and no requests itself."""

    def place(process: ProcessSnapshot, pid: int) -> tuple[str, int]:
        return process.definition.host, pid

    watched = {place(each, each.origin.pid) for each in processes if not each.retired}
    busy = {place(each, each.origin.pid) for each in processes if _has_routes(each)}
    masters = {place(each, each.definition.parent) for each in processes if serves(each)}
    masters = (masters & watched) - busy
    for each in processes:
        own, parent = place(each, each.origin.pid), place(each, each.definition.parent)
        is_alone = serves(each) and own not in masters and parent not in watched
        if own in busy or parent in masters or is_alone:
            yield each


def service_of(processes: Sequence[ProcessSnapshot], period: Period) -> Service | None:
    by_process: dict[object, list[ProcessSnapshot]] = defaultdict(list)
    for each in _workers_among(processes):
        by_process[each.definition.host, each.origin.pid, each.definition.started].append(each)
    if not by_process:
        return None
    workers, last = list(by_process.values()), max(each.time for each in processes)
    has_living = any(each[-1].ending != "exit" for each in workers)

    def has_ended(sources: list[ProcessSnapshot]) -> bool:
        is_early = sources[-1].ending is not None and sources[-1].time < last - LAST_WORKERS
        return (
            is_early or bool(sources[-1].retired) or (sources[-1].ending == "exit" and has_living)
        )

    ended = list(filter(has_ended, workers))
    routes = [each for each in spans_of(processes, period) if each.kind == ROUTE]
    return Service(
        total_of(routes),
        sorted(routes, key=lambda each: -each.times.total_time),
        [each for each in workers if not has_ended(each)],
        [source for each in ended for source in each],
        sum(each[-1].retired or 1 for each in ended),
    )


def total_of(spans: Sequence[SpanRow]) -> SpanRow | None:
    """Of the routes among these."""
    routes = [each for each in spans if each.kind == ROUTE]
    return pooling.span_of_all(routes, ALL_ROUTES) if routes else None


def spans_of(processes: Sequence[ProcessSnapshot], period: Period) -> list[SpanRow]:
    """Pooled. A brief worker's rate holds only while it lives, so it is spread over all time."""
    end = max((each.time for each in processes), default=0)
    starts = [
        each.time - each.metrics[period].hooked
        for each in processes
        if each.metrics[period].hooked and not each.retired
    ]
    since = max(min(starts, default=end), end - WINDOW if period is Period.RECENT else 0)
    rows: list[SpanRow] = []
    for process in processes:
        metrics = process.metrics[period]
        is_brief = process.ending or process.time - metrics.hooked > since + 2 * SECOND
        # The sum of earlier workers was hooked for longer than any time that it lasted.
        own = (
            metrics.hooked if period is Period.TOTAL else min(metrics.hooked, process.time - since)
        )
        present = max(own, 0) / (end - since or 1)
        for span in metrics.spans:
            rate = span.times.rate
            if rate and is_brief and len(processes) > 1 and not process.clock.is_virtual:
                span = span._replace(times=span.times._replace(rate=rate * present))
            rows.append(span)
    timed = _share_timed([each.metrics[period] for each in processes])
    return [
        span._replace(times=span.times._replace(rate=span.times.rate / timed))
        if span.kind == ROUTE and span.times.rate
        else span
        for span in pooling.spans(rows)
    ]


def _share_timed(all_metrics: Sequence[Metrics]) -> float:
    """A key can turn the timing of requests on long after the attach."""
    longest = max(all_metrics, key=lambda each: each.hooked, default=None)
    timed = longest.counters.sum(RequestTiming, "duration") if longest else 0
    return min(timed / longest.hooked, 1.0) if longest and longest.hooked and timed else 1.0

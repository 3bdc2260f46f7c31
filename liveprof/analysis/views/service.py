"""The workers of a web service as one, however many have come and gone."""

from collections.abc import Sequence
from typing import NamedTuple

from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.ops import SpanRow
from liveprof.analysis.model.snapshot import ProcessSnapshot
from liveprof.analysis.views import pooling
from liveprof.analysis.windows.window import WINDOW
from liveprof.protocol.clock import SECOND
from liveprof.protocol.services import ROUTE

ALL_ROUTES = "(all)"
LAST_WORKERS = 2 * SECOND  # When a service stops, its workers all end within this time.


class Service(NamedTuple):
    total: SpanRow | None  # None if no request was timed.
    routes: list[SpanRow]  # With the most time first.
    workers: list[ProcessSnapshot]
    ended_workers: list[ProcessSnapshot]  # Those that ended while the service went on.

    @property
    def ended_count(self) -> int:
        return sum(each.retired or 1 for each in self.ended_workers)


def serves(process: ProcessSnapshot) -> bool:
    spans = process.metrics[Period.TOTAL].spans
    return bool(process.framework) or any(each.kind == ROUTE for each in spans)


def service_of(processes: Sequence[ProcessSnapshot], period: Period) -> Service | None:
    servers = [each for each in processes if serves(each)]
    if not servers:
        return None
    # A brief worker is never read, so it is only known by its parent.
    masters = {(each.definition.host, each.definition.parent) for each in servers}
    masters &= {(each.definition.host, each.origin.pid) for each in processes}
    workers = [
        each
        for each in processes
        if (each.definition.host, each.origin.pid) not in masters
        and (serves(each) or (each.definition.host, each.definition.parent) in masters)
    ]
    last = max(each.time for each in processes)
    has_living = any(each.ending != "exit" for each in workers)
    ended = {
        each.origin
        for each in workers
        if each.ending == "exit" and (has_living or each.time < last - LAST_WORKERS)
    }
    routes = [each for each in spans_of(processes, period) if each.kind == ROUTE]
    return Service(
        total_of(routes),
        sorted(routes, key=lambda each: -each.times.total_time),
        [each for each in workers if each.origin not in ended],
        [each for each in workers if each.origin in ended],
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
        is_brief = process.ending == "exit" or process.time - metrics.hooked > since + 2 * SECOND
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
    return pooling.spans(rows)

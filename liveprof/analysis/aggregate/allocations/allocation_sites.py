"""The live tensors of each op and line, and over time for those that keep any for long."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from liveprof.analysis.aggregate.aggregator import Aggregator
from liveprof.analysis.model.names import Names
from liveprof.analysis.model.rows.memory import AllocationSiteRow
from liveprof.analysis.model.snapshot import ProcessSnapshot
from liveprof.analysis.windows.counter_table import CounterTables
from liveprof.analysis.windows.time_series import TimeSeries
from liveprof.analysis.windows.window import BatchContext, Meaning
from liveprof.protocol.batch import Batch
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events import core as e
from liveprof.protocol.schema import HOOKS_SCOPE, PAST_SCOPE, Event

FOLLOWED_AGE = 2 * SECOND
FOLLOWED_BYTES = 64 << 20  # However young they are, since ever larger ones can replace a tensor.
MAX_FOLLOWED = 64
MAX_LISTED = 48  # By a source in one tick.


def _subject(site: e.AllocationSite) -> str:
    return f"{site.op} {site.line} {site.device}"


class AllocationSiteAggregator(Aggregator):
    def __init__(self, names: Names, tables: CounterTables) -> None:
        super().__init__(names, tables)
        self._sites: Sequence[e.AllocationSite] = ()
        self._series: dict[str, TimeSeries] = {}

    def add(self, batch: Batch, context: BatchContext) -> None:
        if e.MemoryLevel not in batch:  # The allocator is not hooked, so the last state stands.
            return
        self._sites = batch[e.AllocationSite]
        for saved in batch[e.SavedSeries]:
            if saved.level == "held":
                self._series.setdefault(saved.subject, TimeSeries()).restore(saved, context.time)
        if context.meaning is not Meaning.CHANGE:
            return
        present = {_subject(each): each for each in self._sites[:MAX_LISTED]}
        for subject, each in present.items():
            is_notable = each.oldest_age >= FOLLOWED_AGE or each.bytes >= FOLLOWED_BYTES
            if is_notable and subject not in self._series:
                if len(self._series) >= MAX_FOLLOWED:
                    del self._series[next(s for s in self._series if s not in present)]
                self._series[subject] = TimeSeries()
        for subject, series in self._series.items():
            series.add(context.time, present[subject].bytes if subject in present else 0)

    def to_keyframe(self, scope: str, now: int) -> Iterator[Event]:
        if scope == HOOKS_SCOPE:
            yield from self._sites
        elif scope == PAST_SCOPE:
            yield from (each.save("held", subject, now) for subject, each in self._series.items())

    def fill_process(self, process: ProcessSnapshot) -> ProcessSnapshot:
        rows = (
            AllocationSiteRow(
                process.origin,
                self._names.op_name(each.op),
                self._names.line(each.line),
                *each[2:],
                series.series() if (series := self._series.get(_subject(each))) else (),
            )
            for each in self._sites
        )
        return replace(process, allocation_sites=tuple(rows))

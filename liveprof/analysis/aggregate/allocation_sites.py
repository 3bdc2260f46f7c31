"""What each op and line holds, and over time for those that hold on to anything."""

from collections.abc import Iterator, Sequence

from liveprof.analysis.model.names import Names
from liveprof.analysis.model.snapshot import AllocationSiteRow, Origin
from liveprof.analysis.windows.counter import BatchContext, Reading
from liveprof.analysis.windows.time_series import TimeSeries
from liveprof.protocol.batch import Batch
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events import AllocationSite, SavedSeries
from liveprof.protocol.schema import Event

FOLLOWED_AGE = 2 * SECOND
FOLLOWED_BYTES = 64 << 20  # However young: one tensor can be replaced by ever larger ones.
MAX_FOLLOWED = 64
LISTED = 48  # By a source, at most.


def _subject(site: AllocationSite) -> str:
    return f"{site.op} {site.line} {site.device}"


class AllocationSiteAggregator:
    def __init__(self, names: Names) -> None:
        self._names = names
        self._allocation_sites: Sequence[AllocationSite] = ()
        self._histories: dict[str, TimeSeries] = {}

    def add(self, batch: Batch, moment: BatchContext) -> None:
        self._allocation_sites = batch[AllocationSite]
        for course in batch[SavedSeries]:
            if course.level == "held":
                self._histories.setdefault(course.subject, TimeSeries()).restore(
                    course, moment.time
                )
        if moment.reading is not Reading.CHANGE:
            return
        present = {_subject(each): each for each in self._allocation_sites[:LISTED]}
        for subject, each in present.items():
            is_notable = each.oldest_age >= FOLLOWED_AGE or each.bytes >= FOLLOWED_BYTES
            if is_notable and subject not in self._histories:
                if len(self._histories) >= MAX_FOLLOWED:
                    del self._histories[next(s for s in self._histories if s not in present)]
                self._histories[subject] = TimeSeries()
        for subject, history in self._histories.items():
            history.add(moment.time, present[subject].bytes if subject in present else 0)

    def restate(self, moment: BatchContext) -> Iterator[Event]:
        if moment.reading is Reading.PAST:
            for subject, history in self._histories.items():
                yield history.course("held", subject, moment.time)
        else:
            yield from self._allocation_sites

    def rows(self, origin: Origin) -> tuple[AllocationSiteRow, ...]:
        names = self._names
        return tuple(
            AllocationSiteRow(
                origin,
                names.op_name(each.op),
                names.line(each.line),
                *each[2:],
                history.series() if (history := self._histories.get(_subject(each))) else (),
            )
            for each in self._allocation_sites
        )

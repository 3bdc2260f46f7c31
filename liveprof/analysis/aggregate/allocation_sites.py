"""What each op and line holds, and over time for those that hold on to anything."""

from collections.abc import Iterator, Sequence

from liveprof.analysis.model.names import Names
from liveprof.analysis.model.snapshot import HoldingRow, Origin
from liveprof.analysis.windows.counter import Moment, Reading
from liveprof.analysis.windows.time_series import History
from liveprof.protocol.batch import Batch
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events import Course, Event, Holding

FOLLOWED_AGE = 2 * SECOND
FOLLOWED_BYTES = 64 << 20  # However young: one tensor can be replaced by ever larger ones.
MAX_FOLLOWED = 64
LISTED = 48  # By a source, at most.


def _subject(holding: Holding) -> str:
    return f"{holding.op} {holding.line} {holding.device}"


class HoldingFold:
    def __init__(self, names: Names) -> None:
        self._names = names
        self._holdings: Sequence[Holding] = ()
        self._histories: dict[str, History] = {}

    def add(self, batch: Batch, moment: Moment) -> None:
        self._holdings = batch[Holding]
        for course in batch[Course]:
            if course.level == "held":
                self._histories.setdefault(course.subject, History()).restore(course, moment.time)
        if moment.reading is not Reading.CHANGE:
            return
        present = {_subject(each): each for each in self._holdings[:LISTED]}
        for subject, each in present.items():
            is_notable = each.oldest_age >= FOLLOWED_AGE or each.bytes >= FOLLOWED_BYTES
            if is_notable and subject not in self._histories:
                if len(self._histories) >= MAX_FOLLOWED:
                    del self._histories[next(s for s in self._histories if s not in present)]
                self._histories[subject] = History()
        for subject, history in self._histories.items():
            history.add(moment.time, present[subject].bytes if subject in present else 0)

    def restate(self, moment: Moment) -> Iterator[Event]:
        if moment.reading is Reading.PAST:
            for subject, history in self._histories.items():
                yield history.course("held", subject, moment.time)
        else:
            yield from self._holdings

    def rows(self, origin: Origin) -> tuple[HoldingRow, ...]:
        names = self._names
        return tuple(
            HoldingRow(
                origin,
                names.op_name(each.op),
                names.line(each.line),
                *each[2:],
                history.series() if (history := self._histories.get(_subject(each))) else (),
            )
            for each in self._holdings
        )

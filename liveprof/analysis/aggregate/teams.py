"""What engines use their threads for: replicas, their OpenMP teams, and how much those spin."""

from collections.abc import Iterator

from liveprof.analysis.model.names import Names
from liveprof.analysis.model.snapshot import Period, ThreadRow
from liveprof.analysis.windows.counter import BatchContext, WindowedCounter
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import TeamTimes, ThreadRole
from liveprof.protocol.schema import Event

MAX_THREADS = 4096
_COUNTERS = ("working", "spinning")


class TeamAggregator:
    def __init__(self, names: Names) -> None:
        self._names = names
        self._roles: dict[int, ThreadRole] = {}  # Of ended threads too, whose rows stay.
        self._times: WindowedCounter[tuple[int, str]] = WindowedCounter()

    def add(self, batch: Batch, moment: BatchContext) -> None:
        self._roles.update((each.inner_tid, each) for each in batch[ThreadRole])
        self._times.record(
            moment,
            (
                ((t.inner_tid, name), getattr(t, name))
                for t in batch[TeamTimes]
                for name in _COUNTERS
            ),
        )
        while len(self._roles) > MAX_THREADS:
            oldest = self._roles.pop(next(iter(self._roles))).inner_tid
            for counter in _COUNTERS:
                self._times.forget((oldest, counter))

    def restate(self, moment: BatchContext) -> Iterator[Event]:
        times = self._times.restated(moment.reading)
        for tid, role in self._roles.items():
            yield role
            yield TeamTimes(tid, *(times.get((tid, counter), 0) for counter in _COUNTERS))

    def advance(self, time: int) -> None:
        self._times.advance(time)

    @property
    def replicas(self) -> int:
        return sum(bool(each.role) for each in self._roles.values())

    def placed(self, threads: list[ThreadRow], period: Period, span: int) -> list[ThreadRow]:
        """A thread with a role gets a number, and it and its team become one group."""
        with_roles = sorted(each for each in self._roles.values() if each.role)
        titles = {
            each.inner_tid: f"{self._names.op(each.role).name} {number}"
            for number, each in enumerate(with_roles)
        }
        return [self._placed(thread, titles, period, span) for thread in threads]

    def _placed(
        self, row: ThreadRow, titles: dict[int, str], period: Period, span: int
    ) -> ThreadRow:
        if not (role := self._roles.get(tid := row.inner_tid)):
            return row
        if tid in titles and row.group != "main":
            row = row._replace(name=titles[tid], group=titles[tid])
        row = row._replace(group=titles.get(role.leader, row.group))
        if not role.leader or not span or row.busy is None:
            return row
        working, spinning = (self._times[period].get((tid, c), 0) / span for c in _COUNTERS)
        spinning = spinning if role.leader == tid else row.busy - working
        return row._replace(spinning=min(max(spinning, 0.0), row.busy))

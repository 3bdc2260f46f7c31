"""What engines use their threads for: replicas, their OpenMP teams, and how much those spin."""

from collections.abc import Iterable
from dataclasses import replace

from liveprof.analysis.aggregate.aggregator import Aggregator
from liveprof.analysis.aggregate.threads import group_rows
from liveprof.analysis.model.names import Names
from liveprof.analysis.model.rows.threads import ThreadRow
from liveprof.analysis.model.snapshot import Metrics
from liveprof.analysis.windows.counter_table import CounterTables
from liveprof.analysis.windows.window import BatchContext
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import core as e
from liveprof.protocol.schema import HOOKS_SCOPE, Event

MAX_THREADS = 4096


class TeamAggregator(Aggregator):
    def __init__(self, names: Names, tables: CounterTables) -> None:
        super().__init__(names, tables)
        self._roles: dict[int, e.ThreadRole] = {}  # Of ended threads too, whose rows stay.

    def add(self, batch: Batch, context: BatchContext) -> None:
        self._roles.update((each.inner_tid, each) for each in batch[e.ThreadRole])
        while len(self._roles) > MAX_THREADS:
            oldest = self._roles.pop(next(iter(self._roles)))
            self._tables[e.TeamTimes].forget(oldest.inner_tid)

    def to_keyframe(self, scope: str, now: int) -> Iterable[Event]:
        return self._roles.values() if scope == HOOKS_SCOPE else ()

    def fill_metrics(self, metrics: Metrics, now: int) -> Metrics:
        """A thread with a role gets a number, and it and its team become one group."""
        with_roles = sorted(each for each in self._roles.values() if each.role)
        titles = {
            each.inner_tid: f"{self._names.op(each.role).name} {number}"
            for number, each in enumerate(with_roles)
        }
        threads = tuple(self._in_its_team(row, titles, metrics) for row in metrics.threads)
        groups = tuple(group_rows(metrics.origin, threads))
        return replace(metrics, threads=threads, groups=groups, replicas=len(with_roles))

    def _in_its_team(self, row: ThreadRow, titles: dict[int, str], metrics: Metrics) -> ThreadRow:
        if not (role := self._roles.get(tid := row.inner_tid)):
            return row
        if tid in titles and row.group != "main":
            row = row._replace(name=titles[tid], group=titles[tid])
        row = row._replace(group=titles.get(role.leader, row.group))
        if not role.leader or not metrics.hooked or row.busy is None:
            return row
        working, spinning = (
            metrics.counters.by_key(e.TeamTimes, name).get(tid, 0) / metrics.hooked
            for name in ("working", "spinning")
        )
        spinning = spinning if role.leader == tid else row.busy - working
        return row._replace(spinning=min(max(spinning, 0.0), row.busy))

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

from liveprof.analysis.findings import findings_in
from liveprof.analysis.findings.finding import Finding
from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.rows.ops import ModuleRow, OpRow
from liveprof.analysis.model.snapshot import Metrics, ProcessSnapshot, Snapshot
from liveprof.analysis.steps.summary import Summary, summary_of
from liveprof.analysis.views import memory_account, pooling
from liveprof.analysis.views.wall_time import ops_by_wall_time
from liveprof.analysis.windows.window import WINDOW
from liveprof.protocol.clock import SECOND

RowT = TypeVar("RowT")


@dataclass(frozen=True)
class View:
    """A snapshot, and what the user has chosen to see of it."""

    whole: Snapshot
    period: Period
    baseline: Snapshot | None = None
    worker: int | None = None  # If it is set, only this source is shown.
    other_clock: Snapshot | None = None  # The part of the run that `whole` leaves out.

    @cached_property
    def snapshot(self) -> Snapshot:
        processes = self.whole.processes
        if chosen := tuple(each for each in processes if each.origin.source == self.worker):
            return replace(self.whole, processes=chosen)
        # A worker that ended before the window began has nothing recent to show.
        if self.period is Period.RECENT:
            since = self.whole.end - WINDOW
            processes = tuple(each for each in processes if not each.ending or each.time >= since)
        return replace(self.whole, processes=processes)

    @property
    def processes(self) -> tuple[ProcessSnapshot, ...]:
        return self.snapshot.processes

    @property
    def present(self) -> list[ProcessSnapshot]:
        return memory_account.present(self.processes)

    @property
    def has_several_processes(self) -> bool:
        return len(self.whole.processes) > 1 or self.other_clock is not None

    @cached_property
    def findings(self) -> list[Finding]:
        return self._shown(findings_in(self.whole))

    @cached_property
    def current_findings(self) -> list[Finding]:
        return self._shown(findings_in(self.whole, only_current=True))

    def _shown(self, findings: list[Finding]) -> list[Finding]:
        return [each for each in findings if self.worker in (None, each.origin.source)]

    @cached_property
    def ops(self) -> list[OpRow]:
        """The ops of all the processes that are shown, pooled."""
        longest = max((self.metrics(each).hooked for each in self.processes), default=0)
        is_pooled = len(self.processes) > 1 and not self.whole.clock.is_virtual
        pooled = pooling.ops(
            [
                self._over(longest, process, row) if is_pooled else row
                for process in self.processes
                for row in self.metrics(process).ops
            ]
        )
        return ops_by_wall_time(pooled, self.processes, self.period)

    @cached_property
    def modules(self) -> list[ModuleRow]:
        return pooling.modules(self.ops)

    @cached_property
    def summary(self) -> Summary:
        return summary_of(self.processes, self.period, self.modules)

    def _over(self, duration: int, process: ProcessSnapshot, row: OpRow) -> OpRow:
        """A brief worker's rate holds only while it lives, so the rates of many do not add up."""
        own, absence = self.metrics(process).hooked, self.whole.end - process.time
        if process.ending and self.period is Period.RECENT:
            own = min(own, WINDOW - absence)
        if not process.ending and own >= duration - 2 * SECOND:
            return row
        rate = row.rate and row.rate * own / duration
        return row._replace(rate=rate, trend=() if process.ending else row.trend)

    def metrics(self, process: ProcessSnapshot) -> Metrics:
        return process.metrics[self.period]

    def rows(self, pick: Callable[[Metrics], Iterable[RowT]]) -> list[RowT]:
        return self.snapshot.rows(self.period, pick)


EMPTY_VIEW = View(Snapshot(0, 0, ()), Period.RECENT)

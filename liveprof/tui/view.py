from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from liveprof.analysis.findings import findings_in
from liveprof.analysis.findings.finding import Finding
from liveprof.analysis.snapshot import Figures, Period, ProcessSnapshot, Snapshot

RowT = TypeVar("RowT")


@dataclass(frozen=True)
class View:
    """A snapshot, and the period that the user has chosen to see of it."""

    snapshot: Snapshot
    period: Period
    baseline: Snapshot | None = None

    @cached_property
    def findings(self) -> list[Finding]:
        return findings_in(self.snapshot)

    @property
    def processes(self) -> tuple[ProcessSnapshot, ...]:
        return self.snapshot.processes

    def figures(self, process: ProcessSnapshot) -> Figures:
        return process.figures[self.period]

    def rows(self, pick: Callable[[Figures], Iterable[RowT]]) -> list[RowT]:
        return self.snapshot.rows(self.period, pick)


EMPTY_VIEW = View(Snapshot(0, 0, ()), Period.RECENT)

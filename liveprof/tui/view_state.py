"""Keeps the current view, as snapshots arrive and as the user changes what to see of them."""

from dataclasses import replace

from liveprof.analysis.findings.finding import Finding, FindingKey
from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.snapshot import Snapshot
from liveprof.analysis.views.workers import worker_rows
from liveprof.tui.view import EMPTY_VIEW


class ViewState:
    def __init__(self) -> None:
        self.view = EMPTY_VIEW
        # For a run with both a simulation and work on the host's clock: the host's side is shown.
        self._is_beside_simulation = False
        self._visited: list[FindingKey] = []  # The findings whose evidence has been shown.

    def set_snapshot(self, snapshot: Snapshot) -> None:
        parts = snapshot.parts
        shown, *others = reversed(parts) if self._is_beside_simulation else parts
        self.view = replace(self.view, whole=shown, other_clock=next(iter(others), None))

    def toggle_period(self) -> None:
        is_recent = self.view.period is Period.RECENT
        self.view = replace(self.view, period=Period.TOTAL if is_recent else Period.RECENT)

    def next_finding(self) -> Finding | None:
        """Goes round the findings, and turns to the period in which each holds."""
        findings = self.view.findings
        if all(each.key in self._visited for each in findings):
            self._visited = []
        if finding := next((each for each in findings if each.key not in self._visited), None):
            self._visited.append(finding.key)
            period = Period.RECENT if finding.is_current else Period.TOTAL
            self.view = replace(self.view, period=period)
        return finding

    def toggle_baseline(self) -> None:
        self.view = replace(self.view, baseline=None if self.view.baseline else self.view.whole)

    def toggle_worker(self, source: int) -> None:
        """Shows this worker alone, or all workers if it already is alone."""
        self.view = replace(self.view, worker=None if source == self.view.worker else source)

    def step_worker(self, step: int) -> None:
        """Goes round the workers and back to all, or on to those on the other clock."""
        view = self.view
        rows = worker_rows(view.whole, view.period) if len(view.whole.processes) > 1 else []
        sources = [None, *(row.origin.source for row in rows)]
        index = sources.index(view.worker) if view.worker in sources else 0
        worker = sources[(index + step) % len(sources)]
        if view.other_clock and worker is None:
            self._is_beside_simulation = not self._is_beside_simulation
            view = replace(view, baseline=None)
        self.view = replace(view, worker=worker)

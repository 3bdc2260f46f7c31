"""What rules are given, what they give, and what several of them ask."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from liveprof.analysis.snapshot import Figures, Origin, Period, ProcessSnapshot, Snapshot
from liveprof.analysis.workers import WorkerRow
from liveprof.protocol.clock import SECOND

LEAST_SPAN = 5 * SECOND  # Anything shorter may be a passing moment.

# What builds, fills and moves a model's weights.
LOADING_OP = re.compile(
    r"aten::_?(empty\w*|to|to_copy|copy_|set_|uniform_|normal_|fill_|zero_|detach_?|view|as_strided"
    r"|t|transpose|contiguous|resize_|lift_fresh|erfinv_|mul_|add_|clamp_)|detach_?"
)


class Finding(NamedTuple):
    kind: str
    origin: Origin
    subject: str  # Tells those of one kind and process apart.
    evidence: str
    advice: str
    is_current: bool


def title_of(finding: Finding, snapshot: Snapshot) -> str:
    whose = f" in {snapshot.labels[finding.origin.source]}" * (len(snapshot.processes) > 1)
    return f"{finding.kind}{whose}{'' if finding.is_current else ', earlier'}"


@dataclass(frozen=True)
class Case:
    snapshot: Snapshot
    process: ProcessSnapshot
    period: Period
    workers: Sequence[WorkerRow]

    @property
    def figures(self) -> Figures:
        return self.process.figures[self.period]

    @property
    def neighbours(self) -> list[ProcessSnapshot]:
        """The watched processes on its host that are running, or ran as long as it did."""
        return [
            each
            for each in self.snapshot.processes
            if each.definition.host == self.process.definition.host
            and each.time >= self.process.time - LEAST_SPAN
        ]

    @property
    def time_in_ops(self) -> float | None:
        """In threads: 1 is one of them all the time."""
        time = sum(op.self_time for op in self.figures.ops if op.device == "cpu")
        return time / self.figures.span if self.figures.span else None

    @property
    def is_loading(self) -> bool:
        ops = [op for op in self.figures.ops if op.device == "cpu"]
        return sum(op.share for op in ops if not LOADING_OP.fullmatch(op.name)) < 0.1

    def has_engine(self, name: str) -> bool:
        return any(engine.name == name for engine in self.process.engines)

    def finding(self, kind: str, subject: str, evidence: str, advice: str) -> Finding:
        is_running = self.process.time >= self.snapshot.end - LEAST_SPAN
        is_current = self.period is Period.RECENT and is_running
        return Finding(kind, self.process.origin, subject, evidence, advice, is_current)

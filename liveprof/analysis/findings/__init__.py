"""What is wrong with a run, and what to try. One file a kind, each a function of the snapshot."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from liveprof.analysis.findings import (
    cpu_throttled,
    gc_pause,
    gil_contention,
    hang,
    input_bound,
    noisy_neighbor,
    optimizer_bound,
    python_bound,
    recompile,
    slowdown,
    spinning,
    starvation,
    straggler,
)
from liveprof.analysis.findings.finding import Case, Finding
from liveprof.analysis.findings.gpu import (
    fragmentation,
    gpu_idle,
    gpu_throttled,
    host_sync,
    wrong_device,
)
from liveprof.analysis.findings.memory import host_leak, leak, memory_throttled, shm_full
from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.snapshot import Snapshot
from liveprof.analysis.views.workers import worker_rows


class FindingRule(Protocol):
    """What each of these modules has."""

    @property
    def KIND(self) -> str: ...  # noqa: N802

    @property
    def PERIODS(self) -> Sequence[Period]:  # noqa: N802
        """Those that it judges: the last 10 seconds, the whole run, or both."""

    def find(self, case: Case) -> Iterable[Finding]: ...


RULES: tuple[FindingRule, ...] = (
    hang,
    shm_full,
    leak,
    host_leak,
    slowdown,
    straggler,
    cpu_throttled,
    memory_throttled,
    starvation,
    spinning,
    gpu_throttled,
    gpu_idle,
    host_sync,
    fragmentation,
    wrong_device,
    gc_pause,
    gil_contention,
    input_bound,
    optimizer_bound,
    recompile,
    noisy_neighbor,
    python_bound,
)
KINDS = tuple(rule.KIND for rule in RULES)


def findings_in(snapshot: Snapshot, *, only_current: bool = False) -> list[Finding]:
    """Those that hold now come first, the largest stake first, then those of the whole run."""
    snapshot = snapshot.in_real_time
    processes = [each for each in snapshot.processes if not each.clock.is_virtual]
    found: dict[tuple[object, ...], Finding] = {}
    for period in [Period.RECENT] if only_current else Period:
        workers = worker_rows(snapshot, period) if len(processes) > 1 else ()
        cases = [Case(snapshot, process, period, workers) for process in processes]
        for rule in (each for each in RULES if period in each.PERIODS):
            for finding in (each for case in cases for each in rule.find(case)):
                found.setdefault((finding.kind, finding.origin, finding.subject), finding)
    ordered = sorted(found.values(), key=lambda each: (not each.is_current, -each.stake))
    return [each for each in ordered if each.is_current or not only_current]

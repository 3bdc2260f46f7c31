"""What is wrong with a run, and what to try. One file a kind, each a function of the snapshot."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from liveprof.analysis.findings import (
    gc_pause,
    gil_contention,
    hang,
    input_bound,
    loop_blocked,
    optimizer_bound,
    python_bound,
    recompile,
    slowdown,
    straggler,
)
from liveprof.analysis.findings.cores import cpu_throttled, noisy_neighbor, spinning, starvation
from liveprof.analysis.findings.finding import Case, Finding, FindingKey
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
    loop_blocked,
    gil_contention,
    input_bound,
    optimizer_bound,
    recompile,
    noisy_neighbor,
    python_bound,
)
KINDS = tuple(rule.KIND for rule in RULES)


def findings_in(snapshot: Snapshot, *, only_current: bool = False) -> list[Finding]:
    """Those that hold now come first, and then earlier ones, each with the largest stake first."""
    snapshot = snapshot.in_real_time
    found = _judged(snapshot, [Period.RECENT] if only_current else list(Period))
    ordered = sorted(
        _with_episodes(found, snapshot), key=lambda each: (not each.is_current, -each.stake)
    )
    return [each for each in ordered if each.is_current or not only_current]


def _judged(snapshot: Snapshot, periods: list[Period]) -> dict[FindingKey, Finding]:
    processes = [each for each in snapshot.processes if not each.clock.is_virtual]
    found: dict[FindingKey, Finding] = {}
    for period in periods:
        workers = worker_rows(snapshot, period) if len(processes) > 1 else ()
        cases = [Case(snapshot, process, period, workers) for process in processes]
        if len(periods) == 1:
            cases = [each for each in cases if each.is_running]
        for rule in (each for each in RULES if period in each.PERIODS):
            for finding in (each for case in cases for each in rule.find(case)):
                found.setdefault(finding.key, finding)
    return found


def _with_episodes(found: dict[FindingKey, Finding], snapshot: Snapshot) -> list[Finding]:
    """An episode says more than the mean of the whole run, so it takes that one's place."""
    last_seen = {each.origin: each.time for each in snapshot.processes}
    past = []
    for origin, episode in snapshot.episodes:
        last = last_seen.get(origin, snapshot.end)
        finding = Finding.of_episode(origin, episode, last)
        same = found.get(finding.key)
        if same and same.is_current and (episode.end or last) >= last:
            found[finding.key] = same._replace(start=episode.start, episode=episode)
            continue
        if episode.end is None and episode.peak > snapshot.end:
            continue  # A replay has reached its start, but not yet its evidence.
        past.append(finding)
        if same and not same.is_current:
            del found[finding.key]
    return [*found.values(), *past]

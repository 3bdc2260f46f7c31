"""What is wrong with a run, and what to try. One file a kind, each a function of the snapshot."""

from collections.abc import Callable, Iterable

from liveprof.analysis.findings import (
    cpu_throttled,
    gpu_idle,
    gpu_throttled,
    leak,
    slowdown,
    spinning,
    starvation,
    straggler,
)
from liveprof.analysis.findings.finding import Case, Finding
from liveprof.analysis.model.snapshot import Period, Snapshot
from liveprof.analysis.views.workers import worker_rows

Rule = Callable[[Case], Iterable[Finding]]

KINDS = (
    *("leak", "slowdown", "straggler", "cpu-throttled", "starvation", "spinning"),
    *("gpu-throttled", "gpu-idle"),
)

# These read a history, and say how things stand now.
_OF_THE_PRESENT: tuple[Rule, ...] = (leak.find, slowdown.find)
# These judge a period: the last seconds, and the whole run.
_OF_A_PERIOD: tuple[Rule, ...] = (
    straggler.find,
    cpu_throttled.find,
    starvation.find,
    spinning.find,
    gpu_throttled.find,
    gpu_idle.find,
)


def findings_in(snapshot: Snapshot, *, only_current: bool = False) -> list[Finding]:
    """Those that hold now come first, then those that only hold of the whole run."""
    found: dict[tuple[object, ...], Finding] = {}
    if snapshot.clock.is_virtual:
        return findings_in(snapshot.beside, only_current=only_current) if snapshot.beside else []
    processes = snapshot.processes
    for period in [Period.RECENT] if only_current else Period:
        rules = _OF_THE_PRESENT + _OF_A_PERIOD if period is Period.RECENT else _OF_A_PERIOD
        workers = worker_rows(snapshot, period) if len(processes) > 1 else ()
        for rule in rules:
            for finding in (
                f for each in processes for f in rule(Case(snapshot, each, period, workers))
            ):
                found.setdefault(finding[:3], finding)
    return [each for each in found.values() if each.is_current or not only_current]

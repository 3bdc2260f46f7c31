"""A cgroup's limit on memory keeps the process waiting, while the kernel takes pages back."""

from collections.abc import Iterator

from liveprof.analysis.findings import launchers
from liveprof.analysis.findings.finding import LEAST_DURATION, Case, Finding
from liveprof.analysis.model.basics import Period
from liveprof.protocol.events.core import ProcessTimes
from liveprof.text import formatting

KIND = "memory-throttled"
PERIODS = tuple(Period)

LEAST_SHARE = 0.1  # A program that streams files is always at its limit, and hardly waits.


def find(case: Case) -> Iterator[Finding]:
    metrics, limits, resources = case.metrics, case.process.limits, case.process.resources
    stalled = metrics.memory_stalled or 0
    if not (limits and resources) or metrics.watched < LEAST_DURATION or stalled < LEAST_SHARE:
        return
    if metrics.counters.sum(ProcessTimes, "memory_high_hits"):
        kind, cause = "high", f"is over its memory.high of {formatting.size(limits.memory_high)}"
    elif metrics.counters.sum(ProcessTimes, "memory_max_hits"):
        kind, cause = "max", f"is at its memory.max of {formatting.size(limits.memory_max)}"
    elif not limits.is_memory_known:
        kind, cause = "max", "is short of memory, on the host or under a limit that is hidden"
    else:
        return
    evidence = (
        f"Its cgroup {cause}, and waits for memory {formatting.percent(stalled)} of the time. "
        f"The process has {formatting.size(resources.resident)} resident."
    )
    advice = f"Hold less (the Memory tab shows what), or {launchers.for_memory(case, kind)}."
    yield case.finding(KIND, "", evidence, advice)._replace(stake=stalled)

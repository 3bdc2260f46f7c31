"""What several findings ask about a process's GPUs."""

import statistics
from typing import NamedTuple

from liveprof.analysis.findings.finding import LEAST_DURATION, Case
from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.rows.gpus import GpuRow
from liveprof.analysis.steps import gpu_gaps
from liveprof.analysis.steps.gpu_gaps import Cause, IdleShare
from liveprof.text import formatting

LEAST_READINGS = 5
RECENT_READINGS = 10
UNUSED = 0.99  # A GPU that is idle for so much of the time is not at work at all.


class Idleness(NamedTuple):
    name: str
    idle: float
    causes: list[IdleShare]  # The largest first, without the time in which there was no work.
    is_timed: bool

    @property
    def wasted(self) -> float:
        return sum(each.share for each in self.causes)


def gpus_of(case: Case) -> list[GpuRow]:
    uuids, origin = {each.uuid for each in case.process.cuda}, case.process.origin
    return [
        row
        for row in case.snapshot.gpus
        if formatting.uuid_digits(row.state) in uuids
        or any(each.pid == origin.pid for each in row.our_users)
    ]


def mean_of(case: Case, row: GpuRow, level: str) -> float | None:
    values = row.histories[case.period].get(level, ())
    values = values[-RECENT_READINGS:] if case.period is Period.RECENT else values
    return statistics.fmean(values) if len(values) >= LEAST_READINGS else None


def idleness_of(case: Case) -> Idleness | None:
    """Of its busiest GPU, since a process may hold a context on one that it does not use."""
    metrics = case.metrics
    is_steady = metrics.hooked >= LEAST_DURATION and not case.is_loading
    if not (is_steady and (found := _by_kernels(case) or _by_nvml(case))):
        return None
    if metrics.step:  # A loop that trains always has work, even while it sleeps.
        return found
    causes = [each for each in found.causes if each.cause not in (Cause.NO_WORK, Cause.UNKNOWN)]
    return found._replace(causes=causes)


def _by_kernels(case: Case) -> Idleness | None:
    """These are exact, and leave out the GPU's other users."""
    timed = (each for each in case.metrics.gpu_times if 2 * each.duration >= case.metrics.hooked)
    row = min(timed, key=lambda each: each.idle, default=None)
    return row and Idleness(row.device, row.idle, gpu_gaps.causes_of(case.metrics, row), True)


def _by_nvml(case: Case) -> Idleness | None:
    percents = {row.state.label: mean_of(case, row, "utilization") for row in gpus_of(case)}
    known = (
        (1 - percent / 100, label) for label, percent in percents.items() if percent is not None
    )
    idle, label = min(known, default=(1.0, ""))
    has_work_there = any(each.device != "cpu" and each.allocations for each in case.metrics.memory)
    if not label or (idle >= UNUSED and not has_work_there):
        return None
    return Idleness(f"GPU {label}", idle, gpu_gaps.likely_causes(case.metrics, idle), False)

"""A cgroup's CPU quota keeps stopping the process."""

import math
from collections.abc import Iterator

from liveprof.analysis.findings import launchers
from liveprof.analysis.findings.finding import LEAST_DURATION, Case, Finding
from liveprof.analysis.findings.thread_settings import advice_for, demand_of, working_pools
from liveprof.analysis.model.basics import Period
from liveprof.text import formatting

KIND = "cpu-throttled"
PERIODS = tuple(Period)

LEAST_SHARE = 0.25  # Of the scheduler's periods.
LEAST_WAITING = 0.1  # In cores. An idle process can share a cgroup with a busy one.


def find(case: Case) -> Iterator[Finding]:
    metrics, quota = case.metrics, case.process.resources and case.process.resources.quota
    if not quota or metrics.watched < LEAST_DURATION or (metrics.throttled or 0) < LEAST_SHARE:
        return
    limits = case.process.limits
    quota = (limits and limits.throttling_quota) or quota
    parent = limits.throttling_parent if limits else None
    pools = working_pools(case)
    demand = sum(map(demand_of, pools))
    if sum(pool.waiting or 0 for pool in pools) < LEAST_WAITING and demand < quota / 2:
        return
    whose = f"The parent cgroup {parent}'s" if parent else "Its cgroup's"
    evidence = (
        f"{whose} quota of {quota:g} cores stops it in {formatting.percent(metrics.throttled)} of "
        f"the scheduler's periods. Its threads could use {demand:.1f}."
    )
    advice = _advice(case, quota, demand, parent)
    yield case.finding(KIND, "", evidence, advice)._replace(stake=case.metrics.throttled or 0)


def _advice(case: Case, quota: float, demand: float, parent: str | None) -> str:
    wanted = max(math.ceil(demand - LEAST_WAITING), math.floor(quota) + 1)
    # A quota above the CPUs that it may use would give it nothing.
    if (cpus := case.process.resources and case.process.resources.cpus) and cpus > quota:
        wanted = min(wanted, cpus)
    advice = f"Raise the quota to {wanted}: {launchers.for_quota(case, wanted, parent)}."
    if parent:
        advice += " Any other process in that cgroup draws on it too."
    if (size := case.process.cpuset_size) and size < demand - 0.5:
        advice += f" Its cpuset allows no more than {size}."
    if 1 <= quota < demand - 0.5:
        return f"{advice_for(case, math.floor(quota))} Or: {advice}"
    return advice

"""A cgroup's CPU quota keeps stopping the process."""

import math
from collections.abc import Iterator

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
    pools = working_pools(case)
    demand = sum(map(demand_of, pools))
    if sum(pool.waiting or 0 for pool in pools) < LEAST_WAITING and demand < quota / 2:
        return
    evidence = (
        f"Its cgroup's quota of {quota:g} cores stops it in "
        f"{formatting.percent(metrics.throttled)} of "
        f"the scheduler's periods. Its threads could use {demand:.1f}."
    )
    wanted = max(math.ceil(demand - LEAST_WAITING), math.floor(quota) + 1)
    advice = f"Raise the quota to {wanted}: --cpus in Docker, or limits.cpu in Kubernetes."
    if 1 <= quota < demand - 0.5:
        advice = f"{advice_for(case, math.floor(quota))} Or: {advice}"
    yield case.finding(KIND, "", evidence, advice)._replace(stake=case.metrics.throttled or 0)

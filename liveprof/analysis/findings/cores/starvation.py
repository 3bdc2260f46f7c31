"""More threads ready to run than there are cores. A busy neighbor alone does not count."""

import math
from collections.abc import Iterator
from dataclasses import replace

from liveprof.analysis.findings import launchers
from liveprof.analysis.findings.cores import cpu_throttled
from liveprof.analysis.findings.finding import LEAST_DURATION, Case, Finding
from liveprof.analysis.findings.thread_settings import advice_for, demand_of, working_pools
from liveprof.analysis.model.basics import Period
from liveprof.text import formatting

KIND = "starvation"
PERIODS = tuple(Period)

EXCESS = 1.4
LEAST_WAITING = 0.25  # Of the time for which threads are ready.


def find(case: Case) -> Iterator[Finding]:
    resources, cores = case.process.resources, case.process.host.cpus
    if case.metrics.watched < LEAST_DURATION or not resources or any(cpu_throttled.find(case)):
        return
    if evidence := _evidence([case], resources.cpus):
        pool = working_pools(case)[0]
        evidence += f" The pool `{pool.name}` has {pool.threads}." * (pool.threads > 1)
        remedy = advice_for(case, resources.cpus) + _wider_cpuset(case, resources.cpus, cores or 0)
        yield case.finding(KIND, "", evidence, remedy)._replace(stake=_stake([case]))
        return
    workers = [replace(case, process=each) for each in case.companions]
    workers = [each for each in workers if sum(map(demand_of, working_pools(each))) >= 0.5]
    is_first = len(workers) > 1 and workers[0].process is case.process
    if is_first and cores and (evidence := _evidence(workers, cores)):
        advice = advice_for(case, cores // len(workers)) if cores >= len(workers) else None
        yield case.finding(
            KIND,
            "",
            f"In {len(workers)} processes together, {evidence[0].lower()}{evidence[1:]}",
            f"In each: {advice}" if advice else f"Run at most {cores} of them on this host.",
        )._replace(stake=_stake(workers))


def _wider_cpuset(case: Case, allowed: int, on_host: int) -> str:
    if case.process.cpuset_size != allowed:
        return ""
    wanted = min(math.ceil(sum(map(demand_of, working_pools(case)))), on_host)
    return f" Or widen its cpuset: {launchers.for_cpuset(case, wanted)}."


def _stake(cases: list[Case]) -> float:
    pools = [pool for case in cases for pool in working_pools(case)]
    return sum(pool.waiting or 0 for pool in pools) / sum(map(demand_of, pools))


def _evidence(cases: list[Case], cores: int) -> str | None:
    pools = [pool for case in cases for pool in working_pools(case)]
    demand, waiting = sum(map(demand_of, pools)), sum(pool.waiting or 0 for pool in pools)
    if not cores or demand < EXCESS * cores or waiting < LEAST_WAITING * demand:
        return None
    return (
        f"On average {demand:.1f} threads are ready to run on "
        f"{formatting.counted(cores, 'core')}, and "
        f"they wait for one {formatting.percent(waiting / demand)} of the time."
    )

"""Threads wait for a core because another program is using it."""

from collections.abc import Iterator

from liveprof.analysis.findings.cores import cpu_throttled, starvation
from liveprof.analysis.findings.finding import LEAST_DURATION, Case, Finding
from liveprof.analysis.findings.thread_settings import demand_of, working_pools
from liveprof.analysis.model.basics import Period
from liveprof.text import formatting

KIND = "noisy-neighbor"
PERIODS = (Period.RECENT,)  # Only the present neighbors are known.

LEAST_DEMAND = 0.5  # In cores.
LEAST_WAITING = 0.25  # Of the time for which threads are ready.
NAMED = 3


def find(case: Case) -> Iterator[Finding]:
    pools, host = working_pools(case), case.process.definition.host
    demand, waiting = sum(map(demand_of, pools)), sum(pool.waiting or 0 for pool in pools)
    watched = {each.origin.pid for each in case.snapshot.processes if each.definition.host == host}
    others = [each for each in case.process.busy_neighbors if each.pid not in watched]
    if case.metrics.watched < LEAST_DURATION or not others or demand < LEAST_DEMAND:
        return
    if waiting < LEAST_WAITING * demand or any(cpu_throttled.find(case)):
        return
    if any(starvation.find(case)):
        return
    names = [f"{each.name} (pid {each.pid}) takes {each.cores:.1f}" for each in others[:NAMED]]
    evidence = (
        f"Its threads wait for a core {formatting.percent(waiting / demand)} of the time. Of the "
        f"cores that it may use, {formatting.listed(names)}."
    )
    advice = f"Stop pid {others[0].pid}, or give each its own cores with `taskset -acp CORES PID`."
    yield case.finding(KIND, "", evidence, advice)._replace(stake=waiting / demand)

"""Threads wait for a core because another program is using it."""

from collections.abc import Iterator
from dataclasses import replace

from liveprof.analysis.findings.cores import cpu_throttled, starvation
from liveprof.analysis.findings.finding import LEAST_DURATION, Case, Finding
from liveprof.analysis.findings.thread_settings import demand_of, working_pools
from liveprof.analysis.model.basics import Period
from liveprof.protocol.events.core import Neighbor
from liveprof.text import formatting

KIND = "noisy-neighbor"
PERIODS = (Period.RECENT,)  # Only the present neighbors are known.

LEAST_DEMAND = 0.5  # In cores.
LEAST_WAITING = 0.25  # Of the time for which threads are ready.
NAMED = 3


def find(case: Case) -> Iterator[Finding]:
    if not (others := _takers(case)):
        return
    # Loaders and ranks suffer from the same neighbor, so the first of them speaks for all.
    cases = (replace(case, process=each) for each in case.companions)
    held_up = (each for each in cases if [n.pid for n in _takers(each)[:1]] == [others[0].pid])
    if next(held_up, case).process is not case.process:
        return
    waiting = _share_waiting(case)
    names = [f"{each.name} (pid {each.pid}) takes {each.cores:.1f}" for each in others[:NAMED]]
    evidence = (
        f"Its threads wait for a core {formatting.percent(waiting)} of the time. Of the "
        f"cores that it may use, {formatting.listed(names)}."
    )
    if further := len(list(held_up)):
        evidence += f" That holds up {further} more of the watched processes."
    advice = f"Stop pid {others[0].pid}, or give each its own cores with `taskset -acp CORES PID`."
    yield case.finding(KIND, "", evidence, advice)._replace(stake=waiting)


def _takers(case: Case) -> list[Neighbor]:
    """The unwatched processes that keep it waiting, busiest first."""
    if case.metrics.watched < LEAST_DURATION or _share_waiting(case) < LEAST_WAITING:
        return []
    host = case.process.definition.host
    watched = {each.origin.pid for each in case.snapshot.processes if each.definition.host == host}
    others = [each for each in case.process.busy_neighbors if each.pid not in watched]
    if not others or any(cpu_throttled.find(case)) or any(starvation.find(case)):
        return []
    return others


def _share_waiting(case: Case) -> float:
    pools = working_pools(case)
    demand = sum(map(demand_of, pools))
    return sum(pool.waiting or 0 for pool in pools) / demand if demand >= LEAST_DEMAND else 0

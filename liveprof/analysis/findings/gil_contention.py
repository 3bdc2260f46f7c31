"""Threads that have work to do, and wait for the GIL instead."""

from collections import Counter
from collections.abc import Iterator

from liveprof.analysis.findings.finding import LEAST_DURATION, Case, Finding
from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.rows.activities import Activity
from liveprof.analysis.stacks import stalls
from liveprof.analysis.stacks.hot_places import hot_places
from liveprof.text import formatting

KIND = "gil-contention"
PERIODS = tuple(Period)

LEAST_WAITING = 0.25  # Of the time, summed over the threads of a pool.
LEAST_OF_ACTIVE = 0.3  # Of the time in which they are not idle.

_ADVICE = "Move that work to another process, or into native code that releases the GIL."


def find(case: Case) -> Iterator[Finding]:
    metrics = case.metrics
    if metrics.sampled < LEAST_DURATION or is_one_long_call(case):
        return
    if case.process.loader is not None:  # Its other threads only hand over batches.
        return
    holds = [each for each in metrics.gil_holds if not each.stack.is_starting_up]
    if sum(each.waited for each in holds) < LEAST_WAITING * metrics.sampled:
        return
    pool_of = {each.tid: each.group for each in metrics.threads}
    waiting: Counter[str] = Counter()
    active: Counter[str] = Counter()
    for tid, _, activity, time in metrics.samples:
        pool = pool_of.get(tid, "short-lived threads")
        waiting[pool] += time * (activity is Activity.GIL_WAIT)
        active[pool] += time * (activity is not Activity.IDLE)
    least = LEAST_WAITING * metrics.sampled
    starved = [p for p, time in waiting.items() if time >= max(least, LEAST_OF_ACTIVE * active[p])]
    if not starved:
        return
    pool = max(starved, key=lambda each: (each == "main", waiting[each]))
    held: Counter[int] = Counter()
    for each in holds:
        held[each.tid] += each.waited
    holder = held.most_common(1)[0][0]
    own = [
        (each.stack, each.waited) for each in holds if pool_of.get(each.tid) == pool_of.get(holder)
    ]
    place = next((each.place for each in hot_places(own)), None)
    size = sum(each.threads for each in metrics.groups if each.name == pool) or 1
    share = min(waiting[pool] / size / metrics.sampled, 1.0)
    who = f"Thread {pool} waits" if size == 1 else f"The {size} threads of {pool} wait"
    evidence = (
        f"{who} for the GIL {formatting.percent(share)} of the time. It is mostly held by thread "
        f"{case.process.thread_name(holder)}, in {formatting.place(place)}."
    )
    yield case.finding(KIND, "", evidence, _ADVICE)._replace(place=place, stake=share)


def is_one_long_call(case: Case) -> bool:
    """That is a hang, or about to be called one, or else a checkpoint."""
    least = min(stalls.LEAST_STALL, case.metrics.sampled) / 2
    return any(each.holds_gil and each.stalled >= least for each in case.process.positions)

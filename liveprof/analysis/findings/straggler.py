"""The rank that the others wait for: the one that itself waits least in collectives."""

import statistics
from collections.abc import Iterator

from liveprof.analysis.findings.finding import LEAST_DURATION, Case, Finding
from liveprof.analysis.model import phrases
from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.snapshot import Metrics
from liveprof.analysis.views.workers import WorkerRow, is_waiting
from liveprof.text import formatting

KIND = "straggler"
PERIODS = tuple(Period)

LEAST_GAP = 0.25  # Of the time.
MOST_WAITING = 0.6  # Of the waiting time of the rank that waits second least.
LEAST_COLLECTIVES = 3


def find(case: Case) -> Iterator[Finding]:
    ranks = [
        row
        for row in case.workers
        if row.is_a_rank
        and row.waiting is not None
        and _is_long_enough(row.process.metrics[case.period])
        and case.ran_along_with(row.process)
    ]
    ranks.sort(key=lambda row: row.waiting or 0)
    if len(ranks) < 2 or ranks[0].origin != case.process.origin:
        return
    (own, *others), waits = ranks, [row.waiting or 0 for row in ranks]
    usual = statistics.median(waits[1:])
    if usual - waits[0] < LEAST_GAP or waits[0] > MOST_WAITING * waits[1]:
        return
    host = own.process.definition.host
    evidence = (
        f"The others wait for {own.label}, pid {own.origin.pid}{f' on {host}' * bool(host)}: "
        f"they are in collectives {formatting.percent(usual)} of the time, and it only "
        f"{formatting.percent(waits[0])}."
    )
    cause, advice = _cause(case, own, others[len(others) // 2], usual - waits[0])
    rank = own.process.definition.rank
    blamed = () if rank is None else (rank,)
    yield case.finding(KIND, "", f"{evidence} {cause}", advice)._replace(
        ranks=blamed, stake=usual - waits[0]
    )


def _is_long_enough(metrics: Metrics) -> bool:
    """A trace is only a few steps long, and its user has chosen which."""
    collectives = sum(op.calls or 0 for op in metrics.ops if is_waiting(op))
    is_a_trace = not metrics.watched and metrics.period is Period.TOTAL
    return metrics.hooked >= LEAST_DURATION or (is_a_trace and collectives >= LEAST_COLLECTIVES)


def _cause(case: Case, own: WorkerRow, other: WorkerRow, gap: float) -> tuple[str, str]:
    theirs = other.process.metrics[case.period]
    if (own.computing or 0) - (other.computing or 0) < gap / 2:
        advice = "See what it does there, such as loading or logging: look at its Flame tab."
        return "Its extra time is outside the ops.", advice
    shares = {op.key: op.self_time / theirs.hooked for op in theirs.ops}
    op = max(
        case.metrics.ops, key=lambda op: op.self_time / case.metrics.hooked - shares.get(op.key, 0)
    )
    cause = (
        f"It spends {formatting.percent(op.self_time / case.metrics.hooked)} of the time in "
        f"{phrases.op_title(op)}, and {other.label} {formatting.percent(shares.get(op.key, 0))}."
    )
    return cause, "Give it no more data than the others, and as many cores and as fast a GPU."

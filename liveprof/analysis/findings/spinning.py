"""OpenMP threads that burn CPU while they wait for work."""

from collections.abc import Iterator

from liveprof.analysis import words
from liveprof.analysis.findings.finding import LEAST_SPAN, Case, Finding
from liveprof.analysis.snapshot import sum_known
from liveprof.protocol.clock import SECOND

LEAST_CORES = 0.25
LEAST_SHARE = 0.5  # Of the CPU time of those threads.


def find(case: Case) -> Iterator[Finding]:
    if case.figures.span < LEAST_SPAN:
        return
    measured = [each for each in case.figures.threads if each.spinning is not None]
    team = measured or [each for each in case.figures.threads if each.group == "openmp"]
    busy = [each.busy or 0 for each in team]
    wanted = [(each.busy or 0) + (each.waiting or 0) for each in team]
    spun = sum_known(t.spinning for t in measured) if measured else _estimate(case, busy, wanted)
    if not spun or spun < LEAST_SHARE * sum(busy):
        return
    # On a crowded machine they get less of the cores, and would burn them all the same.
    if spun * sum(wanted) < LEAST_CORES * sum(busy):
        return
    evidence = (
        f"OpenMP threads burn {'' if measured else 'about '}{spun:.1f} cores waiting for work, "
        f"which is {words.percent(spun / sum(busy))} of their CPU time."
    )
    settings = dict(case.process.definition.settings)
    culprit = next((name for name in ("GOMP_SPINCOUNT", "KMP_BLOCKTIME") if name in settings), None)
    advice = f"Unset {culprit}, and set" if culprit else "Set"
    if policy := settings.get("OMP_WAIT_POLICY"):
        evidence += f" It has OMP_WAIT_POLICY={policy}."
    yield case.finding("spinning", "", evidence, f"{advice} OMP_WAIT_POLICY=passive.")


def _estimate(case: Case, busy: list[float], wanted: list[float]) -> float | None:
    """In PyTorch it is not measured. But a team has no work while no op is running."""
    is_in_a_long_op = any(call.elapsed > SECOND for t in case.figures.threads for call in t.stack)
    if not case.has_engine("pytorch") or not case.time_in_ops or is_in_a_long_op:
        return None
    in_ops = case.time_in_ops
    pairs = zip(busy, wanted, strict=True)
    return sum(ran * (1 - in_ops / runnable) for ran, runnable in pairs if runnable > in_ops)

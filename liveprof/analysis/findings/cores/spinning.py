"""OpenMP threads that burn CPU while they wait for work."""

from collections.abc import Iterator

from liveprof.analysis.findings.finding import LEAST_DURATION, Case, Finding
from liveprof.analysis.findings.thread_settings import demand_of
from liveprof.analysis.model.basics import Period, sum_known
from liveprof.analysis.model.rows.threads import ThreadRow
from liveprof.protocol.clock import SECOND
from liveprof.text import formatting

KIND = "spinning"
PERIODS = tuple(Period)
SPUN_STAKE = 0.25  # Spinning burns cores, but only costs time where another thread wants them.

LEAST_CORES = 0.25
LEAST_SHARE = 0.5  # Of the CPU time of those threads.
_SPIN_LIMITS = ("GOMP_SPINCOUNT", "KMP_BLOCKTIME")


def find(case: Case) -> Iterator[Finding]:
    if case.metrics.hooked < LEAST_DURATION:
        return
    threads = case.metrics.threads
    measured = [each for each in threads if each.spinning is not None]
    others = [each for each in threads if each.spinning is None and each.group == "openmp"]
    if (spun := sum_known(each.spinning for each in measured)) and _is_wasteful(measured, spun):
        yield _finding(case, measured, spun, is_estimate=False)
    elif (spun := _estimate(case, others, bool(measured))) and _is_wasteful(others, spun):
        yield _finding(case, others, spun, is_estimate=True)


def _busy(team: list[ThreadRow]) -> float:
    return sum(each.busy or 0 for each in team)


def _is_wasteful(team: list[ThreadRow], spun: float) -> bool:
    share = spun / _busy(team)
    # On a crowded machine they get less of the cores, and would burn them all the same.
    return share >= LEAST_SHARE and share * sum(map(demand_of, team)) >= LEAST_CORES


def _estimate(case: Case, team: list[ThreadRow], are_regions_seen: bool) -> float | None:
    if case.has_engine("pytorch"):
        return _time_outside_ops(case, team)
    # With MKL, CTranslate2 packs weights in a team of the loading thread, which never works again.
    # Unless told to spin, that team sleeps, and threads that are busy work for another library.
    return _busy(team) if are_regions_seen and _is_told_to_spin(case) else None


def _time_outside_ops(case: Case, team: list[ThreadRow]) -> float | None:
    """A team has no work while no op is running."""
    is_in_a_long_op = any(call.elapsed > SECOND for t in case.metrics.threads for call in t.stack)
    if not (in_ops := case.time_in_ops) or is_in_a_long_op:
        return None
    return sum((t.busy or 0) * (1 - in_ops / demand_of(t)) for t in team if demand_of(t) > in_ops)


def _is_told_to_spin(case: Case) -> bool:
    settings = dict(case.process.definition.settings)
    has_limit = any(settings.get(name, "0") != "0" for name in _SPIN_LIMITS)
    return has_limit or settings.get("OMP_WAIT_POLICY", "").lower() == "active"


def _finding(case: Case, team: list[ThreadRow], spun: float, *, is_estimate: bool) -> Finding:
    amount = f"{'about ' * is_estimate}{spun:.1f} cores"
    share = f"which is {formatting.percent(spun / _busy(team))} of their CPU time."
    if case.has_engine("ggml") and not is_estimate:
        evidence = f"ggml's {len(team)} threads burn {amount} waiting for each other, {share}"
        advice = "Use fewer threads (-t, or n_threads), and no more than there are free cores."
    else:
        evidence, advice = _about_openmp(
            case, f"OpenMP threads burn {amount} waiting for work, {share}"
        )
    finding = case.finding(KIND, "", evidence, advice)
    return finding._replace(stake=SPUN_STAKE * spun / (case.process.cores or len(team)))


def _about_openmp(case: Case, evidence: str) -> tuple[str, str]:
    settings = dict(case.process.definition.settings)
    culprit = next((name for name in _SPIN_LIMITS if name in settings), None)
    advice = f"Unset {culprit}, and set" if culprit else "Set"
    if policy := settings.get("OMP_WAIT_POLICY"):
        evidence += f" It has OMP_WAIT_POLICY={policy}."
    return evidence, f"{advice} OMP_WAIT_POLICY=passive."

"""The loop spends much of its time waiting for its data, or loading that itself."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from liveprof.analysis.findings.finding import LEAST_DURATION, Case, Finding
from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.rows.activities import Activity
from liveprof.analysis.model.rows.ops import OpRow
from liveprof.analysis.model.rows.stacks import Sample
from liveprof.analysis.model.rows.steps import Phase
from liveprof.analysis.model.snapshot import ProcessSnapshot
from liveprof.analysis.stacks import stalls
from liveprof.analysis.stacks.hot_places import hottest_place
from liveprof.analysis.steps import phases
from liveprof.analysis.views.workers import descendants_of, has_ended_before
from liveprof.protocol.events.core import SourceLine
from liveprof.text import formatting

KIND = "input-bound"
PERIODS = tuple(Period)

LEAST_SHARE = 0.25
LEAST_WAITS = 2  # One long wait is the start of the job, or a hang.
# If the usual wait explains less of the time than this, the rest is in the first of each epoch.
USUAL_PART = 0.3

_ASLEEP = (Activity.IDLE, Activity.IO)
_CHEAPER = "Make that work cheaper, or do it once beforehand"


class _Cause(NamedTuple):
    evidence: str
    advice: str
    place: SourceLine | None


def find(case: Case) -> Iterator[Finding]:
    metrics = case.metrics
    if metrics.hooked < LEAST_DURATION or case.process.loader is not None:
        return
    step = metrics.step
    label = next((op for op in metrics.ops if op.name.startswith(phases.LOADER_LABEL)), None)
    waits = max((row.calls or 0 for row in (label, step and step.span.times) if row), default=0)
    if waits < LEAST_WAITS or stalls.stalls_in(case.process, case.snapshot):
        return
    shares = (step.phases if step else phases.phases_of(metrics)) or {}
    if (share := shares.get(Phase.DATA, 0)) < LEAST_SHARE:
        return
    own = [each for each in phases.samples_of_loop(metrics) if each.stack.phase is Phase.DATA]
    if label and "MultiProcessing" in label.name:
        verb, cause = "waits for data", _in_workers(case, label, hottest_place(own), share)
    else:
        verb, cause = "goes into loading data", _in_the_loop(case, own, share)
    evidence = f"{formatting.percent(share)} of {'each step' if step else 'the time'} {verb}"
    overlap = " Some of that may overlap work on the GPU." * bool(
        case.process.cuda and not (step and step.is_on_gpu)
    )
    finding = case.finding(KIND, "", f"{evidence}{cause.evidence}{overlap}", cause.advice)
    yield finding._replace(place=cause.place, stake=share)


def _sleeps_mostly(samples: Sequence[Sample]) -> bool:
    return 2 * sum(s.time for s in samples if s.activity in _ASLEEP) > sum(s.time for s in samples)


def _free_cores(case: Case) -> int:
    used = sum(each.metrics[case.period].cpu or 0 for each in case.companions)
    return max(round((case.process.cores or 0) - used), 0)


def _wanted(workers: int, share: float) -> int:
    """So many would deliver a batch in the time that the rest of the step takes."""
    return min(int((workers or share) / max(1 - share, 0.05)) + 1, 4 * max(workers, 2))


def _in_the_loop(case: Case, samples: Sequence[Sample], share: float) -> _Cause:
    place, count = hottest_place(samples), _wanted(0, share)
    where = f", mostly in {formatting.place(place)}." if place else "."
    if _sleeps_mostly(samples):
        advice = f"Load in the background, as with num_workers={count}, or use faster storage."
        return _Cause(f"{where} It sleeps there, as for storage.", advice, place)
    if free := _free_cores(case):
        return _Cause(where, f"{_CHEAPER}. Or try num_workers={min(count, free)}.", place)
    return _Cause(where, f"{_CHEAPER}. No core is free for a loader.", place)


def _in_workers(case: Case, label: OpRow, waiting_at: SourceLine | None, share: float) -> _Cause:
    loaders = [p for p in descendants_of(case.process, case.snapshot) if p.loader is not None]
    if (
        _are_respawned(case)
        and (label.p50 or 0) * (label.calls or 0) < USUAL_PART * label.total_time
    ):
        evidence = (
            f" at {formatting.place(waiting_at, with_library=False)}. The loaders are started anew "
            f"for each epoch, and a first batch takes up to {formatting.duration(label.longest)}."
        )
        advice = "Make the DataLoader once, with persistent_workers=True."
        return _Cause(evidence, advice, waiting_at)
    samples = [each for loader in loaders for each in _fetching(loader, case.period)]
    if not (place := hottest_place(samples)):
        where = formatting.place(waiting_at, with_library=False)
        advice = f"Raise num_workers. `liveprof attach {case.process.origin.pid}` shows their work."
        return _Cause(f" at {where}.", advice, waiting_at)
    count = len(loaders)
    who = f"The {count} loaders are" if count > 1 else "The loader is"
    if _sleeps_mostly(samples):
        advice = f"Try num_workers={_wanted(count, share)}, or use faster storage."
        return _Cause(
            f". {who} waiting in {formatting.place(place)}, as for storage.", advice, place
        )
    more = min(_wanted(count, share), count + _free_cores(case))
    advice = f"Or try num_workers={more}." if more > count else "No core is free for more loaders."
    return _Cause(f". {who} busy in {formatting.place(place)}.", f"{_CHEAPER}. {advice}", place)


def _fetching(loader: ProcessSnapshot, period: Period) -> Iterator[Sample]:
    return (s for s in loader.metrics[period].samples if s.stack.is_fetching)


def _are_respawned(case: Case) -> bool:
    own = (case.process.definition.host, case.process.origin.pid)
    return any(
        each.retired_loaders
        or (
            (each.definition.host, each.definition.parent) == own
            and has_ended_before(each, case.process)
        )
        for each in case.snapshot.processes
    )

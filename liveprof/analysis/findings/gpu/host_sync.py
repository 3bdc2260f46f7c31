"""The host waits for the GPU, and then the GPU for the host, where both could work at once.

A wait alone is no problem: a host that is ahead of a busy GPU has to wait somewhere.
"""

from collections import Counter
from collections.abc import Iterator

from liveprof.analysis.findings.finding import Case, Finding
from liveprof.analysis.findings.gpu.readings import idleness_of
from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.rows.activities import Activity
from liveprof.analysis.model.rows.kernels import GPU_WAITS
from liveprof.analysis.model.rows.stacks import Sample
from liveprof.analysis.stacks.hot_places import hottest_place
from liveprof.analysis.steps.gpu_gaps import launching_thread
from liveprof.text import formatting

KIND = "host-sync"
PERIODS = tuple(Period)

LEAST_SHARE = 0.15  # Of the time, for the host's waits and for the GPU's alike.
LEAST_STEADY = 0.8  # The share of the time that usual steps, or else syncs, must be spread over.

_COPIES = ("aten::to", "aten::_to_copy", "aten::copy_")
_OF_VALUES = "Keep such values on the GPU, and read them together once in many steps."
_OF_COPIES = "Copy with non_blocking=True, from or to pinned memory, and use the result later."
_OF_SYNCS = "Remove that sync, or wait for an event only where the result is needed."


def find(case: Case) -> Iterator[Finding]:
    metrics = case.metrics
    if not (metrics.sampled and _is_steady(case) and (idleness := idleness_of(case))):
        return
    tid = launching_thread(metrics)
    waits = [s for s in metrics.samples if s.tid == tid and s.activity is Activity.GPU_WAIT]
    share = sum(each.time for each in waits) / metrics.sampled
    if (stake := min(share, idleness.wasted)) < LEAST_SHARE:
        return
    place = hottest_place(waits)
    ops: Counter[str] = Counter()
    for each in (each for each in waits if each.stack.place == place):
        ops[_forcing_op(each)] += each.time
    op = ops.most_common(1)[0][0]
    evidence = (
        f"The host waits for the GPU {formatting.percent(share)} of the time, mostly in {op} at "
        f"{formatting.place(place, with_library=False)}.{_frequency(case)} {idleness.name} runs "
        f"out of work after each wait, and is idle {formatting.percent(idleness.idle)} of the time."
    )
    advice = _OF_COPIES if op in _COPIES else _OF_VALUES if "::" in op else _OF_SYNCS
    yield case.finding(KIND, "", evidence, advice)._replace(place=place, stake=stake)


def _is_steady(case: Case) -> bool:
    """Otherwise the waits may be from a healthy stretch, and the idle time from a pause."""
    metrics = case.metrics
    if metrics.step:
        steps = metrics.step.span.times
        return (steps.p50 or 0) * (steps.calls or 0) >= LEAST_STEADY * metrics.hooked
    trends = (op.trend for op in metrics.ops if op.name in GPU_WAITS and op.trend)
    is_throughout = any(sum(map(bool, each)) >= LEAST_STEADY * len(each) for each in trends)
    return is_throughout and case.period is Period.RECENT


def _forcing_op(sample: Sample) -> str:
    return next(iter(sample.stack.ops), "synchronize")


def _frequency(case: Case) -> str:
    metrics = case.metrics
    syncs = [op for op in metrics.ops if op.name in GPU_WAITS and op.name.endswith("Synchronize")]
    rate, steps = sum(op.rate or 0 for op in syncs), metrics.step and metrics.step.span.times.rate
    count, unit = rate / (steps or 1), "step" if steps else "second"
    return f" It syncs {formatting.counted(round(count), 'time')} a {unit}." * (count >= 0.5)

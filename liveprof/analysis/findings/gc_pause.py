"""Python's garbage collector stops every thread, for long or for much of the time."""

from collections.abc import Iterator

from liveprof.analysis.findings.finding import LEAST_DURATION, Case, Finding
from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.rows.activities import Activity
from liveprof.analysis.model.rows.stacks import Stack
from liveprof.analysis.stacks import tails
from liveprof.analysis.stacks.hot_places import hot_places, python_beside_ops
from liveprof.protocol.clock import SECOND
from liveprof.text import formatting

KIND = "gc-pause"
PERIODS = tuple(Period)

LEAST_SHARE = 0.1  # Of the time, however short the pauses are.
LONG_PAUSE, LEAST_PAUSES, LEAST_SHARE_OF_LONG = SECOND // 10, 2, 0.02
LEAST_OTHER_SHARE = 0.02

_ADVICE = (
    "Call gc.freeze() once the model and the caches are loaded, so that collections skip them. "
    "Remove any gc.collect() from the loop."
)


def find(case: Case) -> Iterator[Finding]:
    metrics = case.metrics
    # Building a model makes many objects, once.
    if metrics.sampled < LEAST_DURATION or (metrics.ops and case.is_loading):
        return
    collecting = [each for each in metrics.samples if each.activity is Activity.GC]
    times = [(each.stack, each.time) for each in collecting if _is_steady(each.stack)]
    share = sum(time for _, time in times) / metrics.sampled
    rows = [each for each in metrics.gc_pauses if _is_steady(each.stack)]
    pauses, longest = (
        sum(each.pauses for each in rows),
        max((each.longest for each in rows), default=0),
    )
    has_long_ones = (
        pauses >= LEAST_PAUSES and longest >= LONG_PAUSE and share >= LEAST_SHARE_OF_LONG
    )
    if share < LEAST_SHARE and not has_long_ones:
        return
    place = next((each.place for each in hot_places(times)), None)
    evidence = (
        f"Garbage collections stop all Python threads for {formatting.percent(share)} of the time"
    )
    if pauses:
        mean = formatting.duration(sum(each.time for each in rows) / pauses)
        evidence += (
            f", with {formatting.counted(pauses, 'pause')} of {mean} on average and up to "
            f"{formatting.duration(longest)}."
        )
    else:
        evidence += ", in pauses of under 20 ms."
    evidence += f" Most begin at {formatting.place(place)}.{_what_else(case)}"
    yield case.finding(KIND, "", evidence, _ADVICE)._replace(place=place, stake=share)


def _is_steady(stack: Stack) -> bool:
    """With no frame at all, Python is exiting, and collects whatever is left."""
    return not stack.is_starting_up and (bool(stack.frames) or not stack.is_read)


def _what_else(case: Case) -> str:
    """Pauses hurt as slow requests, and those often have a second cause."""
    metrics = case.metrics
    for tail in metrics.tails:
        if any(cause.name == tails.COLLECTIONS for cause in tail.causes):
            return f" {tails.sentence(tail)}"
    for place, time in hot_places(python_beside_ops(metrics))[:1]:
        if (share := time / metrics.sampled) >= LEAST_OTHER_SHARE:
            where = formatting.place(place, with_library=False)
            return f" Python in {where} holds the GIL for another {formatting.percent(share)}."
    return ""

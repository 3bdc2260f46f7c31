"""Much of the time goes into Python of the program's own, beside the ops."""

from collections.abc import Iterator

from liveprof.analysis.findings import gil_contention, loop_blocked
from liveprof.analysis.findings.finding import LEAST_DURATION, Case, Finding
from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.rows.stacks import Stack
from liveprof.analysis.model.rows.steps import Phase
from liveprof.analysis.stacks.hot_places import hot_places, python_beside_ops
from liveprof.text import formatting

KIND = "python-bound"
PERIODS = tuple(Period)

LEAST_SHARE = 0.35  # Of the time.
LEAST_OF_FUNCTION = 0.1

_ADVICE = "Do that work on whole arrays or tensors, cache its result, or move it out of the loop."


def find(case: Case) -> Iterator[Finding]:
    metrics = case.metrics
    if metrics.sampled < LEAST_DURATION or gil_contention.is_one_long_call(case):
        return
    times = (each for each in python_beside_ops(metrics) if not _is_left_out(each[0]))
    places = hot_places(times)
    share = min(sum(each.time for each in places) / metrics.sampled, 1.0)
    if share < LEAST_SHARE or places[0].time < LEAST_OF_FUNCTION * metrics.sampled:
        return
    place = places[0].place
    holders = (each.place for rule in (gil_contention, loop_blocked) for each in rule.find(case))
    is_said = any(
        each and (each.file, each.function) == (place.file, place.function) for each in holders
    )
    if is_said:
        return
    parts = [
        f"{formatting.percent(each.time / metrics.sampled)} in {formatting.place(each.place)}"
        for each in places[:2]
        if each.time >= LEAST_OF_FUNCTION * metrics.sampled
    ]
    evidence = (
        f"{formatting.percent(share)} of the time goes into Python that calls no op: "
        f"{formatting.listed(parts)}."
    )
    yield case.finding(KIND, "", evidence, _ADVICE)._replace(place=place, stake=share)


def _is_left_out(stack: Stack) -> bool:
    """Loading data is for `input-bound` to judge, in the loop and in a loader alike."""
    return stack.is_checkpointing or stack.phase is Phase.DATA

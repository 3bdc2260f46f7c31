"""A callback holds up an asyncio loop, so that every other task of that loop waits."""

from collections.abc import Iterator

from liveprof.analysis.findings.finding import LEAST_DURATION, Case, Finding
from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.rows.activities import Activity
from liveprof.analysis.model.rows.stacks import Stack
from liveprof.analysis.stacks.hot_places import hot_places
from liveprof.analysis.views.service import serves
from liveprof.protocol.clock import SECOND
from liveprof.text import formatting

KIND = "loop-blocked"
PERIODS = tuple(Period)

# Asyncio's debug mode reports callbacks of 100 ms. Samples tell a length to about 20 ms.
LONG_STALL = SECOND * 8 // 100
LEAST_STALLS, LEAST_SHARE = 2, 0.02
LEAST_SHARE_OF_ONE = 0.1
MOST_CORE_WAIT = 0.5  # Of the time in which the loop was ready. With more, the cores are to blame.

_ADVICE = (
    "Await an async version of that call, or move it off the loop: use `await asyncio.to_thread`, "
    "or make the handler a plain `def`."
)
_IN_A_CELL = "/IPython/core/interactiveshell.py"


def find(case: Case) -> Iterator[Finding]:
    metrics = case.metrics
    rows = [each for each in metrics.loop_stalls if _is_unintended(each.stack)]
    places = hot_places((each.stack, each.time) for each in rows)
    if metrics.sampled < LEAST_DURATION or not places or _waits_for_cores(case):
        return
    place, time = places[0]
    own = [
        each
        for each in rows
        if (at := each.stack.place) and (at.file, at.function) == (place.file, place.function)
    ]
    stalls, longest = sum(each.pauses for each in own), max(each.longest for each in own)
    share = min(time / metrics.sampled, 1.0)
    is_repeated = stalls >= LEAST_STALLS and share >= LEAST_SHARE
    # A script may run all its work in one coroutine, and has no other task to hold up.
    is_grave = share >= LEAST_SHARE_OF_ONE and serves(case.process)
    if longest < LONG_STALL or not (is_repeated or is_grave):
        return
    lengths = (
        f"{stalls:,} times for {formatting.duration(time / stalls)} on average, and up to "
        if stalls > 1
        else "for "
    )
    evidence = (
        f"{formatting.place(place)} holds up the event loop {lengths}{formatting.duration(longest)}"
        f". That is {formatting.percent(share)} of the time, in which no other task runs."
    )
    yield case.finding(KIND, "", evidence, _ADVICE)._replace(place=place, stake=share)


def _is_unintended(stack: Stack) -> bool:
    """A Jupyter kernel runs each cell as a callback of its loop."""
    is_in_cell = any(each.file.endswith(_IN_A_CELL) for each in stack.frames)
    return not (is_in_cell or stack.is_starting_up)


def _waits_for_cores(case: Case) -> bool:
    stacks = {each.stack for each in case.metrics.loop_stalls}
    tids = {each.tid for each in case.metrics.samples if each.stack in stacks}
    loops = (row.shares for row in case.metrics.time_account if row.tid in tids)
    return any(
        each[Activity.CORE_WAIT] > MOST_CORE_WAIT * (1 - each[Activity.IDLE]) for each in loops
    )

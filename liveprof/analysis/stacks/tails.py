"""Explains the slowest calls of a span, a step or a function, by what was different in them."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from liveprof.analysis.model.rows.activities import Activity
from liveprof.analysis.model.rows.ops import SpanRow
from liveprof.analysis.model.rows.stacks import SlowCallRow, Stack, TailCause, TailRow
from liveprof.protocol import latency
from liveprof.protocol.events.core import SourceLine
from liveprof.protocol.events.stacks import SampledCall
from liveprof.text import formatting

LEAST_CALLS = 10
# The tail is the calls that take twice the median, but between these shares of all calls.
SLOW_FACTOR, LEAST_TAIL, MOST_TAIL = 2, 0.01, 0.1
LEAST_SHARE = 0.03
CAUSES_SAID = 3

COLLECTIONS, AWAITS = "collections", "awaits"
_WAITS = {
    Activity.GC: COLLECTIONS,
    Activity.COMPILE: "compiling",
    Activity.GIL_WAIT: "waits for the GIL",
    Activity.DATA_WAIT: "waits for data",
    Activity.GPU_WAIT: "waits for the GPU",
    Activity.COLLECTIVE: "collectives",
}

Describe = Callable[[int, str], tuple[Stack, Activity]]  # Takes a stack's id and a state.


def is_awaiting(stack: Stack, activity: Activity) -> bool:
    """An idle event loop has none of the frames of the calls that wait in it."""
    is_in_loop = any("/asyncio/" in each.file for each in stack.frames[-2:])
    return activity is Activity.IDLE and is_in_loop


def tail_of(
    span: SpanRow,
    slowest: Sequence[SampledCall],
    typical: Sequence[SampledCall],
    describe: Describe,
) -> TailRow | None:
    calls, median = span.times.calls or 0, span.times.p50
    if calls < LEAST_CALLS or not median:
        return None
    slow_count = sum(
        count
        for bucket, count in span.times.histogram.items()
        if latency.bucket_start(bucket) >= SLOW_FACTOR * median
    )
    # Only a few calls of each tick are kept, so ordinary ones must not fill the tail up.
    slow = [each for each in slowest if each.duration >= SLOW_FACTOR * median][:slow_count]
    tail = max(
        slow[: math.ceil(calls * MOST_TAIL)], slowest[: math.ceil(calls * LEAST_TAIL)], key=len
    )
    if not tail:
        return None
    ordinary = [
        each for each in typical if median / SLOW_FACTOR < each.duration < tail[-1].duration
    ]
    causes = sorted(_causes(tail, ordinary, describe), key=lambda c: (c.usual_time or 0) - c.time)
    mean = sum(each.duration for each in tail) // len(tail)
    origin, name = span.times.origin, span.times.name
    return TailRow(origin, span.kind, name, len(tail), len(tail) / calls, mean, tuple(causes))


def _causes(
    tail: Sequence[SampledCall], ordinary: Sequence[SampledCall], describe: Describe
) -> Iterator[TailCause]:
    slow, usual = _times_by_cause(tail, describe), _times_by_cause(ordinary, describe)
    whole = sum(places.total() for places in slow.values()) or 1
    for name, places in slow.items():
        if (share := places.total() / whole) >= LEAST_SHARE:
            usual_time = usual.get(name, Counter()).total() // len(ordinary) if ordinary else None
            place = places.most_common(1)[0][0]
            yield TailCause(name, place, share, places.total() // len(tail), usual_time)


def _times_by_cause(
    calls: Iterable[SampledCall], describe: Describe
) -> dict[str, Counter[SourceLine | None]]:
    times: dict[str, Counter[SourceLine | None]] = {}
    for call in calls:
        for stack_id, state, time in zip(call.stacks, call.states, call.times, strict=False):
            stack, activity = describe(stack_id, state)
            unplaced = AWAITS if is_awaiting(stack, activity) else "unknown code"
            name = _WAITS.get(activity) or (stack.place.function if stack.place else unplaced)
            times.setdefault(name, Counter())[stack.place] += time
    return times


def where_spent(call: SlowCallRow, *, with_library: bool = True) -> str:
    place = formatting.place(call.stack.place, with_library=with_library)
    cause = AWAITS if is_awaiting(call.stack, call.activity) else place
    return f"{formatting.percent(call.share)} in {cause}"


def sentence(tail: TailRow) -> str:
    parts = [
        f"{formatting.percent(cause.share)} in {cause.name}"
        + (f" ({formatting.line(cause.place)})" if cause.place else "")
        for cause in tail.causes[:CAUSES_SAID]
    ]
    return (
        f"The slowest {formatting.percent(tail.share)} of {tail.name} take "
        f"{formatting.duration(tail.mean_time)}"
        + (f", and spend {formatting.listed(parts)}." if parts else ".")
    )

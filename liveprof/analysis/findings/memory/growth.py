"""Tells steady growth from memory that comes and goes, or that levels off."""

import bisect
from itertools import pairwise

from liveprof.analysis.model.basics import TIME_STEP, Series
from liveprof.protocol.clock import SECOND

# Slow leaks, and those that grow once in a long step, only show over longer stretches.
STRETCH_SECONDS = (13, 60, 240, 1000, 4000)
LEAST_GROWTH = 1 << 20
STEADINESS = 0.85  # A cache that fills slows down as its hits rise.
ABOVE_EARLIER_PEAK = 1.5
PARTS = 4

# Walks are seconds or minutes apart, so their few points get more leeway, but must show more.
LEAST_WALKS = 4
WALKED_STEADINESS, LARGEST_FALL = 0.75, 0.1
LEAST_WALKED_GROWTH, LEAST_WALKED_RATE = 4 << 20, 16 << 10


def steady_rate(series: Series, length: int) -> float | None:
    """The growth per second over the last `length` steps, of a level that each tick has."""
    end, latest = series[-1]
    first = bisect.bisect_left(series, (end - length + 1,)) - 1
    if first < 0 or latest - series[first][1] < LEAST_GROWTH:
        return None
    stretch, earlier = series[first:], series[:first]
    # Take the minimum from each moment on, which leaves out memory that is freed later.
    cuts = (stretch[0][0] + (end - stretch[0][0]) * part // PARTS for part in range(PARTS + 1))
    floors = [min(value for time, value in stretch if time >= cut) for cut in cuts]
    rises = [later - sooner for sooner, later in pairwise(floors)]
    first_half, second_half = sum(rises[: PARTS // 2]), sum(rises[PARTS // 2 :])
    one_more = min(b - a for (_, a), (_, b) in pairwise(stretch) if b > a)
    if (
        min(rises) <= 0
        or sum(rises) < LEAST_GROWTH
        or second_half + one_more < STEADINESS * first_half
        or latest < ABOVE_EARLIER_PEAK * _peak_before_a_release(earlier)
    ):
        return None
    return sum(rises) * SECOND / ((end - stretch[0][0]) * TIME_STEP)


def _peak_before_a_release(series: Series) -> int:
    peak = released = 0
    for _, value in series:
        peak = max(peak, value)
        released = peak if value <= peak / 2 else released
    return released


def walked_rate(series: Series) -> float | None:
    """The steady growth per second of a level that walks have measured, over any stretch."""
    for seconds in STRETCH_SECONDS if len(series) >= LEAST_WALKS else ():
        start = series[-1][0] - (seconds - 1) * SECOND // TIME_STEP
        first = min(bisect.bisect_left(series, (start + 1,)) - 1, len(series) - LEAST_WALKS)
        if first >= 0 and (rate := _rate_of_walks(series[first:], series[:first])):
            return rate
    return None


def _rate_of_walks(stretch: Series, earlier: Series) -> float | None:
    first, last = stretch[0], stretch[-1]
    middle = min(stretch[1:-1], key=lambda point: abs(2 * point[0] - first[0] - last[0]))
    steps = [later - sooner for (_, sooner), (_, later) in pairwise(stretch)]
    rise, rate = sum(steps), rate_between(first, last)
    is_steady = (
        rise >= LEAST_WALKED_GROWTH
        and rate >= LEAST_WALKED_RATE
        and min(steps) >= -LARGEST_FALL * rise
        and sum(step > LARGEST_FALL * rise / len(steps) for step in steps) >= LEAST_WALKS - 1
        and rate_between(middle, last) >= WALKED_STEADINESS * rate_between(first, middle)
        and rate_between(first, middle) >= LARGEST_FALL * rate
        and last[1] >= ABOVE_EARLIER_PEAK * _peak_before_a_release(earlier)
    )
    return rate if is_steady else None


def rate_between(first: tuple[int, int], last: tuple[int, int]) -> float:
    return (last[1] - first[1]) * SECOND / (max(last[0] - first[0], 1) * TIME_STEP)


def rate_since(series: Series, time: int) -> float | None:
    """From the last point at or before this time, or else from the first. None for one point."""
    first = min(max(bisect.bisect_left(series, (time + 1,)) - 1, 0), len(series) - 2)
    return rate_between(series[first], series[-1]) if first >= 0 else None

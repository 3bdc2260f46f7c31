"""Finds the functions of the user's code that some of the samples point to."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from liveprof.analysis.model.rows.activities import Activity
from liveprof.analysis.model.rows.stacks import Sample, Stack
from liveprof.analysis.model.snapshot import Metrics
from liveprof.protocol.events.core import SourceLine

# A line is taken to call ops if they have this much of the time that its Python has.
LEAST_OPS = 0.1


class HotPlace(NamedTuple):
    place: SourceLine  # The function's line with the most time.
    time: int  # Of the whole function.


def hot_places(times: Iterable[tuple[Stack, int]]) -> list[HotPlace]:
    """One for each function, with the most time first."""
    by_function: dict[tuple[str, str], Counter[SourceLine]] = defaultdict(Counter)
    for stack, time in times:
        if place := stack.place:
            by_function[place.file, place.function][place] += time
    places = (HotPlace(_hottest(lines), lines.total()) for lines in by_function.values())
    return sorted(places, key=lambda each: -each.time)


def hottest_place(samples: Iterable[Sample]) -> SourceLine | None:
    return next((each.place for each in hot_places((s.stack, s.time) for s in samples)), None)


def _hottest(places: Counter[SourceLine]) -> SourceLine:
    """One line of the user's may have many of a library's beneath it."""
    lines: Counter[int] = Counter()
    for place, time in places.items():
        lines[place.number] += time
    return max(places, key=lambda each: (lines[each.number], places[each]))


def python_beside_ops(metrics: Metrics) -> Iterator[tuple[Stack, int]]:
    """The time in Python, without what it takes to call ops and modules."""
    python: Counter[tuple[str, int]] = Counter()
    ops: Counter[tuple[str, int]] = Counter()
    for _, stack, activity, time in metrics.samples:
        if stack.place and activity in (Activity.PYTHON, Activity.OPS):
            counter = ops if activity is Activity.OPS or stack.is_blurred else python
            counter[stack.place.file, stack.place.number] += time
    for _, stack, activity, time in metrics.samples:
        if activity is Activity.PYTHON and (place := stack.place):
            line, innermost = (place.file, place.number), stack.frames[-1].file
            is_in_torch = "/torch/" in innermost
            if ops[line] < LEAST_OPS * python[line] and not (is_in_torch or stack.is_starting_up):
                yield stack, time

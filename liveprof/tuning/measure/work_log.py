"""Turns counts of work, read tick by tick, into a rate without loading, warm-up or shutdown."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple

WARM_UP_SHARE = 0.25  # A share of the count and not of the time, so every setting skips the same.
MAX_POINTS = 256
MIN_UNITS, MIN_SECONDS = 4, 0.9
# If the units are not timed, a rate can be off by 1 unit or by 1 tick, whichever is less. Reaching
# either of these minimums keeps that error within 5%, and it varies between runs like other noise.
PRECISE_UNITS, PRECISE_SECONDS = 20, 20.0
MIN_TIMED = 0.9  # The share of the count that must be in processes which can be timed.
MOSTLY = 0.6


class Progress(NamedTuple):
    seconds: float
    done: int
    worked: float | None = None  # The seconds that exactly those units took.
    allocated: Mapping[str, int] = {}  # The bytes of tensors, by the op that made them.


class Interval(NamedTuple):
    start: float
    end: float
    rate: float
    done: int = 0
    allocated: Mapping[str, int] = {}


class Rate(NamedTuple):
    value: float
    seconds: float  # The time over which the rate was measured.
    intervals: list[Interval]  # One for each process.


class WorkLog:
    """The history of one unit's count in one process."""

    def __init__(self) -> None:
        self._working: list[Progress] = []  # Only the points at which the count had risen.

    @property
    def done(self) -> int:
        return self._working[-1].done if self._working else 0

    @property
    def working_seconds(self) -> float:
        return self._working[-1].seconds - self._working[0].seconds if self._working else 0.0

    def add(self, progress: Progress) -> None:
        if progress.done > self.done:
            self._working.append(progress)
            if len(self._working) > MAX_POINTS:
                # Drop a point where they are densest, so that they stay spread over the count.
                counts = [each.done for each in self._working]
                inner = range(1, len(counts) - 2)
                del self._working[min(inner, key=lambda at: counts[at + 1] - counts[at - 1])]

    def interval(self, start: float = -math.inf, end: float = math.inf) -> Interval | None:
        """None if there has been too little work to give a rate that can be compared."""
        points = [each for each in self._working if each.done >= self.done * WARM_UP_SHARE]
        if points and points[-1].worked is None:
            points.pop()  # The last tick with work was only partly spent on it.
        if not (points := [each for each in points if start <= each.seconds <= end]):
            return None
        first, last = points[0], points[-1]
        done, seconds = last.done - first.done, last.seconds - first.seconds
        if done < MIN_UNITS or seconds < MIN_SECONDS:
            return None
        if first.worked is not None and last.worked is not None:
            seconds = last.worked - first.worked
        elif done < PRECISE_UNITS and seconds < PRECISE_SECONDS:
            return None
        allocated = Counter(last.allocated) - Counter(first.allocated)
        return Interval(first.seconds, last.seconds, done / seconds, done, allocated)


def steady_rate(logs: Iterable[WorkLog]) -> Rate | None:
    """The rate of all processes together, over the time in which the most of them were working.

    While one is still loading or has finished, the others have the machine to themselves. None if
    too much of the work is in processes that cannot be timed, since it would go missing.
    """
    logs = list(logs)
    timed = {log: interval for log in logs if (interval := log.interval())}
    if not timed or sum(log.done for log in timed) < sum(log.done for log in logs) * MIN_TIMED:
        return None
    edges = sorted({edge for each in timed.values() for edge in (each.start, each.end)})
    teams = {
        (start, end): [log for log, each in timed.items() if each.start <= start < each.end]
        for start, end in pairwise(edges)
    }
    most = max(map(len, teams.values()))
    done = seconds = 0.0
    for (start, end), team in teams.items():
        parts = [_part_of(log, timed[log], start, end) for log in team if len(team) == most]
        if parts and all(parts):
            done += sum(part.rate for part in parts if part) * (end - start)
            seconds += end - start
    return Rate(done / seconds, seconds, list(timed.values())) if seconds else None


def _part_of(log: WorkLog, whole: Interval, start: float, end: float) -> Interval | None:
    """The ticks of two processes never line up, so an interval that mostly fits is left uncut."""
    is_mostly_inside = end - start >= (whole.end - whole.start) * MOSTLY
    return log.interval(start, end) or (whole if is_mostly_inside else None)

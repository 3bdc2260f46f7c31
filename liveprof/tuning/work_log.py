"""Turns counts of work, read tick by tick, into a rate that leaves out loading and shutdown."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple


class Reading(NamedTuple):
    seconds: float
    done: int


class Stretch(NamedTuple):
    start: float
    end: float
    rate: float
    is_rough: bool = False  # It takes in time before or after the work.


class WorkLog:
    """One count in one process. It keeps only the readings at which a stretch may begin or end."""

    def __init__(self, start: float) -> None:
        self._idle = Reading(start, 0)
        self._working: list[Reading] = []  # The first, and the last two.

    def add(self, reading: Reading) -> None:
        latest = (self._working or [self._idle])[-1]
        if reading.seconds <= latest.seconds:
            return
        if reading.done > latest.done:
            self._working.append(reading)
            del self._working[1:-2]
        elif not self._working:
            self._idle = reading

    def stretch(self) -> Stretch | None:
        """The first and the last tick with work were only partly spent on it."""
        if not self._working:
            return None
        is_rough = len(self._working) < 3
        start, end = (self._idle, self._working[-1]) if is_rough else self._working[:2]
        rate = (end.done - start.done) / (end.seconds - start.seconds)
        return Stretch(start.seconds, end.seconds, rate, is_rough)


def combined_rate(stretches: Sequence[Stretch]) -> float:
    """The median over time of their sum: processes add up side by side, but not in sequence."""
    edges = sorted({edge for each in stretches for edge in (each.start, each.end)})
    levels = [
        (sum(each.rate for each in stretches if each.start <= start < each.end), end - start)
        for start, end in pairwise(edges)
    ]
    return _weighted_median(level for level in levels if level[0])


def _weighted_median(weighted: Iterable[tuple[float, float]]) -> float:
    ordered = sorted(weighted)
    left = sum(weight for _, weight in ordered) / 2
    for value, weight in ordered:
        if (left := left - weight) < 0:
            return value
    return ordered[-1][0]

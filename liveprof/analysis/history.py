"""A level over time, in bounded memory."""

import statistics
from collections import deque
from collections.abc import Callable, Sequence

from liveprof.analysis.ledger import WINDOW
from liveprof.analysis.snapshot import Period
from liveprof.protocol.clock import SECOND

POINTS = 240
MIN_GROWTH_SPAN = 2 * SECOND
MIN_CORRELATION = 0.7

Point = tuple[int, float]


class History:
    """Keeps the latest points as they came, and all of them at ever coarser steps."""

    def __init__(self, merge: Callable[[Sequence[float]], float] = statistics.fmean) -> None:
        self._merge = merge
        self._latest: deque[Point] = deque(maxlen=POINTS)
        self._coarse: list[Point] = []
        self._step = 1
        self._unmerged = 0

    def add(self, time: int, value: float) -> None:
        self._latest.append((time, value))
        if self._unmerged:
            earlier = self._coarse.pop()[1]
            value = self._merge([*[earlier] * min(self._unmerged, POINTS), value])
        self._coarse.append((time, value))
        self._unmerged = (self._unmerged + 1) % self._step
        if len(self._coarse) == POINTS and not self._unmerged:
            pairs = zip(self._coarse[::2], self._coarse[1::2], strict=True)
            self._coarse = [(new[0], self._merge([old[1], new[1]])) for old, new in pairs]
            self._step *= 2

    def _points(self, period: Period) -> Sequence[Point]:
        return self._latest if period is Period.RECENT else self._coarse

    def values(self, period: Period) -> tuple[float, ...]:
        return tuple(value for _, value in self._points(period))

    def within(self, period: Period, now: int) -> list[Point]:
        """Unlike the charts' `values`, the recent period here is only the window."""
        start = now - WINDOW if period is Period.RECENT else -1
        return [point for point in self._points(period) if point[0] > start]

    def growth(self, period: Period, now: int) -> float | None:
        """The slope per second of a straight line through it. Zero if it only wobbles."""
        points = self.within(period, now)
        if not points or points[-1][0] - points[0][0] < MIN_GROWTH_SPAN:
            return None
        seconds = [(time - now) / SECOND for time, _ in points]
        values = [value for _, value in points]
        try:
            if abs(statistics.correlation(seconds, values)) < MIN_CORRELATION:
                return 0.0
        except statistics.StatisticsError:  # It is constant.
            return 0.0
        return statistics.linear_regression(seconds, values).slope

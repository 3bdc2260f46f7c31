"""A level over time, in bounded memory."""

import bisect
import statistics
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from itertools import accumulate

from liveprof.analysis.model.basics import TIME_STEP, Period, Series
from liveprof.analysis.model.history import History
from liveprof.analysis.windows.window import WINDOW
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events.core import SavedSeries

POINTS = 240
MIN_GROWTH_DURATION = 2 * SECOND
MIN_CORRELATION = 0.7

Point = tuple[int, int]


class TimeSeries:
    """Keeps the latest points as they came, and all of them at ever coarser steps."""

    def __init__(
        self, merge: Callable[[Sequence[float]], float] = statistics.fmean, points: int = POINTS
    ) -> None:
        self._merge, self._most = merge, points
        self._latest: deque[Point] = deque(maxlen=self._most)
        self._coarse: list[Point] = []
        self._count = 0

    def add(self, time: int, value: float) -> None:
        time, value = time // TIME_STEP, round(value)
        self._latest.append((time, value))
        step = 1 << (self._count // self._most).bit_length()
        if unmerged := self._count % step:
            earlier = [point[1] for point in self._coarse[-1:]] * min(unmerged, self._most)
            value = round(self._merge([*earlier, value]))
            del self._coarse[-1:]
        self._coarse.append((time, value))
        self._count += 1
        if len(self._coarse) >= self._most and not self._count % step:
            pairs = zip(self._coarse[::2], self._coarse[1::2], strict=False)
            self._coarse = [(new[0], round(self._merge([old[1], new[1]]))) for old, new in pairs]

    def save(self, level: str, subject: str, now: int) -> SavedSeries:
        latest, whole = (_backwards(points, now) for points in (self._latest, self._coarse))
        return SavedSeries(level, subject, self._count, latest, whole)

    def restore(self, saved: SavedSeries, now: int) -> None:
        """Each part of a rotated recording saves its own points, which follow those before."""
        coarse = _forwards(saved.whole, now)
        self._latest.extend(_forwards(saved.latest, now))
        self._coarse = self._joined(coarse, saved.points) if self._count else coarse
        self._count += saved.points

    def _joined(self, later: list[Point], count: int) -> list[Point]:
        step = 1 << ((self._count + count) // self._most).bit_length()
        groups: dict[int, list[Point]] = defaultdict(list)
        for points, first, length in ((self._coarse, 0, self._count), (later, self._count, count)):
            for index, point in enumerate(points):
                groups[(first + index * length // len(points)) // step].append(point)
        return [(each[-1][0], round(self._merge([v for _, v in each]))) for each in groups.values()]

    def _points(self, period: Period) -> Sequence[Point]:
        return self._latest if period is Period.RECENT else self._coarse

    def values(self, period: Period) -> History:
        return History(tuple(self._points(period)))

    def series(self) -> Series:
        """All of it: the latest points as they came, and older ones merged."""
        since = self._latest[0][0] if self._latest else 0
        return (*self._coarse[: bisect.bisect_left(self._coarse, (since,))], *self._latest)

    def within(self, period: Period, now: int) -> list[Point]:
        """Unlike the charts' `values`, the recent period here is only the window."""
        start = (now - WINDOW) // TIME_STEP if period is Period.RECENT else -1
        return [(time * TIME_STEP, value) for time, value in self._points(period) if time > start]

    def growth(self, period: Period, now: int) -> float | None:
        """The slope per second of a straight line through it. Zero if it only wobbles."""
        points = self.within(period, now)
        if not points or points[-1][0] - points[0][0] < MIN_GROWTH_DURATION:
            return None
        seconds = [(time - now) / SECOND for time, _ in points]
        values = [value for _, value in points]
        try:
            if abs(statistics.correlation(seconds, values)) < MIN_CORRELATION:
                return 0.0
        except statistics.StatisticsError:  # It is constant.
            return 0.0
        return statistics.linear_regression(seconds, values).slope


def _backwards(points: Sequence[Point], now: int) -> tuple[int, ...]:
    flat: list[int] = []
    later = now // TIME_STEP
    for time, value in reversed(points):
        flat += (max(later - time, 0), value)
        later = min(later, time)
    return tuple(flat)


def _forwards(flat: Sequence[int], now: int) -> list[Point]:
    pairs = zip(accumulate(flat[: 2 * POINTS : 2]), flat[1::2], strict=False)
    return [(now // TIME_STEP - age, value) for age, value in pairs][::-1]

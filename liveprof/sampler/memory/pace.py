"""Decides when a process's memory is measured, so that the cost stays within a budget."""

from liveprof.protocol.clock import SECOND

USUAL_BUDGET = 0.5  # In percent of a core, for each process.
SHORTEST_INTERVAL, LONGEST_INTERVAL = 5 * SECOND // 2, 60 * SECOND  # At the usual budget.
NOTABLE_CHANGE = 1 << 20
# Growth only shows between measurements, so the first few are made whatever they cost.
FREE_MEASUREMENTS = 6
LEAST_REST = 5  # Even then, the next one waits this many times as long as the last one took.
# A process that outgrows its highest measurement by so much may be about to be killed.
ALARMING_RATIO, ALARMING_GROWTH = 1.25, 64 << 20


class Allowance:
    """CPU time that accrues at a share of a core, up to a reserve. It can be overdrawn."""

    def __init__(self, reserve: int, now: int) -> None:
        self._reserve, self._left, self._time = reserve, float(reserve), now

    def accrue(self, share: float, now: int) -> None:
        self._left = min(self._left + share * (now - self._time), self._reserve)
        self._time = now

    def spend(self, cost: int) -> None:
        self._left -= cost

    @property
    def is_left(self) -> bool:
        return self._left > 0


class MeasuringPace:
    """While a process's memory stands still, the interval doubles."""

    def __init__(self, budget: float, reserve: int, now: int) -> None:
        self.allowance = Allowance(reserve, now)
        self._stretch = USUAL_BUDGET / budget
        self._quiet_interval = SHORTEST_INTERVAL
        self._count = self._time = self._cost = self._resident = self._highest = 0
        self.has_news = False  # Something but its size has changed, such as its number of forks.

    def is_due(self, resident: int, now: int) -> bool:
        if not self._count:
            return True
        waited, has_changed = now - self._time, self._has_changed(resident)
        if waited < LEAST_REST * self._cost * min(self._stretch, 1):
            return False
        if resident > max(ALARMING_RATIO * self._highest, self._highest + ALARMING_GROWTH):
            return True
        interval = SHORTEST_INTERVAL if has_changed else self._quiet_interval
        is_free = has_changed and self._count < FREE_MEASUREMENTS
        return waited >= interval * self._stretch and (is_free or self.allowance.is_left)

    def note(self, resident: int, cost: int, now: int) -> None:
        doubled = min(2 * self._quiet_interval, LONGEST_INTERVAL)
        self._quiet_interval = SHORTEST_INTERVAL if self._has_changed(resident) else doubled
        self._count, self._time, self._cost = self._count + 1, now, cost
        self._resident, self._highest = resident, max(resident, self._highest)
        self.has_news = False

    def _has_changed(self, resident: int) -> bool:
        return self.has_news or abs(resident - self._resident) >= NOTABLE_CHANGE

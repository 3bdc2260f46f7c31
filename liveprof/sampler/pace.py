"""Lowers the rate of sampling as far as needed to bound the sampler's own cost."""

import time

from liveprof.protocol.clock import SECOND

USUAL_RATE = 50.0
# Shares of a core at the usual rate. They grow with a higher one.
BUDGET_PER_PROCESS, BUDGET = 0.0145, 0.06
LONGEST_INTERVAL = SECOND
_MEMORY = 0.6  # How much of the cost of earlier ticks still counts at the next.


class Pace:
    def __init__(self, rate: float) -> None:
        self._rate = rate
        self.interval = SECOND / rate  # The mean time between rounds.
        self._cpu_time = time.thread_time_ns()
        self._rounds = self._cost = 0.0
        self._is_warm = False

    def count_round(self) -> None:
        self._rounds += 1

    def adjust(self, processes: int) -> int:
        """Call this at each tick. Returns the CPU time that has been used since the last one."""
        before, self._cpu_time = self._cpu_time, time.thread_time_ns()
        self._cost += self._cpu_time - before
        if not (processes and self._rounds and self._is_warm):
            # The first rounds decode each frame that they see, which later ones need not.
            self._is_warm, self._rounds, self._cost = bool(processes and self._rounds), 0.0, 0.0
            return self._cpu_time - before
        budget = min(processes * BUDGET_PER_PROCESS, BUDGET) * max(self._rate / USUAL_RATE, 1)
        affordable = min(self._cost / self._rounds / budget, LONGEST_INTERVAL)
        self.interval = max(SECOND / self._rate, affordable)
        self._rounds, self._cost = self._rounds * _MEMORY, self._cost * _MEMORY
        return self._cpu_time - before

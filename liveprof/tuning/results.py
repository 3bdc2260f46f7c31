"""What the trials gave, and which pair that makes the best."""

import math
import statistics
from dataclasses import dataclass, field
from typing import NamedTuple

from liveprof.analysis import estimates
from liveprof.analysis.estimates import Estimate
from liveprof.tuning.grid import Pair

CLOSE = 0.2  # A pair that is further behind than this is taken to be slower, even on one run.
MIN_RUNS = 3  # To know a pair's noise.


class Measurement(NamedTuple):
    throughput: float
    memory: int  # At its peak, in bytes.


class Failure(NamedTuple):
    mark: str  # "failed" or "hung".
    reason: str


Outcome = Measurement | Failure


@dataclass
class Row:
    """One failure rules a pair out, however well its other runs went."""

    pair: Pair
    runs: list[Measurement] = field(default_factory=list)
    failure: Failure | None = None

    @property
    def throughput(self) -> float:
        return statistics.fmean(run.throughput for run in self.runs)

    @property
    def memory(self) -> int:
        return max(run.memory for run in self.runs)

    @property
    def estimate(self) -> Estimate:
        if (count := len(self.runs)) < MIN_RUNS:
            return Estimate(self.throughput)
        spread = statistics.stdev(run.throughput for run in self.runs)
        return Estimate(self.throughput, spread / math.sqrt(count), count - 1)

    def may_equal(self, leader: "Row") -> bool:
        noise = estimates.noise(leader.estimate, self.estimate)
        margin = CLOSE * leader.throughput if noise is None else noise
        return leader.throughput - self.throughput <= margin


class Results:
    def __init__(self) -> None:
        self.rows: dict[Pair, Row] = {}

    def add(self, pair: Pair, outcome: Outcome) -> None:
        row = self.rows.setdefault(pair, Row(pair))
        if isinstance(outcome, Failure):
            row.failure = outcome
        else:
            row.runs.append(outcome)

    def ranked(self, max_memory: int | None = None) -> list[Row]:
        """The fastest first; of equals, the one with the fewest threads."""
        rows = (row for row in self.rows.values() if not row.failure)
        fitting = (row for row in rows if max_memory is None or row.memory <= max_memory)
        return sorted(fitting, key=lambda row: (-row.throughput, row.pair.threads))

    def contenders(self, max_memory: int | None = None) -> list[Row]:
        """The fastest, and then those that cannot be told from it."""
        ranked = self.ranked(max_memory)
        return [row for row in ranked if row.may_equal(ranked[0])]

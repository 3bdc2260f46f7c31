"""What the trials gave, and which pair that makes the best."""

import math
import statistics
from dataclasses import dataclass, field
from typing import NamedTuple

from liveprof.analysis.diff import estimates
from liveprof.analysis.diff.estimates import Estimate
from liveprof.tuning.grid import Pair

# A pair is slower if its best run is this far behind the leader's worst. A single run must be
# further behind, since something else on the machine may have held it up.
CLOSE, CLOSE_ON_ONE_RUN = 0.2, 0.5
MIN_RUNS = 3  # It takes this many runs to estimate a pair's noise.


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
        best = max(run.throughput for run in self.runs)
        leaders_worst = min(run.throughput for run in leader.runs)
        if best < leaders_worst * (1 - (CLOSE if len(self.runs) > 1 else CLOSE_ON_ONE_RUN)):
            return False
        noise = estimates.noise(leader.estimate, self.estimate)
        return noise is None or leader.throughput - self.throughput <= noise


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

"""Figures with their noise, and whether two of them really differ."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from liveprof.protocol import latency

MIN_STRETCHES = 3
MIN_CALLS = 5
# Two runs of one program differ by about this, in ways that neither run shows from within.
DRIFT = 0.03
# Student's t for 99.9%, on both sides, by degrees of freedom. A comparison has dozens of rows.
_STUDENT = {2: 31.6, 3: 12.92, 4: 8.61, 5: 6.87, 6: 5.96, 8: 5.04, 10: 4.59, 15: 4.07, 20: 3.85}


class Estimate(NamedTuple):
    value: float
    error: float | None = None  # Its standard error. None if there is too little to tell.
    freedom: int = max(_STUDENT)


def ratio(parts: Sequence[tuple[float, float]]) -> Estimate | None:
    """The ratio of two sums. Its noise comes from stretches, since nearby calls are alike."""
    whole = sum(divisor for _, divisor in parts)
    if whole <= 0:
        return None
    value = sum(amount for amount, _ in parts) / whole
    used = [part for part in parts if any(part)]
    if sum(divisor > 0 for _, divisor in used) < MIN_STRETCHES:
        return Estimate(value)
    spread = statistics.stdev(amount - value * divisor for amount, divisor in used)
    return Estimate(value, spread * math.sqrt(len(used)) / whole, len(used) - 1)


def with_spread_of(estimate: Estimate, histogram: Sequence[tuple[int, int]]) -> Estimate:
    """Takes the noise from single calls, for a run too short to be cut into stretches."""
    calls = sum(count for _, count in histogram)
    if estimate.error is not None or calls < MIN_CALLS:
        return estimate
    times = [(latency.bucket_start(bucket), count) for bucket, count in histogram]
    mean = sum(time * count for time, count in times) / calls
    variance = sum((time - mean) ** 2 * count for time, count in times) / (calls - 1)
    relative = math.sqrt(variance / calls) / mean if mean else 0.0
    return Estimate(estimate.value, estimate.value * relative, calls - 1)


def noise(before: Estimate, after: Estimate) -> float | None:
    """The largest difference between them that chance explains."""
    if before.error is None or after.error is None:
        return None
    variances = ((before.error**2, before.freedom), (after.error**2, after.freedom))
    variance = sum(part for part, _ in variances)
    # Welch's degrees of freedom.
    freedom = variance**2 / (sum(part**2 / count for part, count in variances) or 1)
    factor = _STUDENT[max((each for each in _STUDENT if each <= freedom), default=min(_STUDENT))]
    return max(factor * math.sqrt(variance), DRIFT * before.value)

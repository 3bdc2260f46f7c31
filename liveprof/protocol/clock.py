"""The time of batches: nanoseconds since 1970, but never set back while liveprof runs."""

import time

MONOTONIC_ORIGIN = time.time_ns() - time.monotonic_ns()
MILLISECOND, SECOND = 1_000_000, 1_000_000_000


def now() -> int:
    return MONOTONIC_ORIGIN + time.monotonic_ns()

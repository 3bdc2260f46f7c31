"""What all rows share. Unknown is None, and durations are in the unit of the source's clock."""

from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from liveprof.protocol.clock import SECOND

TIME_STEP = SECOND // 100  # Finer times would only make checkpoints larger.

Series = tuple[tuple[int, int], ...]  # Times in such steps, each with a value.


def sum_known(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


class Period(Enum):
    RECENT = "last 10 s"
    TOTAL = "since attach"


class Origin(NamedTuple):
    source: int
    pid: int


class Clock(NamedTuple):
    """What a source's durations are measured in. Figures on different clocks are never added."""

    unit: str = "ns"  # Or "cycles", or "index" for a trace that only tells the order.
    # A virtual clock is the source's own. It has no rolling window, and its figures have no noise.
    is_virtual: bool = False
    now: int = 0  # These two are only known of a virtual clock.
    elapsed: int = 0  # While it was watched.

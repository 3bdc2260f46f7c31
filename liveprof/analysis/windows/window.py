"""The rolling window, and what a batch's counters mean for it."""

from enum import Enum, auto
from typing import NamedTuple

from liveprof.protocol.clock import SECOND

WINDOW = 10 * SECOND
MAX_ENTRIES = 1024  # In the window. Only a source that floods us has more.


class Meaning(Enum):
    """What the counters in a batch stand for."""

    CHANGE = auto()  # Since the last batch.
    TOTAL = auto()  # Of an epoch that we know. Anything beyond our own sums was missed.
    BASELINE = auto()  # Of a new epoch. All of it came before we looked, so none of it counts.
    PAST = auto()  # Our own totals from a checkpoint. They count, but lie before the window.


class BatchContext(NamedTuple):
    time: int
    meaning: Meaning


def per_second(count: float, duration: int) -> float | None:
    return count * SECOND / duration if duration else None

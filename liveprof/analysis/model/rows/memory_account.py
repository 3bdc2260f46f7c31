"""Rows of the memory account, of owners, and of what was live at the peak."""

from collections.abc import Mapping
from typing import NamedTuple

from liveprof.analysis.model.basics import TIME_STEP, Origin, Period, Series
from liveprof.analysis.windows.window import WINDOW
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events.core import SourceLine
from liveprof.protocol.events.memory import MemoryAccount, Owner

NOISE = 8 << 10  # Two walks of the same owner can differ by a few objects.

Part = tuple[str, str]  # A device and a kind.

# An account's history has these beside its kinds, for the host.
RESERVED, COPIED, FULL_WALKS = "reserved", "copied", "full walks"


class Account(NamedTuple):
    """A process's latest measurement, and how the earlier ones went."""

    origin: Origin
    time: int
    summary: MemoryAccount
    parts: Mapping[Part, int]
    history: Mapping[Part, Series]


class OwnerRow(NamedTuple):
    origin: Origin
    owner: Owner
    bytes_history: Series
    size_history: Series

    @property
    def place(self) -> SourceLine | None:
        """A line that adds to it."""
        owner = self.owner
        return SourceLine(0, owner.file, owner.line, owner.function) if owner.line else None


class PeakSite(NamedTuple):
    """Where tensors were made. With no phase, it is all the tensors that are too small to tell."""

    origin: Origin
    device: str
    phase: str | None
    module: str | None
    line: SourceLine | None
    bytes: int


class PeakRow(NamedTuple):
    origin: Origin
    device: str
    bytes: int
    time: int
    sites: tuple[PeakSite, ...]  # The largest first. They add up to `bytes`.


def growth_of(history: Series, period: Period) -> float | None:
    """Per second. Measurements are seconds or minutes apart, so "recent" spans 2 at least."""
    if len(history) < 2:
        return None
    end, latest = history[-1]
    earlier = [each for each in history[:-1] if (end - each[0]) * TIME_STEP >= WINDOW]
    start, first = earlier[-1] if earlier and period is Period.RECENT else history[0]
    change = 0 if abs(latest - first) < NOISE else latest - first
    return change * SECOND / ((end - start) * TIME_STEP) if end > start else None

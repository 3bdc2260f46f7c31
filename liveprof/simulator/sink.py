"""What a simulation reports, and the queue that puts its reports in order."""

import heapq
import itertools
from collections.abc import Callable
from typing import Protocol


class Sink(Protocol):
    """Called in the order of the cycles. Sizes are in bytes."""

    def tensor(self, cycle: int, id: int, name: str, address: int, size: int, /) -> None: ...

    def release(self, cycle: int, id: int, /) -> None: ...

    def push(
        self, cycle: int, address: int, size: int, is_write: bool, core: int, channel: int, /
    ) -> None: ...

    def pop(self, cycle: int, address: int, is_write: bool, /) -> None: ...

    def begin_layer(self, cycle: int, name: str, /) -> None: ...

    def end_layer(self, cycle: int, name: str, /) -> None: ...

    def core_busy(self, cycle: int, core: int, cycles: int, /) -> None:
        """The core has been computing for `cycles`, up to `cycle`."""


class EventQueue:
    """Calls that are scheduled for a cycle. Calls of the same cycle run in the order added."""

    def __init__(self) -> None:
        self._calls: list[tuple[int, int, Callable[..., None], tuple[object, ...]]] = []
        self._serials = itertools.count()

    def add(self, cycle: int, function: Callable[..., None], *arguments: object) -> None:
        heapq.heappush(self._calls, (cycle, next(self._serials), function, arguments))

    def run(self) -> int:
        """Makes the calls, and those that they add. Returns the cycle of the last."""
        cycle = 0
        while self._calls:
            cycle, _, function, arguments = heapq.heappop(self._calls)
            function(cycle, *arguments)
        return cycle

"""A block of a simulation's pushes and pops, as columns."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from liveprof.protocol.events import request_log as log
from liveprof.protocol.events.simulation import Request

Column = np.ndarray[Any, Any]

_WIDTHS = (1, 2, 4, 8)


class Records:
    """Each column is only unpacked once it is used, and is as narrow as its values allow."""

    def __init__(self, block: log.RequestBlock) -> None:
        self._block = block
        planes = np.frombuffer(log.planes_of(block), np.uint8).reshape(log.RECORD.size, -1)
        # Most planes are all zeros, and need not be kept.
        self._planes = [each.copy() if each.any() else None for each in planes]
        self.count: int = planes.shape[1]

    def _column(self, first: int, size: int) -> Column:
        planes = enumerate(self._planes[first : first + size])
        used = [(byte, plane) for byte, plane in planes if plane is not None]
        width = next(each for each in _WIDTHS if each > max((byte for byte, _ in used), default=0))
        column = np.zeros((self.count, width), np.uint8)
        for byte, plane in used:
            column[:, byte] = plane
        return column.view(f"<u{width}").reshape(-1)

    @cached_property
    def cycles(self) -> Column:
        return self._column(0, 8).astype(np.uint64)

    @property
    def addresses(self) -> Column:
        return self._column(8, 8)

    @cached_property
    def amounts(self) -> Column:
        """The size of a push, or the latency of a pop."""
        return self._column(16, 8)

    @cached_property
    def serials(self) -> Column:
        return self._column(24, 3)

    @cached_property
    def flags(self) -> Column:
        return self._column(27, 1)

    @property
    def cores(self) -> Column:
        return self._column(28, 2)

    @cached_property
    def channels(self) -> Column:
        return self._column(30, 2)

    @cached_property
    def in_flight(self) -> Column:
        """Before each record, and then after the last."""
        changes = (1 - 2 * (self.flags & log.IS_POP).astype(np.int32)) * (
            self.flags & log.IS_UNMATCHED == 0
        )
        before = min(self._block.in_flight, 1 << 30)
        return np.cumsum(np.insert(changes, 0, before), dtype=np.int32)

    def between(self, start: int, end: int) -> Column | slice:
        """Picks the records from `start` until before `end` out of a column."""
        if start <= self._block.first_cycle and self._block.last_cycle < end:
            return slice(None)
        return np.flatnonzero((self.cycles >= start) & (self.cycles <= min(end - 1, 2**64 - 1)))

    def requests(self, picked: Column | slice) -> Iterator[tuple[Request, int]]:
        """With how many each stands for. A pop with no push is given as taking no time."""
        columns = (
            self.cycles,
            self.addresses,
            self.amounts,
            self.serials,
            self.flags,
            self.cores,
            self.channels,
        )
        for cycle, address, amount, serial, flags, core, channel in zip(
            *(each[picked].tolist() for each in columns), strict=True
        ):
            is_pop, is_stray = flags & log.IS_POP, flags & log.IS_POP and flags & log.IS_UNMATCHED
            request = Request(
                pushed=max(cycle - amount, 0) if is_pop and not is_stray else cycle,
                popped=cycle if is_pop else None,
                is_write=bool(flags & log.IS_WRITE),
                address=None if flags & log.NO_ADDRESS else address,
                serial=serial,
                core=None if flags & log.NO_CORE or is_stray else core,
                channel=None if flags & log.NO_CHANNEL or is_stray else channel,
            )
            yield request, amount if flags & log.IS_SEVERAL else 1


class RequestSource(Protocol):
    def between(self, source: int, start: int, end: int) -> Iterator[Records]:
        """In their order, the blocks that may have a record from `start` until before `end`."""

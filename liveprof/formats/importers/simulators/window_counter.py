"""Sums a trace's pushes and pops into windows of cycles, by the same rule as the shim."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from liveprof.analysis.windows import traffic
from liveprof.protocol.events import simulation as sim
from liveprof.protocol.schema import Event

# The fields of a window, after its place. Each is for reads, and the next one for writes.
PUSHES, BYTES, POPS = 0, 2, 4
_FIELDS = 6

_Key = tuple[Any, int, int]  # A kind, a subject, and a cycle or the number of a window.


class WindowCounter:
    def __init__(self) -> None:
        self._bits = 0
        self._used: set[_Key] = set()  # The windows of the whole run.
        self._highest_subjects: dict[Any, int] = defaultdict(int)
        self._amounts: list[tuple[sim.Request, int, int, int]] = []
        self._levels: list[tuple[int, int, int]] = []

    def add(self, request: sim.Request, cycle: int, field: int, amount: int) -> None:
        self._amounts.append((request, cycle, field + request.is_write, amount))

    def note_in_flight(self, cycle: int, most: int, last: int) -> None:
        self._levels.append((cycle, most, last))

    def take_tick(self) -> Iterator[Event]:
        sums: dict[_Key, list[int]] = defaultdict(lambda: [0] * _FIELDS)
        for request, cycle, field, amount in self._amounts:
            sums[sim.TensorTraffic, request.serial, cycle >> self._bits][field] += amount
            if request.channel is not None:
                sums[sim.ChannelTraffic, request.channel, cycle >> self._bits][field] += amount
        self._used |= {*sums, *((sim.InFlight, 0, c >> self._bits) for c, _, _ in self._levels)}
        widened = self._widen()
        merged: dict[_Key, list[int]] = defaultdict(lambda: [0] * _FIELDS)
        for (kind, subject, number), amounts in sums.items():
            wide = merged[kind, subject, number >> widened]
            wide[:] = map(sum, zip(wide, amounts, strict=True))
        levels: dict[int, tuple[int, int]] = {}
        for cycle, most, last in self._levels:
            levels[cycle >> self._bits] = (
                max(most, levels.get(cycle >> self._bits, (0, 0))[0]),
                last,
            )
        self._amounts, self._levels, width = [], [], 1 << self._bits
        yield from (
            kind(subject, n * width, width, *each) for (kind, subject, n), each in merged.items()
        )
        yield from (sim.InFlight(n * width, width, *level) for n, level in levels.items())

    def _widen(self) -> int:
        """Returns how many times the width has doubled."""
        before, highest = self._bits, self._highest_subjects
        if len(self._used) > traffic.MAX_WINDOWS:
            for kind, subject, _ in self._used:
                highest[kind] = max(highest[kind], subject)
        while len(self._used) > traffic.MAX_WINDOWS + sum(highest.values()):
            self._used = {(kind, subject, number // 2) for kind, subject, number in self._used}
            self._bits += 1
        return self._bits - before

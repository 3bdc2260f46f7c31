"""Counts one process's allocations from a trace, by the same rules as the shim."""

import itertools
from collections import Counter, defaultdict
from typing import NamedTuple

from liveprof.protocol.events import core as e
from liveprof.protocol.schema import Event

MAX_LIVE = 300_000
LISTED_PER_TICK = 50_000
SITES_REPORTED = 48

_Site = tuple[int, int, str]  # An op, a line and a device.


class _Block(NamedTuple):
    id: int
    device: str
    address: int
    bytes: int
    born: int
    op: int
    line: int

    @property
    def site(self) -> _Site:
        return self.op, self.line, self.device


class MemoryCounter:
    def __init__(self) -> None:
        self._ids = itertools.count(1)
        self._live: dict[tuple[str, int], _Block] = {}
        # Blocks that have no address, by their device and size.
        self._without_address: dict[tuple[str, int], list[_Block]] = {}
        self._live_count = 0
        self._blocks_by_site: dict[_Site, dict[int, _Block]] = defaultdict(dict)
        self._bytes_by_site: Counter[_Site] = Counter()
        self._levels: Counter[str] = Counter()
        self._start_tick()

    def _start_tick(self) -> None:
        self._counts: dict[tuple[int, str], list[int]] = defaultdict(lambda: [0, 0, 0, 0])
        self._gaps: dict[str, list[int]] = defaultdict(lambda: [0, 0])
        self._peaks = Counter(self._levels)
        self._allocated_in_tick: dict[int, _Block] = {}
        self._lifetimes: list[tuple[_Block, int]] = []
        self._freed: list[int] = []

    def add(
        self, time: int, op: int, device: str, size: int, address: int | None, line: int = 0
    ) -> None:
        """A free has a negative size."""
        # If a live address is allocated again, a thread outside the trace must have freed it.
        if block := self._take_live(device, size, address):
            self._free(block, time)
        elif size < 0:
            self._gaps[device][0] += 1
            self._levels[device] += 0
        if size > 0:
            counts = self._counts[op, device]
            counts[:2] = counts[0] + 1, counts[1] + size
            self.hold(time, op, device, size, address, line)

    def level(self, device: str) -> int:
        return self._levels[device]

    def holders(self, device: str) -> list[tuple[int, int, int, int]]:
        """The largest sites first, each as an op, a line, and its live tensors and bytes."""
        return [
            (*site[:2], len(self._blocks_by_site[site]), size)
            for site, size in (+self._bytes_by_site).most_common()
            if site[2] == device
        ]

    def _take_live(self, device: str, size: int, address: int | None) -> _Block | None:
        """A free with no address takes the latest block of its size, which keeps totals right."""
        if address is not None:
            return self._live.pop((device, address), None)
        if not (blocks := self._without_address.get((device, -size))):
            return None
        if len(blocks) == 1:
            del self._without_address[device, -size]
        return blocks.pop()

    def hold(
        self, time: int, op: int, device: str, size: int, address: int | None, line: int
    ) -> None:
        """Makes a block live without counting an allocation, as for one from before the trace."""
        if self._live_count == MAX_LIVE:
            self._gaps[device][1] += 1
            self._levels[device] += 0
            return
        block = _Block(next(self._ids), device, address or 0, size, time, op, line)
        if address is None:
            self._without_address.setdefault((device, size), []).append(block)
        else:
            self._live[device, address] = block
        self._allocated_in_tick[block.id] = self._blocks_by_site[block.site][block.id] = block
        self._live_count += 1
        self._bytes_by_site[block.site] += size
        self._levels[device] += size
        self._peaks[device] = max(self._peaks[device], self._levels[device])

    def _free(self, block: _Block, time: int) -> None:
        site, counts = block.site, self._counts[block.op, block.device]
        counts[2:] = counts[2] + 1, counts[3] + block.bytes
        del self._blocks_by_site[site][block.id]
        self._live_count -= 1
        self._bytes_by_site[site] -= block.bytes
        self._levels[block.device] -= block.bytes
        if self._allocated_in_tick.pop(block.id, None) is None:
            self._freed.append(block.id)
        if len(self._lifetimes) < LISTED_PER_TICK:
            self._lifetimes.append((block, time - block.born))

    def take_tick(self, now: int) -> list[Event]:
        young = itertools.islice(self._allocated_in_tick.values(), LISTED_PER_TICK)
        events: list[Event] = [
            *(e.Allocations._make((*site, *counts)) for site, counts in self._counts.items()),
            *(e.MemoryGaps(device, *gaps) for device, gaps in self._gaps.items()),
            *(e.MemoryLevel(name, live, self._peaks[name]) for name, live in self._levels.items()),
            *(_tensor(block, now, None) for block in young),
            *(_tensor(block, now, lifetime) for block, lifetime in self._lifetimes),
            *map(e.TensorFreed, self._freed),
        ]
        for site, size in (+self._bytes_by_site).most_common(SITES_REPORTED):
            blocks = self._blocks_by_site[site]
            oldest = next(iter(blocks.values()))
            events.append(e.AllocationSite(*site, len(blocks), size, now - oldest.born, None, None))
        self._start_tick()
        return events


def _tensor(block: _Block, now: int, lifetime: int | None) -> e.Tensor:
    return e.Tensor(*block[:4], now - block.born, block.op, block.line, None, None, False, lifetime)

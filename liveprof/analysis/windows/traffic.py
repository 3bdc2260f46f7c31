"""A simulation's traffic over its cycles, in bounded memory."""

import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any

from liveprof.protocol.batch import Batch
from liveprof.protocol.simulation import ChannelTraffic, InFlight, TensorTraffic

MAX_WINDOWS = 60_000
_FINEST = 2048  # A window first widens to at most its age divided by this.
_OVERLAPS = 8  # Of windows from different ticks.

Window = TensorTraffic | ChannelTraffic | InFlight
LaneKey = tuple[type[Window], int]
Lane = tuple[Any, ...]  # Windows of one kind and subject, in order.


class Traffic:
    def __init__(self) -> None:
        self.lanes: dict[LaneKey, Lane] = {}
        self._count = 0

    def add(self, batch: Batch, now: int) -> None:
        new: dict[LaneKey, list[Window]] = defaultdict(list)
        for tensor in batch[TensorTraffic]:
            new[TensorTraffic, tensor.serial].append(tensor)
        for channel in batch[ChannelTraffic]:
            new[ChannelTraffic, channel.channel].append(channel)
        for level in batch[InFlight]:
            new[InFlight, 0].append(level)
        for key, windows in new.items():
            self.lanes[key] = tuple(
                sorted((*self.lanes.get(key, ()), *windows), key=_start_in(key))
            )
            self._count += len(windows)
        if self._count > MAX_WINDOWS:
            self._shrink(now)

    def windows(self) -> Iterator[Window]:
        return (window for lane in self.lanes.values() for window in lane)

    def _shrink(self, now: int) -> None:
        """The older a window, the wider it gets. In the end, the lanes longest idle go."""
        fineness = _FINEST
        while self._count > MAX_WINDOWS * 2 // 3 and fineness:
            self.lanes = {key: _widened(lane, now, fineness) for key, lane in self.lanes.items()}
            self._count, fineness = sum(map(len, self.lanes.values())), fineness // 2
        for key in sorted(self.lanes, key=lambda key: (self.lanes[key][-1].start, key[1])):
            if self._count > MAX_WINDOWS * 2 // 3:
                self._count -= len(self.lanes.pop(key))


def _start_in(key: LaneKey) -> Any:
    return itemgetter(key[0]._fields.index("start"))


def _widened(lane: Lane, now: int, fineness: int) -> Lane:
    merged: dict[tuple[int, int], Any] = {}
    for window in lane:
        width = 1 << (max(now - window.start, 0) // fineness).bit_length() >> 1
        if width > window.width:
            window = window._replace(start=window.start - window.start % width, width=width)
        if earlier := merged.get((window.start, window.width)):
            window = _sum_of(earlier, window)
        merged[window.start, window.width] = window
    return tuple(window for _, window in sorted(merged.items()))


def _sum_of(earlier: Any, later: Any) -> Window:
    if isinstance(later, InFlight):
        return later._replace(most=max(earlier.most, later.most))
    sums = (first + second for first, second in zip(earlier[3:], later[3:], strict=True))
    window: Window = later._make((*later[:3], *sums))
    return window


def within(lane: Lane, start: float, end: float) -> Sequence[Any]:
    first = bisect.bisect_left(lane, start, key=lambda window: window.start)
    last = bisect.bisect_left(lane, end, key=lambda window: window.start)
    earlier = (each for each in lane[max(first - _OVERLAPS, 0) : first])
    return (*(each for each in earlier if each.start + each.width > start), *lane[first:last])


def rates(lane: Lane, field: str, start: float, scale: float, count: int) -> list[float]:
    """The rate of one field, per cycle, in each of `count` cells of `scale` cycles."""
    cells = [0.0] * count
    for window in within(lane, start, start + scale * count):
        if amount := getattr(window, field):
            left = (window.start - start) / scale
            right = left + (window.width or 1) / scale
            for x in range(max(int(left), 0), min(int(right) + 1, count)):
                cells[x] += amount / (window.width or 1) * (min(right, x + 1) - max(left, x))
    return cells


def levels(lane: Lane, start: float, scale: float, count: int) -> list[float]:
    """The most in flight in each cell."""
    cells = [0.0] * count
    first = max(bisect.bisect_left(lane, start, key=lambda window: window.start) - 1, 0)
    for index in range(first, len(lane)):
        window, left = lane[index], (lane[index].start - start) / scale
        if left >= count:
            break
        right = left + window.width / scale
        until = (lane[index + 1].start - start) / scale if index + 1 < len(lane) else right
        for x in range(max(int(left), 0), min(int(max(right, until)) + 1, count)):
            cells[x] = max(cells[x], window.most if x < right else window.last * (x < until))
    return cells

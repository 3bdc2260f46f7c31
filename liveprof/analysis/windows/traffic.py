"""A simulation's traffic over its cycles, in bounded memory.

Windows have the least width, a power of 2, at which the whole run needs no more than a set number
of them. So they depend on the simulation and not on its pace. The shim has the same rule.
"""

import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from liveprof.protocol.batch import Batch
from liveprof.protocol.simulation import ChannelTraffic, InFlight, TensorTraffic

MAX_WINDOWS = 1 << 16
WIDEST = 1 << 63
_OVERLAPS = 8  # In an old recording, windows differ in width and can overlap.
_MAX_SUBJECT = 1 << 17

Window = TensorTraffic | ChannelTraffic | InFlight
LaneKey = tuple[type[Window], int]
Lane = tuple[Any, ...]  # Windows of one kind and subject, in order.


class Traffic:
    def __init__(self) -> None:
        self.width = 1
        self._windows: dict[LaneKey, dict[tuple[int, int], Window]] = defaultdict(dict)
        self._sorted: dict[LaneKey, Lane] = {}
        self._highest_subjects: dict[type[Window], int] = defaultdict(int)
        self._count = 0

    def add(self, batch: Batch) -> None:
        on_grid = (each.width for each in batch[TensorTraffic] if each.read_pops is not None)
        if (width := min(max(on_grid, default=0), WIDEST)) > self.width:
            self._widen_to(width)
        self.add_windows((*batch[TensorTraffic], *batch[ChannelTraffic], *batch[InFlight]))

    def add_windows(self, windows: Iterable[Window]) -> None:
        for window in windows:
            self._insert(window)
        # Each lane needs a window however wide they are, so those come on top.
        while (
            self._count > MAX_WINDOWS + sum(self._highest_subjects.values()) and self.width < WIDEST
        ):
            self._widen_to(2 * self.width)

    @property
    def lanes(self) -> dict[LaneKey, Lane]:
        for key in self._windows.keys() - self._sorted.keys():
            self._sorted[key] = tuple(window for _, window in sorted(self._windows[key].items()))
        return {key: self._sorted[key] for key in self._windows}

    def windows(self) -> Iterator[Window]:
        return (window for lane in self.lanes.values() for window in lane)

    def _insert(self, window: Window) -> None:
        kind, subject = type(window), 0 if isinstance(window, InFlight) else window[0]
        if subject > _MAX_SUBJECT:  # Only a damaged file has that.
            return
        if window.width < self.width:
            window = window._replace(
                start=window.start - window.start % self.width, width=self.width
            )
        lane, place = self._windows[kind, subject], (window.start, window.width)
        earlier = lane.get(place)
        lane[place] = _sum_of(earlier, window) if earlier else window
        self._count += not earlier
        self._sorted.pop((kind, subject), None)
        self._highest_subjects[kind] = max(self._highest_subjects[kind], subject)

    def _widen_to(self, width: int) -> None:
        windows = list(self.windows())
        self.width, self._count = width, 0
        self._windows.clear()
        for window in windows:
            self._insert(window)


def _sum_of(earlier: Any, later: Any) -> Window:
    if isinstance(later, InFlight):
        return later._replace(most=max(earlier.most, later.most))
    sums = (b if a is None else a + (b or 0) for a, b in zip(earlier[3:], later[3:], strict=True))
    window: Window = later._make((*later[:3], *sums))
    return window


def within(lane: Lane, start: int, end: int) -> Sequence[Any]:
    first = bisect.bisect_left(lane, start, key=lambda window: window.start)
    last = bisect.bisect_left(lane, end, key=lambda window: window.start)
    earlier = (each for each in lane[max(first - _OVERLAPS, 0) : first])
    return (*(each for each in earlier if each.start + each.width > start), *lane[first:last])

"""A simulation's traffic over its cycles, in bounded memory.

Windows have the least width, a power of 2, at which the whole run needs no more than a set number
of them. So they depend on the simulation and not on its pace. The shim has the same rule.
"""

import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from liveprof.protocol.batch import Batch
from liveprof.protocol.events.simulation import ChannelTraffic, InFlight, TensorTraffic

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
        self._count += _add_to(self._windows[kind, subject], window, self.width)
        self._sorted.pop((kind, subject), None)
        self._highest_subjects[kind] = max(self._highest_subjects[kind], subject)

    def _widen_to(self, width: int) -> None:
        self.width, self._count = width, 0
        for key, lane in self.lanes.items():
            wider = self._windows[key] = {}
            self._count += sum(_add_to(wider, window, width) for window in lane)
        self._sorted.clear()


def _add_to(lane: dict[tuple[int, int], Window], window: Any, least_width: int) -> bool:
    """Returns whether the lane has grown."""
    place = window.start, window.width
    if window.width < least_width:
        place = window.start - window.start % least_width, least_width
    earlier: Any = lane.get(place)
    if isinstance(window, InFlight):
        lane[place] = InFlight(*place, max(window.most, (earlier or window).most), window.last)
    else:
        amounts = map(_sum_of, earlier[3:], window[3:]) if earlier else window[3:]
        lane[place] = window._make((window[0], *place, *amounts))
    return not earlier


def _sum_of(earlier: int | None, later: int | None) -> int | None:
    return later if earlier is None else earlier + (later or 0)


def within(lane: Lane, start: int, end: int) -> Sequence[Any]:
    first = bisect.bisect_left(lane, start, key=lambda window: window.start)
    last = bisect.bisect_left(lane, end, key=lambda window: window.start)
    earlier = (each for each in lane[max(first - _OVERLAPS, 0) : first])
    return (*(each for each in earlier if each.start + each.width > start), *lane[first:last])

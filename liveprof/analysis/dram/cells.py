"""Sums a simulation's traffic into a chart's cells, from its windows or its single requests."""

import bisect
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from liveprof.analysis.dram.records import Column, Records, RequestSource
from liveprof.analysis.model.rows.simulation import SimulationSnapshot
from liveprof.analysis.windows import traffic
from liveprof.analysis.windows.traffic import Lane
from liveprof.protocol.events import request_log as log
from liveprof.protocol.events.simulation import ChannelTraffic, InFlight, TensorTraffic

# The rows of each lane's array. The first 4 are in the order of a record's two lowest flags.
READS, READ_POPS, WRITES, WRITE_POPS, BYTES = range(5)
MAX_RECORDS = 6_000_000  # More would take too long to draw.

_ROWS = 5
_KIND = log.IS_POP | log.IS_WRITE


class Axis(NamedTuple):
    start: int
    scale: int  # Cycles per cell.
    cells: int

    @property
    def end(self) -> int:
        return self.start + self.scale * self.cells


@dataclass(frozen=True)
class Cells:
    """Each lane with any traffic in view has an array, with a column for each cell."""

    tensors: Mapping[int, Column]  # By serial.
    channels: Mapping[int, Column]
    total: Column
    in_flight: Column  # The most in each cell.
    spread_over: int | None  # If cells are not exact: the width of the windows that were spread.


def axis_for(start: float, extent: float, cells: int, window_width: int) -> Axis:
    """It shows at least that extent. Where a cell is as wide as a window, it cuts none in two."""
    scale = max(math.ceil(extent / cells), 1)
    unit = window_width if scale >= window_width else 1
    return Axis(round(start) // unit * unit, -(-scale // unit) * unit, cells)


def cells_of(simulation: SimulationSnapshot, requests: RequestSource | None, axis: Axis) -> Cells:
    width = simulation.window_width
    exact = requests and axis.scale < width and _from_records(simulation, requests, axis)
    return exact or _from_windows(simulation, axis)


def _from_windows(simulation: SimulationSnapshot, axis: Axis) -> Cells:
    lanes: dict[type, dict[int, Column]] = {TensorTraffic: {}, ChannelTraffic: {}}
    widest = 0
    for (kind, subject), lane in simulation.lanes.items():
        if kind in lanes and (windows := traffic.within(lane, axis.start, axis.end)):
            lanes[kind][subject] = _summed(windows, axis)
            widest = max(widest, *(each.width for each in windows))
    tensors, channels = lanes.values()
    levels = np.array(_levels(simulation.lanes.get((InFlight, 0), ()), axis))
    spread_over = widest if widest > axis.scale else None
    return Cells(tensors, channels, _total(tensors or channels, axis), levels, spread_over)


def _total(lanes: Mapping[int, Column], axis: Axis) -> Column:
    return sum(lanes.values(), np.zeros((_ROWS, axis.cells)))


def _summed(windows: Iterable[TensorTraffic], axis: Axis) -> Column:
    """A window that is in several cells is spread evenly over its cycles."""
    sums = [[0.0] * _ROWS for _ in range(axis.cells)]
    for _, start, width, reads, writes, read_bytes, written_bytes, read_pops, write_pops in windows:
        left, right = start - axis.start, start - axis.start + (width or 1)
        for x in range(max(left // axis.scale, 0), min((right - 1) // axis.scale + 1, axis.cells)):
            share = (min(right, (x + 1) * axis.scale) - max(left, x * axis.scale)) / (width or 1)
            cell = sums[x]
            cell[READS] += reads * share
            cell[READ_POPS] += (read_pops or 0) * share
            cell[WRITES] += writes * share
            cell[WRITE_POPS] += (write_pops or 0) * share
            cell[BYTES] += (read_bytes + written_bytes) * share
    return np.array(sums).T


def _levels(lane: Lane, axis: Axis) -> list[int]:
    cells, first = [0] * axis.cells, bisect.bisect_right(lane, axis.start, key=lambda w: w.start)
    for index in range(max(first - 1, 0), len(lane)):
        window, left = lane[index], lane[index].start - axis.start
        if window.start >= axis.end:
            break
        right = left + window.width
        until = max(lane[index + 1].start - axis.start, right) if index + 1 < len(lane) else right
        for x in range(max(left // axis.scale, 0), min((until - 1) // axis.scale + 1, axis.cells)):
            cells[x] = max(cells[x], window.most if x * axis.scale < right else window.last)
    return cells


def _from_records(
    simulation: SimulationSnapshot, requests: RequestSource, axis: Axis
) -> Cells | None:
    """None unless all the requests in view were kept. The windows tell how many there should be."""
    expected = simulation.events_between(axis.start, axis.end)
    if expected > MAX_RECORDS or not has_all(simulation, requests, axis.start, axis.end):
        return None
    # In a replay, the blocks go on past the present.
    end = min(axis.end, simulation.cycle + 1)
    tensors: dict[int, Column] = defaultdict(lambda: np.zeros((_ROWS, axis.cells)))
    channels = tensors.copy()
    levels = _Levels(axis)
    for records in requests.between(simulation.origin.source, axis.start, end):
        picked = records.between(axis.start, end)
        flags, amounts = records.flags[picked], records.amounts[picked]
        if not len(flags):
            continue
        cells = ((records.cycles[picked] - np.uint64(axis.start)) // np.uint64(axis.scale)).astype(
            np.intp
        )
        places = (flags & _KIND).astype(np.intp) * axis.cells + cells
        weights = _weights_of(flags, amounts)
        _add(tensors, records.serials[picked], places, weights, axis)
        if simulation.channels:
            _add(channels, records.channels[picked], places, weights, axis)
        levels.add(records, picked, cells)
    level_at_start = _levels(simulation.lanes.get((InFlight, 0), ()), axis)[0]
    in_flight = levels.filled(level_at_start, -(-(end - axis.start) // axis.scale))
    return Cells(dict(tensors), dict(channels), _total(tensors, axis), in_flight, None)


def has_all(simulation: SimulationSnapshot, requests: RequestSource, start: int, end: int) -> bool:
    width = simulation.window_width
    start, end = start // width * width, min(-(-end // width) * width, simulation.cycle + 1)
    found = 0
    for records in requests.between(simulation.origin.source, start, end):
        picked = records.between(start, end)
        counts, _ = _weights_of(records.flags[picked], records.amounts[picked])
        found += int(counts.sum())
    return found >= simulation.events_between(start, end)


def _weights_of(flags: Column, amounts: Column) -> tuple[Column, Column]:
    """The requests and the bytes that each record stands for. A pop with no push is not drawn."""
    is_several, is_pop = flags & log.IS_SEVERAL != 0, flags & log.IS_POP != 0
    is_stray = is_pop & (flags & log.IS_UNMATCHED != 0)
    return np.where(is_several, amounts, ~is_stray), amounts * ~(is_several | is_pop)


def _add(
    lanes: dict[int, Column],
    subjects: Column,
    places: Column,
    weights: tuple[Column, Column],
    axis: Axis,
) -> None:
    present = np.flatnonzero(np.bincount(subjects))
    indexes = np.zeros(present[-1] + 1, np.intp)
    indexes[present] = np.arange(len(present)) * BYTES * axis.cells
    counts, sizes = (
        np.bincount(indexes[subjects] + places, each, len(present) * BYTES * axis.cells).reshape(
            -1, BYTES, axis.cells
        )
        for each in weights
    )
    for subject, own_counts, own_sizes in zip(present.tolist(), counts, sizes, strict=True):
        if own_counts.any():
            lanes[subject][:BYTES] += own_counts
            lanes[subject][BYTES] += own_sizes.sum(axis=0)


class _Levels:
    """The requests in flight. In a cell with no record, the level stays as it was."""

    def __init__(self, axis: Axis) -> None:
        self._most = np.full(axis.cells, -1)
        self._last = np.full(axis.cells, -1)
        self._first: int | None = None

    def add(self, records: Records, picked: Column | slice, cells: Column) -> None:
        before, after = records.in_flight[:-1][picked], records.in_flight[1:][picked]
        self._first = int(before[0]) if self._first is None else self._first
        starts = np.flatnonzero(np.diff(cells, prepend=-1))
        np.maximum.at(
            self._most, cells[starts], np.maximum.reduceat(np.maximum(before, after), starts)
        )
        self._last[cells[starts]] = after[np.append(starts[1:], len(cells)) - 1]

    def filled(self, otherwise: int, cells_used: int) -> Column:
        level, levels = otherwise if self._first is None else self._first, np.zeros(len(self._most))
        for x in range(max(cells_used, 0)):
            levels[x] = max(level, self._most[x])
            level = level if self._last[x] < 0 else self._last[x]
        return levels

"""Draws one row of calls, and the axis above them."""

import math
from collections.abc import Callable, Sequence
from itertools import groupby

from rich.cells import set_cell_size

from liveprof.analysis.views.timeline import Row
from liveprof.text import formatting
from liveprof.tui.widgets.text import Fragment, Line, Role

TIME_UNITS = ((" s", 1e9), (" ms", 1e6), (" µs", 1e3), (" ns", 1))
CYCLE_UNITS = (("G", 1e9), ("M", 1e6), ("k", 1e3), ("", 1))

_BLOCKS: tuple[Role, ...] = ("block-1", "block-2", "block-3", "block-4")
_SHADES = "·░▒▓"
_CALLS_SAMPLED = 64  # A cell with more calls than this is judged by a sample of them.
_LABEL_SPACING = 14


def strip(
    row: Row,
    name_of: Callable[[int], str],
    start: float,
    scale: float,
    width: int,
    chosen: int | None,
) -> Line:
    """`scale` is the time of one cell. A cell of several calls shows how full it is."""
    cells = [_cell(row, start + x * scale, scale) for x in range(width)]
    line: Line = []
    for cell, run in groupby(cells):
        length = len(list(run))
        if isinstance(cell, str):
            line.append(Fragment(cell * length, "muted"))
            continue
        name = formatting.printable(name_of(row.ops[cell]))
        if len(name) >= length:
            name = name.removeprefix("aten::").removeprefix("void ").rpartition(": ")[2]
        role = "selected" if cell == chosen else _BLOCKS[row.ops[cell] % len(_BLOCKS)]
        line.append(Fragment(set_cell_size(f"▏{name}", length), role))
    return line


def _cell(row: Row, start: float, scale: float) -> int | str:
    """The index of the call that fills most of the cell, or else a shade for how full it is."""
    end = start + scale
    inside = row.within(start, end)
    if not inside:
        return " "
    sample = inside[:: math.ceil(len(inside) / _CALLS_SAMPLED)]
    times = [min(row.ends[i], end) - max(row.starts[i], start) for i in sample]
    if max(times) > scale / 2:
        return sample[times.index(max(times))]
    fullness = sum(times) * len(inside) / len(sample) / scale
    return _SHADES[min(math.ceil(fullness * 3 - 0.15), 3)]


def axis(
    start: float, scale: float, width: int, units: Sequence[tuple[str, float]] = TIME_UNITS
) -> str:
    """Labels the axis at round times, with just enough digits to tell them apart."""
    least = max(scale * _LABEL_SPACING, 1)
    decade = 10 ** math.floor(math.log10(least))
    step = next(decade * each for each in (1, 2, 5, 10) if decade * each >= least)
    latest = start + scale * width
    unit, size = next((each for each in units if latest >= each[1]), units[-1])
    digits = max(round(math.log10(size)) - math.floor(math.log10(step)), 0)
    text = ""
    for index in range(math.ceil(start / step), math.ceil(latest / step)):
        column, label = (
            round((index * step - start) / scale),
            f"╷{index * step / size:.{digits}f}{unit}",
        )
        if len(text) <= column <= width - len(label):
            text = text.ljust(column) + label
    return text
